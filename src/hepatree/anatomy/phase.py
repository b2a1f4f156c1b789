"""The contrast phase, from how bright the aorta, the liver and its veins are."""

from typing import Literal

import numpy as np
from pydantic import BaseModel
from scipy import ndimage

from hepatree.geometry import HALF, Grid, Volume, resample, sample

Phase = Literal["unenhanced", "arterial", "venous"]

_PIXEL_MM, _SLICE_MM, _SLICES = 2.0, 4.0, 12
_BLOOD_HU, _PLAIN_LIVER_HU = 75, 90
"""Without contrast agent, blood and the liver's brightest parts are darker than these."""
_ARTERIAL_HU = 70
"""In the arterial phase the aorta outshines the liver's veins by more than this."""
_SEARCH_FROM, _SEARCH = np.array([15, -12]), (56, 56)
"""Where the aorta is sought, in pixels from the liver's middle."""
_STANDS_OUT_HU, _MOST_DROP_HU = 15, 90


class Enhancement(BaseModel):
    phase: Phase
    liver_hu: float
    veins_hu: float
    """The brightest 1% of the liver, away from its surface."""
    aorta_hu: float | None
    """None where it is not in the scan, or not found."""
    noise_hu: float


def measure_enhancement(ct: Volume, liver: Volume) -> Enhancement:
    """From a few slices across `liver`, a mask on any grid that must not be empty."""
    low, high = liver.trim().grid.bounds_mm
    bottom, top = np.clip([low[2], high[2]], *np.array(ct.grid.bounds_mm)[:, 2])
    high[:2] = max(high[0], (low[0] + high[0]) / 2 + 140), high[1] + 20
    planes = [
        Grid.upright([*low[:2], z], [*high[:2], z], (_PIXEL_MM, _PIXEL_MM, _SLICE_MM))
        for z in bottom + np.linspace(0.35, 0.85, _SLICES) * (top - bottom)
    ]
    hu = np.stack([np.where(ct.grid.contains(p), resample(ct, p).data, np.nan)[..., 0] for p in planes])
    organ = np.stack([(resample(liver, p).data * liver.grid.contains(p))[..., 0] > HALF for p in planes])
    organ &= ~np.isnan(hu)
    inner = ndimage.minimum_filter(organ, (1, 5, 5))
    inner = inner if inner.any() else organ if organ.any() else ~np.isnan(hu)
    liver_hu, veins_hu = np.percentile(hu[inner], [50, 99])
    aorta_hu = _aorta_hu(hu, organ)

    phase: Phase = "venous"
    if veins_hu < _PLAIN_LIVER_HU and (aorta_hu or veins_hu) < _BLOOD_HU:
        phase = "unenhanced"
    elif aorta_hu and aorta_hu > veins_hu + _ARTERIAL_HU:
        phase = "arterial"
    places = np.vstack(
        [p.index_to_world(np.argwhere(mask[..., None])[::3]) for p, mask in zip(planes, inner, strict=True)]
    )
    return Enhancement(
        phase=phase,
        liver_hu=round(liver_hu),
        veins_hu=round(veins_hu),
        aorta_hu=aorta_hu and round(aorta_hu),
        noise_hu=round(_noise_hu(ct, places), 1),
    )


def _noise_hu(ct: Volume, places_mm: np.ndarray) -> float:
    """Two independent voxels differ by a median of 0.954 standard deviations."""
    here, nearby = (sample(ct, places_mm + step, nearest=True) for step in (0, np.array([2.5, 2.5, 0])))
    return float(np.median(np.abs(here.astype(float) - nearby)) / 0.954)


def _aorta_hu(hu: np.ndarray, liver: np.ndarray) -> float | None:
    """An even disc behind the liver, slice after slice. It is darker all round, and lacks a bone's rim."""
    if not liver.any():
        return None
    left, back = np.median(np.argwhere(liver)[:, 1:], axis=0).astype(int) + _SEARCH_FROM
    hu = np.nan_to_num(hu[:, max(left, 0) : left + _SEARCH[0], max(back, 0) : back + _SEARCH[1]]).clip(-50)
    if not hu.size:
        return None
    wide, (_, width, depth) = np.pad(hu, ((0, 0), (10, 10), (10, 10)), "edge"), hu.shape
    angles = np.arange(12) * np.pi / 6
    steps = np.rint(10 + np.arange(10)[:, None, None] * np.c_[np.cos(angles), np.sin(angles)]).astype(int)
    rays = np.array([[wide[:, x : x + width, y : y + depth] for x, y in ring] for ring in steps])
    lumen, wall = rays[:4], rays[4:]  # Out to 6 mm, and from 8 to 18 mm.
    level = lumen[:3].mean(axis=(0, 1))
    # Three of the twelve rays may run into the spine, or into another vessel.
    drop = (level - np.sort(wall.min(axis=0), axis=0)[8]).clip(max=_MOST_DROP_HU)
    rim = (np.sort(wall.max(axis=0), axis=0)[7] - level).clip(0)
    likeness = drop - rim - 3 * lumen.std(axis=(0, 1)) * 100 / level.clip(100)
    lasting = np.median(ndimage.maximum_filter(likeness, (1, 5, 5)), axis=0)
    if lasting.max() < _STANDS_OUT_HU:
        return None
    lasting -= 0.8 * np.arange(depth)  # What resembles it, the spine and the spleen, lies farther back.
    near = tuple(slice(max(at - 2, 0), at + 3) for at in np.unravel_index(lasting.argmax(), lasting.shape))
    best = likeness[:, *near].reshape(len(hu), -1).argmax(axis=1)
    return float(np.median(level[:, *near].reshape(len(hu), -1)[np.arange(len(hu)), best]))
