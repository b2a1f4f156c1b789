"""Stacking a DICOM series into a volume of Hounsfield units."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels import pixel_array
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from hepatree.errors import InputError, reading
from hepatree.geometry import Grid, Volume
from hepatree.io.archive import Member, members
from hepatree.io.dicom_series import Series, Slice, choose_series
from hepatree.io.limits import check_voxel_count

_ROUNDING_MM = 0.11
"""Positions written to one decimal stray this far from an even stack."""
_SAME_DIRECTION = 1e-3


def read_dicom(path: Path, wanted: str | None = None) -> tuple[Volume, Series]:
    with members(path) as files:
        return read_series(files, path, wanted)


def read_series(files: list[Member], source: object, wanted: str | None = None) -> tuple[Volume, Series]:
    """Axes are column, row and slice. Slices, also those of the series, run along their plane's normal."""
    series = choose_series(files, source, wanted)
    grid, slices = _stack(series)
    check_voxel_count(grid.shape, f"Series {series.id}")
    data = np.empty(grid.shape[::-1], np.int16)
    for i, image in enumerate(slices):
        hu = _read_hu(image)
        if data.dtype == np.int16 and not np.array_equal(hu.astype(np.int16), hu):
            data = data.astype(np.float32)
        data[i] = hu
    return Volume(data.T, grid), replace(series, slices=slices)


def _stack(series: Series) -> tuple[Grid, list[Slice]]:
    first = series.slices[0]
    planes = np.array([(*image.orientation, *image.pixel_mm, *image.size) for image in series.slices])
    odd = np.abs(planes - np.median(planes, axis=0)).max(axis=1) > _SAME_DIRECTION
    if odd.any():
        raise InputError(
            f"{series.slices[odd.argmax()].member.name} differs from the other slices of series {series.id} "
            "in orientation, pixel size or matrix. Move it out of the series."
        )
    along_row, along_column = np.reshape(first.orientation, (2, 3))
    normal = np.cross(along_row, along_column)
    if abs(np.linalg.norm(normal) - 1) > 0.01 or min(first.pixel_mm) <= 0:
        raise InputError(f"{first.member.name} has an invalid ImageOrientationPatient or PixelSpacing.")
    slices = sorted(series.slices, key=lambda image: normal @ image.position_mm)
    positions = np.array([image.position_mm for image in slices])

    # The step comes from the positions, not from the normal, so a tilted gantry gives a sheared grid.
    step = (positions[-1] - positions[0]) / (len(slices) - 1)
    steps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    stray = np.linalg.norm(positions - positions[0] - np.arange(len(slices))[:, None] * step, axis=1)
    if steps.min() < 0.01 or stray.max() > max(_ROUNDING_MM, 0.05 * np.median(steps)):
        at = int(np.abs(steps - np.median(steps)).argmax() if steps.min() >= 0.01 else steps.argmin())
        cause = "Two scans are mixed" if steps[at] < 0.01 else "A slice is missing, or the spacing is uneven"
        raise InputError(
            f"{cause} in series {series.id}: {steps[at]:.3g} mm lie between {slices[at].member.name} and "
            f"{slices[at + 1].member.name}, where {np.median(steps):.3g} mm is usual. Export it again."
        )
    affine = np.eye(4)
    affine[:3] = np.stack(
        [along_row * first.pixel_mm[1], along_column * first.pixel_mm[0], step, positions[0]], 1
    )
    return Grid((first.size[1], first.size[0], len(slices)), affine), slices


def read_stored(member: Member) -> tuple[np.ndarray, pydicom.Dataset]:
    """The pixels before rescaling, and the header."""
    with reading(member.name), member.open() as file:
        dataset = pydicom.dcmread(BytesIO(file.read()), force=True)
        if "TransferSyntaxUID" not in dataset.file_meta:
            is_implicit = dataset.original_encoding[0]
            dataset.file_meta.TransferSyntaxUID = (
                ImplicitVRLittleEndian if is_implicit else ExplicitVRLittleEndian
            )
        if "ModalityLUTSequence" in dataset or dataset.get("SamplesPerPixel", 1) != 1:
            raise InputError(f"{member.name} holds colours or a look-up table, not rescaled CT values.")
        return pixel_array(dataset), dataset


def _read_hu(image: Slice) -> np.ndarray:
    pixels, dataset = read_stored(image.member)
    with reading(image.member.name):
        hu = pixels.astype(np.float32)
        hu *= float(dataset.get("RescaleSlope") or 1)
        hu += float(dataset.get("RescaleIntercept") or 0)
        return hu.reshape(image.size)
