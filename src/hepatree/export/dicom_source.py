"""The source slices as both DICOM exports refer to them."""

from copy import copy
from io import BytesIO

import numpy as np
from pydicom import Dataset
from pydicom.uid import CTImageStorage, generate_uid

from hepatree.errors import InputError
from hepatree.geometry import Volume
from hepatree.io.dicom_series import Series
from hepatree.io.dicom_stack import stack

_NAMES = ("PatientName", "ReferringPhysicianName")
"""They are kept from highdicom until the end, since it would print a name that it finds ill-formed."""
_MAY_BE_EMPTY = (
    *("PatientID", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "PositionReferenceIndicator"),
)


class SourceSlices:
    def __init__(self, series: Series) -> None:
        self.slices = series.slices
        self.grid, places = stack(series)
        self._planes = np.rint(places).astype(int)
        completed: dict[str, Dataset] = {}
        for image in series.slices:
            if not image.header.get("SOPInstanceUID") or not image.header.get("SeriesInstanceUID"):
                raise InputError(
                    f"{image.name} has no UID of its own or of its series, so no export can refer to it."
                )
            if image.member.name not in completed:
                completed[image.member.name] = _completed(image.header, series.step_mm)
        self.headers = [completed[image.member.name] for image in series.slices]

    def planes(self, mask: Volume) -> tuple[np.ndarray, np.ndarray, tuple[slice, ...]]:
        """The slices that a mask's box reaches, the mask on them, and that box's rows and columns."""
        tight = mask.trim().reorder_like(self.grid)
        columns, rows, span = self.grid.box_covering(tight.grid)
        reached = np.flatnonzero((self._planes >= span.start) & (self._planes < span.stop))
        return reached, tight.data.T[self._planes[reached] - span.start] != 0, (rows, columns)

    def to_bytes(self, dataset: Dataset) -> bytes:
        for tag in _NAMES:
            setattr(dataset, tag, self.slices[0].header.get(tag) or "")
        dataset.save_as(content := BytesIO(), enforce_file_format=True)
        return content.getvalue()


def _completed(header: Dataset, step_mm: float) -> Dataset:
    """With what anonymisers drop and the standard needs. A missing UID is the same in every export."""
    whole = Dataset(dict(header.items()))
    whole.file_meta = copy(header.file_meta)
    missing = {
        tag: generate_uid(entropy_srcs=[tag, header.SeriesInstanceUID])
        for tag in ("StudyInstanceUID", "FrameOfReferenceUID")
    } | {"SOPClassUID": CTImageStorage, "Modality": "CT", "SliceThickness": f"{step_mm:.6g}"}
    for tag, value in (missing | dict.fromkeys((*_NAMES, *_MAY_BE_EMPTY), "")).items():
        if tag in _NAMES or not whole.get(tag):
            whole.pop(tag, None)
            setattr(whole, tag, value)
    return whole
