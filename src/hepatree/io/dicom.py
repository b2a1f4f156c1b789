"""A DICOM series as a volume of Hounsfield units."""

from contextlib import suppress
from itertools import groupby

import numpy as np

from hepatree.errors import InputError
from hepatree.geometry import Volume
from hepatree.io.dicom_headers import Slice
from hepatree.io.dicom_pixels import read_dataset, read_hu
from hepatree.io.dicom_series import Series
from hepatree.io.dicom_stack import orthogonal, slice_grid, stack
from hepatree.threads import in_threads

__all__ = ["read_dataset", "read_remains", "read_series", "untilted"]


def read_series(series: Series, about_mm: float = 0) -> Volume:
    """With `about_mm`, only slices about so far apart are read, which is enough to judge a series."""
    grid, places = stack(series)
    every = max(min(int(about_mm / grid.spacing_mm[2] + 0.01), grid.shape[2] // 8), 1)
    wanted = np.arange(0, grid.shape[2], every)
    source = np.interp(wanted, places, np.arange(len(places))).round(3)
    below, above = np.floor(source).astype(int), np.ceil(source).astype(int)
    needed = np.union1d(below, above)

    data = _read_slices([series.slices[k] for k in needed])
    if not np.array_equal(source, needed):
        even = np.empty((len(wanted), *data.shape[1:]), data.dtype)
        for plane, share, low, high in zip(
            even, source % 1, *np.searchsorted(needed, [below, above]), strict=True
        ):
            plane[:] = np.rint((1 - share) * data[low] + share * data[high])
        data = even
    return Volume(data.T, grid.crop((slice(None), slice(None), slice(None, None, every))))


def _read_slices(slices: list[Slice]) -> np.ndarray:
    """As int16 if all of them fit it, else as float32."""
    # The frames of one file stay together, since a file is read whole.
    files = [list(frames) for _, frames in groupby(enumerate(slices), lambda each: id(each[1].member))]

    def read_into(data: np.ndarray) -> np.ndarray:
        def read(frames: list[tuple[int, Slice]]) -> None:
            places, images = zip(*frames, strict=True)
            for place, hu in zip(places, read_hu(images), strict=True):
                data[place] = hu
                if data.dtype != hu.dtype and not np.array_equal(data[place], hu):
                    raise OverflowError

        in_threads(read, files)
        return data

    try:
        return read_into(np.empty((len(slices), *slices[0].size), np.int16))
    except OverflowError:
        return read_into(np.empty((len(slices), *slices[0].size), np.float32))


def read_remains(series: Series, step_mm: float) -> Volume:
    """A rough volume from what is whole in a damaged series: the nearest readable slice every `step_mm`."""
    middle = series.slices[len(series.slices) // 2]
    alike = Series(series.id, [image for image in series.slices if image.shares_plane(middle)])
    heights = alike.heights_mm
    grid = slice_grid(alike, int(np.ptp(heights) / step_mm) + 1, middle.normal * step_mm)
    wanted = heights[0] + step_mm * np.arange(grid.shape[2])
    planes = {}
    for k in np.unique(np.abs(heights - wanted[:, None]).argmin(axis=1)):
        with suppress(InputError):
            (planes[heights[k]],) = read_hu([alike.slices[k]])
    if not planes:
        raise InputError(f"No slice of series {series.id} can be read. Export it again.")
    nearest = np.abs(np.array(list(planes)) - wanted[:, None]).argmin(axis=1)
    return Volume(np.stack(list(planes.values()))[nearest].T, grid)


def untilted(ct: Volume, fill_hu: float) -> Volume:
    """On an orthogonal grid. Each slice stays in its own plane, and is only shifted within it."""
    from scipy import ndimage

    if (grid := orthogonal(ct.grid)) is ct.grid:
        return ct
    to_source = grid.index_map_to(ct.grid)
    data = np.empty(grid.shape[::-1], ct.data.dtype.newbyteorder("="))
    for k, (plane, source) in enumerate(zip(data, ct.data.T, strict=True)):
        offset = (to_source @ [0, 0, k, 1])[1::-1].round(3)
        ndimage.affine_transform(source, np.eye(2), offset, output=plane, order=1, cval=fill_hu)
    return Volume(data.T, grid)
