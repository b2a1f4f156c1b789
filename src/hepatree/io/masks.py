"""Label volumes, checked against the grid that they must lie on."""

import numpy as np

from hepatree.errors import InputError
from hepatree.geometry import Grid, Volume
from hepatree.io.volumes import Source, name_of, on_grid, read_volume

PORTAL, HEPATIC, UNDETERMINED = 1, 2, 3
"""The labels of veins.nii.gz."""


def read_labels(source: Source, grid: Grid | None = None) -> Volume:
    """Whole numbers from 0 up, on `grid` if given. The same voxels in another axis order are accepted."""
    name, volume = name_of(source, "The mask"), read_volume(source)[0]
    if grid is not None:
        volume = on_grid(volume, grid, name)
    data = volume.data
    if data.dtype.kind == "f":
        data = np.rint(data)
        # Scaled integers come back a little off; probabilities and CT values are not masks.
        if not np.abs(data - volume.data).max() < 0.01:
            raise InputError(f"{name} holds values that are not whole numbers. Threshold it to a mask.")
    if data.min() < 0:
        raise InputError(f"{name} holds negative values, so it is no mask. Is it the scan?")
    return volume.with_data(data.astype(np.min_scalar_type(int(data.max())), copy=False))


def read_mask(source: Source, grid: Grid | None = None) -> Volume:
    """A 0/1 mask, in which every label counts as 1."""
    labels = read_labels(source, grid)
    return labels.with_data((labels.data != 0).view(np.uint8))


def read_segments(source: Source, grid: Grid) -> Volume:
    segments = read_labels(source, grid)
    if (most := segments.data.max()) > 8:
        raise InputError(f"{name_of(source, 'The mask')} holds label {most}; Couinaud segments are 1 to 8.")
    return segments
