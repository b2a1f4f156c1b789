"""Finding the CT series among DICOM files, from their headers alone."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pydicom
from pydicom.uid import CTImageStorage

from hepatree.errors import InputError, reading
from hepatree.io.archive import Member

MIN_SLICES = 4

_PREAMBLE = 128
# Without a preamble, a file starts with a tag of group 2 or 8, in little endian.
_BARE_STARTS = (b"\x02\x00", b"\x08\x00")


class Slice(NamedTuple):
    member: Member
    uid: str
    acquisition: str
    position_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    """Between rows, then between columns."""
    size: tuple[int, int]
    """Rows, then columns."""


@dataclass(frozen=True)
class Series:
    id: str
    """What `--series` takes: the series number, and the acquisition where one series holds several."""
    uid: str
    description: str
    slices: list[Slice]

    def __str__(self) -> str:
        return f"{self.id} ({', '.join(filter(None, [f'{len(self.slices)} slices', self.description]))})"


def choose_series(files: list[Member], source: object, wanted: str | None) -> Series:
    """The one CT series, or the one that is wanted. Where there are several, none is guessed."""
    found, passed_over = _find_series(files)
    if not found:
        holds = (
            f"it holds only {', '.join(sorted(passed_over))}" if passed_over else "it holds no DICOM images"
        )
        raise InputError(
            f"No CT series in {source}: {holds}. Give a NIfTI file, or a folder or zip of CT slices."
        )
    chosen = [series for series in found if wanted in (None, series.id, series.uid)]
    if len(chosen) != 1:
        problem = "holds several CT series or phases" if chosen else f"has no series {wanted}"
        raise InputError(
            f"{source} {problem}. Choose the portal-venous one with --series: {'; '.join(map(str, found))}."
        )
    return chosen[0]


def _find_series(files: list[Member]) -> tuple[list[Series], set[str]]:
    groups: dict[tuple[str, str], dict[object, Slice]] = defaultdict(dict)
    descriptions = {}
    passed_over = set()
    for member in files:
        with reading(member.name), member.open() as file:
            start = file.read(_PREAMBLE + 4)
            if start[_PREAMBLE:] != b"DICM" and not start.startswith(_BARE_STARTS):
                continue
            file.seek(0)
            header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
            if reason := _reason_to_pass_over(header, member):
                passed_over.add(reason)
                continue
            key = (str(header.get("SeriesNumber") or 0), str(header.get("SeriesInstanceUID", "")))
            descriptions[key] = str(header.get("SeriesDescription", ""))
            image = _describe(header, member)
            # A second copy of a file changes nothing.
            groups[key][image.uid or member.name, image.position_mm, image.acquisition] = image

    found = []
    for key, images in groups.items():
        number, uid = key
        twins = sorted(other for other in groups if other[0] == number)
        name = f"{number}-{twins.index(key) + 1}" if len(twins) > 1 else number
        for suffix, slices in _split_phases(list(images.values())).items():
            if len(slices) >= MIN_SLICES:
                found.append(Series(name + suffix, uid, descriptions[key], slices))
            else:
                passed_over.add(f"series of under {MIN_SLICES} slices")
    return sorted(found, key=lambda series: (len(series.id), series.id)), passed_over


def _reason_to_pass_over(header: pydicom.Dataset, member: Member) -> str | None:
    if "Rows" not in header:
        kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
        if kind == CTImageStorage or not len(header):
            raise InputError(f"{member.name} is a DICOM file that is cut short. Copy or export it again.")
        return "files that are not images"
    if (modality := header.get("Modality") or "CT") != "CT":
        return f"{modality} images"
    if int(header.get("NumberOfFrames") or 1) > 1:
        return "multi-frame images, which must first be converted to NIfTI"
    if "LOCALIZER" in (header.get("ImageType") or ()):
        return "scout images"
    if not all(
        header.get(tag) for tag in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
    ):
        return "images that state no position, orientation or pixel size"
    return None


def _describe(header: pydicom.Dataset, member: Member) -> Slice:
    def numbers(tag: str, count: int) -> tuple[float, ...]:
        values = np.array(header.get(tag), float)
        if values.shape != (count,) or not np.isfinite(values).all():
            raise InputError(f"{member.name} has an invalid {tag}.")
        return tuple(values)

    return Slice(
        member,
        str(header.get("SOPInstanceUID", "")),
        str(header.get("AcquisitionNumber") or 0),
        numbers("ImagePositionPatient", 3),
        numbers("ImageOrientationPatient", 6),
        numbers("PixelSpacing", 2),
        (int(header.Rows), int(header.Columns)),
    )


def _split_phases(slices: list[Slice]) -> dict[str, list[Slice]]:
    """Split by acquisition only if they cover the same ground: some scanners number every few slices anew."""
    acquisitions = defaultdict(list)
    for image in slices:
        acquisitions[f".{image.acquisition}"].append(image)
    normal = np.cross(slices[0].orientation[:3], slices[0].orientation[3:])
    heights = (np.array([image.position_mm for image in images]) @ normal for images in acquisitions.values())
    spans = np.array(sorted((height.min(), height.max()) for height in heights))
    overlap = (spans[1:, 0] <= spans[:-1, 1]).any()
    is_stacks = max(map(len, acquisitions.values())) >= MIN_SLICES
    return acquisitions if overlap and is_stacks else {"": slices}
