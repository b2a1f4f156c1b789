"""Rough centrelines made exact: centred, measured, aimed at their forks, and rid of spurs."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from hepatree.anatomy.sections import cross_sections
from hepatree.geometry import Volume

STEP_MM = 1.0
_TUBE = 1.3
"""A branch is walled all round for more than this many of its radii."""
_RIM_MM = 12.0
"""The rim of a flat vessel lies within this of its round core. A line that goes farther is no spur."""
_FORK_MM, _HEADING_MM = 4.0, 5.0
"""A fork moves upstream by at most the first, to suit the branch's direction over the second."""


@dataclass
class Line:
    """Points about `STEP_MM` apart, from a root or from the axis of another line to a tip."""

    parent: int
    """The earlier line that it leaves, or -1."""
    points: np.ndarray
    radii: np.ndarray
    bridged: np.ndarray
    is_spur: bool = False

    @classmethod
    def through(cls, parent: int, points: np.ndarray, radii: np.ndarray, crosses: np.ndarray) -> Line:
        """`crosses` says of each step between the points whether it is a bridge."""
        along = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
        at = np.linspace(0, along[-1], max(round(along[-1] / STEP_MM), 1) + 1)
        even = np.stack([np.interp(at, along, axis) for axis in points.T], axis=1)
        bridged = crosses[(np.searchsorted(along, at) - 1).clip(0, len(crosses) - 1)]
        return cls(parent, _smoothed(even, 2), np.interp(at, along, radii), bridged)

    def nearest(self, point: np.ndarray) -> int:
        return int(np.linalg.norm(self.points - point, axis=1).argmin())


def refine(lines: list[Line], mask: Volume) -> None:
    if not lines:
        return
    sections = cross_sections(
        mask,
        np.vstack([line.points for line in lines]),
        np.vstack([np.gradient(line.points, axis=0) for line in lines]),
        np.concatenate([ndimage.maximum_filter1d(line.radii, 5) for line in lines]),
    )
    smoothing = max(1.5, 0.8 * mask.grid.spacing_mm.max())  # Thick slices leave steps.
    ends = np.cumsum([len(line.points) for line in lines])[:-1]
    for line, centres, radii, walled in zip(lines, *(np.split(each, ends) for each in sections), strict=True):
        # A section in a gap, or inside the parent, says nothing of this vessel.
        own = ~line.bridged & (radii > 0)
        if line.parent >= 0:
            trunk = lines[line.parent]
            clear = (np.linalg.norm(line.points[:, None] - trunk.points, axis=2) - trunk.radii).min(axis=1)
            # Lines also run to the rim of an oval vessel, and of a flat end, but are no tubes there.
            tube = radii[own & walled & (clear > 0)]
            line.is_spur |= len(tube) * STEP_MM <= _TUBE * tube.max(initial=0) and clear.max() < _RIM_MM
            own &= np.maximum.accumulate(clear > line.radii)
        if not own.any():
            line.radii = np.full(len(own), line.radii[-1])
            continue
        index = np.arange(len(own))
        moves = [np.interp(index, index[own], axis) for axis in (centres - line.points)[own].T]
        line.points = _smoothed(line.points + np.stack(moves, axis=1), smoothing)
        line.radii = ndimage.median_filter(np.interp(index, index[own], radii[own]), 5, mode="nearest")
        if line.parent >= 0:
            _aim(line, lines[line.parent], int(own.argmax()))
    for line in reversed(lines):  # What carries a branch is no spur.
        if line.parent >= 0 and not line.is_spur:
            lines[line.parent].is_spur = False


def _aim(line: Line, trunk: Line, first: int) -> None:
    """The easiest way keeps to the trunk too long, so the fork moves to where the branch points back."""
    ahead = line.points[first : first + round(_HEADING_MM / STEP_MM) + 1]
    if len(ahead) < 3 or line.bridged[:first].any():
        return
    last = trunk.nearest(line.points[0])
    forks = trunk.points[max(last - round(_FORK_MM / STEP_MM), 0) : last + 1]
    lengths = np.linalg.norm(ahead[0] - forks, axis=1) + 1e-6
    best = ((ahead[0] - forks) @ (ahead[-1] - ahead[0]) / lengths).argmax()
    count = max(round(lengths[best] / STEP_MM), 1)
    line.points = np.vstack([np.linspace(forks[best], ahead[0], count, endpoint=False), line.points[first:]])
    line.radii = np.pad(line.radii[first:], (count, 0), "edge")
    line.bridged = np.pad(line.bridged[first:], (count, 0))


def _smoothed(points: np.ndarray, sigma: float) -> np.ndarray:
    """Mirrored through its ends, a line keeps them and its direction there."""
    pad = round(3 * sigma)
    longer = np.pad(points, ((pad, pad), (0, 0)), "reflect", reflect_type="odd")
    return ndimage.gaussian_filter1d(longer, sigma, axis=0, truncate=3)[pad:-pad]
