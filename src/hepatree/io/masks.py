"""Label volumes, checked against the grid that they must lie on."""

import os
from pathlib import Path
from typing import TypeAlias

import nibabel as nib
import numpy as np

from hepatree.errors import InputError
from hepatree.geometry import Grid, Volume
from hepatree.io.nifti import read_nifti, to_volume

Source: TypeAlias = str | os.PathLike[str] | nib.Nifti1Image | Volume

PORTAL, HEPATIC, UNDETERMINED = 1, 2, 3
"""The labels of veins.nii.gz."""


def read_labels(source: Source, grid: Grid | None = None) -> Volume:
    """Whole numbers from 0 up, on `grid` if given. The same voxels in another axis order are accepted."""
    name = _name(source)
    if isinstance(source, Volume):
        volume = source
    elif isinstance(source, nib.Nifti1Image):
        volume = to_volume(source)
    else:
        volume = read_nifti(Path(source))

    if grid is not None:
        reordered = volume.reorder_like(grid)
        if not reordered.grid.same_as(grid):
            raise InputError(
                f"{name} is on another grid: it has {volume.grid}, where {grid} are needed. "
                "Resample it to that grid by nearest neighbour."
            )
        volume = Volume(reordered.data, grid)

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
        raise InputError(f"{_name(source)} holds label {most}; Couinaud segments are 1 to 8.")
    return segments


def _name(source: Source) -> str:
    return "The mask" if isinstance(source, Volume | nib.Nifti1Image) else str(source)
