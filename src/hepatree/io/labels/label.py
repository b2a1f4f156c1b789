"""One label of a mask file, whatever the format."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hepatree.errors import InputError
from hepatree.findings import Finding
from hepatree.geometry import Volume, bounding_box
from hepatree.structures import key_of

_DEFAULT_NAME = re.compile(r"(segment|segmentation|label|l|roi|mask|class|tissue)?[\W_\d]*", re.IGNORECASE)
_OTHER_ORGAN = re.compile(
    "spleen|kidney|renal|gall|stomach|pancrea|bowel|colon|duoden|esophag|lung|heart|aort|arter|bone|"
    "vertebra|spinal|skin|body|external",
    re.IGNORECASE,
)
_LISTED = 40
"""Labels in a message: enough for an abdomen's organs."""


class NoGridError(InputError):
    """An RTSTRUCT came without a grid to fill its contours on."""


class Layer(NamedTuple):
    """Labels that do not overlap, as whole numbers, and what had to be done to get those."""

    volume: Volume
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, eq=False)
class Label:
    number: int
    """As `FILE:LABEL` takes it."""
    layer: Callable[[], Layer]
    """Reads the voxels when they are first needed. Labels of one layer share this function."""
    value: int = 1
    """Of its voxels in that layer."""
    name: str = ""
    code: str = ""
    """From SNOMED CT."""

    @property
    def has_default_name(self) -> bool:
        """Such as 3D Slicer's `Segment_1`, which need not be the caudate lobe."""
        return bool(_DEFAULT_NAME.fullmatch(self.name))

    @cached_property
    def key(self) -> str | None:
        """Its structure. Tools fill in codes by default, so a name that somebody chose comes first."""
        if _OTHER_ORGAN.search(self.name):
            return None
        return (not self.has_default_name and key_of(self.name)) or key_of(self.code)

    @property
    def is_known(self) -> bool:
        """Whether it says what it is, be that a structure of the table or another organ."""
        return bool(self.key or _OTHER_ORGAN.search(self.name))

    def mask(self) -> Volume:
        volume = self.layer().volume
        return volume.with_data(volume.data == self.value)


def layer_of(volume: Volume, *findings: Finding) -> Callable[[], Layer]:
    return lambda: Layer(volume, findings)


def values_in(data: np.ndarray) -> list[int]:
    """The whole numbers above 0."""
    if (most := int(data.max())) <= 1:
        return [1] * most
    flat = data[bounding_box(data)].ravel("K")
    runs = np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])
    return np.unique(runs[runs != 0]).tolist()


def painted(numbers: dict[Label, int]) -> Volume:
    """Labels of one layer, each as its number, and 0 elsewhere."""
    volume = next(iter(numbers)).layer().volume
    most = int(volume.data.max())
    table = np.zeros(most + 1, np.min_scalar_type(max(numbers.values())))
    for label, number in numbers.items():
        table[label.value : label.value + 1] = number
    if np.array_equal(table, np.arange(most + 1)):
        return volume.with_data(volume.data.astype(table.dtype, copy=False))
    return volume.with_data(table[volume.data.T].T)


def listing(labels: Sequence[Label]) -> str:
    """The number, name and volume of those that are not empty."""
    lines: list[str] = []
    for label in labels:
        if len(lines) == _LISTED:
            lines.append("and more")
            break
        if ml := label.mask().ml:
            lines.append(" ".join(filter(None, (str(label.number), label.name, f"({ml:,.1f} ml)"))))
    return ", ".join(lines) or "none"
