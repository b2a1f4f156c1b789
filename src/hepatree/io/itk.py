"""NRRD and MetaImage volumes, through SimpleITK."""

import math
from pathlib import Path

import numpy as np

from hepatree.errors import InputError, reading
from hepatree.geometry import Grid, Volume
from hepatree.io.itk_header import TextHeader
from hepatree.io.limits import check_shape

READERS = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}


def read_itk(path: Path) -> Volume:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    with reading(path):
        reader.SetImageIO(READERS[path.suffix.lower()])
        reader.SetFileName(str(path))
        try:
            reader.ReadImageInformation()
            check_shape(reader.GetSize(), path)
            if reader.GetNumberOfComponents() != 1:
                raise InputError(f"{path} holds colours or several layers, not one value a voxel.")
            header = TextHeader(path)
            header.check_geometry()
            mm_per_unit = header.mm_per_unit()
            voxel_bytes = SimpleITK.Image(1, 1, reader.GetPixelID()).GetSizeOfPixelComponent()
            header.check_voxels(math.prod(reader.GetSize()), voxel_bytes)
            data = SimpleITK.GetArrayFromImage(reader.Execute()).reshape(reader.GetSize()[2::-1]).T
        except RuntimeError as error:  # ITK puts the place in its own source before the cause.
            raise ValueError(str(error).strip().splitlines()[-1]) from error
    count = reader.GetDimension()
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(reader.GetDirection(), (count, count)) * reader.GetSpacing())[:3, :3]
    affine[:3, 3] = reader.GetOrigin()[:3]
    affine[:3] *= mm_per_unit[:, None]
    return Volume(data.astype(np.float32) if data.itemsize > 4 else data, Grid(data.shape, affine))


def voxel_files(path: Path) -> list[Path]:
    """Where the voxels lie, if not after the header. For a list or pattern of names, all in its folder."""
    return TextHeader(path).voxel_files()
