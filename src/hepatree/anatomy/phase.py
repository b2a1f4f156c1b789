"""The contrast phase, from how bright the aorta, the liver and its veins are."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy import ndimage

from hepatree.geometry import HALF, Grid, Volume, resample, sample

Phase = Literal["unenhanced", "arterial", "venous"]

_PIXEL_MM, _SLICE_MM, _SLICES = 2.0, 4.0, 12  # Of the slices that are judged: coarse enough to calm noise.
_HEIGHTS = (0.35, 0.85)  # They span these shares of the liver's height, where it is widest.
_LEFT_MM, _BEHIND_MM = 140, 20  # They reach so far past its middle and its back, to take in the aorta.
_INNER_PIXELS = (1, 5, 5)  # The liver is eroded by this window, so that its surface does not count.
_VEIN_PERCENTILE = 99  # Large veins fill a few percent of the liver.
_NOISE_STEP_MM = np.array([2.5, 2.5, 0])  # Noise is independent over this distance, and tissue still alike.
_BLOOD_HU, _PLAIN_LIVER_HU = 75, 90
"""Without contrast agent, blood and the liver's brightest parts are darker than these."""
_PLAIN_BLOOD_HU = 40  # What enhancement is counted from.
_ARTERIAL_HU, _ARTERIAL_RATIO = 70, 4.5
"""In the arterial phase the aorta outshines the liver's veins by more than this, and has gained this many
times as much as the parenchyma. Early portal-venous scans reach a ratio of 3.9."""
_PEAK_HU = 230
"""Late in the arterial phase the liver has gained much too, but the aorta is still over this. In early
portal-venous scans it is about 200 HU."""
_DEPOSIT_HU, _DEPOSIT_HALO_MM = 200, 6
"""Embolic oil, calcium and clips are denser than this, and brighten what lies this near."""
_FEATURELESS_HU, _MARROW_HU = 30, 150
"""A dark liver whose brightest parts stand out by less than the first shows no veins. An "aorta" under the
second, beside such a liver, is a vertebra or the stomach: a bolus that has yet to reach it is brighter."""
_SEARCH_FROM, _SEARCH = np.array([15, -12]), (56, 68)
"""Where the aorta is sought, in pixels from the liver's middle."""
_WANDER_MM = 10
"""How far a winding aorta strays from its mean place over the liver's height."""
_BACKWARD_HU_PER_MM = 0.3
"""What resembles the aorta, the spine and the spleen, lies farther back."""
_AHEAD_MM, _ASIDE_MM, _BONE_HU = 40, 12, 170
"""A place is in the spine's arch if this much in front of it, straight on or so far aside, is this dense."""
_DISTINCT_HU = 65
"""An aorta full of contrast agent stands out by over 80 HU, and bone that is mistaken for it by under 60."""
_STANDS_OUT_HU, _MOST_DROP_HU = 15, 90  # Even a plain aorta outshines fat by the first; more says no more.
_FAT_HU = -50  # All that is darker counts as fat.
_RAYS, _RAY_PIXELS, _LUMEN_PIXELS = 12, 10, 4  # An aorta fills 6 mm round its centre, and ends within 18 mm.
_DARK_RAY, _BRIGHT_RAY = 8, 7  # By rank, since a few rays run into the spine or into another vessel.
_UNEVEN_COST, _EVEN_HU = 3, 100  # For each HU of spread in the lumen. Above that level it counts relatively.
_BONE_COST = 2  # For each HU by which what lies in front is bone.


class _Aorta(NamedTuple):
    hu: float
    is_distinct: bool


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
    high[:2] = max(high[0], (low[0] + high[0]) / 2 + _LEFT_MM), high[1] + _BEHIND_MM
    planes = [
        Grid.upright([*low[:2], z], [*high[:2], z], (_PIXEL_MM, _PIXEL_MM, _SLICE_MM))
        for z in bottom + np.linspace(*_HEIGHTS, _SLICES) * (top - bottom)
    ]
    hu = np.stack([np.where(ct.grid.contains(p), resample(ct, p).data, np.nan)[..., 0] for p in planes])
    outline = np.stack([(resample(liver, p).data * liver.grid.contains(p))[..., 0] > HALF for p in planes])
    outline &= ~np.isnan(hu)
    inner = ndimage.minimum_filter(outline, _INNER_PIXELS)
    inner = inner if inner.any() else outline if outline.any() else ~np.isnan(hu)
    liver_hu, veins_hu = np.percentile(hu[inner], [50, _VEIN_PERCENTILE])
    aorta = _aorta(hu, outline)

    places = np.vstack(
        [p.index_to_world(np.argwhere(mask[..., None])[::3]) for p, mask in zip(planes, inner, strict=True)]
    )
    return Enhancement(
        phase=_phase(liver_hu, veins_hu, _undeposited_hu(hu, inner), aorta),
        liver_hu=round(liver_hu),
        veins_hu=round(veins_hu),
        aorta_hu=round(aorta.hu) if aorta else None,
        noise_hu=round(_noise_hu(ct, places), 1),
    )


