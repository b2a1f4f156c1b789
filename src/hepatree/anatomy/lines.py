"""Rough centrelines made exact: centred, measured, aimed at their forks, and pruned."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hepatree.anatomy.sections import Sections, cross_sections
from hepatree.geometry import Volume

STEP_MM = 1.0  # Between a line's points: about a voxel.
_TUBE_RADII, _TUBE_MM = 1.3, 2.0  # No bump, speck or rim of an oval vessel is walled all round for longer.
_RIM_MM = 12.0  # The rim of a flat vessel lies within this of its round core.
_FORK_MM = 4.0  # A shortest path keeps to the trunk too long, by up to this.
_HEADING_MM = 5.0  # A branch's direction is taken over this length: longer than a voxel, and still straight.
_ROUGH_MM, _SMOOTH_MM = 2.0, 1.5  # Gaussians that even out the voxels' steps, before and after centring.
_SMOOTH_SLICES = 0.8  # Thick slices leave larger steps.
_WINDOW_POINTS = 5  # Radii are filtered over this many points, which bridges a notch in the wall.


class Line(NamedTuple):
    """Points about `STEP_MM` apart, from a root or from the axis of another line to a tip."""

    parent: int
    """The earlier line that it leaves, or -1."""
    points: np.ndarray
    radii: np.ndarray
    bridged: np.ndarray

    @classmethod
    def through(cls, parent: int, points: np.ndarray, radii: np.ndarray, crosses: np.ndarray) -> Line:
        """`crosses` says of each step between the points whether it is a bridge."""
        along = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
        at = np.linspace(0, along[-1], max(round(along[-1] / STEP_MM), 1) + 1)
        even = np.stack([np.interp(at, along, axis) for axis in points.T], axis=1)
        bridged = crosses[(np.searchsorted(along, at) - 1).clip(0, len(crosses) - 1)]
        return cls(parent, _smoothed(even, _ROUGH_MM), np.interp(at, along, radii), bridged)

    def nearest(self, point: np.ndarray) -> int:
        return int(np.linalg.norm(self.points - point, axis=1).argmin())


def refine(rough: list[Line], mask: Volume) -> dict[int, Line]:
    """The lines that are vessels, by their places in `rough`."""
    if not rough:
        return {}
    every = cross_sections(
        mask,
        np.vstack([line.points for line in rough]),
        np.vstack([np.gradient(line.points, axis=0) for line in rough]),
        np.concatenate([ndimage.maximum_filter1d(line.radii, _WINDOW_POINTS) for line in rough]),
    )
    smoothing_mm = max(_SMOOTH_MM, _SMOOTH_SLICES * mask.grid.spacing_mm.max())
    ends = np.cumsum([len(line.points) for line in rough])[:-1]
    lines: dict[int, Line] = {}
    for number, arrays in enumerate(zip(*(np.split(each, ends) for each in every), strict=True)):
        line, sections = rough[number], Sections(*arrays)
        while line.parent >= 0 and line.parent not in lines:  # It leaves what its pruned parent left.
            line = line._replace(parent=rough[line.parent].parent)
        trunk = lines.get(line.parent)
        axis, radii = (trunk.points, trunk.radii) if trunk else (line.points[:1], 0)
        clear_mm = (np.linalg.norm(line.points[:, None] - axis, axis=2) - radii).min(axis=1)
        # A section in a gap, or inside the parent, says nothing of this vessel.
        own = ~line.bridged & (sections.radii_mm > 0)
        if _is_vessel(sections.radii_mm[own & sections.walled & (clear_mm > 0)], clear_mm):
            own &= np.maximum.accumulate(clear_mm > line.radii) if trunk else True
            line = _centred(line, sections, own, smoothing_mm)
            lines[number] = _aimed(line, trunk, int(own.argmax())) if trunk and own.any() else line
    return lines


def _is_vessel(tube_radii_mm: np.ndarray, clear_mm: np.ndarray) -> bool:
    """The one rule of pruning: a line is a tube outside its parent, or gets well clear of that parent."""
    is_tube = len(tube_radii_mm) * STEP_MM > max(_TUBE_RADII * tube_radii_mm.max(initial=0), _TUBE_MM)
    return bool(is_tube or clear_mm.max() >= _RIM_MM)


def _centred(line: Line, sections: Sections, own: np.ndarray, smoothing_mm: float) -> Line:
    if not own.any():
        return line._replace(radii=np.full(len(own), line.radii[-1]))
    index = np.arange(len(own))
    *moves, radii = (
        np.interp(index, index[own], values[own])
        for values in (*(sections.centres_mm - line.points).T, sections.radii_mm)
    )
    points = _smoothed(line.points + np.stack(moves, axis=1), smoothing_mm)
    return line._replace(points=points, radii=ndimage.median_filter(radii, _WINDOW_POINTS, mode="nearest"))


def _aimed(line: Line, trunk: Line, first: int) -> Line:
    """With its fork moved upstream, to where the branch points back from its `first` point in the open."""
    ahead = line.points[first : first + round(_HEADING_MM / STEP_MM) + 1]
    if len(ahead) < 3 or line.bridged[:first].any():
        return line
    last = trunk.nearest(line.points[0])
    forks = trunk.points[max(last - round(_FORK_MM / STEP_MM), 0) : last + 1]
    lengths = np.linalg.norm(ahead[0] - forks, axis=1) + 1e-6
    best = ((ahead[0] - forks) @ (ahead[-1] - ahead[0]) / lengths).argmax()
    count = max(round(lengths[best] / STEP_MM), 1)
    points = np.vstack([np.linspace(forks[best], ahead[0], count, endpoint=False), line.points[first:]])
    radii, bridged = np.pad(line.radii[first:], (count, 0), "edge"), np.pad(line.bridged[first:], (count, 0))
    return Line(line.parent, points, radii, bridged)


def _smoothed(points: np.ndarray, sigma_mm: float) -> np.ndarray:
    """Mirrored through its ends, a line keeps them and its direction there."""
    pad = round(3 * sigma_mm / STEP_MM)
    longer = np.pad(points, ((pad, pad), (0, 0)), "reflect", reflect_type="odd")
    return ndimage.gaussian_filter1d(longer, sigma_mm / STEP_MM, axis=0, radius=pad)[pad:-pad]
