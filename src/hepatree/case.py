"""One patient's liver, as every stage takes it and hands it on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from hepatree.findings import SEVERITIES, Finding
from hepatree.geometry import Grid, Volume
from hepatree.io.scan import Scan
from hepatree.structures import LABEL_MAPS, STRUCTURES, Structure

type Origin = Literal["model", "given"]

_MARGIN_MM = 6.0  # Round the label maps: room for the vessels of the hilum, which lie outside the liver.


class LabelMap(NamedTuple):
    name: str
    volume: Volume
    origin: Origin


@dataclass(frozen=True, eq=False)
class Case:
    grid: Grid
    """The input's. The label maps are cropped from it, and cannot be written to."""
    scan: Scan | None = None
    maps: tuple[LabelMap, ...] = ()
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, scan: Scan) -> Case:
        return cls(scan.ct.grid, scan, findings=scan.findings)

    def __getitem__(self, name: str) -> Volume:
        return {each.name: each.volume for each in self.maps}[name]

    def get(self, name: str) -> Volume | None:
        return self[name] if self.origin(name) else None

    def origin(self, name: str) -> Origin | None:
        return next((each.origin for each in self.maps if each.name == name), None)

    @property
    def ct(self) -> Volume:
        assert self.scan
        return self.scan.ct

    @property
    def has_dicom(self) -> bool:
        return bool(self.scan and self.scan.series)

    def with_map(self, name: str, volume: Volume, origin: Origin) -> Case:
        volume = volume.with_data(volume.data.view())
        volume.data.flags.writeable = False
        return replace(self, maps=(*self.without_map(name).maps, LabelMap(name, volume, origin)))

    def without_map(self, name: str) -> Case:
        return replace(self, maps=tuple(each for each in self.maps if each.name != name))

    def with_findings(self, *findings: Finding | None) -> Case:
        """A finding replaces an earlier one with its code, about the same label map. The gravest lead."""
        known = {(each.code, each.label_map): each for each in (*self.findings, *findings) if each}
        ranked = sorted(known.values(), key=lambda f: (-SEVERITIES.index(f.severity), bool(f.label_map)))
        return replace(self, findings=tuple(ranked))

    def cropped(self) -> Case:
        """With all label maps on one box round them. One of them must not be empty."""
        tight = {each.name: each.volume.trim() for each in self.maps if each.volume.data.any()}
        spans = zip(*(self.grid.box_covering(volume.grid) for volume in tight.values()), strict=True)
        union = tuple(slice(min(s.start for s in axis), max(s.stop for s in axis)) for axis in spans)
        case, box = self, self.grid.crop(self.grid.grow(union, _MARGIN_MM))
        for name, _, origin in self.maps:
            labels = tight[name].uncrop(box) if name in tight else Volume(np.zeros(box.shape, np.uint8), box)
            case = case.with_map(name, labels, origin)
        return case

    def mask(self, structure: Structure) -> Volume:
        labels = self[structure.label_map]
        return labels.with_data(labels.data == structure.label)

    def masks(self) -> Iterator[tuple[Structure, Volume]]:
        """Each structure that is known and not empty, in the order of their table."""
        known = (each for each in STRUCTURES.values() if self.origin(each.label_map))
        return ((each, mask) for each in known if (mask := self.mask(each)).data.any())

    def volumes_ml(self, name: str) -> dict[Structure, float]:
        return {each: round(self.mask(each).ml, 1) for each in LABEL_MAPS[name]}
