"""Centrelines by least resistance.

Blood from the root reaches every node by its easiest way, which keeps to the middle of the widest vessels.
Those ways form a tree, and a loop opens where it resists most. The farthest node that no centreline covers
yet starts the next one, as in TEASAR. Cross-sections then centre each line and give its radius.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.sparse import csgraph

from hepatree.anatomy.lumen import Lumen, groups
from hepatree.anatomy.sections import cross_sections

STEP_MM = 1.0
_COVER, _COVER_MM = 1.3, 1.5
"""A centreline covers what lies within this many radii, plus this much. What it covers is no branch."""
_WALL = 0.35
"""A twig that ends within this share of a voxel of its parent's wall is a step in that wall."""
_SPUR_MM, _STUB_MM = 2.0, 12.0


@dataclass(frozen=True)
class Forest:
    """Points about 1 mm apart. Each comes after its parent; a root's parent is -1. The main root is first."""

    points_mm: np.ndarray
    parents: np.ndarray
    radii_mm: np.ndarray
    bridged: np.ndarray
    """Whether the point lies in a gap of the mask."""


@dataclass
class _Line:
    parent: int
    """The line that it leaves, or -1."""
    points: np.ndarray
    radii: np.ndarray
    bridged: np.ndarray
    is_spur: bool = False


def trace(lumen: Lumen, vein: int, bridges: np.ndarray) -> Forest:
    """`bridges` are further pairs of nodes, across gaps."""
    pairs = np.vstack([lumen.pairs, bridges])
    resistance = lumen.lengths_mm(pairs) * (lumen.room_mm**-4)[pairs].mean(axis=1)
    roots = _roots(lumen, lumen.pieces(pairs), vein)
    _, above, _ = csgraph.dijkstra(
        lumen.matrix(pairs, resistance),
        directed=False,
        indices=roots,
        min_only=True,
        return_predecessors=True,
    )
    lines = _cover(lumen, roots, above, {frozenset(pair) for pair in bridges.tolist()})
    _extend_roots(lines)
    return _join(_measure(lines, lumen))


def _roots(lumen: Lumen, pieces: np.ndarray, vein: int) -> list[int]:
    """The trunk's end, then for each other piece the thick node that is nearest to it."""
    main = lumen.trunk_end(lumen.longest(pieces), vein)
    roots = [main]
    for nodes in groups(pieces):
        if pieces[nodes[0]] != pieces[main]:
            thick = nodes[lumen.radii_mm[nodes] >= 0.6 * lumen.radii_mm[nodes].max()]
            roots.append(
                int(thick[np.linalg.norm(lumen.points_mm[thick] - lumen.points_mm[main], axis=1).argmin()])
            )
    return roots


def _cover(lumen: Lumen, roots: list[int], above: np.ndarray, bridges: set[frozenset[int]]) -> list[_Line]:
    points, radii = lumen.points_mm, lumen.radii_mm
    up = np.where(above < 0, np.arange(len(above)), above)
    reach = np.linalg.norm(points - points[up], axis=1)
    while (up != up[up]).any():  # Doubling each node's stride sums its whole way in a few passes.
        reach, up = reach + reach[up], up[up]
    order = np.lexsort((-reach.round(3), up != roots[0]))

    lines: list[_Line] = []
    covered, owner, parent_of = np.zeros(len(points), bool), np.full(len(points), -1), above.tolist()
    for tip in order.tolist():
        if covered[tip] or owner[tip] >= 0:
            continue
        way = [tip]
        while owner[way[-1]] < 0 and parent_of[way[-1]] >= 0:
            way.append(parent_of[way[-1]])
        nodes = np.array(way[::-1])
        free = nodes[~covered[nodes]]
        sticks_out = np.linalg.norm(points[tip] - points[free[0]])
        parent = int(owner[nodes[0]])
        covered[_within(lumen, free, _COVER * radii[free] + _COVER_MM)] = True
        if sticks_out < (radii[free].max() - 1 if parent >= 0 else _SPUR_MM):
            continue
        # The way ends on the wall, and the centreline a radius short of it.
        in_cap = np.linalg.norm(points[nodes] - points[tip], axis=1) <= radii[nodes] + 0.2
        nodes = nodes[: max(in_cap.argmax() + 1, 2)]
        core = _within(lumen, nodes, 0.5 * radii[nodes] + 0.5)
        owner[core[(owner[core] < 0) & (up[core] == up[tip])]] = len(lines)
        if parent < 0:  # A root lies near the end of its vessel, and moves back to the middle of that end.
            first = radii[nodes[:-1][:6]]
            nodes = nodes[(first >= 0.85 * first.max()).argmax() :]
        crosses = [
            frozenset(pair) in bridges for pair in zip(nodes[:-1].tolist(), nodes[1:].tolist(), strict=True)
        ]
        lines.append(_resampled(parent, points[nodes], radii[nodes], np.array(crosses)))
    return lines


def _within(lumen: Lumen, nodes: np.ndarray, reach_mm: np.ndarray) -> np.ndarray:
    return np.concatenate(
        lumen.search.query_ball_point(lumen.points_mm[nodes], reach_mm, return_sorted=False)
    )


