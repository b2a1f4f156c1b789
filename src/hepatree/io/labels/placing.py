"""A mask on the grid that it is needed on."""

from itertools import product

import numpy as np

from hepatree.errors import InputError
from hepatree.findings import Finding
from hepatree.geometry import Grid, Volume, resample_labels

_ROUNDED_STEP = 0.01
"""The share by which a voxel's size or direction changes when a header keeps two decimals."""
_ROUNDED_ORIGIN_VOXELS = 0.25
"""An origin that keeps one decimal moves less than this, and a grid that was shifted on purpose more."""
_ELSEWHERE_SHARE = 0.5
"""With more of it beyond the grid, a mask belongs to another scan or has a wrong header."""
_SLIGHT_SHARE = 0.01
"""Losing less of a mask changes no figure by much."""


def start_in(own: Grid, grid: Grid) -> np.ndarray | None:
    """The index in `grid` of the first voxel of `own`, if their voxels coincide. The axes must run alike."""
    mapping = own.index_map_to(grid)
    start, error = np.rint(mapping[:3, 3]).astype(int), mapping[:3, :3] - np.eye(3)
    corners = np.array(list(product(*((0, n - 1) for n in own.shape))))
    moved = np.abs(corners @ error.T + mapping[:3, 3] - start).max(axis=1)
    if own.shape != grid.shape:
        return start if moved.min() <= _ROUNDED_ORIGIN_VOXELS and moved.max() < 0.5 else None
    # With the same shape, the voxels are the grid's own even if rounding adds up across it.
    moved = np.abs(corners @ error.T + mapping[:3, 3]).max(axis=1)
    step_error = np.abs(error * grid.spacing_mm[:, None] / grid.spacing_mm).max()
    return 0 * start if moved.min() <= _ROUNDED_ORIGIN_VOXELS and step_error <= _ROUNDED_STEP else None


def reordered(own: Grid, grid: Grid) -> Grid:
    """`own`, with its axes running as those of `grid` do."""
    return Volume(np.broadcast_to(0, own.shape), own).reorder_like(grid).grid


def spanning(grid: Grid, low: np.ndarray, stop: np.ndarray) -> Grid:
    """The voxels of a grid between two indices, which may lie beyond it."""
    shift = np.eye(4)
    shift[:3, 3] = low
    return Grid(tuple(stop - low), grid.affine @ shift)


def place(mask: Volume, grid: Grid, what: str, name: str) -> tuple[Volume, list[Finding]]:
    """`what` names the file in errors, and `name` the mask in findings."""
    own, mask = mask.grid, mask.reorder_like(grid)
    start, has_shape = start_in(mask.grid, grid), mask.grid.shape == grid.shape
    if start is not None and has_shape:
        return Volume(mask.data, grid), []
    if not mask.data.any():
        return Volume(np.zeros(grid.shape, mask.data.dtype, order="F"), grid), []
    if start is not None:
        mask = Volume(mask.data, spanning(grid, start, start + mask.grid.shape))
    mask = mask.trim()
    beyond = 1 - float(grid.contains(mask.grid)[mask.data != 0].mean())
    grids = f"{what} is on another grid: it has {own}, where {grid} are needed."
    if has_shape and _has_default_header(own, grid):
        raise InputError(f"{grids} Its header has lost the voxel size or origin. Save it with the scan's.")
    if beyond > (_SLIGHT_SHARE if has_shape else _ELSEWHERE_SHARE):
        raise InputError(
            f"{grids} It lies elsewhere, with {beyond:.0%} of it outside. Give the mask of this scan, "
            "or check the origin and the directions (LPS or RAS) in its header."
        )
    findings = [_resampled(own, name)] if start is None else []
    findings += [_clipped(beyond, name)] if beyond else []
    return resample_labels(mask.pad(1), grid), findings


def _has_default_header(own: Grid, grid: Grid) -> bool:
    """Voxels of 1 mm or an origin at 0, as an array gets when it is saved without its scan's header."""

    def defaults(each: Grid) -> np.ndarray:
        return np.array([np.allclose(each.spacing_mm, 1), np.allclose(each.affine[:3, 3], 0)])

    return bool((defaults(own) & ~defaults(grid)).any())


def _resampled(own: Grid, name: str) -> Finding:
    size = " x ".join(f"{side:.3g}" for side in own.spacing_mm)
    return Finding.of("mask_resampled", f"The {name} mask has another grid, of {size} mm, and was resampled.")


def _clipped(share: float, name: str) -> Finding:
    seen = f"{share:.1%} of the {name} mask lies beyond the grid."
    return Finding.of("mask_beyond_grid", seen, None if share > _SLIGHT_SHARE else "note")
