"""Voxel values as labels: whole numbers again after a scale factor, and soft masks cut at half."""

import numpy as np

from hepatree.errors import InputError
from hepatree.findings import Finding
from hepatree.geometry import Volume
from hepatree.io.labels.label import Layer

_WHOLE = 0.01
"""How far from a whole number the rounding of a scale factor may leave a label."""
_OVERSHOOT = 0.3
"""How far past 0 and 1 cubic interpolation carries a mask."""
_MAX_LABEL = 2**16 - 1
"""The most that DICOM SEG, 3D Slicer and ITK-SNAP number up to."""
_PERCENT, _BYTE = 100, 255
"""The full values of soft masks that are stored as whole numbers."""
_SOFT_SHARE = 0.5
"""Of the faint voxels, on a slope. In a soft mask nearly all are; among labels, those at junctions."""
_INTERPOLATED_SHARE = 0.08
"""Of the steps between voxels, on a slope. Real label maps stay under 0.04; interpolated ones pass 0.15."""
_LINE_STEP = 3
"""Every third line of voxels each way is plenty to measure that share."""

CUT_AT_HALF = Finding.of("soft_mask", "A mask held shades, and was cut at half of its full value.")


def whole_numbers(volume: Volume, what: str) -> Volume:
    """In the smallest unsigned type."""
    data = _rounded(volume.data)
    if data is None:
        raise InputError(
            f"{what} holds values that are not whole numbers. Threshold it to a mask or, if its labels "
            "were interpolated, resample them again by nearest neighbour."
        )
    if data.dtype.kind != "u" and data.min() < 0:
        raise InputError(f"{what} holds negative values, so it is no mask. Is it the scan?")
    if (most := int(data.max())) > _MAX_LABEL:
        raise InputError(f"{what} holds the value {most}; labels go up to {_MAX_LABEL}.")
    return volume.with_data(data.astype(np.min_scalar_type(most), copy=False))


def as_layer(volume: Volume, what: str) -> Layer:
    data = volume.data
    is_share = data.dtype.kind == "f" and data.min() >= -_OVERSHOOT and data.max() <= 1 + _OVERSHOOT
    if is_share and _rounded(data) is None:
        return cut_at_half(volume, 1)
    volume = whole_numbers(volume, what)
    if _PERCENT <= (most := int(volume.data.max())) <= _BYTE:
        full = _PERCENT if most == _PERCENT else _BYTE
        if _is_soft(volume.trim().data, full):
            return cut_at_half(volume, full)
    return Layer(volume)


def cut_at_half(volume: Volume, full: float) -> Layer:
    data = volume.data
    is_soft = ((data != 0) & (data != full)).any()
    return Layer(volume.with_data((data >= full / 2).view(np.uint8)), (CUT_AT_HALF,) if is_soft else ())


def is_interpolated(labels: Volume) -> bool:
    """Linear interpolation lines each border with the numbers between those on its two sides."""
    for axis in range(3):
        lines = np.moveaxis(labels.data, axis, 0)[:, ::_LINE_STEP, ::_LINE_STEP].copy("K")
        steps = np.count_nonzero(lines[1:] != lines[:-1])
        if np.count_nonzero(_on_slope(lines)) > _INTERPOLATED_SHARE * steps:
            return True
    return False


def _rounded(data: np.ndarray) -> np.ndarray | None:
    if data.dtype.kind != "f":
        return data
    whole = np.rint(data)
    # Labels that were spread over 0 to 255 and scaled back are off by up to half of one of those steps.
    allowed = _WHOLE + np.ptp(whole) / _BYTE / 2
    return whole if np.abs(whole - data).max() < allowed else None


def _is_soft(data: np.ndarray, full: int) -> bool:
    faint = (data > 0.1 * full) & (data < 0.9 * full)
    if not faint.any():
        return False
    sloping = np.zeros_like(faint)
    for axis in range(3):
        np.moveaxis(sloping, axis, 0)[1:-1] |= _on_slope(np.moveaxis(data, axis, 0))
    return bool(sloping[faint].mean() > _SOFT_SHARE)


def _on_slope(lines: np.ndarray) -> np.ndarray:
    """Whether each inner voxel lies strictly between its two neighbours along the first axis."""
    rises, falls = lines[1:] > lines[:-1], lines[1:] < lines[:-1]
    return (rises[1:] & rises[:-1]) | (falls[1:] & falls[:-1])
