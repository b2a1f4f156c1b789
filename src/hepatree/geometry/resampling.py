"""Moving voxels to another grid.

Grids whose axes are parallel, which is nearly always, are resampled one axis at a time by matrix products.
Results are in Fortran order, as NIfTI and stacked DICOM slices are.
"""

from typing import TYPE_CHECKING

import numpy as np

from hepatree.geometry.grid import Grid, Volume

if TYPE_CHECKING:
    import torch

_Bands = list[tuple[slice, slice, np.ndarray]]

HALF = 0.5001
"""Where to cut a resampled mask. Many voxels are exactly half full, and rounding must not decide those."""

_PARALLEL_VOXELS = 0.05
"""Axes count as parallel while ignoring the angle moves no sample by more than this share of a voxel."""

_BAND = 8
_SLAB = 4


def resample(
    volume: Volume,
    grid: Grid,
    *,
    antialias: bool = True,
    clip: tuple[float, float] | None = None,
    gpu: torch.device | None = None,
) -> Volume:
    """Interpolate linearly, to float32. Past the source's edge, its edge values continue.

    `antialias` averages over the source voxels where the grid is coarser.
    `clip` bounds the source's values first, without a copy of the whole source.
    `gpu` does the matrix products there.
    """
    volume = _needed_part(volume, grid)
    mapping = grid.index_map_to(volume.grid)
    if not _is_parallel(mapping, grid):
        spacing = volume.grid.spacing_mm
        if antialias:  # Averaged on the source's own axes, which also shrinks the slow step that follows.
            spacing = np.maximum(spacing, 0.75 * grid.spacing_mm.min())
        steps = np.diag([*(spacing / volume.grid.spacing_mm), 1.0])
        steps[:3, 3] = (steps.diagonal()[:3] - 1) / 2
        shape = np.ceil(volume.grid.shape / steps.diagonal()[:3])
        averaged = resample(volume, Grid(tuple(shape), volume.grid.affine @ steps), clip=clip)
        return _resample_oblique(averaged, grid, order=1)

    along_x, along_y, along_z = (
        _bands(_positions(mapping, grid, axis), volume.grid.shape[axis], mapping[axis, axis], antialias)
        for axis in range(3)
    )
    if gpu is not None:
        return Volume(_multiply_on(gpu, volume.data.T, (along_x, along_y, along_z), clip).T, grid)
    slices = volume.data.T
    planes = np.empty((len(slices), grid.shape[1], grid.shape[0]), np.float32)
    for start in range(0, len(slices), _SLAB):
        slab = slices[start : start + _SLAB].astype(np.float32, order="C")
        if clip is not None:
            np.clip(slab, *clip, out=slab)
        rows = np.empty((len(slab), grid.shape[1], slab.shape[2]), np.float32)
        for target, source, weights in along_y:
            np.matmul(weights, slab[:, source], out=rows[:, target])
        for target, source, weights in along_x:
            np.matmul(rows[..., source], weights.T, out=planes[start : start + _SLAB, :, target])
    flat = planes.reshape(len(planes), -1)
    result = np.empty((grid.shape[2], flat.shape[1]), np.float32)
    for target, source, weights in along_z:
        np.matmul(weights, flat[source], out=result[target])
    return Volume(result.reshape(grid.shape[::-1]).T, grid)


def share_in(mask: Volume, grid: Grid) -> Volume:
    """How much of each voxel of `grid` a mask fills. Past the mask's own grid, there is none of it."""
    voxels = np.ceil(1.5 * grid.spacing_mm.max() / mask.grid.spacing_mm).astype(int)
    return resample(mask.with_data(mask.data != 0).pad(voxels), grid)


def resample_labels(volume: Volume, grid: Grid) -> Volume:
    """Take the nearest voxel, keeping the type. Past the source's edge, its edge values continue."""
    volume = _needed_part(volume, grid)
    mapping = grid.index_map_to(volume.grid)
    if not _is_parallel(mapping, grid):
        return _resample_oblique(volume, grid, order=0)
    data = volume.data.T
    for axis in range(3):
        # The small bias settles ties the same way whatever the rounding of the affines.
        nearest = np.floor(_positions(mapping, grid, axis) + 0.501).astype(int)
        data = data.take(nearest, axis=2 - axis, mode="clip")
    return Volume(data.T, grid)


