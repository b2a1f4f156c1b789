"""NRRD and MetaImage volumes, through SimpleITK."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hepatree.errors import InputError, reading
from hepatree.geometry import Grid, Volume
from hepatree.io.itk_header import TextHeader
from hepatree.io.limits import check_shape

READERS = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}


@contextmanager
def itk_reader(path: Path) -> Iterator[Any]:
    """With the header read."""
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    with reading(path):
        reader.SetImageIO(READERS[path.suffix.lower()])
        reader.SetFileName(str(path))
        try:
            reader.ReadImageInformation()
            yield reader
        except RuntimeError as error:  # ITK puts the place in its own source before the cause.
            raise ValueError(str(error).strip().splitlines()[-1]) from error


def read_itk(path: Path, layered: bool = False) -> list[Volume]:
    """A volume for each layer. Several are refused unless the file is known to be `layered`."""
    import SimpleITK

    with itk_reader(path) as reader:
        size, layers, header = reader.GetSize(), reader.GetNumberOfComponents(), TextHeader(path)
        if layers != 1 and not layered:
            raise InputError(f"{path} holds colours or several layers, not one value a voxel.")
        check_shape((size[0] * layers, *size[1:]), path)
        header.check_geometry()
        mm_per_unit = header.mm_per_unit()
        voxel_bytes = SimpleITK.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
        header.check_voxels(math.prod(size) * layers, voxel_bytes)
        data = SimpleITK.GetArrayFromImage(reader.Execute()).reshape(*size[2::-1], layers).T
        count = reader.GetDimension()
        affine = np.eye(4)
        affine[:3, :3] = (np.reshape(reader.GetDirection(), (count, count)) * reader.GetSpacing())[:3, :3]
        affine[:3, 3] = reader.GetOrigin()[:3]
        affine[:3] *= mm_per_unit[:, None]
        grid = Grid(data.shape[1:], affine)
    dtype = np.float32 if data.itemsize > 4 else None
    return [Volume(np.asfortranarray(layer, dtype), grid) for layer in data]


def voxel_files(path: Path) -> list[Path]:
    """Where the voxels lie, if not after the header. For a list or pattern of names, all in its folder."""
    return TextHeader(path).voxel_files()
