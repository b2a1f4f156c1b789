"""Regular slices for the planes of a DICOM SEG or RTSTRUCT, which leave out those with nothing in them."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hepatree.io.limits import MAX_EXTENT_MM

SAME_PLANE_MM = 0.1
"""Positions are often written to one decimal."""
_WIDEST_STEP_MM = 12.0
"""No scan has its slices further apart."""
_RUN = 3
"""So many equal gaps in a row are the scan's own spacing there, not empty slices."""
_ONE_STEP = 1.4
"""A gap of up to so many steps leaves no room for an empty slice."""


class Stack(NamedTuple):
    first_mm: float
    step_mm: float
    size: int
    slices: list[np.ndarray]
    """For each height that was given, the slices that it fills."""


def stack_planes(heights_mm: np.ndarray, usual_step_mm: float) -> Stack:
    """`usual_step_mm` is what the header or the scan suggests. The planes themselves overrule it."""
    if not np.ptp(heights_mm) <= MAX_EXTENT_MM:
        raise ValueError(f"its planes span {np.ptp(heights_mm):.0f} mm")
    ordered = np.sort(heights_mm)
    planes = ordered[np.diff(ordered, prepend=-np.inf) > SAME_PLANE_MM]
    gaps, span = np.diff(planes), planes[-1] - planes[0]
    is_step = gaps <= _ONE_STEP * gaps.min(initial=usual_step_mm)
    if len(gaps) >= _RUN:
        runs = np.ptp(sliding_window_view(gaps, _RUN), axis=1) <= 2 * SAME_PLANE_MM
        is_step |= (np.convolve(runs, np.ones(_RUN)) > 0) & (gaps <= _WIDEST_STEP_MM)
    step = usual_step_mm
    if is_step.any():
        finest = gaps[gaps <= _ONE_STEP * gaps.min()].mean()
        step = step if abs(finest - step) < SAME_PLANE_MM / 2 else finest
    count = round(span / step) + 1
    step = span / (count - 1) if count > 1 else step

    at = planes[0] + step * np.arange(count)
    nearest = np.searchsorted((planes[1:] + planes[:-1]) / 2, at)
    offsets = at - planes[nearest]
    is_within_step = np.pad(is_step, 1)[nearest + (offsets > 0)]
    nearest[~is_within_step & (np.abs(offsets) > step / 2)] = -1
    own = np.searchsorted(planes, heights_mm, "right") - 1
    return Stack(planes[0], step, count, [np.flatnonzero(nearest == plane) for plane in own])
