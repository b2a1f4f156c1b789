"""A vessel tree as centreline points, and how one grows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

STEP_MM = 3.0
_TRIES = 6
_WALLS_MM = 1.0
"""Between two lumens that touch."""


@dataclass(frozen=True)
class Tree:
    """Each point is joined to its parent, which comes before it. Point 0 is the root, with parent -1."""

    points_mm: np.ndarray
    parents: np.ndarray
    radii_mm: np.ndarray
    names: np.ndarray | None = None
    """The vessel that each point lies on, such as `RAPV`, or "" on a twig."""

    def wider_than(self, radius_mm: float) -> Tree:
        """The tree without its thinner twigs. Radii never rise away from the root, so it stays one piece."""
        kept = self.radii_mm >= radius_mm
        parents = np.where(self.parents < 0, -1, (np.cumsum(kept) - 1)[self.parents])
        names = None if self.names is None else self.names[kept]
        return Tree(self.points_mm[kept], parents[kept], self.radii_mm[kept], names)


class Growth:
    """A tree under construction: named trunks first, then twigs that sprout towards end points."""

    def __init__(self, root_mm: np.ndarray, rng: np.random.Generator) -> None:
        self.rng = rng
        self.points = np.array([root_mm], float)
        self.parents = np.array([-1])
        self.path_mm = np.zeros(1)
        self.serves = np.zeros(1, int)
        """For each point, a bit for each segment that may sprout from it."""
        self.names = [""]

    def extend(self, start: int, end_mm: np.ndarray, serves: Sequence[int] = (), name: str = "") -> int:
        """Add a gently bent branch from point `start`, and return its last point."""
        chord = end_mm - self.points[start]
        length = float(np.linalg.norm(chord))
        count = max(round(length / STEP_MM), 1)
        t = np.linspace(0, 1, count + 1)[1:, None]
        bow, wave = self.rng.normal(0, 1, (2, 3)) * length
        points = (
            self.points[start]
            + t * chord
            + 0.06 * np.sin(np.pi * t) * bow
            + 0.012 * np.sin(2 * np.pi * t) * wave
        )
        first = len(self.points)
        self.points = np.vstack([self.points, points])
        self.parents = np.r_[self.parents, start, first : first + count - 1]
        self.path_mm = np.r_[self.path_mm, self.path_mm[start] + t[:, 0] * length]
        self.serves = np.r_[self.serves, np.full(count, sum(1 << segment for segment in serves))]
        self.names += [name] * count
        return first + count - 1

    def along(self, name: str, share: float) -> int:
        """The point that far along a named vessel."""
        points = [i for i, each in enumerate(self.names) if each == name]
        return points[round(share * (len(points) - 1))]

    def bare(self, name: str, length_mm: float) -> None:
        """Let nothing sprout from the beginning of a named vessel."""
        start_mm = self.path_mm[self.parents[self.along(name, 0)]]
        self.serves[(np.array(self.names) == name) & (self.path_mm < start_mm + length_mm)] = 0

    def distances(self, ends_mm: np.ndarray, segments: np.ndarray) -> np.ndarray:
        """From each end to the nearest point that may serve its segment."""
        distances = np.linalg.norm(ends_mm[:, None] - self.points, axis=2)
        return np.where(self.serves & (1 << segments[:, None]), distances, np.inf).min(axis=1)

    def sprout(
        self, ends_mm: np.ndarray, segments: np.ndarray, is_open: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        """Join each end to the vessel that reaches it most cheaply, by a way that `is_open`.

        Charging for the path from the root makes twigs leave at an acute angle, as real ones do.
        """
        path_cost = np.cos(np.radians(self.rng.uniform(32, 60)))
        for end, segment in zip(ends_mm, segments.tolist(), strict=True):
            allowed = np.flatnonzero(self.serves & (1 << segment))
            distances = np.linalg.norm(self.points[allowed] - end, axis=1)
            if not len(allowed) or distances.min() < 2 * STEP_MM:
                continue
            best = allowed[np.argsort(distances + path_cost * self.path_mm[allowed])[: 3 * _TRIES : 3]]
            t = np.linspace(0.25, 1, 12)[:, None, None]
            clear = is_open(self.points[best] * (1 - t) + end * t).all(axis=0)
            if clear.any():
                self.extend(best[clear.argmax()], end, [segment])

    def finish(self, root_radius_mm: float, exponent: float) -> Tree:
        """Round the corners, and set radii by Murray's law: r ** exponent is conserved at a fork."""
        flow = (np.bincount(self.parents[1:], minlength=len(self.parents)) == 0).astype(float)
        is_end = flow > 0
        for point in range(len(flow) - 1, 0, -1):
            flow[self.parents[point]] += flow[point]
        radii = root_radius_mm * (flow / flow[0]) ** (1 / exponent)

        points, above, pull = self.points.copy(), self.parents[1:], radii[1:, None]
        for _ in range(5):
            sums = np.zeros((len(points), 4))
            sums[1:] = np.hstack([pull * points[above], pull])
            np.add.at(sums, above, np.hstack([pull * points[1:], pull]))
            moves = (sums[:, :3] / sums[:, 3:] - points) / 2
            moves[is_end] = moves[0] = 0
            points += moves
        for point in range(1, len(radii)):  # Calibre falls over a few millimetres, not in a step.
            radii[point] += 0.3 * min(radii[self.parents[point]] - radii[point], 0.8 * radii[point])
        return Tree(points, self.parents, np.minimum(radii, root_radius_mm), np.array(self.names))


def pushed_apart(trees: Sequence[Tree], obstacle: Tree) -> list[Tree]:
    """Bend the first tree and the others round each other: they may touch, but no two share blood.

    The first also gives way to the obstacle. The thinner of two vessels moves more, and roots stay.
    """
    parts = [*trees, obstacle]
    starts = np.cumsum([0, *(len(tree.parents) for tree in parts)])
    points = np.vstack([tree.points_mm for tree in parts])
    radii = np.concatenate([tree.radii_mm for tree in parts])
    parents = np.concatenate([tree.parents.clip(0) + at for tree, at in zip(parts, starts, strict=False)])
    links = sparse.csr_array((radii, (np.arange(len(points)), parents)), (len(points),) * 2)
    links += links.T
    mean_of_neighbours = sparse.diags_array(1 / links.sum(axis=1)) @ links
    is_free = (parents != np.arange(len(points))) & (np.arange(len(points)) < starts[-2])
    for _ in range(30):
        first = np.arange(starts[1]).repeat(6)
        second = KDTree(points[starts[1] :]).query(points[: starts[1]], 6)[1].ravel() + starts[1]
        apart = points[first] - points[second]
        distance = np.linalg.norm(apart, axis=1) + 1e-6
        push = apart * ((radii[first] + radii[second] + _WALLS_MM) / distance - 1).clip(0)[:, None]
        share = (radii[second] / (radii[first] + radii[second]))[:, None]
        moves = np.zeros_like(points)
        np.add.at(moves, first, share * push)
        np.add.at(moves, second, (share - 1) * push)
        moves /= np.maximum(np.linalg.norm(moves, axis=1, keepdims=True) / 2.5, 1)
        for _ in range(4):  # A vessel bends over some length.
            moves = (moves + mean_of_neighbours @ moves) / 2
        points += moves * is_free[:, None]
    return [
        replace(tree, points_mm=moved)
        for tree, moved in zip(trees, np.split(points, starts[1:]), strict=False)
    ]
