"""Centrelines as shortest paths, where a step costs its resistance to flow.

The paths from the root keep to the middle of the widest vessels and form a tree, so a loop opens where it
resists most. The farthest node that no centreline covers yet starts the next one, as in TEASAR.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csgraph

from hepatree.anatomy.bridges import Contrast, find_bridges
from hepatree.anatomy.continuations import find_continuations
from hepatree.anatomy.lines import STEP_MM, Line, refine
from hepatree.anatomy.lumen import Lumen
from hepatree.anatomy.roots import find_roots, trunk_end
from hepatree.anatomy.tree import Tree
from hepatree.geometry import Volume
from hepatree.structures import TREES, UNDETERMINED

_RADIUS_POWER = -5  # Flow resistance has -4. One more, and a short narrowing outweighs a long way round.
_COVER_RADII, _COVER_MM = 1.3, 1.5  # A line covers its own vessel this far out, rough wall included.
_CORE_RADII, _CORE_MM = 0.5, 0.5  # A later path that comes this near a line has reached it.
_CAP_MM = 0.2  # A line ends a radius short of the wall at its tip, to within this.
_SAME_FORK_RADII = 0.7  # Forks that lie nearer to each other are one, since no mask tells them apart.


def vein_mask(veins: Volume, vein: int) -> Volume:
    """All that is traced as this vein."""
    return veins.with_data(reduce(np.logical_or, (veins.data == label for label in TREES[vein])))


def trace_veins(veins: Volume, contrast: Contrast | None, depth: Volume | None = None) -> Tree:
    """Without a scan, the only gaps that are bridged are those that another vein's label makes."""
    contrast = contrast or Contrast.of_mask(veins)
    branches: list[Any] = []
    for label in TREES:
        if (veins.data == label).any():  # A vena cava alone is no hepatic tree.
            lumen = Lumen.of(vein_mask(veins, label), depth)
            bridges = find_bridges(lumen, contrast)
            joins = find_continuations(lumen, bridges, label) if label != UNDETERMINED else bridges[:0]
            lines = _rough_lines(lumen, label, np.vstack([bridges, joins]))
            cut = list(_branches(refine(lines, lumen.mask), len(branches)))
            joined = {
                np.argmin([np.linalg.norm(points - middle, axis=1).min() for *_, points, _ in cut])
                for middle in lumen.points_mm[joins].mean(axis=1)
            }
            for i, (parent, is_main, bridged, points, radii) in enumerate(cut):
                is_on_root = is_main and label != UNDETERMINED
                branches.append(
                    (parent, label, is_on_root, bridged or i in joined, i in joined, points, radii)
                )
    return Tree.of(branches)


def is_attached(veins: Volume, label: int, contrast: Contrast, depth: Volume, percent: float) -> bool:
    """Whether about this share of a vein's length would hang on its root. It is far quicker than tracing."""
    if not (veins.data == label).any():
        return False
    lumen = Lumen.of(vein_mask(veins, label), depth)
    lengths = lumen.volumes_mm3 / lumen.room_mm**2  # Volume over section, up to a factor.

    def holds(pairs: np.ndarray) -> bool:
        pieces = lumen.pieces(pairs)
        return np.average(pieces == pieces[trunk_end(lumen, pieces, label)], weights=lengths) >= percent / 100

    return holds(lumen.pairs) or holds(np.vstack([lumen.pairs, find_bridges(lumen, contrast)]))


def _rough_lines(lumen: Lumen, vein: int, bridges: np.ndarray) -> list[Line]:
    """`bridges` are further pairs of nodes, across gaps. The main root's lines come first."""
    points, radii, pairs = lumen.points_mm, lumen.radii_mm, np.vstack([lumen.pairs, bridges])
    costs = lumen.matrix(pairs, lumen.lengths_mm(pairs) * (lumen.room_mm**_RADIUS_POWER)[pairs].mean(axis=1))
    roots = find_roots(lumen, lumen.pieces(pairs), vein)
    above = csgraph.dijkstra(costs, False, roots, min_only=True, return_predecessors=True)[1]
    root_of = np.where(above < 0, np.arange(len(above)), above)
    along_mm = np.linalg.norm(points - points[root_of], axis=1)
    while (root_of != root_of[root_of]).any():  # Doubling each node's stride sums its path in a few passes.
        along_mm, root_of = along_mm + along_mm[root_of], root_of[root_of]

    lines: list[Line] = []
    covered, line_of, previous = np.zeros(len(points), bool), np.full(len(points), -1), above.tolist()
    gaps = {frozenset(pair) for pair in bridges.tolist()}
    for tip in np.lexsort((-along_mm.round(3), root_of != roots[0])).tolist():
        if covered[tip] or line_of[tip] >= 0 or previous[tip] < 0:
            continue
        path = [tip]
        while line_of[path[-1]] < 0 and previous[path[-1]] >= 0:
            path.append(previous[path[-1]])
        nodes, parent = np.array(path[::-1]), int(line_of[path[-1]])
        free = nodes[~covered[nodes]]
        covered[lumen.within(free, _COVER_RADII * radii[free] + _COVER_MM)] = True
        in_cap = np.linalg.norm(points[nodes] - points[tip], axis=1) <= radii[nodes] + _CAP_MM
        nodes = nodes[: max(in_cap.argmax() + 1, 2)]
        core = lumen.within(nodes, _CORE_RADII * radii[nodes] + _CORE_MM)
        line_of[core[(line_of[core] < 0) & (root_of[core] == root_of[tip])]] = len(lines)
        crosses = np.array([frozenset(pair) in gaps for pair in pairwise(nodes.tolist())])
        lines.append(Line.through(parent, points[nodes], radii[nodes], crosses))
    return lines


def _branches(lines: dict[int, Line], first: int) -> Iterator[tuple[int, bool, bool, np.ndarray, np.ndarray]]:
    """The lines cut at their forks. Each branch's parent, whether it is on the main root, and its arrays."""
    forks: dict[int, dict[int, list[int]]] = {number: {} for number in lines}
    for number, line in lines.items():
        if line.parent >= 0:
            trunk, known = lines[line.parent], forks[line.parent]
            at = trunk.nearest(line.points[0])
            near = (f for f in known if abs(f - at) <= max(_SAME_FORK_RADII * trunk.radii[f] / STEP_MM, 1))
            known.setdefault(next(near, at), []).append(number)

    def leaving(number: int, at: int, point: np.ndarray) -> list[tuple[int, int, np.ndarray]]:
        onwards = [(number, at, point)] if at < len(lines[number].points) - 1 else []
        return onwards + [run for child in forks[number].get(at, ()) for run in leaving(child, 0, point)]

    for root in (number for number, line in lines.items() if line.parent < 0):
        # Breadth first, so that the trunks have the lowest numbers.
        waiting = [(run, -1) for run in leaving(root, 0, lines[root].points[0])]
        for run, parent in waiting:
            points, radii, bridged, runs = [run[2]], [], False, [run]
            while len(runs) == 1:  # A line that begins at another's tip goes on with the same branch.
                number, start, _ = runs[0]
                line = lines[number]
                end = min((at for at in forks[number] if at > start), default=len(line.points) - 1)
                points += list(line.points[start + 1 : end + 1])
                radii += list(line.radii[start + 1 : end + 1])
                bridged |= any(line.bridged[start + 1 : end + 1])
                runs = leaving(number, end, points[-1])
            yield parent, root == 0, bridged, np.array(points), np.array([radii[0], *radii])
            waiting += [(each, first) for each in runs]
            first += 1
