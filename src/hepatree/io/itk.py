"""NRRD and MetaImage volumes, through SimpleITK."""

import os
import re
import zlib
from pathlib import Path

import numpy as np

from hepatree.errors import InputError, reading
from hepatree.geometry import Grid, Volume
from hepatree.io.archive import files_under
from hepatree.io.limits import check_shape

READERS = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
_COMPRESSED = re.compile(
    rb"\nencoding: *gz.*?\n\r?\n|\nCompressedData *= *True.*?\nElementDataFile *= *LOCAL\r?\n", re.DOTALL
)
_DETACHED = re.compile(rb"^(?:ElementDataFile *=|data ?file:) *(?!LOCAL\s)(\S.*?) *\r?$", re.MULTILINE)
_CHUNK = 2**16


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
            if reader.GetImageIO() == "NrrdImageIO" and not reader.HasMetaDataKey("NRRD_space"):
                raise InputError(
                    f"{path} states no space, so left and right are unknown. Convert it again from the DICOM."
                )
            _check_stream(path)
            data = SimpleITK.GetArrayFromImage(reader.Execute()).reshape(reader.GetSize()[2::-1]).T
        except RuntimeError as error:  # ITK puts the place in its own source before the cause.
            raise ValueError(str(error).strip().splitlines()[-1]) from error
    count = reader.GetDimension()
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(reader.GetDirection(), (count, count)) * reader.GetSpacing())[:3, :3]
    affine[:3, 3] = reader.GetOrigin()[:3]
    return Volume(data.astype(np.float32) if data.itemsize > 4 else data, Grid(data.shape, affine))


def voxel_files(path: Path) -> list[Path]:
    """Where the voxels lie, if not after the header. For a list or pattern of names, all in its folder."""
    with path.open("rb") as file:
        if not (named := _DETACHED.search(file.read(_CHUNK))):
            return []
    data = path.parent / os.fsdecode(named[1])
    return [data] if data.is_file() else files_under(path.parent)


def _check_stream(path: Path) -> None:
    """ITK ignores the checksum of compressed voxels, and would pass on whatever a damaged file unpacks to."""
    with path.open("rb") as file:
        if path.suffix.lower() in (".nrrd", ".mha") and (header := _COMPRESSED.search(file.read(_CHUNK))):
            file.seek(header.end())
            stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
            while not stream.eof and (chunk := file.read(_CHUNK)):
                stream.decompress(chunk)
