"""An analysis as the contents of each export's files. Heavy libraries load only for those that are asked."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from hepatree.anatomy.couinaud import OPERATIONS
from hepatree.anatomy.graph import Branch, Graph
from hepatree.errors import reading
from hepatree.export import labels, mesh, structures, tree
from hepatree.geometry import Volume
from hepatree.inference.prepare import liver_median_hu
from hepatree.pipeline.exports import EXPORTS, NEED_DICOM

if TYPE_CHECKING:
    from hepatree.pipeline.analysis import Analysis, Masks

_MAIN_SHARE = 0.07


def export_files(analysis: Analysis, asked: Sequence[str]) -> dict[str, bytes]:
    # These need the most memory, so they come before the others' results take any.
    files = _dicom(analysis, kinds) if (kinds := [name for name in asked if name in NEED_DICOM]) else {}
    if "report" in asked:
        files[EXPORTS["report"][0]] = _report(analysis)
    if "tree" in asked:
        files |= tree.tree_files(analysis.graph)
    if "mesh" in asked:
        files |= mesh.mesh_files(analysis.masks.surfaces())
    if "labels" in asked:
        files |= labels.label_files()
    return files


def _dicom(analysis: Analysis, kinds: list[str]) -> dict[str, bytes]:
    from hepatree.export.dicom_seg import segmentation
    from hepatree.export.dicom_source import SourceSlices
    from hepatree.export.rtstruct import structure_set

    origin, writers = analysis.origin, {"dicom-seg": segmentation, "rtstruct": structure_set}
    assert origin.scan and origin.scan.series
    is_automatic = bool(origin.summary and origin.summary.liver_source == "model" and not origin.is_edited)
    with reading(f"the headers of series {origin.scan.series.id} for {' and '.join(kinds)}"):
        source = SourceSlices(origin.scan.series)
        present = {each: source.planes(mask) for each, mask in _structures(analysis.masks) if mask.data.any()}
        return {EXPORTS[kind][0]: writers[kind](present, source, is_automatic) for kind in kinds}


def _structures(masks: Masks) -> Iterator[tuple[structures.Structure, Volume]]:
    yield structures.LIVER, masks.liver
    for volume, group in ((masks.veins, structures.VESSELS), (masks.segments, structures.SEGMENTS)):
        if volume:
            yield from ((each, volume.with_data(volume.data == value)) for value, each in group.items())
    if masks.tumour:
        yield structures.TUMOUR, masks.tumour


def _report(analysis: Analysis) -> bytes:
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