def sample(volume: Volume, points_mm: np.ndarray, *, nearest: bool = False) -> np.ndarray:
    """Values at points whose coordinates lie on the last axis. Past the edge, its values continue."""
    from scipy import ndimage

    volume = volume.in_lps_order() if nearest else volume  # So that ties fall the same way in any axis order.
    indices = volume.grid.world_to_index(points_mm.reshape(-1, 3)).T
    data = volume.data.view(np.uint8) if volume.data.dtype == bool else volume.data
    output = data.dtype if nearest else np.float32
    # The small bias settles ties the same way whatever the rounding of the affines.
    values = ndimage.map_coordinates(data.T, indices[::-1] + 1e-3 * nearest, output, 1 - nearest, "nearest")
    return values.reshape(points_mm.shape[:-1])


def smooth(volume: Volume, sigma_mm: float) -> Volume:
    """A Gaussian blur."""
    from scipy import ndimage

    sigma = sigma_mm / volume.grid.spacing_mm[::-1]
    return volume.with_data(ndimage.gaussian_filter(volume.data.T, sigma, truncate=2.4).T)


def _needed_part(volume: Volume, grid: Grid) -> Volume:
    reach_mm = max(grid.spacing_mm.max(), volume.grid.spacing_mm.max())
    return volume.crop(volume.grid.grow(volume.grid.box_covering(grid), reach_mm)).reorder_like(grid)


def _is_parallel(mapping: np.ndarray, grid: Grid) -> bool:
    across = mapping[:3, :3] - np.diag(mapping.diagonal()[:3])
    return bool((np.abs(across) @ grid.shape).max() <= _PARALLEL_VOXELS)


def _positions(mapping: np.ndarray, grid: Grid, axis: int) -> np.ndarray:
    return mapping[axis, axis] * np.arange(grid.shape[axis]) + mapping[axis, 3]


def _bands(positions: np.ndarray, size: int, step: float, antialias: bool) -> _Bands:
    """One axis's interpolation matrix as blocks along its diagonal, so that cost is linear in the voxels."""
    reach = max(step, 1.0) if antialias else 1.0
    positions = np.clip(positions, 0, size - 1)
    starts = np.arange(0, len(positions), _BAND)
    stops = np.minimum(starts + _BAND, len(positions))
    firsts = np.clip((positions[starts] - reach).astype(int) + 1, 0, positions[starts].astype(int))
    ends = np.minimum((positions[stops - 1] + reach).astype(int) + 1, size)
    sources = np.repeat(firsts, stops - starts)[:, None] + np.arange((ends - firsts).max())
    weights = np.maximum(1 - np.abs(sources - positions[:, None]) / reach, 0) * (sources < size)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return [
        (slice(start, stop), slice(first, end), weights[start:stop, : end - first])
        for start, stop, first, end in np.transpose([starts, stops, firsts, ends]).tolist()
    ]


def _multiply_on(
    gpu: torch.device, slices: np.ndarray, axes: tuple[_Bands, ...], clip: tuple[float, float] | None
) -> np.ndarray:
    import torch

    values = torch.from_numpy(np.require(slices, slices.dtype.newbyteorder("="), ["C", "W"])).to(gpu).float()
    values = values.clamp(*clip) if clip else values
    for bands in axes:
        matrix = np.zeros((bands[-1][0].stop, values.shape[-1]), np.float32)
        for target, source, weights in bands:
            matrix[target, source] = weights
        values = (values @ torch.from_numpy(matrix.T).to(gpu)).movedim(-1, 0)
    return values.contiguous().cpu().numpy()


def _resample_oblique(volume: Volume, grid: Grid, order: int) -> Volume:
    from scipy import ndimage

    reverse = [2, 1, 0, 3]
    mapping = grid.index_map_to(volume.grid)[np.ix_(reverse, reverse)]
    data = ndimage.affine_transform(
        volume.data.T, mapping, output_shape=grid.shape[::-1], order=order, mode="nearest"
    )
    return Volume(data.T, grid)
