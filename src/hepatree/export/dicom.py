"""The DICOM exports, which refer to the same source slices."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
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


def summary_files(case: Case, analysis: AnalysisResult) -> dict[str, bytes]:
    from hepatree.export.dicom_summary import secondary_capture

    with _source_of(case) as source:
        return {"summary.dcm": secondary_capture(case, analysis, source)}


@contextmanager
def _source_of(case: Case) -> Iterator[SourceSlices]:
    assert case.scan and case.scan.series
    with reading(f"the headers of series {case.scan.series.id} for the DICOM exports"):
        yield _sources.get(case) or _sources.setdefault(case, SourceSlices(case.scan.series))


def _written(case: Case, write: Callable[..., bytes]) -> bytes:
    with _source_of(case) as source:
        planes = {structure: source.planes(mask) for structure, mask in case.masks()}
        # Everything is found within the liver, so nothing is automatic if that was given.
        automatic = {s for s in planes if case.origin(s.label_map) == case.origin("liver") == "model"}
        return write(planes, source, automatic)
