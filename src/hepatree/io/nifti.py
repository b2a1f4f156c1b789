"""NIfTI volumes, through nibabel."""

import math
import os
from functools import partial
from io import BufferedIOBase
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.arrayproxy import ArrayProxy
from nibabel.fileholders import FileHolder

from hepatree.errors import InputError, reading
from hepatree.geometry import Grid, Volume
from hepatree.io.limits import check_shape, check_stored

SUFFIXES = (".nii.gz", ".nii")

_CHUNK = 2**20
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
_GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def stem(path: Path) -> str:
    """The file's name without `.nii` or `.nii.gz`."""
    return next((path.name[: -len(s)] for s in SUFFIXES if path.name.lower().endswith(s)), path.name)


def _opened(path: Path) -> BufferedIOBase:
    """ISA-L unpacks twice as fast as zlib, and packs masks over ten times as fast."""
    return igzip.IGzipFile(path) if path.suffix.lower() == ".gz" else path.open("rb")


def read_nifti(path: Path) -> tuple[Volume, nib.Nifti1Header]:
    with reading(path), _opened(path) as file:
        kind = type(nib.load(path))
        if not issubclass(kind, nib.Nifti1Image):
            raise InputError(f"{path} holds no NIfTI volume.")
        image = kind.from_file_map({"image": FileHolder(fileobj=file)}, mmap=False)
        _check_length(path, image)
        volume = to_volume(image, path)
        file.read(1)  # Only at its end is a compressed file's checksum compared.
    return volume, image.header


def _check_length(path: Path, image: nib.Nifti1Image) -> None:
    check_shape(image.shape, path)
    header = image.header
    claimed = getattr(image.dataobj, "offset", 0) + math.prod(image.shape) * header.get_data_dtype().itemsize
    stored = path.stat().st_size
    if path.suffix.lower() == ".gz":
        with path.open("rb") as file:
            file.seek(-4, os.SEEK_END)
            if int.from_bytes(file.read(), "little") == claimed % 2**32:  # Gzip ends with the unpacked size.
                return
        with _opened(path) as stream:
            stored = sum(map(len, iter(partial(stream.read, _CHUNK), b"")))
    check_stored(stored, claimed, path)


def to_volume(image: nib.Nifti1Image, source: object) -> Volume:
    """Scaled voxels on the header's grid: the sform if it is set, else the qform."""
    header = image.header
    with reading(source):
        check_shape(image.shape, source)
        if header["sform_code"] == 0 and header["qform_code"] == 0:
            raise InputError(
                f"{source} states no orientation (its sform and qform codes are 0), so left and right "
                "are unknown. Convert it again from the DICOM, or give the DICOM."
            )
        if header.get_data_dtype().kind not in "uif":
            raise InputError(f"{source} holds colours or complex numbers, not one value a voxel.")
        scale = _MM_PER_UNIT.get(header.get_xyzt_units()[0], 1.0)
        grid = Grid.from_ras(image.shape[:3], np.diag([scale, scale, scale, 1]) @ image.affine)
        stored = image.dataobj
        scaled = getattr(stored, "slope", 1) != 1 or getattr(stored, "inter", 0) != 0
        if scaled or header.get_data_dtype().itemsize > 4:
            data = np.asarray(stored, np.float32)
        elif isinstance(stored, ArrayProxy) and isinstance(stored.file_like, BufferedIOBase):
            data = _streamed(stored)
        else:
            data = np.asarray(stored)
    return Volume(data.reshape(grid.shape), grid)


def _streamed(stored: ArrayProxy) -> np.ndarray:
    """Straight into the array. nibabel's way, through a bytearray, doubles the time."""
    content = np.empty(math.prod(stored.shape) * stored.dtype.itemsize, np.uint8)
    stored.file_like.seek(stored.offset)
    for start in range(0, len(content), _CHUNK):
        if stored.file_like.readinto(part := content[start : start + _CHUNK].data) < len(part):
            raise EOFError("it ends before its last voxel")
    return content.view(stored.dtype).reshape(stored.shape, order="F")


def write_nifti(
    volume: Volume, path: Path, like: nib.Nifti1Header | None = None, whole: Grid | None = None
) -> None:
    """Write voxels in their own type.

    With `like`, the file takes that header's sform and qform exactly as given, and none of its free text.
    With `whole`, the grid that the volume was cropped from, it has zeros round the volume.
    """
    grid, box = whole or volume.grid, (whole or volume.grid).box_covering(volume.grid)
    plane = np.zeros(
        grid.shape[1::-1], np.uint8 if volume.data.dtype == bool else volume.data.dtype.newbyteorder("=")
    )
    data = np.broadcast_to(plane.T[..., None], grid.shape)
    if like is None:
        image = nib.Nifti1Image(data, grid.ras_affine)
        image.header.set_xyzt_units("mm")
        image.set_sform(grid.ras_affine, code="scanner")
        image.set_qform(grid.ras_affine, code="scanner")
        if not Grid.from_ras(data.shape, image.get_qform()).same_as(grid):
            image.set_qform(None, code="unknown")  # A qform cannot hold the shear of a tilted gantry.
    else:
        image = nib.Nifti1Image(data, None)
        for field in _GEOMETRY_FIELDS:
            image.header[field] = like[field]
    with path.open("wb") as file:  # Without a name or a time, the same voxels give the same bytes.
        is_packed = path.suffix.lower() == ".gz"
        with igzip.IGzipFile("", "wb", 1, file, mtime=0) if is_packed else file as stream:
            image.update_header()
            image.header.set_slope_inter(1, 0)
            image.header.write_to(stream)
            for k in range(grid.shape[2]):  # Plane by plane, so that the whole grid is never in memory.
                is_inside = box[2].start <= k < box[2].stop
                plane.T[box[:2]] = volume.data[..., k - box[2].start] if is_inside else 0
                stream.write(plane.data.cast("B"))
