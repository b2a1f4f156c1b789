"""Smooth random fields and implicit shapes."""

import numpy as np
from numpy.typing import ArrayLike

from hepatree.geometry import Box, Grid, Volume, resample


def random_field(grid: Grid, scale_mm: float, rng: np.random.Generator) -> np.ndarray:
    """Noise of about unit spread whose features are `scale_mm` across."""
    low, high = grid.bounds_mm
    coarse = Grid.upright(low - scale_mm, high + scale_mm, scale_mm)
    return resample(Volume(1.8 * rng.standard_normal(coarse.shape[::-1], np.float32).T, coarse), grid).data


def axes_mm(grid: Grid) -> list[np.ndarray]:
    """L, P and S of an upright grid's voxels, shaped to broadcast."""
    indices = np.ogrid[tuple(slice(n) for n in grid.shape)]
    return [
        (index * grid.affine[i, i] + grid.affine[i, 3]).astype(np.float32) for i, index in enumerate(indices)
    ]


def box_round(grid: Grid, centre_mm: ArrayLike, reach_mm: ArrayLike) -> Box:
    centre, reach = np.asarray(centre_mm), np.asarray(reach_mm)
    return grid.box_covering(Grid.upright(centre - reach, centre + reach, 1.0))


def ellipsoid(axes: list[np.ndarray], centre: ArrayLike, radii: ArrayLike, power: float = 2) -> np.ndarray:
    """Roughly the millimetres inside its surface; negative outside. A higher power is boxier."""
    middles, sizes = np.asarray(centre, float).tolist(), np.broadcast_to(radii, 3).tolist()
    x, y, z = (np.abs((axis - c) / r) ** power for axis, c, r in zip(axes, middles, sizes, strict=True))
    return (1 - (z.T + y.T + x.T).T ** (1 / power)) * min(sizes)


def coverage(depth_mm: np.ndarray, edge_mm: float = 1.0) -> np.ndarray:
    """The share of each voxel that a shape covers, when its edge is `edge_mm` wide."""
    return np.clip(depth_mm / float(edge_mm) + 0.5, 0, 1)


def paint(hu: np.ndarray, share: np.ndarray, value: np.ndarray | float) -> None:
    hu += share * (value - hu)
