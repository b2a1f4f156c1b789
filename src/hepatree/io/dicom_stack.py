"""The grid on which a series' slices lie, and the checks that they make one scan."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hepatree.errors import InputError, reading
from hepatree.geometry import Grid
from hepatree.geometry.grid import SAME_GRID_VOXELS
from hepatree.io.dicom_headers import SAME_PLANE
from hepatree.io.dicom_phases import SAME_PLACE_MM, WIDEST_STEP_MM
from hepatree.io.dicom_series import Series
from hepatree.io.limits import check_shape


def stack(series: Series) -> tuple[Grid, np.ndarray]:
    """The grid, whose axes are column, row and slice, and each slice's place along the last.

    Unevenly spaced slices get a grid with their finer spacing, so their places have fractions.
    """
    count = len(series.slices)
    _check_planes(series)
    positions, heights = np.array([image.position_mm for image in series.slices]), series.heights_mm
    steps = np.diff(heights)
    if steps.min() < SAME_PLACE_MM:
        raise _fault(series, "Two scans are mixed", int(steps.argmin()))
    shares = (heights - heights[0]) / steps.sum()
    # The way comes from the positions, not from the normal, so a tilted gantry gives a sheared grid.
    way = positions[-1] - positions[0]
    if (
        stray := np.linalg.norm(positions - positions[0] - shares[:, None] * way, axis=1)
    ).max() > series.tolerance_mm:
        raise InputError(
            f"{series.slices[stray.argmax()].name} lies out of line with the other slices of series "
            f"{series.id}. Export the series again."
        )
    places = np.arange(count, dtype=float)
    if not series.is_even:
        if (missing := _gaps(series)).any():
            raise _fault(series, "A slice is missing", int(missing.argmax()))
        count = round(steps.sum() / np.percentile(steps, 10)) + 1
        places = shares * (count - 1)
    return slice_grid(series, count, way / (count - 1)), places


def slice_grid(series: Series, count: int, step_mm: np.ndarray) -> Grid:
    """`count` planes like the first slice, each a step on from the last."""
    first = series.slices[0]
    shape = (first.size[1], first.size[0], count)
    check_shape(shape, f"Series {series.id}")
    along_row, along_column = np.reshape(first.orientation, (2, 3))
    axes = along_row * first.pixel_mm[1], along_column * first.pixel_mm[0], step_mm
    with reading(f"series {series.id}"):
        return Grid(shape, np.vstack([np.stack([*axes, first.position_mm], axis=1), [0, 0, 0, 1]]))


def orthogonal(grid: Grid) -> Grid:
    """The grid itself or, if it is sheared, the same planes stacked along their normal and widened to fit."""
    drift = np.linalg.lstsq(grid.affine[:3, :2], grid.affine[:3, 2])[0]  # In pixels a slice.
    reach = drift * (grid.shape[2] - 1)
    if np.abs(drift).max() * grid.shape[2] <= SAME_GRID_VOXELS:
        return grid
    extra = np.ceil(np.abs(reach).round(2))
    straighten = np.eye(4)
    straighten[:2, 2], straighten[:2, 3] = -drift, -extra * (reach < 0)
    shape = (*(grid.shape[:2] + extra).astype(int), grid.shape[2])
    check_shape(shape, "The tilted series")
    return Grid(shape, grid.affine @ straighten)


def _check_planes(series: Series) -> None:
    planes = np.array([image.plane for image in series.slices])
    odd = np.abs(planes - np.median(planes, axis=0)).max(axis=1) > SAME_PLANE
    if odd.any():
        raise InputError(
            f"{series.slices[odd.argmax()].name} differs from the other slices of series {series.id} "
            "in orientation, pixel size or matrix. Move it out of the series."
        )
    first = series.slices[0]
    if not abs(np.linalg.norm(first.normal) - 1) <= 0.01 or min(first.pixel_mm) <= 0:
        raise InputError(f"{first.name} has an invalid ImageOrientationPatient or PixelSpacing.")


def _gaps(series: Series) -> np.ndarray:
    """Which steps lack a slice. A change of spacing lasts; a gap is a multiple of the steps round it."""
    steps, tolerance_mm = np.diff(series.heights_mm), series.tolerance_mm
    around = sliding_window_view(np.pad(steps, 3, "reflect"), 7)
    usual = np.median(around, axis=1)
    is_steady = (np.abs(around - usual[:, None]) <= tolerance_mm).sum(axis=1) >= 4
    multiple = np.rint(steps / usual)
    is_multiple = (multiple > 1) & (np.abs(steps - multiple * usual) <= multiple * tolerance_mm)
    # Where the numbers run on one by one elsewhere, they show a gap of any width.
    skips = np.abs(np.diff([image.number[0] for image in series.slices]))
    is_skipped = (
        (np.median(skips) == 1) & (skips > 1) & (np.abs(steps - skips * steps.min()) <= skips * tolerance_mm)
    )
    return (is_steady & is_multiple) | is_skipped | (steps > WIDEST_STEP_MM)


def _fault(series: Series, cause: str, at: int) -> InputError:
    first, second = series.slices[at : at + 2]
    return InputError(
        f"{cause} in series {series.id}: {np.diff(series.heights_mm)[at]:.3g} mm lie between "
        f"{first.name} and {second.name}, where {series.step_mm:.3g} mm is usual. Export it again."
    )
