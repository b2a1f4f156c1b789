"""The two DICOM exports, which refer to the same source slices."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from hepatree.case import Case
from hepatree.errors import reading
from hepatree.export.dicom_seg import segmentation
from hepatree.export.dicom_source import SourceSlices
from hepatree.export.rtstruct import structure_set
from hepatree.results.analysis import AnalysisResult

_sources = WeakKeyDictionary[Case, SourceSlices]()


def seg_files(case: Case, analysis: AnalysisResult) -> dict[str, bytes]:
    return {"segmentation.dcm": _written(case, segmentation)}


def rtstruct_files(case: Case, analysis: AnalysisResult) -> dict[str, bytes]:
    return {"rtstruct.dcm": _written(case, structure_set)}


def _written(case: Case, write: Callable[..., bytes]) -> bytes:
    assert case.scan and case.scan.series
    with reading(f"the headers of series {case.scan.series.id} for the DICOM exports"):
        source = _sources[case] = _sources.get(case) or SourceSlices(case.scan.series)
        planes = {structure: source.planes(mask) for structure, mask in case.masks()}
        # Everything is found within the liver, so nothing is automatic if that was given.
        automatic = {s for s in planes if case.origin(s.label_map) == case.origin("liver") == "model"}
        return write(planes, source, automatic)
