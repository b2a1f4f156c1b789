"""RT Structure Sets. Their contours are filled on the pixels of a grid that is given."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from pydicom import Dataset
from skimage.draw import line

from hepatree.errors import InputError
from hepatree.geometry import Grid, Volume
from hepatree.io.labels.label import Label, Layer, NoGridError
from hepatree.io.labels.planes import SAME_PLANE_MM, stack_planes
from hepatree.io.limits import check_shape

_ON_CENTRE_PIXELS = 0.02
"""How far the rounding of its coordinates moves a corner from a pixel's centre."""


def read_rtstruct(dataset: Dataset, path: Path, grid: Grid | None) -> list[Label]:
    """Without a grid, only the names can be used."""
    contours = {
        int(roi.ReferencedROINumber): [
            _points_mm(contour)
            for contour in roi.get("ContourSequence") or ()
            if contour.ContourGeometricType.startswith("CLOSED")
        ]
        for roi in dataset.ROIContourSequence
    }
    codes = {
        int(seen.ReferencedROINumber): code.get("CodeValue") or ""
        for seen in dataset.get("RTROIObservationsSequence") or ()
        for code in seen.get("RTROIIdentificationCodeSequence") or ()
    }
    owners = [number for number, own in contours.items() for _ in own]
    everything = [points for own in contours.values() for points in own]
    if not everything:
        raise InputError(f"{path} holds no closed contours.")
    canvas = None if grid is None else _canvas(everything, grid, path)

    def layer(number: int) -> Callable[[], Layer]:
        @cache
        def read() -> Layer:
            if canvas is None:
                raise NoGridError(
                    f"{path} is an RTSTRUCT, which has no grid of its own. Give its scan with `ct`."
                )
            own, slices = canvas
            by_slice: dict[int, list[np.ndarray]] = {}
            for owner, points, filled in zip(owners, everything, slices, strict=True):
                for index in filled if owner == number else ():
                    by_slice.setdefault(index, []).append(own.world_to_index(points)[:, :2])
            data = np.zeros(own.shape, np.uint8, order="F")
            for index, polygons in by_slice.items():
                data[:, :, index] = _filled(polygons, own.shape[:2])
            return Layer(Volume(data, own))

        return read

    names = {int(roi.ROINumber): roi.get("ROIName") or "" for roi in dataset.StructureSetROISequence}
    return [Label(number, layer(number), 1, name, codes.get(number, "")) for number, name in names.items()]


def _points_mm(contour: Dataset) -> np.ndarray:
    # From the text, since pydicom would make an object of every number.
    text = contour.get_item("ContourData").value
    return np.array(text.strip(b" \0").split(b"\\"), float).reshape(-1, 3)


def _canvas(contours: list[np.ndarray], grid: Grid, path: Path) -> tuple[Grid, list[np.ndarray]]:
    """A grid round the contours whose slices lie in their planes, and the slices that each contour fills."""
    centred = np.concatenate([points - points.mean(axis=0) for points in contours])
    frame = _frame(centred, grid)
    indices = [frame.world_to_index(points) for points in contours]
    step_mm = frame.spacing_mm[2]
    stack = stack_planes(np.array([each[:, 2].mean() for each in indices]) * step_mm, step_mm)
    corners = np.concatenate(indices)[:, :2]
    low, high = np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0))
    shape = (*(high - low + 1).astype(int).tolist(), stack.size)
    check_shape(shape, path)
    shift = np.diag([1, 1, stack.step_mm / step_mm, 1])
    shift[:3, 3] = *low, stack.first_mm / step_mm
    return Grid(shape, frame.affine @ shift), stack.slices


def _frame(offsets_mm: np.ndarray, grid: Grid) -> Grid:
    """The grid's own axes with that across the contours last; or, for oblique contours, axes of theirs."""
    across_mm = np.abs(offsets_mm @ np.linalg.inv(grid.affine[:3, :3]).T).max(axis=0) * grid.spacing_mm
    for axis in (grid.slice_axis, 0, 1, 2):
        if across_mm[axis] <= SAME_PLANE_MM:
            return Grid((1, 1, 1), grid.affine[:, [*(a for a in range(3) if a != axis), axis, 3]])
    affine = np.eye(4)
    axes = np.linalg.eigh(offsets_mm.T @ offsets_mm).eigenvectors[:, ::-1]
    if np.abs(offsets_mm @ axes[:, 2]).max() > SAME_PLANE_MM:
        raise ValueError("its contours do not lie in parallel planes")
    affine[:3, :3] = axes * np.sort(grid.spacing_mm)
    return Grid((1, 1, 1), affine)


def _filled(polygons: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """The pixels whose centres lie within an odd number of the polygons, so that an inner one is a hole."""
    starts = np.concatenate(polygons)
    ends = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons])
    # rt-utils and other users of OpenCV draw through the centres of the mask's outermost pixels.
    is_through_centres = np.abs(starts - np.rint(starts)).max() < _ON_CENTRE_PIXELS
    if is_through_centres:
        starts, ends = np.rint(starts), np.rint(ends)
    # Each edge toggles all that lies beyond it in the rows that it crosses.
    # scikit-image tests every pixel against every edge, which takes seconds for a liver.
    first, stop = np.sort(np.ceil([starts[:, 1], ends[:, 1]]).astype(int), axis=0)
    edges = np.repeat(np.arange(len(starts)), stop - first)
    rows = first[edges] + np.arange(len(edges)) - np.searchsorted(edges, edges)
    (x, y), (dx, dy) = starts[edges].T, (ends - starts)[edges].T
    toggles = np.zeros((shape[0] + 1, shape[1]), np.uint8)
    np.bitwise_xor.at(toggles, (np.ceil(x + (rows - y) * dx / dy).astype(int), rows), 1)
    inside = np.bitwise_xor.accumulate(toggles, axis=0)[:-1]
    if is_through_centres:
        for edge in np.hstack([starts, ends]).astype(int).tolist():
            inside[line(*edge)] = 1
    return inside
