"""Which branch feeds or drains each part of the liver: the nearest one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from hepatree.anatomy.tree import CONDUIT_MM, Tree
from hepatree.case import Case
from hepatree.geometry import Grid, Volume, sample, share_in
from hepatree.structures import CAVA, HEPATIC, PORTAL

_LOOSE_SHARE = 0.05  # Of its vein's length. A shorter loose piece would take its true parent's territory.
_SPACING_MM = 2.5  # Between the liver's points: finer than any territory, and few enough to search.
_LEAST_SHARE = 0.02  # Of a point's cell. With less liver in it, its volume goes to the other points.


@dataclass(frozen=True)
class Parenchyma:
    """The liver as points, each of which stands for a little of its volume."""

    points_mm: np.ndarray
    ml: np.ndarray
    tumour_ml: np.ndarray
    """The part of `ml` that is tumour."""
    segments: np.ndarray | None

    @classmethod
    def of(cls, liver: Volume, segments: Volume | None, tumours: Volume | None) -> Parenchyma:
        """All on one grid. `segments` fills the liver, and `tumours` lie in it."""
        low, high = liver.trim().grid.bounds_mm
        grid = Grid.upright(low.round(3), high.round(3), _SPACING_MM)
        share = share_in(liver, grid).data
        inside = share > _LEAST_SHARE * share.max()
        points, label_map = grid.index_to_world(np.argwhere(inside)), segments or liver
        labels = sample(label_map, points, nearest=True).clip(0 if segments else 1)
        if (known := labels > 0).any():  # Points on the surface may fall just outside every segment.
            labels[~known] = labels[known][KDTree(points[known]).query(points[~known])[1]]

        def spread(mask: Volume, shares: np.ndarray) -> np.ndarray:
            """The points of each segment add up to exactly what the mask has in it."""
            weights = shares[inside].astype(float) + 1e-9
            voxels = np.bincount(label_map.data.T[mask.data.T != 0], minlength=int(labels.max()) + 1)
            return (
                weights * voxels[labels] / np.bincount(labels, weights)[labels] * mask.grid.voxel_mm3 / 1000
            )

        tumour_ml = spread(tumours, share_in(tumours, grid).data) if tumours else np.zeros(len(points))
        return cls(points, spread(liver, share), tumour_ml, labels if segments else None)

    @cached_property
    def search(self) -> KDTree:
        return KDTree(self.points_mm, balanced_tree=False)

    def nearest(self, points_mm: np.ndarray, within_mm: float = _SPACING_MM) -> np.ndarray:
        """The index of the nearest point, or -1 where there is none so near."""
        distances, indices = self.search.query(points_mm, distance_upper_bound=within_mm)
        return np.where(np.isfinite(distances), indices, -1)


@dataclass(frozen=True)
class Anatomy:
    """A case, its tree, and the territories that join the two."""

    case: Case
    tree: Tree

    @cached_property
    def parenchyma(self) -> Parenchyma:
        """The vena cava is not liver."""
        liver, tumours = self.case["liver"], self.case.get("tumours")
        tissue = liver.data & (self.case["veins"].data != CAVA)
        return Parenchyma.of(
            liver.with_data(tissue),
            self.case.get("segments"),
            tumours and liver.with_data(tumours.data & tissue),
        )

    @cached_property
    def has_territory(self) -> np.ndarray:
        """For each branch. Undetermined vessels and short loose pieces have none."""
        tree = self.tree
        whole_mm = np.bincount(tree.veins, tree.lengths_mm)[tree.veins]
        is_long_piece = (tree.parents < 0) & (
            tree.with_descendants(tree.lengths_mm) >= _LOOSE_SHARE * whole_mm
        )
        counted = tree.attached | tree.beyond(is_long_piece[tree.branch_of])[tree.starts]
        return counted & np.isin(tree.veins, (PORTAL, HEPATIC))

    @cached_property
    def served_by(self) -> dict[int, np.ndarray]:
        """For each vein that has a tree, and each point of the parenchyma, the point of a branch."""
        tree, served_by = self.tree, {}
        for vein in np.unique(tree.veins[self.has_territory]).tolist():
            own = self.has_territory & (tree.veins == vein)
            # The trunk serves only through its branches, if it has any.
            is_trunk = (tree.generations == 0) & (tree.generations[own] > 0).any()
            serves = (own & ~is_trunk)[tree.branch_of] & (2 * tree.radii_mm < CONDUIT_MM)
            serves[tree.starts] = False
            points = np.flatnonzero(serves if serves.any() else own[tree.branch_of])
            nearest = KDTree(tree.points_mm[points]).query(self.parenchyma.points_mm, workers=-1)[1]
            served_by[vein] = points[nearest]
        return served_by

    def territories(self, ml: np.ndarray) -> np.ndarray:
        """For each branch, how much of the parenchyma's `ml` it and its descendants serve."""
        own = np.zeros(len(self.tree.parents))
        for points in self.served_by.values():
            own += np.bincount(self.tree.branch_of[points], ml, len(own))
        return self.tree.with_descendants(own)