def _phase(liver_hu: float, veins_hu: float, undeposited_hu: float, aorta: _Aorta | None) -> Phase:
    if aorta is None:
        return "unenhanced" if undeposited_hu < _BLOOD_HU else "venous"
    is_dark = liver_hu < _BLOOD_HU or undeposited_hu < _PLAIN_LIVER_HU
    is_featureless = undeposited_hu < min(_BLOOD_HU, liver_hu + _FEATURELESS_HU)
    has_bolus = aorta.is_distinct and aorta.hu >= _MARROW_HU
    if (is_dark and aorta.hu < _BLOOD_HU) or (is_featureless and not has_bolus):
        return "unenhanced"
    has_gained = aorta.hu - _PLAIN_BLOOD_HU > _ARTERIAL_RATIO * (liver_hu - _PLAIN_BLOOD_HU)
    is_early = has_gained and aorta.hu > undeposited_hu + _ARTERIAL_HU
    is_late = aorta.hu > max(_PEAK_HU, veins_hu + _ARTERIAL_HU)
    return "arterial" if has_bolus and (is_early or is_late) else "venous"


def _undeposited_hu(hu: np.ndarray, liver: np.ndarray) -> float:
    """The brightest 1% of the liver, away from embolic oil and calcium."""
    width = 2 * round(_DEPOSIT_HALO_MM / _PIXEL_MM) + 1
    clear = liver & ~ndimage.maximum_filter(hu > _DEPOSIT_HU, (1, width, width))
    return float(np.percentile(hu[clear if clear.any() else liver], _VEIN_PERCENTILE))


def _noise_hu(ct: Volume, places_mm: np.ndarray) -> float:
    """Two independent voxels differ by a median of 0.954 standard deviations."""
    here, nearby = (sample(ct, places_mm + step, nearest=True) for step in (0, _NOISE_STEP_MM))
    return float(np.median(np.abs(here.astype(float) - nearby)) / 0.954)


def _aorta(hu: np.ndarray, liver: np.ndarray) -> _Aorta | None:
    """An even disc behind the liver, slice after slice. It is darker all round, and lacks a bone's rim."""
    if not liver.any():
        return None
    left, back = np.median(np.argwhere(liver)[:, 1:], axis=0).astype(int) + _SEARCH_FROM
    hu = np.nan_to_num(hu[:, max(left, 0) : left + _SEARCH[0], max(back, 0) : back + _SEARCH[1]])
    if not hu.size:
        return None
    hu = hu.clip(_FAT_HU)
    wide, (_, width, depth) = np.pad(hu, ((0, 0), *[(_RAY_PIXELS,) * 2] * 2), "edge"), hu.shape
    angles = np.arange(_RAYS) * 2 * np.pi / _RAYS
    offsets = np.arange(_RAY_PIXELS)[:, None, None] * np.c_[np.cos(angles), np.sin(angles)]
    steps = np.rint(_RAY_PIXELS + offsets).astype(int)
    rays = np.array([[wide[:, x : x + width, y : y + depth] for x, y in ring] for ring in steps])
    lumen, wall = rays[:_LUMEN_PIXELS], rays[_LUMEN_PIXELS:]
    level = lumen[:-1].mean(axis=(0, 1))
    drop = (level - np.sort(wall.min(axis=0), axis=0)[_DARK_RAY]).clip(max=_MOST_DROP_HU)
    rim = (np.sort(wall.max(axis=0), axis=0)[_BRIGHT_RAY] - level).clip(0)
    likeness = drop - rim - _UNEVEN_COST * lumen.std(axis=(0, 1)) * _EVEN_HU / level.clip(_EVEN_HU)
    ahead = round(_AHEAD_MM / _PIXEL_MM)
    in_front = ndimage.uniform_filter1d(hu, ahead, axis=2, origin=(ahead - 1) // 2, mode="constant")
    in_front = ndimage.maximum_filter1d(in_front, 2 * round(_ASIDE_MM / _PIXEL_MM) + 1, axis=1)
    likeness -= _BONE_COST * (in_front - _BONE_HU).clip(0)
    reach = round(_WANDER_MM / _PIXEL_MM)
    lasting = np.median(ndimage.maximum_filter(likeness, 2 * reach + 1, axes=(1, 2)), axis=0)
    if lasting.max() < _STANDS_OUT_HU:
        return None
    lasting -= _BACKWARD_HU_PER_MM * _PIXEL_MM * np.arange(depth)
    centre = np.unravel_index(lasting.argmax(), lasting.shape)
    near = tuple(slice(max(at - reach, 0), at + reach + 1) for at in centre)
    best = likeness[:, *near].reshape(len(hu), -1).argmax(axis=1)
    found = np.stack([level, likeness])[:, :, *near].reshape(2, len(hu), -1)[:, np.arange(len(hu)), best]
    aorta_hu, stands_out_hu = np.median(found, axis=1)
    return _Aorta(float(aorta_hu), stands_out_hu >= _DISTINCT_HU)
