"""Centrelines by least resistance.

Blood from the root reaches every node by its easiest way, which keeps to the middle of the widest vessels.
Those ways form a tree, and a loop opens where it resists most. The farthest node that no centreline covers
yet starts the next one, as in TEASAR.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csgraph

from hepatree.anatomy.lines import STEP_MM, Line, refine
from hepatree.anatomy.lumen import Lumen, groups

_COVER, _COVER_MM = 1.3, 1.5
"""A centreline covers what lies within this many radii, plus this much. What it covers is no branch."""
_SPUR_MM, _STUB_MM = 2.0, 12.0


@dataclass(frozen=True)
class Forest:
    """Points about 1 mm apart. Each comes after its parent; a root's parent is -1. The main root is first."""

    points_mm: np.ndarray
    parents: np.ndarray
    radii_mm: np.ndarray
    bridged: np.ndarray
    """Whether the point lies in a gap of the mask."""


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
    refine(lines, lumen.mask)
    return _join(lines)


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


def _cover(lumen: Lumen, roots: list[int], above: np.ndarray, bridges: set[frozenset[int]]) -> list[Line]:
    points, radii = lumen.points_mm, lumen.radii_mm
    up = np.where(above < 0, np.arange(len(above)), above)
    reach = np.linalg.norm(points - points[up], axis=1)
    while (up != up[up]).any():  # Doubling each node's stride sums its whole way in a few passes.
        reach, up = reach + reach[up], up[up]
    order = np.lexsort((-reach.round(3), up != roots[0]))

    lines: list[Line] = []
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
        lines.append(Line.through(parent, points[nodes], radii[nodes], np.array(crosses)))
    return lines


def _within(lumen: Lumen, nodes: np.ndarray, reach_mm: np.ndarray) -> np.ndarray:
    return np.concatenate(
        lumen.search.query_ball_point(lumen.points_mm[nodes], reach_mm, return_sorted=False)
    )


def _extend_roots(lines: list[Line]) -> None:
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


def _join(lines: list[Line]) -> Forest:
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
            anchor = trunk.nearest(line.points[0])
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
