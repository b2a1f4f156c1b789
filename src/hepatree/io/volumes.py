"""A volume in one file or in memory, whatever its format."""

import os
from pathlib import Path

import nibabel as nib
import numpy as np

from hepatree.errors import InputError, reading
from hepatree.geometry import Grid, Volume
from hepatree.io.itk import READERS, read_itk
from hepatree.io.nifti import is_nifti, read_nifti, to_volume

type Source = str | os.PathLike[str] | nib.Nifti1Image | Volume


def is_volume_file(path: Path) -> bool:
    return (is_nifti(path) or path.suffix.lower() in READERS) and not path.is_dir()


def read_volume(source: Source) -> tuple[Volume, nib.Nifti1Header | None]:
    """With its header, if it is NIfTI."""
    if isinstance(source, Volume):
        return source, None
    if isinstance(source, nib.Nifti1Image):
        return to_volume(source, source.get_filename() or "The image"), source.header
    path = Path(source)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if not is_volume_file(path):
        raise InputError(f"{path} is not a NIfTI, NRRD or MHA file. Convert it to one.")
    return read_nifti(path) if is_nifti(path) else (read_itk(path)[0], None)


def nifti_grid(path: Path) -> Grid:
    """From the header alone."""
    with reading(path):
        header = nib.Nifti1Header.from_header(nib.load(path).header)
        no_voxels = np.broadcast_to(np.uint8(0), header.get_data_shape())
        header.set_data_dtype(np.uint8)
        return to_volume(nib.Nifti1Image(no_voxels, header.get_best_affine(), header), path).grid


def name_of(source: Source, in_memory: str) -> str:
    return in_memory if isinstance(source, Volume | nib.Nifti1Image) else str(source)


def on_grid(volume: Volume, grid: Grid, name: str) -> Volume:
    """The same voxels in another axis order are accepted."""
    reordered = volume.reorder_like(grid)
    if not reordered.grid.same_as(grid):
        raise InputError(
            f"{name} is on another grid: it has {volume.grid}, where {grid} are needed. "
            "Resample the masks to the scan's grid by nearest neighbour."
        )
    return Volume(reordered.data, grid)
