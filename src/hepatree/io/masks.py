"""Label volumes, checked against the grid that they must lie on."""

from collections.abc import Mapping

import numpy as np

from hepatree.errors import InputError
from hepatree.findings import Finding
from hepatree.geometry import Grid, Volume
from hepatree.io.volumes import Source, name_of, on_grid, read_volume
from hepatree.structures import UNDETERMINED


def read_label_map(source: Source, name: str, grid: Grid) -> tuple[Volume, list[Finding]]:
    """A mask that a user gives, as uint8 on `grid`, and what had to be done to it.

    `name` is a label map of the table of structures, whose labels it gets; or one structure, or `vessels`,
    which give 0 and 1.
    """
    if name == "segments":
        return read_segments(source, grid), []
    if name != "veins":
        return read_mask(source, grid), []
    labels = read_labels(source, grid)
    if (most := labels.data.max()) > UNDETERMINED:
        raise InputError(
            f"The veins hold label {most}, where 1 is portal, 2 hepatic and 3 undetermined. "
            "Give a plain mask with `vessels`."
        )
    return labels, []


def common_grid(sources: Mapping[str, Source]) -> Grid:
    """The grid for masks that come without their scan, by the names that `read_label_map` takes."""
    return read_volume(sources["liver"])[0].grid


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
