"""Which branch feeds or drains each part of the liver: the nearest one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from hepatree.anatomy.names import NAMES, TRUNKS, Evidence, Naming, name_vessels
from hepatree.anatomy.plan import Point
from hepatree.anatomy.tree import CONDUIT_MM, Tree
from hepatree.anatomy.tumours import LesionShape, lesion_masks
from hepatree.case import Case
from hepatree.geometry import Grid, Volume, sample, share_in
from hepatree.structures import CAVA, HEPATIC, PORTAL

_LOOSE_SHARE = 0.05  # Of its vein's length. A shorter loose piece would take its true parent's territory.
_SPACING_MM = 2.5  # Between the liver's points: finer than any territory, and few enough to search.
_LEAST_SHARE = 0.02  # Of a point's cell. With less liver in it, its volume goes to the other points.
_LEAST_ML = 0.1  # A share of less sound liver than this means nothing.
_LEAST_SEGMENTS = 7  # With fewer, this is no whole liver, and its vessels cannot be named.
_REACH_MM = 30.0  # Liver that is farther from every branch says nothing of a branch's name.


@dataclass(frozen=True)
class Parenchyma:
    """The liver as points, each of which stands for a little of its volume."""

    points_mm: np.ndarray
    ml: np.ndarray
    tumour_ml: np.ndarray
    """The part of `ml` that is tumour."""
    segments: np.ndarray | None
    lattice: Volume
    """The share of liver in each cell. Those that have some are the points, in the order of `np.argwhere`."""

    @classmethod
    def of(cls, liver: Volume, segments: Volume | None, tumours: Volume | None) -> Parenchyma:
        """All on one grid. `segments` fills the liver, and `tumours` lie in it."""
        low, high = liver.trim().grid.bounds_mm
        grid = Grid.upright(low.round(3), high.round(3), _SPACING_MM)
        share = share_in(liver, grid).data
        share[share <= _LEAST_SHARE * share.max()] = 0
        inside = share > 0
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
        return cls(points, spread(liver, share), tumour_ml, labels if segments else None, Volume(share, grid))

    @cached_property
    def sound_ml(self) -> np.ndarray:
        return self.ml - self.tumour_ml

    @cached_property
    def is_on_surface(self) -> np.ndarray:
        inside = self.lattice.data > 0
        return ~ndimage.binary_erosion(self.lattice.data > 0.5)[inside]

    @cached_property
    def cells(self) -> Volume:
        """For each cell of the lattice, the index of the nearest point."""
        inside = self.lattice.data > 0
        nearest = ndimage.distance_transform_edt(~inside, return_distances=False, return_indices=True)
        return self.lattice.with_data((np.cumsum(inside, dtype=np.int32).reshape(inside.shape) - 1)[*nearest])

    def nearest(self, points_mm: np.ndarray, within_mm: float = np.inf) -> np.ndarray:
        """The index of about the nearest point, or -1 where there is none so near."""
        found = sample(self.cells, points_mm, nearest=True)
        if within_mm < np.inf:
            found[np.linalg.norm(self.points_mm[found] - points_mm, axis=-1) > within_mm] = -1
        return found


@dataclass(frozen=True)
class Anatomy:
    """A case, its tree, and the territories that join the two."""

    case: Case
    tree: Tree
    given_names: tuple[tuple[Point, str], ...] = ()
    """A reviewer's, each with a point of the branch that its vessel begins with."""

    @cached_property
    def cava(self) -> Volume:
        """By its own label or, where the veins came without one, as it was found beside them."""
        veins = self.case.get("veins with cava") or self.case["veins"]
        return veins.with_data(veins.data == CAVA)

    @cached_property
    def in_cava(self) -> np.ndarray:
        """For each point of the tree."""
        return sample(self.cava, self.tree.points_mm, nearest=True) > 0

    @cached_property
    def place_of(self) -> np.ndarray:
        """For each point of the tree, the nearest of the parenchyma."""
        return self.parenchyma.nearest(self.tree.points_mm)

    @cached_property
    def in_liver(self) -> np.ndarray:
        """For each point of the tree."""
        apart = self.parenchyma.points_mm[self.place_of] - self.tree.points_mm
        return (np.linalg.norm(apart, axis=1) <= _SPACING_MM) & ~self.in_cava

    @cached_property
    def naming(self) -> Naming:
        tree, parenchyma, count = self.tree, self.parenchyma, len(self.tree.parents)
        if parenchyma.segments is None or len(np.unique(parenchyma.segments)) < _LEAST_SEGMENTS:
            return Naming(np.full(count, ""))
        lengths, territories = np.zeros((2, count, 9))
        np.add.at(
            lengths, (tree.branch_of, parenchyma.segments[self.place_of] * self.in_liver), tree.steps_mm
        )
        for points in self.served_by.values():
            is_near = np.linalg.norm(tree.points_mm[points] - parenchyma.points_mm, axis=1) < _REACH_MM
            places = 9 * tree.branch_of[points] + parenchyma.segments
            territories += np.bincount(places, parenchyma.ml * is_near, 9 * count).reshape(count, 9)
        segments_ml = np.bincount(parenchyma.segments, parenchyma.ml, 9)
        evidence = Evidence(tree.with_descendants(lengths), tree.with_descendants(territories), segments_ml)
        given = {tree.branch_at(point_mm): name for point_mm, name in self.given_names}
        given_names = {
            branch: name
            for branch, name in given.items()
            if branch is not None and (not name or NAMES[name] == tree.veins[branch])
        }
        return name_vessels(tree, evidence, self.in_cava, given_names)

    @cached_property
    def begins(self) -> np.ndarray:
        """For each branch, whether a named vessel begins with it."""
        names, parents = self.naming.names, self.tree.parents
        return (names != "") & ((parents < 0) | (names != names[parents]))

    @cached_property
    def is_root(self) -> np.ndarray:
        """For each branch, whether a vein's tree begins with it."""
        return self.tree.attached & (self.tree.parents < 0)

    @cached_property
    def is_trunk(self) -> np.ndarray:
        """For each branch, whether it is part of the main portal vein or the vena cava."""
        return np.isin(self.naming.names, TRUNKS)

    @cached_property
    def tissue(self) -> Volume:
        """The liver without the vena cava, which is not liver."""
        return self.cava.with_data((self.case["liver"].data != 0) & ~self.cava.data)

    @cached_property
    def parenchyma(self) -> Parenchyma:
        tumours = self.case.get("tumours")
        tumours = tumours and tumours.with_data(tumours.data & self.tissue.data)
        return Parenchyma.of(self.tissue, self.case.get("segments"), tumours)

    @cached_property
    def lesions(self) -> list[LesionShape]:
        return list(map(LesionShape, lesion_masks(self.case["tumours"]))) if self.case.get("tumours") else []

    def lesion_at(self, point_mm: Point) -> int | None:
        """The number of the lesion that holds the point."""
        holds = (sample(each.mask, np.array([point_mm]), nearest=True)[0] for each in self.lesions)
        return next((number for number, is_here in enumerate(holds, start=1) if is_here), None)

    def sound_ml(self, points: np.ndarray) -> float:
        """Of these points of the parenchyma, or these shares of them, without tumour."""
        return round(max(float(self.parenchyma.sound_ml @ points), 0), 1)

    def percent(self, ml: float | None) -> float | None:
        """Of the sound liver. None if the scan cuts the liver."""
        whole_ml = self.parenchyma.sound_ml.sum()
        is_whole = whole_ml > _LEAST_ML and all(each.code != "liver_cut_off" for each in self.case.findings)
        return round(100 * ml / whole_ml, 1) if is_whole and ml is not None else None

    @cached_property
    def has_territory(self) -> np.ndarray:
        """For each branch. Undetermined vessels and short loose pieces have none."""
        tree = self.tree
        whole_mm = np.bincount(tree.veins, tree.lengths_mm)[tree.veins]
        is_long_piece = (tree.parents < 0) & (
            tree.with_descendants(tree.lengths_mm) >= _LOOSE_SHARE * whole_mm
        )
        counted = tree.attached | tree.with_twigs(is_long_piece)
        return counted & np.isin(tree.veins, (PORTAL, HEPATIC))

    @cached_property
    def serves(self) -> np.ndarray:
        """For each point of the tree. The trunk serves only through its branches, if it has any."""
        tree, own = self.tree, self.has_territory
        has_branches = np.isin(tree.veins, tree.veins[own & (tree.generations > 0)])
        serves = (own & ~((tree.generations == 0) & has_branches))[tree.branch_of] & ~self.in_cava
        serves[tree.starts] = False
        return serves & (2 * tree.radii_mm < CONDUIT_MM)

    @cached_property
    def served_by(self) -> dict[int, np.ndarray]:
        """For each vein that has a tree, and each point of the parenchyma, the point of a branch."""
        tree, served_by = self.tree, {}
        for vein in np.unique(tree.veins[self.has_territory]).tolist():
            own = self.serves & (tree.veins == vein)[tree.branch_of]
            if (own & self.in_liver).any():  # Stubs outside the liver are no tree.
                served_by[vein] = self.nearest_among(own, self.parenchyma.points_mm)
        return served_by

    def nearest_among(self, chosen: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
        """The index of the nearest of the tree's chosen points."""
        return np.flatnonzero(chosen)[KDTree(self.tree.points_mm[chosen]).query(points_mm, workers=-1)[1]]

    def territories(self, ml: np.ndarray) -> np.ndarray:
        """For each branch, how much of the parenchyma's `ml` it and its descendants serve."""
        own = np.zeros(len(self.tree.parents))
        for points in self.served_by.values():
            own += np.bincount(self.tree.branch_of[points], ml, len(own))
        return self.tree.with_descendants(own)
