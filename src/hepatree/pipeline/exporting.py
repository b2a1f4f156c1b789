"""An analysis as the contents of each export's files. Heavy libraries load only for those that are asked."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from hepatree.anatomy.couinaud import OPERATIONS
from hepatree.anatomy.graph import Branch, Graph
from hepatree.errors import reading
from hepatree.export import labels, mesh, structures, tree
from hepatree.geometry import Volume
from hepatree.inference.prepare import liver_median_hu
from hepatree.pipeline.exports import EXPORTS, NEED_DICOM

if TYPE_CHECKING:
    from hepatree.pipeline.analysis import Analysis

_MAIN_SHARE = 0.07


def export_files(analysis: "Analysis", asked: Iterable[str]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for name in asked:
        if name == "tree":
            files |= tree.tree_files(analysis.graph)
        elif name == "mesh":
            files |= mesh.mesh_files(analysis.masks.surfaces())
        elif name == "labels":
            files |= labels.label_files()
        else:
            files[EXPORTS[name][0]] = _dicom(analysis, name) if name in NEED_DICOM else _report(analysis)
    return files


def _dicom(analysis: "Analysis", kind: str) -> bytes:
    from hepatree.export.dicom_seg import segmentation
    from hepatree.export.dicom_source import SourceSlices
    from hepatree.export.rtstruct import structure_set

    masks, origin = analysis.masks, analysis.origin
    assert origin.scan and origin.scan.series
    named: dict[structures.Structure, Volume | None] = {structures.LIVER: masks.liver}
    for volume, group in ((masks.veins, structures.VESSELS), (masks.segments, structures.SEGMENTS)):
        named |= {each: volume and volume.with_data(volume.data == value) for value, each in group.items()}
    named[structures.TUMOUR] = masks.tumour
    present = {structure: mask for structure, mask in named.items() if mask and mask.data.any()}
    is_automatic = bool(origin.summary and origin.summary.liver_source == "model" and not origin.is_edited)
    write = segmentation if kind == "dicom-seg" else structure_set
    with reading(f"the headers of series {origin.scan.series.id} for the export {kind}"):
        return write(present, SourceSlices(origin.scan.series), is_automatic)


def _report(analysis: "Analysis") -> bytes:
    from hepatree.export.report.page import draw_slices, render

    masks, (scan, summary, _), graph = analysis.masks, analysis.origin, analysis.graph
    findings = [*(summary.findings if summary else ()), *analysis.measures.findings]
    facts = {
        "measures": analysis.measures,
        "summary": summary,
        "findings": list({finding.code: finding for finding in findings}.values()),
        "operations": {name: analysis.resect(name) for name in OPERATIONS if masks.segments},
        "branches": graph.branches,
        "main_branches": _main_branches(graph, analysis.measures.liver_ml),
    }
    liver_hu = liver_median_hu(scan.ct, masks.liver.reorder_like(scan.ct.grid)) if scan else 0
    slices = draw_slices(
        scan.ct if scan else None, liver_hu, masks.segments or masks.liver, masks.veins, masks.tumour
    )
    return render(facts, masks.surfaces(), slices)


def _main_branches(graph: Graph, liver_ml: float) -> list[Branch]:
    """The roots, and the branches at forks where two or more each serve a good part of the liver."""
    large = [branch for branch in graph.branches if (branch.territory_ml or 0) >= _MAIN_SHARE * liver_ml]
    siblings = Counter(branch.parent for branch in large)
    return [branch for branch in large if branch.parent is None or siblings[branch.parent] > 1]
