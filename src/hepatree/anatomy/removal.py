"""Which tissue a plan removes: a question that can be asked of any point."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from hepatree.anatomy.plan import SIDES, Plan, Plane
from hepatree.anatomy.territories import Anatomy
from hepatree.errors import InputError
from hepatree.geometry import Volume, resample_labels, sample

_FACING = 0.25  # The cosine below which a plane runs too nearly along a direction to have that side.
_IN_CELL = (np.arange(13)[:, None] * [1, 3, 9] % 13 - 6) / 13  # No two of these places share a coordinate.


@dataclass(frozen=True)
class Removal:
    anatomy: Anatomy
    plan: Plan
    territory: np.ndarray
    """For each point of the parenchyma, whether it goes with a portal vessel that the plan divides."""

    @cached_property
    def removed(self) -> np.ndarray:
        """For each point of the parenchyma."""
        parenchyma = self.anatomy.parenchyma
        return self._in_segments(parenchyma.points_mm, parenchyma.segments) | self.territory | self.carved

    @cached_property
    def carved(self) -> np.ndarray:
        """For each point of the parenchyma, whether a wedge or a plane takes it."""
        return self.carves(self.anatomy.parenchyma.points_mm)

    @cached_property
    def left(self) -> np.ndarray:
        """The share of each point of the parenchyma that stays, since wedges and planes split cells."""
        parenchyma, left = self.anatomy.parenchyma, (~self.removed).astype(float)
        if self.plan.wedge or self.plan.planes:
            is_whole = self._in_segments(parenchyma.points_mm, parenchyma.segments) | self.territory
            split = self.border.data[parenchyma.lattice.data > 0] & ~is_whole
            inner = parenchyma.points_mm[split, None] + _IN_CELL * parenchyma.lattice.grid.spacing_mm
            left[split] = 1 - self.carves(inner.reshape(-1, 3)).reshape(inner.shape[:2]).mean(axis=1)
        return left

    def removes(self, points_mm: np.ndarray) -> np.ndarray:
        parenchyma, labels = self.anatomy.parenchyma, None
        places = parenchyma.nearest(points_mm)
        if parenchyma.segments is not None:
            labels = sample(self.anatomy.case["segments"], points_mm, nearest=True)
            labels = np.where(labels, labels, parenchyma.segments[places])
        return self._in_segments(points_mm, labels) | self.territory[places] | self.carves(points_mm)

    def carves(self, points_mm: np.ndarray) -> np.ndarray:
        taken = np.zeros(len(points_mm), bool)
        for number in self.plan.wedge:
            taken |= self.anatomy.lesions[number - 1].is_within(points_mm, self.plan.margin_mm)
        for plane, normal in zip(self.plan.planes, self.normals, strict=True):
            taken |= (points_mm - plane.points_mm[0]) @ normal > 0
        return taken

    @cached_property
    def on_lattice(self) -> Volume:
        """Continued past the liver's surface, so that its only border is the cut."""
        cells = self.anatomy.parenchyma.cells
        return cells.with_data(self.removed[cells.data])

    @cached_property
    def border(self) -> Volume:
        """The cells of the lattice on both sides of the cut."""
        removed = self.on_lattice
        return removed.with_data(ndimage.morphological_gradient(removed.data.view(np.uint8), 3) > 0)

    def mask(self, tissue: Volume) -> Volume:
        """Of the liver's tissue, on any grid. Only voxels near the cut are asked one by one."""
        removed, near = (resample_labels(each, tissue.grid).data for each in (self.on_lattice, self.border))
        near &= tissue.data
        removed.T[near.T] = self.removes(tissue.with_data(near).points_mm())
        return tissue.with_data(removed & tissue.data)

    def _in_segments(self, points_mm: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
        parts = self.plan.segments
        if labels is None:
            return np.zeros(len(points_mm), bool)
        taken = np.array([str(label) in parts for label in range(9)])[labels]
        if "4a" in parts or "4b" in parts:
            taken |= (labels == 4) & ((points_mm[:, 2] > self._left_level_mm) == ("4a" in parts))
        return taken

    @cached_property
    def _left_level_mm(self) -> float:
        """Segment 4 is halved at the height of the left portal vein, which also parts 2 from 3."""
        parenchyma = self.anatomy.parenchyma
        upper, lower, medial = (parenchyma.points_mm[parenchyma.segments == n, 2] for n in (2, 3, 4))
        if not len(upper) or not len(lower) or not len(medial):
            raise InputError("Segments 4a and 4b are told apart by segments 2 and 3, and one is missing.")
        return float(np.quantile(np.r_[upper, lower], len(lower) / (len(upper) + len(lower)))) + 1e-3

    @cached_property
    def normals(self) -> list[np.ndarray]:
        """Towards each plane's removed side."""
        return [self._towards_removed(plane) * plane.normal for plane in self.plan.planes]

    def _towards_removed(self, plane: Plane) -> int:
        normal = plane.normal / np.linalg.norm(plane.normal)
        if np.ptp(np.sign((self.anatomy.parenchyma.points_mm - plane.points_mm[0]) @ normal)) < 2:
            raise InputError("The plane misses the liver. Its points are in LPS millimetres, as in DICOM.")
        axis = int(np.abs(normal).argmax())
        choice = f"Say which goes with `side`: {' or '.join(SIDES[2 * axis : 2 * axis + 2])}."
        if plane.side:
            axis, is_positive = divmod(SIDES.index(plane.side), 2)
            if abs(normal[axis]) < _FACING:
                raise InputError(f"The plane has no {plane.side} side. {choice}")
            return 1 if (normal[axis] > 0) == is_positive else -1
        signs = {np.sign((each.centre_mm - plane.points_mm[0]) @ normal) for each in self.anatomy.lesions}
        if signs not in ({1}, {-1}):
            raise InputError(f"No lesion tells which side of the plane is removed. {choice}")
        return int(signs.pop())
