"""What each DICOM file's header says of the CT slices in it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage

from hepatree.errors import InputError, reading
from hepatree.io.archive import Member
from hepatree.io.dicom_kinds import SCAN_KINDS, Kind, kev_named, kind_named
from hepatree.io.limits import check_shape

SAME_PLANE = 1e-3
"""Direction cosines, and pixel sizes in mm, that differ by less than this are equal."""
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
    "RescaleType": "PixelValueTransformationSequence",
    "FrameType": "CTImageFrameTypeSequence",
    "MonoenergeticEnergyEquivalent": "MultienergyCTCharacteristicsSequence",
    "DecompositionMethod": "MultienergyCTProcessingSequence",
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
    kind: Kind = "conventional"
    kev: float | None = None
    """The energy of a monoenergetic image, if it is stated."""

    @property
    def name(self) -> str:
        return self.member.name if self.frame is None else f"frame {self.frame + 1} of {self.member.name}"

    @property
    def normal(self) -> np.ndarray:
        return np.cross(self.orientation[:3], self.orientation[3:])

    @property
    def plane(self) -> tuple[float, ...]:
        """What the slices of one stack have in common."""
        return (*self.orientation, *self.pixel_mm, *self.size)

    def shares_plane(self, other: Slice) -> bool:
        return bool(np.abs(np.subtract(self.plane, other.plane)).max() <= SAME_PLANE)


def heights_mm(slices: Sequence[Slice]) -> np.ndarray:
    """Along the normal of the first."""
    return np.array([image.position_mm for image in slices]) @ slices[0].normal


def read_slices(member: Member) -> list[Slice] | str:
    """Its CT slices, or else the kind of thing that it is."""
    with reading(member.name), member.open() as file:
        start = file.read(_PREAMBLE + 4)
        if start[_PREAMBLE:] != b"DICM" and not start.startswith(_BARE_STARTS):
            return "files that are not DICOM"
        file.seek(0)
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        header.buffer = None  # It would hold on to an open zip, which cannot be pickled.
        if (modality := header.get("Modality") or "CT") != "CT":
            return f"{modality} images" if "Rows" in header else "files that are not images"
        if "LOCALIZER" in (header.get("ImageType") or ()):
            return "scout images"
        if (header.get("SamplesPerPixel") or 1) != 1 or "COLOR" in str(
            header.get("PhotometricInterpretation")
        ):
            return "colour images"
        if "ModalityLUTSequence" in header:
            return "images with a look-up table in place of rescaled CT values"
        try:
            return _slices(member, header)
        except InputError:
            # The damage would be reported for no gain, since these are never taken for the scan.
            if (kind := _kind(header, None)[0]) in SCAN_KINDS:
                raise
            return f"damaged {kind} images"


def _slices(member: Member, header: Dataset) -> list[Slice] | str:
    if "Rows" not in header:
        sop_class = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
        if sop_class in (CTImageStorage, EnhancedCTImageStorage) or not len(header):
            raise InputError(f"{member.name} is a DICOM file that is cut short. Copy or export it again.")
        return "files that are not images"
    count = int(header.get("NumberOfFrames") or 1)
    frames = header.get("PerFrameFunctionalGroupsSequence")
    if count > 1 and len(frames or ()) != count:
        return "multi-frame images that do not state each frame's position"
    if not all(_value(header, 0 if frames else None, tag) for tag in _GEOMETRY):
        return "images that state no position, orientation or pixel size"
    check_shape((header.Columns, header.Rows, count), member.name)
    return [_describe(member, header, frame) for frame in (range(count) if frames else [None])]


def _kind(header: Dataset, frame: int | None) -> tuple[Kind, float | None]:
    description = str(header.get("SeriesDescription") or "")
    types = _value(header, frame, "FrameType") or header.get("ImageType") or ""
    kind = kind_named(description, str(types), str(_value(header, frame, "RescaleType") or ""))
    kev = _value(header, frame, "MonoenergeticEnergyEquivalent")
    if kind == "conventional" and (kev or _value(header, frame, "DecompositionMethod")):
        kind = "monoenergetic" if kev else "material map"
    return kind, (float(kev) if kev else kev_named(description)) if kind == "monoenergetic" else None


def _holders(header: Dataset, frame: int | None, tag: str) -> Iterator[Dataset]:
    if frame is not None:
        shared = header.get("SharedFunctionalGroupsSequence") or ()
        for groups in (header.PerFrameFunctionalGroupsSequence[frame], *shared):
            yield from groups.get(_GROUPS[tag]) or ()
    if _GROUPS[tag].startswith("Multienergy"):  # A classic image has these sequences too.
        yield from header.get(_GROUPS[tag]) or ()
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
        *_kind(header, frame),
    )
