"""The slices of one series as scans: phases are told apart, and the passes of one phase are joined."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from hepatree.io.dicom_headers import Slice, heights_mm

MIN_SLICES = 4
WIDEST_STEP_MM = 12.0
"""No scanner leaves more between two slices."""
SAME_PLACE_MM = 0.01
_PASS_OVERLAP_MM, _PASS_OVERLAP_SHARE = 50, 0.5
"""Passes of one scan overlap by no more than this, nor by more than this share of the shorter one."""
_STEEPEST_TILT, _SIDEWAYS_MM = 0.6, 0.5
"""A gantry tilts 30 degrees at most, which moves a slice sideways by this share of its step."""


def split_phases(slices: list[Slice]) -> dict[str, list[Slice]]:
    """By the suffix of their ids. Only parts that cover the same ground are phases."""
    acquisitions = defaultdict(list)
    for image in sorted(slices, key=lambda image: (len(image.acquisition), image.acquisition)):
        acquisitions[f".{image.acquisition}"].append(image)
    # Some scanners number every few slices anew, so acquisitions that do not overlap are one scan.
    if _overlap(acquisitions) and max(map(len, acquisitions.values())) >= MIN_SLICES:
        return _join_passes(acquisitions)
    sweeps = _sweeps(slices)
    if _overlap(sweeps) and min(map(len, sweeps.values())) >= MIN_SLICES:
        return _join_passes(sweeps)
    return {"": slices}


def _overlap(parts: Mapping[str, list[Slice]]) -> bool:
    spans = np.array(sorted((heights.min(), heights.max()) for heights in map(heights_mm, parts.values())))
    return bool((spans[1:, 0] <= spans[:-1, 1] + SAME_PLACE_MM).any())


def _sweeps(slices: list[Slice]) -> dict[str, list[Slice]]:
    """The slices as they were numbered, cut wherever the table turns back."""
    if len({image.number for image in slices}) < len(slices):
        return {"": slices}
    slices = sorted(slices, key=lambda image: image.number)
    sweeps, way = [[slices[0]]], 0
    for image, step in zip(slices[1:], np.sign(np.diff(heights_mm(slices))), strict=True):
        if step and way in (0, step):
            sweeps[-1].append(image)
            way = step
        else:
            sweeps.append([image])
            way = 0
    return {f".{number}": sweep for number, sweep in enumerate(sweeps, start=1)}


def _join_passes(parts: Mapping[str, list[Slice]]) -> dict[str, list[Slice]]:
    """Each part, in the order of acquisition, continues the one before it or starts a phase."""
    phases: dict[str, list[Slice]] = {}
    for suffix, part in parts.items():
        last = next(reversed(phases), "")
        if last and (joined := _joined(phases[last], part)):
            phases[last] = joined
        else:
            phases[suffix] = part
    return phases if len(phases) > 1 else {"": phases.popitem()[1]}


def _joined(first: list[Slice], second: list[Slice]) -> list[Slice] | None:
    """The lower pass keeps the overlap: after a chest pass, it is the one in the portal-venous phase."""
    if not first[0].shares_plane(second[0]):
        return None
    up = first[0].normal * (-1 if first[0].normal[2] < 0 else 1)
    passes = (sorted(part, key=lambda image: up @ image.position_mm) for part in (first, second))
    lower, upper = sorted(passes, key=lambda part: up @ part[0].position_mm)
    low, high = (np.array([image.position_mm for image in part]) @ up for part in (lower, upper))
    overlap_mm = low[-1] - high[0]
    most_mm = min(_PASS_OVERLAP_MM, _PASS_OVERLAP_SHARE * min(np.ptp(low), np.ptp(high)))
    is_staggered = min(high[0] - low[0], high[-1] - low[-1]) > SAME_PLACE_MM
    if not is_staggered or not -WIDEST_STEP_MM <= overlap_mm <= most_mm + SAME_PLACE_MM:
        return None
    half_step_mm = np.ptp(high) / max(len(high) - 1, 1) / 2
    beyond = upper[min(np.searchsorted(high, low[-1] + half_step_mm), len(high) - 1) :]
    step = np.subtract(beyond[0].position_mm, lower[-1].position_mm)
    is_in_line = np.linalg.norm(np.cross(step, up)) <= _STEEPEST_TILT * (step @ up) + _SIDEWAYS_MM
    return lower + beyond if is_in_line else None