def _resampled(parent: int, points: np.ndarray, radii: np.ndarray, crosses: np.ndarray) -> _Line:
    along = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    at = np.linspace(0, along[-1], max(round(along[-1] / STEP_MM), 1) + 1)
    even = np.stack([np.interp(at, along, axis) for axis in points.T], axis=1)
    bridged = crosses[(np.searchsorted(along, at) - 1).clip(0, len(crosses) - 1)]
    return _Line(parent, _smoothed(even, 2), np.interp(at, along, radii), bridged)


def _smoothed(points: np.ndarray, sigma: float) -> np.ndarray:
    """Mirrored through its ends, a line keeps them and its direction there."""
    pad = round(3 * sigma)
    longer = np.pad(points, ((pad, pad), (0, 0)), "reflect", reflect_type="odd")
    return ndimage.gaussian_filter1d(longer, sigma, axis=0, truncate=3)[pad:-pad]


def _extend_roots(lines: list[_Line]) -> None:
    """A root may lie a little short of its vessel's end. The stub behind it is then no branch."""
    reach_mm = [len(line.points) * STEP_MM for line in lines]
    for i, line in reversed(list(enumerate(lines))):
        if line.parent >= 0:
            reach_mm[line.parent] = max(
                reach_mm[line.parent], len(lines[line.parent].points) * STEP_MM + reach_mm[i]
            )
    for stub, reach in zip(lines, reach_mm, strict=True):
        if stub.parent < 0:
            continue
        trunk = lines[stub.parent]
        stub.is_spur = trunk.is_spur
        is_behind = np.linalg.norm(stub.points[0] - trunk.points[0]) <= trunk.radii[0] + 3
        if trunk.parent < 0 and reach <= _STUB_MM and is_behind:
            for name in ("points", "radii", "bridged"):
                setattr(trunk, name, np.concatenate([getattr(stub, name)[:0:-1], getattr(trunk, name)]))
            stub.is_spur = True


def _measure(lines: list[_Line], lumen: Lumen) -> list[_Line]:
    if not lines:
        return lines
    centres, radii = cross_sections(
        lumen.mask,
        np.vstack([line.points for line in lines]),
        np.vstack([np.gradient(line.points, axis=0) for line in lines]),
        np.concatenate([ndimage.maximum_filter1d(line.radii, 5) for line in lines]),
    )
    voxel_mm = lumen.mask.grid.spacing_mm.max()
    smoothing = max(1.5, 0.8 * voxel_mm)  # Thick slices leave steps.
    ends = np.cumsum([len(line.points) for line in lines])[:-1]
    for line, centre, radius in zip(lines, np.split(centres, ends), np.split(radii, ends), strict=True):
        # A section inside the parent, or in a gap, says nothing of this vessel.
        own = ~line.bridged & (radius > 0)
        if line.parent >= 0:
            trunk = lines[line.parent]
            clear = np.linalg.norm(line.points[:, None] - trunk.points, axis=2) - trunk.radii
            line.is_spur |= clear[-1].min() < _WALL * voxel_mm
            own &= np.maximum.accumulate(clear.min(axis=1) > line.radii)
        if own.any():
            index = np.arange(len(own))
            moves = [np.interp(index, index[own], axis) for axis in (centre - line.points)[own].T]
            line.points = _smoothed(line.points + np.stack(moves, axis=1), smoothing)
            line.radii = ndimage.median_filter(np.interp(index, index[own], radius[own]), 5, mode="nearest")
        else:
            line.radii = np.full(len(own), line.radii[-1])
    for line in reversed(lines):  # What carries a branch is no spur.
        if line.parent >= 0 and not line.is_spur:
            lines[line.parent].is_spur = False
    return lines


def _join(lines: list[_Line]) -> Forest:
    starts: list[int] = []
    forks: list[list[int]] = [[] for _ in lines]
    parents: list[int] = []
    for line in lines:
        starts.append(len(parents))
        if line.is_spur:
            continue
        anchor = -1
        if line.parent >= 0:
            trunk, known = lines[line.parent], forks[line.parent]
            anchor = int(np.linalg.norm(trunk.points - line.points[0], axis=1).argmin())
            # Forks that lie within a radius of each other are one.
            near = [fork for fork in known if abs(fork - anchor) * STEP_MM <= max(0.7 * trunk.radii[fork], 1)]
            anchor = near[0] if near else anchor
            known.append(anchor)
            anchor += starts[line.parent]
            line.points, line.radii, line.bridged = line.points[1:], line.radii[1:], line.bridged[1:]
        parents += [anchor, *range(starts[-1], starts[-1] + len(line.points) - 1)]
    lines = [line for line in lines if not line.is_spur]
    return Forest(
        np.vstack([np.empty((0, 3)), *(line.points for line in lines)]),
        np.array(parents, int),
        np.concatenate([[], *(line.radii for line in lines)]),
        np.concatenate([np.empty(0, bool), *(line.bridged for line in lines)]),
    )
