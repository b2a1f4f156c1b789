"""Where voxels lie in the patient."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from hepatree.errors import GridError, InputError

Box = tuple[slice, ...]

SAME_GRID_VOXELS = 0.1
"""Two grids are the same if no voxel centre moves by more than this share of a voxel."""

MIRRORS = {
    "left to right": (0,),
    "front to back": (1,),
    "head to foot": (2,),
    "both ways in the axial plane": (0, 1),
    "left to right and head to foot": (0, 2),
    "front to back and head to foot": (1, 2),
    "along all three axes": (0, 1, 2),
}
"""The axes of an upright grid that each way of mirroring flips. Wrong headers mostly hold the first ones."""

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Grid:
    """A shape, and the affine from voxel indices to LPS millimetres."""

    shape: tuple[int, ...]
    affine: np.ndarray

    def __post_init__(self) -> None:
        affine = np.array(self.affine, dtype=np.float64)
        if len(self.shape) != 3 or min(self.shape) < 1:
            raise GridError(f"A volume needs three axes, but the shape is {tuple(self.shape)}.")
        if affine.shape != (4, 4) or not np.isfinite(affine).all() or abs(np.linalg.det(affine)) < 1e-9:
            raise GridError("The voxels have no valid size or direction: the affine cannot be inverted.")
        affine.flags.writeable = False
        object.__setattr__(self, "shape", tuple(int(n) for n in self.shape))
        object.__setattr__(self, "affine", affine)

    @classmethod
    def from_ras(cls, shape: tuple[int, ...], ras_affine: ArrayLike) -> Grid:
        """The grid of a NIfTI affine."""
        return cls(shape, _LPS_TO_RAS @ np.asarray(ras_affine))

    @classmethod
    def upright(cls, low_mm: ArrayLike, high_mm: ArrayLike, spacing_mm: ArrayLike) -> Grid:
        """The grid with axes along +L, +P, +S that is centred on a box and covers it."""
        low, high = np.asarray(low_mm, float), np.asarray(high_mm, float)
        spacing = np.broadcast_to(np.asarray(spacing_mm, float), 3)
        shape = np.maximum(np.ceil((high - low) / spacing - 1e-3), 1)
        affine = np.diag([*spacing, 1.0])
        affine[:3, 3] = (low + high - (shape - 1) * spacing) / 2
        return cls(tuple(shape), affine)

    @property
    def ras_affine(self) -> np.ndarray:
        return _LPS_TO_RAS @ self.affine

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def slice_axis(self) -> int:
        """The axis that runs most nearly along S."""
        return int(np.abs(self.affine[2, :3] / self.spacing_mm).argmax())

    @property
    def slice_mm(self) -> float:
        """The distance along S between axial slices."""
        return float(abs(self.affine[2, self.slice_axis]))

    @property
    def voxel_mm3(self) -> float:
        return float(abs(np.linalg.det(self.affine)))

    @property
    def bounds_mm(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest L, P and S that the voxels reach, out to their faces."""
        corners = self.index_to_world(self._corners())
        return corners.min(axis=0), corners.max(axis=0)

    def index_to_world(self, indices: ArrayLike) -> np.ndarray:
        return np.asarray(indices) @ self.affine[:3, :3].T + self.affine[:3, 3]

    def world_to_index(self, points_mm: ArrayLike) -> np.ndarray:
        return (np.asarray(points_mm) - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T

    def index_map_to(self, other: Grid) -> np.ndarray:
        """The affine from this grid's indices to the other's."""
        return np.linalg.solve(other.affine, self.affine)

    def same_as(self, other: Grid) -> bool:
        corners = self._corners()
        moved = other.world_to_index(self.index_to_world(corners)) - corners
        return self.shape == other.shape and bool(np.abs(moved).max() <= SAME_GRID_VOXELS)

    def crop(self, box: Box) -> Grid:
        ranges = [range(*part.indices(n)) for part, n in zip(box, self.shape, strict=True)]
        shift = np.diag([*(float(r.step) for r in ranges), 1.0])
        shift[:3, 3] = [r.start for r in ranges]
        return Grid(tuple(len(r) for r in ranges), self.affine @ shift)

    def coarsen(self, factor: int) -> Grid:
        """The grid whose voxels are blocks of `factor` voxels a side."""
        scale = np.diag([factor, factor, factor, 1.0])
        scale[:3, 3] = (factor - 1) / 2
        return Grid(tuple(-(-n // factor) for n in self.shape), self.affine @ scale)

    def grow(self, box: Box, margin_mm: float) -> Box:
        """The box with a margin on every side, as far as the grid reaches."""
        margins = np.ceil(margin_mm / self.spacing_mm - 1e-3).astype(int).tolist()
        return tuple(
            slice(max(part.start - margin, 0), min(part.stop + margin, n))
            for part, margin, n in zip(box, margins, self.shape, strict=True)
        )

    def box_covering(self, other: Grid) -> Box:
        """The voxels of this grid that the other grid reaches."""
        corners = self.world_to_index(other.index_to_world(other._corners()))
        last = np.array(self.shape) - 1
        low = np.clip(np.ceil(corners.min(axis=0) - 1e-3), 0, last).astype(int).tolist()
        high = np.clip(np.floor(corners.max(axis=0) + 1e-3), low, last).astype(int).tolist()
        return tuple(slice(a, b + 1) for a, b in zip(low, high, strict=True))

    def contains(self, other: Grid) -> np.ndarray:
        """For each voxel of the other grid, whether its centre lies within this one."""
        indices = np.indices(other.shape, sparse=True)
        inside = np.ones(other.shape, bool)
        for row, size in zip(other.index_map_to(self), self.shape, strict=False):
            position = row[3] + sum(step * index for step, index in zip(row, indices, strict=False) if step)
            inside &= np.abs(position - (size - 1) / 2) <= size / 2
        return inside

    def __str__(self) -> str:
        shape = " x ".join(map(str, self.shape))
        spacing = " x ".join(f"{s:.4g}" for s in self.spacing_mm)
        origin = ", ".join(f"{x:.1f}" for x in self.affine[:3, 3])
        return f"{shape} voxels of {spacing} mm from LPS ({origin})"

    def _corners(self) -> np.ndarray:
        return np.array(list(product(*((-0.5, n - 0.5) for n in self.shape))))


@dataclass(frozen=True, eq=False)
class Volume:
    """Voxels on a grid."""

    data: np.ndarray
    grid: Grid

    def __post_init__(self) -> None:
        if self.data.shape != self.grid.shape:
            raise InputError(f"Voxels of shape {self.data.shape} do not fit a grid of {self.grid.shape}.")

    @property
    def ml(self) -> float:
        """The volume of the voxels that are not zero."""
        return int(np.count_nonzero(self.data)) * self.grid.voxel_mm3 / 1000

    def indices(self) -> np.ndarray:
        """Of the voxels that are not zero, with the first axis running fastest."""
        return np.transpose(np.unravel_index(np.flatnonzero(self.data.T), self.grid.shape[::-1])[::-1])

    def points_mm(self) -> np.ndarray:
        return self.grid.index_to_world(self.indices())

    def with_data(self, data: np.ndarray) -> Volume:
        return Volume(data, self.grid)

    def crop(self, box: Box) -> Volume:
        return Volume(self.data[box], self.grid.crop(box))

    def trim(self, margin_mm: float = 0) -> Volume:
        """The part round the voxels that are not zero."""
        return self.crop(self.grid.grow(bounding_box(self.data), margin_mm))

    def pad(self, voxels: ArrayLike) -> Volume:
        """With zeros round it, as many along each axis as `voxels` says."""
        widths = np.broadcast_to(voxels, 3)
        shift = np.eye(4)
        shift[:3, 3] = -widths
        data = np.pad(self.data.T, [(n, n) for n in widths[::-1]]).T
        return Volume(data, Grid(data.shape, self.grid.affine @ shift))

    def uncrop(self, grid: Grid) -> Volume:
        """This volume, with zeros round it, on the grid that it was cropped from."""
        data = np.zeros(grid.shape, self.data.dtype, order="F")
        data[grid.box_covering(self.grid)] = self.data
        return Volume(data, grid)

    def in_lps_order(self) -> Volume:
        """The same voxels, with their axes running most nearly along L, P and S."""
        return self.reorder_like(Grid((1, 1, 1), np.eye(4)))

    def reorder_like(self, grid: Grid) -> Volume:
        """The same voxels, with their axes swapped and flipped to run most nearly as the grid's do."""
        steps = grid.index_map_to(self.grid)[:3, :3]
        nearness = np.abs(steps) * self.grid.spacing_mm[:, None]
        order = np.zeros(3, int)
        for _ in range(3):
            own, other = np.unravel_index(nearness.argmax(), nearness.shape)
            order[other] = own
            nearness[own, :] = nearness[:, other] = -1
        data = self.data.transpose(order.tolist())
        swapped = Volume(data, Grid(data.shape, self.grid.affine[:, [*order, 3]]))
        return swapped.crop(tuple(slice(None, None, -1 if s < 0 else 1) for s in steps[order, range(3)]))


def bounding_box(data: np.ndarray) -> Box:
    """The smallest box that holds every voxel that is not zero. There must be one."""
    holds = np.max if data.dtype.kind == "u" else np.any  # The maximum needs no cast.
    outer = int(np.abs(data.strides).argmax())
    planes = np.moveaxis(data, outer, 0)
    along = _span(holds(planes, axis=(1, 2)))
    shadow = holds(planes[along], axis=0)
    box = [_span(shadow.any(axis=1)), _span(shadow.any(axis=0))]
    return (*box[:outer], along, *box[outer:])


def _span(line: np.ndarray) -> slice:
    present = np.flatnonzero(line)
    return slice(int(present[0]), int(present[-1]) + 1)
