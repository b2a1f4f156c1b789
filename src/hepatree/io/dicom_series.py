"""Sorting DICOM files into CT series, from their headers alone."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from hepatree.errors import InputError, reading
from hepatree.io.archive import Member
from hepatree.io.dicom_headers import Slice, read_slices

MIN_SLICES = 4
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
    def plane(self) -> str:
        return ("sagittal", "coronal", "axial")[np.abs(self.slices[0].normal).argmax()]

    @property
    def heights_mm(self) -> np.ndarray:
        return _heights(self.slices)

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


def find_series(files: list[Member], source: object) -> list[Series]:
    """Every CT series, each phase by itself. There is at least one."""
    groups: dict[tuple[str, str], dict[object, Slice]] = defaultdict(dict)
    passed_over = set()
    for member in files:
        slices = read_slices(member)
        if isinstance(slices, str):
            passed_over.add(slices)
            continue
        with reading(member.name):
            header = slices[0].header
            key = (str(int(header.get("SeriesNumber") or 0)), str(header.get("SeriesInstanceUID", "")))
            uid = str(header.get("SOPInstanceUID") or member.name)
        for image in slices:  # A second copy of a file changes nothing.
            groups[key].setdefault((uid, image.frame, image.position_mm, image.acquisition), image)

    found = []
    for key, images in groups.items():
        twins = sorted(other for other in groups if other[0] == key[0])
        name = f"{key[0]}-{twins.index(key) + 1}" if len(twins) > 1 else key[0]
        for suffix, slices in _split_phases(list(images.values())).items():
            if len({image.position_mm for image in slices}) >= MIN_SLICES:  # Bolus tracking has one.
                found.append(Series(name + suffix, [slices[i] for i in np.argsort(_heights(slices))]))
            else:
                passed_over.add(f"series of under {MIN_SLICES} slices")
    if not found:
        holds = f"only {', '.join(sorted(passed_over))}" if passed_over else "no files"
        raise InputError(
            f"No CT series in {source}: it holds {holds}. Give a NIfTI, NRRD or MHA file, or CT slices."
        )
    return sorted(found, key=lambda series: (len(series.id), series.id))


def _heights(slices: list[Slice]) -> np.ndarray:
    return np.array([image.position_mm for image in slices]) @ slices[0].normal


def _split_phases(slices: list[Slice]) -> dict[str, list[Slice]]:
    """Only parts that cover the same ground are phases: some scanners number every few slices anew."""
    acquisitions = defaultdict(list)
    for image in slices:
        acquisitions[f".{image.acquisition}"].append(image)
    if _overlap(acquisitions) and max(map(len, acquisitions.values())) >= MIN_SLICES:
        return acquisitions
    sweeps = _sweeps(slices)
    if _overlap(sweeps) and min(map(len, sweeps.values())) >= MIN_SLICES:
        return sweeps
    return {"": slices}


def _overlap(parts: dict[str, list[Slice]]) -> bool:
    spans = np.array(sorted((heights.min(), heights.max()) for heights in map(_heights, parts.values())))
    return bool((spans[1:, 0] <= spans[:-1, 1]).any())


def _sweeps(slices: list[Slice]) -> dict[str, list[Slice]]:
    """The slices as they were numbered, cut wherever the table turns back."""
    if len({image.number for image in slices}) < len(slices):
        return {"": slices}
    slices = sorted(slices, key=lambda image: image.number)
    sweeps, way = [[slices[0]]], 0
    for image, step in zip(slices[1:], np.sign(np.diff(_heights(slices))), strict=True):
        if step and way in (0, step):
            sweeps[-1].append(image)
            way = step
        else:
            sweeps.append([image])
            way = 0
    return {f".{number}": sweep for number, sweep in enumerate(sweeps, start=1)}
