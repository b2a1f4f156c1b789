"""Changes to a tree's shape: a subtree cut off, or a piece joined to a vessel."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from hepatree.anatomy.tree import Tree


class Grafting:
    """The tree as points that each know the one above, which can be changed. Indices are the tree's own."""

    def __init__(self, tree: Tree) -> None:
        self.tree, of = tree, tree.branch_of
        self.veins, self.attached, self.joined = tree.veins[of], tree.attached[of], tree.joined[of]
        self.above, self.kept = np.arange(len(of)) - 1, np.ones(len(of), bool)
        roots: dict[tuple[float, ...], int] = {}
        for start, parent in zip(tree.starts.tolist(), tree.parents.tolist(), strict=True):
            place = (self.veins[start], *tree.points_mm[start])
            fork = tree.ends[parent] - 1 if parent >= 0 else roots.setdefault(place, start)
            self.above[start], self.above[start + 1], self.kept[start] = -1, fork, fork == start

    def detach(self, branch: int, vein: int) -> None:
        """Make its subtree a loose piece of this vein."""
        start, points = self.tree.starts[branch], self.tree.part_of(branch)[self.tree.branch_of]
        if self.tree.parents[branch] >= 0:
            self.above[start + 1], self.kept[start] = start, True
        self.veins[points], self.attached[points], self.joined[self.tree.branch_of == branch] = (
            vein,
            False,
            False,
        )

    def nearest(self, piece: np.ndarray, others: np.ndarray) -> tuple[int, int, float]:
        """The two points of these sets that lie nearest, and the gap in mm between their walls."""
        own, other = np.flatnonzero(piece & self.kept), np.flatnonzero(others & self.kept)
        distances_mm, found = KDTree(self.tree.points_mm[other]).query(self.tree.points_mm[own])
        pair = own[best := distances_mm.argmin()], other[found[best]]
        return *pair, distances_mm[best] - self.tree.radii_mm[list(pair)].sum()

    def join(self, piece: np.ndarray, point: int, stem: int) -> None:
        """Hang a loose piece on the `stem` by this point of it, which becomes its root."""
        self.veins[piece], self.attached[piece] = self.veins[stem], self.attached[stem]
        self.joined[piece] = False
        self.joined[point] = True
        while point >= 0:
            self.above[point], point, stem = stem, self.above[point], point

    def to_tree(self) -> Tree:
        tree, below = self.tree, [list[int]() for _ in self.above]
        for point in np.flatnonzero(self.kept & (self.above >= 0)).tolist():
            below[self.above[point]].append(point)
        branches: list[Any] = []
        roots = np.flatnonzero(self.kept & (self.above < 0)).tolist()
        for root in sorted(roots, key=lambda point: (self.veins[point], not self.attached[point])):
            waiting = [(-1, root, point) for point in below[root]]
            for parent, fork, first in waiting:
                run = [first]
                while len(below[run[-1]]) == 1:
                    run += below[run[-1]]
                waiting += [(len(branches), run[-1], point) for point in below[run[-1]]]
                joined = self.joined[run].any()
                flags = self.attached[first], joined or tree.bridged[tree.branch_of[run]].any(), joined
                points_mm, radii_mm = tree.points_mm[[fork, *run]], tree.radii_mm[[first, *run]]
                branches.append((parent, self.veins[first], *flags, points_mm, radii_mm))
        return Tree.of(branches)
