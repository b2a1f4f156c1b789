"""Which branch feeds or drains each part of the liver: the nearest one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from hepatree.anatomy.graph import CONDUIT_MM, Branch
from hepatree.geometry import Grid, Volume, sample, share_in

_LOOSE_SHARE = 0.05
"""A loose piece with less of its tree's length has no territory: it would take its true parent's."""
_SPACING_MM = 2.5


@dataclass(frozen=True)
class Parenchyma:
    """The liver as points, each of which stands for a little of its volume."""

    points_mm: np.ndarray
    ml: np.ndarray
    tumour_ml: np.ndarray
    """The part of `ml` that is tumour."""
    segments: np.ndarray | None

    @classmethod
    def of(cls, liver: Volume, segments: Volume | None, tumour: Volume | None) -> Parenchyma:
        """All on one grid. `segments` fills the liver, and `tumour` lies in it."""
        low, high = liver.trim().grid.bounds_mm
        grid = Grid.upright(low.round(3), high.round(3), _SPACING_MM)
        share = share_in(liver, grid).data
        inside = share > 0.02 * share.max()
        points, labels = grid.index_to_world(np.argwhere(inside)), (segments or liver).data
        parts = sample(segments or liver, points, nearest=True).clip(0 if segments else 1)
        if parts.any():  # Points on the surface may fall just outside every segment.
            parts[parts == 0] = parts[parts > 0][KDTree(points[parts > 0]).query(points[parts == 0])[1]]

        def spread(mask: Volume, shares: np.ndarray) -> np.ndarray:
            """The points of each segment add up to exactly what the mask has in it."""
            weights = shares[inside].astype(float) + 1e-9
            exact = np.bincount(labels.T[mask.data.T != 0], minlength=9) * mask.grid.voxel_mm3 / 1000
            return weights * exact[parts] / np.bincount(parts, weights)[parts]

        diseased = spread(tumour, share_in(tumour, grid).data) if tumour else np.zeros(len(points))
        return cls(points, spread(liver, share), diseased, parts if segments else None)

    @cached_property
    def search(self) -> KDTree:
        return KDTree(self.points_mm, balanced_tree=False)

    def nearest(self, points_mm: np.ndarray, within_mm: float = _SPACING_MM) -> np.ndarray:
        """The index of the nearest point, or -1 where there is none so near."""
        distances, indices = self.search.query(points_mm, distance_upper_bound=within_mm)
        return np.where(np.isfinite(distances), indices, -1)


class Supply:
    """One vein's hold on the parenchyma. Its arrays run over the points of all its branches."""

    def __init__(self, branches: list[Branch], parenchyma: Parenchyma) -> None:
        self.branches, self.parenchyma = branches, parenchyma
        place = {branch.id: i for i, branch in enumerate(branches)}
        self.parents = [-1 if branch.parent is None else place[branch.parent] for branch in branches]
        counts = [len(branch.radii_mm) - 1 for branch in branches]
        self.starts = np.cumsum([0, *counts])
        self.branch_of = np.repeat(np.arange(len(branches)), counts)
        self.points_mm = np.array([point for branch in branches for point in branch.points_mm[1:]])
        self.radii_mm = np.array([radius for branch in branches for radius in branch.radii_mm[1:]])

        lengths = self._with_descendants(np.array([branch.length_mm for branch in branches]))
        roots = np.array(self.parents) < 0
        self.counted = lengths >= _LOOSE_SHARE * lengths[roots].sum()
        for i, parent in enumerate(self.parents):
            self.counted[i] = branches[i].attached or self.counted[parent if parent >= 0 else i]
        # The trunk serves only through its branches, if it has any.
        is_trunk = np.array([branch.generation == 0 for branch in branches])
        is_trunk &= any(branch.generation for branch in branches)
        feeds = (self.counted & ~is_trunk)[self.branch_of] & (2 * self.radii_mm < CONDUIT_MM)
        feeders = np.flatnonzero(feeds if feeds.any() else self.counted[self.branch_of])
        self.served_by = feeders[KDTree(self.points_mm[feeders]).query(parenchyma.points_mm, workers=-1)[1]]
        """For each point of the parenchyma, the point of a branch."""

    def territories(self, ml: np.ndarray) -> np.ndarray:
        """For each branch, how much of `ml` it and its descendants serve."""
        return self._with_descendants(np.bincount(self.branch_of[self.served_by], ml, len(self.branches)))

    def cut_off(self, divided: np.ndarray) -> np.ndarray:
        """The parenchyma that is served from, or from beyond, the points that are `divided`."""
        lost = divided.copy()
        for i, parent in enumerate(self.parents):
            own = lost[self.starts[i] : self.starts[i + 1]]
            own[0] |= parent >= 0 and lost[self.starts[parent + 1] - 1]
            np.logical_or.accumulate(own, out=own)
        return lost[self.served_by]

    def _with_descendants(self, values: np.ndarray) -> np.ndarray:
        for i, parent in reversed(list(enumerate(self.parents))):
            if parent >= 0:
                values[parent] += values[i]
        return values
