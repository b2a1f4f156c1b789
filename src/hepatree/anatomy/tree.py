"""The vessel trees as arrays: branches from one fork to the next, and the points along them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from hepatree.structures import HEPATIC

CONDUIT_MM = 16.0  # A vessel this wide, such as the vena cava, passes blood on and has no territory.
_SAME_POINT_MM = 0.02  # Points are kept to 0.01 mm.
_TRUNK_SHARE = 0.9  # The trunk goes on past a fork if this share of the tree's length lies beyond.


@dataclass(frozen=True, eq=False)
class Tree:
    """All veins of a liver. A branch comes after its parent, and its id is its index plus 1."""

    parents: np.ndarray
    """Of each branch, or -1."""
    veins: np.ndarray
    """Each branch's label in the label map of the veins."""
    attached: np.ndarray
    """Whether each branch hangs on its vein's root, and not in a loose piece."""
    bridged: np.ndarray
    """Whether part of each branch lies in a gap of the mask."""
    joined: np.ndarray
    """Whether that gap is one that nothing shows to be vessel, before a large piece that plainly goes on."""
    counts: np.ndarray
    """Of each branch's points, which run away from the root and begin at the parent's last."""
    points_mm: np.ndarray
    radii_mm: np.ndarray

    def __post_init__(self) -> None:
        for array in vars(self).values():
            array.flags.writeable = False

    @classmethod
    def of(cls, branches: list[tuple[int, int, bool, bool, bool, Any, Any]]) -> Tree:
        """From each branch's parent, vein, attached, bridged, joined, points and radii, kept to 0.01 mm."""
        parents, veins, *flags = np.array([b[:5] for b in branches], int).reshape(-1, 5).T
        points_mm = np.vstack([np.empty((0, 3)), *(branch[5] for branch in branches)]).round(2)
        radii_mm = np.concatenate([[], *(branch[6] for branch in branches)]).round(2)
        counts = np.array([len(branch[6]) for branch in branches], int)
        attached, bridged, joined = (flag > 0 for flag in flags)
        return cls(parents, veins, attached, bridged, joined, counts, points_mm, radii_mm)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.ends - self.counts

    @cached_property
    def ends(self) -> np.ndarray:
        return np.cumsum(self.counts)

    @cached_property
    def children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.parents]
        for branch in np.flatnonzero(self.parents >= 0).tolist():
            children[self.parents[branch]].append(branch)
        return children

    @cached_property
    def branch_of(self) -> np.ndarray:
        """For each point."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def steps_mm(self) -> np.ndarray:
        """To each point from the one before."""
        steps_mm = np.linalg.norm(np.diff(self.points_mm, axis=0, prepend=self.points_mm[:1]), axis=1)
        steps_mm[self.starts] = 0
        return steps_mm

    @cached_property
    def lengths_mm(self) -> np.ndarray:
        return np.add.reduceat(self.steps_mm, self.starts)

    @cached_property
    def diameters_mm(self) -> np.ndarray:
        """Each branch's mean."""
        return (2 * np.add.reduceat(self.radii_mm, self.starts) / self.counts).round(2)

    @cached_property
    def strahler_orders(self) -> list[int]:
        orders, children = [0] * len(self.parents), dict[int, list[int]]()
        for branch, parent in reversed(list(enumerate(self.parents.tolist()))):
            below = children.get(branch, [1])
            orders[branch] = max(below) + (below.count(max(below)) > 1)
            children.setdefault(parent, []).append(orders[branch])
        return orders

    @cached_property
    def generations(self) -> np.ndarray:
        """0 for the trunk, 1 for what leaves it, and 1 more at every further fork; -1 in a loose piece."""
        whole_mm = np.bincount(self.veins, self.lengths_mm * self.attached)[self.veins]
        may_be_trunk = self.with_descendants(self.lengths_mm) >= _TRUNK_SHARE * whole_mm
        may_be_trunk |= (self.veins == HEPATIC) & (self.diameters_mm >= CONDUIT_MM)
        generations = np.full(len(self.parents), -1)
        for branch in np.flatnonzero(self.attached):
            above = generations[parent] if (parent := self.parents[branch]) >= 0 else 0
            generations[branch] = 0 if not above and may_be_trunk[branch] else above + 1
        return generations

    def has_ids_of(self, other: Tree) -> bool:
        return np.array_equal(self.parents, other.parents) and np.array_equal(self.counts, other.counts)

    def attached_percent(self, vein: int, with_joins: bool = True) -> float | None:
        """Of the vein's length. None if it has none."""
        attached = self.attached if with_joins else self.attached & ~self.with_twigs(self.joined)
        lengths_mm = self.lengths_mm * (self.veins == vein)
        return round(100 * lengths_mm[attached].sum() / lengths_mm.sum(), 1) if lengths_mm.any() else None

    def with_descendants(self, values: np.ndarray) -> np.ndarray:
        """For each branch, the sum of its own value and all those beyond it."""
        sums = values.tolist() if values.ndim == 1 else list(values.copy())
        for branch, parent in reversed(list(enumerate(self.parents.tolist()))):
            if parent >= 0:
                sums[parent] += sums[branch]
        return np.array(sums).reshape(values.shape)

    def with_stems(self, branches: np.ndarray) -> np.ndarray:
        """The branches that are marked, and all between them and their roots."""
        return self.with_descendants(branches * 1) > 0

    def with_twigs(self, branches: np.ndarray) -> np.ndarray:
        """The branches that are marked, and all beyond them."""
        return self.beyond(branches[self.branch_of])[self.starts]

    def way_to(self, branch: int) -> list[int]:
        """The branches from its root to it."""
        way = [branch]
        while self.parents[way[-1]] >= 0:
            way.append(int(self.parents[way[-1]]))
        return way[::-1]

    def subtree(self, branch: int) -> np.ndarray:
        """For each branch, whether it is this one or lies beyond it."""
        within = [branch]
        for each in within:
            within += self.children[each]
        return np.isin(np.arange(len(self.parents)), within)

    def part_of(self, branch: int) -> np.ndarray:
        """Its subtree or, if it is a root, all of its piece: several branches may leave one root."""
        starts_mm = self.points_mm[self.starts]
        shares_root = (self.parents < 0) & (self.veins == self.veins[branch])
        shares_root &= (starts_mm == starts_mm[branch]).all(axis=1)
        return self.with_twigs(shares_root) if self.parents[branch] < 0 else self.subtree(branch)

    def point_of(self, branch: int) -> list[float]:
        """One that only this branch has, and that stays with its beginning if it is cut in two."""
        return self.points_mm[self.starts[branch] + 1].tolist()

    def branch_at(self, point_mm: ArrayLike) -> int | None:
        """The branch that has this point, if any has."""
        is_here = np.abs(self.points_mm - point_mm).max(axis=1) < _SAME_POINT_MM
        is_here[self.starts] = False
        return int(self.branch_of[is_here.argmax()]) if is_here.any() else None

    def owners(self, vein: int, points_mm: np.ndarray) -> np.ndarray:
        """For each point in this vein's lumen, its branch. The vein must have one."""
        own, search = self._walls[vein]
        return self.branch_of[own[search.query(points_mm)[1]]]

    @cached_property
    def _walls(self) -> dict[int, tuple[np.ndarray, KDTree]]:
        """Each vein's points, without those of a branch that still lie in its parent."""
        forks = np.where(self.parents >= 0, self.ends[self.parents] - 1, self.starts)[self.branch_of]
        is_out = np.linalg.norm(self.points_mm - self.points_mm[forks], axis=1) > self.radii_mm[forks]
        is_out[self.ends - 1] = True
        own = {
            vein: np.flatnonzero(is_out & (self.veins == vein)[self.branch_of]) for vein in set(self.veins)
        }
        return {vein: (points, KDTree(self.points_mm[points])) for vein, points in own.items()}

    def beyond(self, points: np.ndarray) -> np.ndarray:
        """The points that are marked, and all that lie farther from the root than one of them."""
        counts = np.cumsum(points)
        own = counts > (counts - points)[self.starts][self.branch_of]
        at_end, inherited = own[self.ends - 1].tolist(), []
        for branch, parent in enumerate(self.parents.tolist()):
            inherited.append(parent >= 0 and at_end[parent])
            at_end[branch] |= inherited[-1]
        return own | np.array(inherited, bool)[self.branch_of]
