"""The source slices as the DICOM exports refer to them."""

from io import BytesIO
from typing import NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.uid import CTImageStorage, generate_uid
from pydicom.valuerep import format_number_as_ds

from hepatree.errors import InputError
from hepatree.geometry import Volume, resample_labels
from hepatree.io.dicom_headers import Slice
from hepatree.io.dicom_series import Series
from hepatree.io.dicom_stack import stack

_AS_GIVEN = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "ReferringPhysicianName"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
"""highdicom would refuse, or print, what anonymisers leave in these. So they go in only at the end."""
_CHARACTER_SET = "SpecificCharacterSet"
"""It too goes in at the end, since highdicom refuses the sets with code extensions."""


class Planes(NamedTuple):
    """A mask on the source's slices."""

    slices: np.ndarray
    """The indices of those that its box reaches."""
    pixels: np.ndarray
    box: tuple[slice, ...]
    """The rows and columns that `pixels` covers."""


class SourceSlices:
    def __init__(self, series: Series) -> None:
        self.slices = series.slices
        self.grid, places = stack(series)
        self._planes = np.rint(places).astype(int)
        common = to_dataset(**_common(series))
        files = {image.member.name: image for image in series.slices}
        completed = {name: _completed(image, common) for name, image in files.items()}
        self.headers = [completed[image.member.name] for image in series.slices]

    def planes(self, mask: Volume) -> Planes:
        """The mask must not be empty. It is shifted back to the slices if their gantry was tilted."""
        tight = mask.trim()
        box = columns, rows, span = self.grid.box_covering(tight.grid)
        tight = resample_labels(tight.with_data((tight.data != 0).view(np.uint8)).pad(1), self.grid.crop(box))
        reached = np.flatnonzero((self._planes >= span.start) & (self._planes < span.stop))
        return Planes(reached, tight.data.T[self._planes[reached] - span.start] != 0, (rows, columns))

    def to_bytes(self, dataset: Dataset) -> bytes:
        for tag in (*_AS_GIVEN, _CHARACTER_SET):
            if tag in (header := self.slices[0].header):
                dataset[tag] = header[tag]
        dataset.save_as(content := BytesIO(), enforce_file_format=True)
        return content.getvalue()


def to_dataset(**attributes: object) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def reference_to(header: Dataset) -> Dataset:
    return to_dataset(
        ReferencedSOPClassUID=header.SOPClassUID, ReferencedSOPInstanceUID=header.SOPInstanceUID
    )


def _common(series: Series) -> dict[str, object]:
    """What must be present, and the same in every slice. A missing UID is the same in every export."""
    first = series.slices[0]
    common: dict[str, object] = dict.fromkeys(_AS_GIVEN, "") | {"Modality": "CT"}
    for tag in ("StudyInstanceUID", "FrameOfReferenceUID"):
        common[tag] = series.text(tag) or generate_uid(entropy_srcs=[tag, series.text("SeriesInstanceUID")])
    common["SeriesInstanceUID"] = series.text("SeriesInstanceUID")
    common["PositionReferenceIndicator"] = series.text("PositionReferenceIndicator")
    if first.frame is None:
        common["ImageOrientationPatient"], common["PixelSpacing"] = map(
            _decimals, (first.orientation, first.pixel_mm)
        )
        common["SliceThickness"] = _decimals((float(series.text("SliceThickness") or series.step_mm),))
        common["SpacingBetweenSlices"] = _decimals((series.step_mm,))
    return common


def _completed(image: Slice, common: Dataset) -> Dataset:
    header = image.header
    if not header.get("SOPInstanceUID") or not header.get("SeriesInstanceUID"):
        raise InputError(
            f"{image.name} has no UID of its own or of its series, so no export can refer to it."
        )
    own = {"SOPClassUID": header.get("SOPClassUID") or CTImageStorage}
    own |= {"ImagePositionPatient": _decimals(image.position_mm)} if image.frame is None else {}
    whole = Dataset(dict([*header.items(), *common.items(), *to_dataset(**own).items()]))
    whole.file_meta = header.file_meta
    is_implicit, is_little_endian = header.original_encoding
    whole.set_original_encoding(is_implicit, is_little_endian, header.original_character_set)
    whole.pop(_CHARACTER_SET, None)
    return whole


def _decimals(numbers: tuple[float, ...]) -> list[str]:
    """Within the 16 bytes that DICOM allows, which many sources exceed."""
    return [format_number_as_ds(float(number)) for number in numbers]
