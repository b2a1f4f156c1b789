"""What each DICOM file's header says of the CT slices in it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage

from hepatree.errors import InputError, reading
from hepatree.io.archive import Member
from hepatree.io.limits import check_shape

_PREAMBLE = 128
# Without a preamble, a file starts with a tag of group 2 or 8, in little endian.
_BARE_STARTS = (b"\x02\x00", b"\x08\x00")
_GEOMETRY = {"ImagePositionPatient": 3, "ImageOrientationPatient": 6, "PixelSpacing": 2}
_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "FrameAcquisitionNumber": "FrameContentSequence",
    "TemporalPositionIndex": "FrameContentSequence",
}
"""Where a multi-frame file keeps each attribute."""


class Slice(NamedTuple):
    member: Member
    header: Dataset
    frame: int | None
    """From 0, in a multi-frame file."""
    acquisition: str
    number: tuple[int, int]
    """Of the file and the frame, as the scanner counted them."""
    position_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    """Between rows, then between columns."""
    size: tuple[int, int]
    """Rows, then columns."""
    rescale: tuple[float, float]
    """Slope and intercept."""

    @property
    def name(self) -> str:
        return self.member.name if self.frame is None else f"frame {self.frame + 1} of {self.member.name}"

    @property
    def normal(self) -> np.ndarray:
        return np.cross(self.orientation[:3], self.orientation[3:])


def read_slices(member: Member) -> list[Slice] | str:
    """Its CT slices, or else the kind of thing that it is."""
    with reading(member.name), member.open() as file:
        start = file.read(_PREAMBLE + 4)
        if start[_PREAMBLE:] != b"DICM" and not start.startswith(_BARE_STARTS):
            return "files that are not DICOM"
        file.seek(0)
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        if "Rows" not in header:
            kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
            if kind in (CTImageStorage, EnhancedCTImageStorage) or not len(header):
                raise InputError(f"{member.name} is a DICOM file that is cut short. Copy or export it again.")
            return "files that are not images"
        if (modality := header.get("Modality") or "CT") != "CT":
            return f"{modality} images"
        if "LOCALIZER" in (header.get("ImageType") or ()):
            return "scout images"
        count = int(header.get("NumberOfFrames") or 1)
        check_shape((header.Columns, header.Rows, count), member.name)
        frames = header.get("PerFrameFunctionalGroupsSequence")
        if count > 1 and len(frames or ()) != count:
            return "multi-frame images that do not state each frame's position"
        if not all(_value(header, 0 if frames else None, tag) for tag in _GEOMETRY):
            return "images that state no position, orientation or pixel size"
        return [_describe(member, header, frame) for frame in (range(count) if frames else [None])]


def _holders(header: Dataset, frame: int | None, tag: str) -> Iterator[Dataset]:
    if frame is not None:
        shared = header.get("SharedFunctionalGroupsSequence") or ()
        for groups in (header.PerFrameFunctionalGroupsSequence[frame], *shared):
            yield from groups.get(_GROUPS[tag]) or ()
    yield header


def _value(header: Dataset, frame: int | None, tag: str) -> Any:
    return next((holder.get(tag) for holder in _holders(header, frame, tag) if tag in holder), None)


def _describe(member: Member, header: Dataset, frame: int | None) -> Slice:
    def numbers(tag: str) -> tuple[float, ...]:
        values = np.array(_value(header, frame, tag), float)
        if values.shape != (_GEOMETRY[tag],) or not np.isfinite(values).all():
            raise InputError(f"{member.name} has an invalid {tag}.")
        return tuple(values)

    acquisition = header.get("AcquisitionNumber")
    if frame is not None:
        own = (_value(header, frame, tag) for tag in ("TemporalPositionIndex", "FrameAcquisitionNumber"))
        acquisition = ".".join(str(part) for part in (acquisition, *own) if part)
    position, orientation, pixel = map(numbers, _GEOMETRY)
    slope, intercept = (_value(header, frame, tag) for tag in ("RescaleSlope", "RescaleIntercept"))
    return Slice(
        member,
        header,
        frame,
        str(acquisition or 0),
        (int(header.get("InstanceNumber") or 0), frame or 0),
        position,
        orientation,
        pixel,
        (int(header.Rows), int(header.Columns)),
        (float(slope or 1), float(intercept or 0)),
    )
