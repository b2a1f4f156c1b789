"""Sorting DICOM files into CT series, by their headers."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hepatree.errors import InputError, reading
from hepatree.io.archive import Member, is_archive
from hepatree.io.dicom_copies import is_copy, without_copies
from hepatree.io.dicom_headers import Slice, heights_mm, read_slices
from hepatree.io.dicom_kinds import Kind
from hepatree.io.dicom_phases import MIN_SLICES, split_phases

_ROUNDING_MM = 0.11
"""Positions written to one decimal stray this far from an even stack."""


@dataclass(frozen=True)
class Series:
    id: str
    """What a user chooses it by: the series number, and the acquisition where one series holds several."""
    slices: list[Slice]
    """In order along the normal of their plane."""

    def text(self, tag: str) -> str:
        """An attribute of the first slice, without the characters that would steer a terminal."""
        with reading(self.slices[0].name):
            return "".join(filter(str.isprintable, str(self.slices[0].header.get(tag) or "")))

    @property
    def kind(self) -> Kind:
        return self.slices[0].kind

    @property
    def kev(self) -> float | None:
        return self.slices[0].kev

    @property
    def has_uid_per_slice(self) -> bool:
        return len({str(image.header.get("SeriesInstanceUID")) for image in self.slices}) == len(self.slices)

    @property
    def plane(self) -> str:
        return ("sagittal", "coronal", "axial")[np.abs(self.slices[0].normal).argmax()]

    @property
    def heights_mm(self) -> np.ndarray:
        return heights_mm(self.slices)

    @property
    def step_mm(self) -> float:
        return float(np.median(np.diff(self.heights_mm)))

    @property
    def tolerance_mm(self) -> float:
        return max(_ROUNDING_MM, 0.05 * self.step_mm)

    @property
    def is_even(self) -> bool:
        heights = self.heights_mm
        return bool(
            np.abs(heights - np.linspace(heights[0], heights[-1], len(heights))).max() <= self.tolerance_mm
        )

    def closed(self) -> Series:
        """Its headers alone, once its pixels are read."""
        return replace(self, slices=[image._replace(member=image.member.closed()) for image in self.slices])

    def __str__(self) -> str:
        facts = filter(None, [f"{len(self.slices)} slices", self.text("SeriesDescription")])
        return f"{self.id} ({', '.join(facts)})"


class NoSeriesError(InputError):
    """The files hold no CT series."""


class _Key(NamedTuple):
    """What the slices of one series share."""

    number: str
    uid: str
    kind: Kind
    kev: float


def find_series(files: list[Member], source: object) -> list[Series]:
    """Every CT series, each phase by itself. There is at least one."""
    groups: dict[_Key, dict[object, Slice]] = defaultdict(dict)
    others, archives = set(), []
    for member in files:
        if is_archive(member.parts[-1]):
            archives.append(member)
        elif isinstance(slices := read_slices(member), str):
            others.add(slices)
        else:
            with reading(member.name):
                header = slices[0].header
                number, uid = (
                    str(int(header.get("SeriesNumber") or 0)),
                    str(header.get("SeriesInstanceUID", "")),
                )
                own_uid = str(header.get("SOPInstanceUID") or member.name)
            for image in slices:  # A second copy of a file changes nothing.
                group = groups[_Key(number, uid, image.kind, image.kev or 0)]
                group.setdefault((own_uid, image.frame, image.position_mm, image.acquisition), image)

    found = []
    distinct = _distinct(_rejoined({key: list(images.values()) for key, images in groups.items()}))
    for key, images in distinct.items():
        twins = sorted(other for other in distinct if other.number == key.number)
        name = f"{key.number}-{twins.index(key) + 1}" if len(twins) > 1 else key.number
        for suffix, slices in split_phases(images).items():
            if len({image.position_mm for image in slices}) >= MIN_SLICES:  # Bolus tracking has one.
                found.append(Series(name + suffix, [slices[i] for i in np.argsort(heights_mm(slices))]))
            else:
                others.add(f"series of under {MIN_SLICES} slices")
    if not found:
        holds = f"only {', '.join(sorted(others))}" if others else "no files"
        advice = "Give a NIfTI, NRRD or MHA file, or CT slices."
        if archives:
            holds = f"the archive {archives[0].name}, which is not read"
            advice = "Only a plain zip is, by itself or in a folder. Please unpack it, and give the folder."
        elif len(distinct) >= MIN_SLICES and all(len(images) == 1 for images in distinct.values()):
            advice = "An anonymiser may have given every slice a series of its own. Export the study again."
        raise NoSeriesError(f"No CT series in {source}: it holds {holds}. {advice}")
    return sorted(found, key=lambda series: (len(series.id), series.id))


def _rejoined(groups: dict[_Key, list[Slice]]) -> dict[_Key, list[Slice]]:
    """Some anonymisers give each slice a series UID of its own. Such slices are joined by all else."""
    lone = defaultdict(list)
    for key, images in groups.items():
        if len(images) == 1:
            lone[
                key._replace(uid=""), *_texts(images, "PatientID", "SeriesDescription"), images[0].size
            ].append(key)
    for keys in lone.values():
        if len(keys) >= MIN_SLICES:
            groups[min(keys)] = [groups.pop(key)[0] for key in keys]
    return groups


def _distinct(groups: dict[_Key, list[Slice]]) -> dict[_Key, list[Slice]]:
    """Without what a second export repeats. Of two copies of a series, the fuller one stays."""
    kept: dict[_Key, list[Slice]] = {}
    exports = defaultdict[object, list[list[Slice]]](list)
    singly = {key: without_copies(images) for key, images in groups.items()}
    for key, images in sorted(singly.items(), key=lambda item: -len(item[1])):
        earlier = exports[key._replace(uid=""), *_texts(images, "PatientID")]
        if not any(is_copy(images, other) for other in earlier):
            kept[key] = images
            earlier.append(images)
    return kept


def _texts(slices: list[Slice], *tags: str) -> list[str]:
    return [Series("", slices).text(tag) for tag in tags]
