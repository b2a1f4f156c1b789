"""The exports by name. An exporter's module, with its heavy libraries, loads only when it is asked for."""

from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from hepatree.case import Case
from hepatree.errors import InputError
from hepatree.results.analysis import MEASURES, AnalysisResult
from hepatree.results.records import analysis_masks, earlier_record
from hepatree.results.slicer import SLICER, is_edited
from hepatree.results.tree import TREE
from hepatree.structures import LABEL_MAPS, STRUCTURES
from hepatree.threads import in_threads


class Exporter(NamedTuple):
    function: str
    """It takes the case and its analysis, and gives the content of each file, by name."""
    files: tuple[str, ...]
    needs_dicom: bool = False


_CENTRELINES = "centrelines.mrk.json"
_MESHES = (f"{each.key}.stl" for each in STRUCTURES.values() if each.has_mesh)
_TABLES = (
    f"{name}.{end}" for name, group in LABEL_MAPS.items() if group[1:] for end in ("ctbl", "itksnap.txt")
)
EXPORTERS = {
    "report": Exporter("page.report:report_files", ("report.html",)),
    "tree": Exporter("tree:tree_files", ("branches.csv", TREE, _CENTRELINES)),
    "centrelines": Exporter("tree:centreline_files", (_CENTRELINES,)),
    "mesh": Exporter("mesh:mesh_files", (*_MESHES, "cut.stl", "anatomy.glb", "vessels.glb")),
    "labels": Exporter("labels:label_files", (*_TABLES,)),
    "slicer": Exporter("slicer:slicer_files", (SLICER, _CENTRELINES)),
    "dicom-seg": Exporter("dicom:seg_files", ("segmentation.dcm",), needs_dicom=True),
    "rtstruct": Exporter("dicom:rtstruct_files", ("rtstruct.dcm",), needs_dicom=True),
    "dicom-summary": Exporter("dicom:summary_files", ("summary.dcm",), needs_dicom=True),
}


def export_files(case: Case, analysis: AnalysisResult, exports: Iterable[str]) -> dict[str, bytes]:
    def files_of(exporters: list[Exporter]) -> dict[str, bytes]:
        made = (resolve_name(f"hepatree.export.{each.function}")(case, analysis) for each in exporters)
        return {name: content for files in made for name, content in files.items()}

    load_exporters(exports := list(exports))  # Two threads that import at once can see half a module.
    # The DICOM exports share their source's headers, so they take turns, beside all the others.
    asked = [EXPORTERS[name] for name in exports]
    groups = [[each for each in asked if each.needs_dicom is is_dicom] for is_dicom in (True, False)]
    dicom, others = in_threads(files_of, groups)
    return dicom | others


def load_exporters(exports: Iterable[str]) -> None:
    """Import them ahead of their first use."""
    for name in exports:
        resolve_name(f"hepatree.export.{EXPORTERS[name].function}")


def parse_exports(export: str | Iterable[str], has_dicom: bool) -> list[str]:
    """`all` is all that the input allows."""
    asked = (export if isinstance(export, str) else ",".join(export)).lower().replace(",", " ").split()
    if unknown := [name for name in asked if name not in (*EXPORTERS, "all")]:
        raise InputError(f"There is no export {unknown[0]!r}. Choose from {', '.join(EXPORTERS)} and all.")
    allowed = [name for name, exporter in EXPORTERS.items() if has_dicom or not exporter.needs_dicom]
    if barred := [name for name in asked if name not in (*allowed, "all")]:
        raise InputError(f"The export {barred[0]} refers to source slices, so it needs the scan as DICOM.")
    return [name for name in allowed if name in asked or "all" in asked]


def analysis_files(exports: Iterable[str]) -> list[str]:
    return [*dict.fromkeys(name for kind in exports for name in EXPORTERS[kind].files), MEASURES]


def without_edited(exports: Iterable[str], folder: Path) -> list[str]:
    """A segmentation that was edited in 3D Slicer is not replaced, but the centrelines beside it are."""
    names = ("centrelines" if name == "slicer" and is_edited(folder) else name for name in exports)
    return list(dict.fromkeys(names))


def outdated_by_new_masks(folder: Path) -> list[str]:
    """All that an earlier analysis left in a folder, which must go when the folder's masks are replaced."""
    if not earlier_record(folder / MEASURES):
        return []
    return [*analysis_masks(folder), *analysis_files(with_earlier_exports((), folder))]


def with_earlier_exports(asked: Iterable[str], folder: Path) -> list[str]:
    known = [*asked, *earlier_record(folder / MEASURES).get("exports", ())]
    return without_edited((name for name in EXPORTERS if name in known), folder)
