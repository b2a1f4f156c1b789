"""The image that a network sees, made the same way for training and for use."""

from typing import TYPE_CHECKING

import numpy as np

from hepatree.geometry import Grid, Volume, resample, resample_labels, share_in
from hepatree.models.spec import ModelSpec, Preprocessing

if TYPE_CHECKING:
    import torch

_LEAST_HEIGHT_MM = 60.0
"""A liver model sees nothing in a thinner slab, so its end slices are repeated."""


def liver_median_hu(ct: Volume, liver: Volume) -> float:
    """`liver` may be cropped."""
    inside = ct.data[ct.grid.box_covering(liver.grid)].T[liver.data.T != 0]
    return float(np.median(inside))


def prepare(
    ct: Volume, spec: ModelSpec, liver: Volume | None = None, gpu: torch.device | None = None
) -> Volume:
    """The whole scan for a liver model; the box round `liver` for a vessel model."""
    settings = spec.preprocessing
    low, high = ct.grid.bounds_mm
    zero_hu = settings.zero_hu
    if spec.task == "vessels":
        assert liver is not None
        tight = liver.trim()
        if zero_hu == "liver":
            zero_hu = liver_median_hu(ct, tight)
        liver_low, liver_high = tight.grid.bounds_mm
        low = np.maximum(low, liver_low - settings.context_mm)
        high = np.minimum(high, liver_high + settings.context_mm)
    elif (short_mm := _LEAST_HEIGHT_MM - (high - low)[2]) > 0:
        low[2], high[2] = low[2] - short_mm / 2, high[2] + short_mm / 2
    assert zero_hu != "liver"
    window = (zero_hu + settings.range_hu[0], zero_hu + settings.range_hu[1])
    image = resample(
        ct, Grid.upright(low, high, _spacing_mm(settings, high - low, ct.grid)), clip=window, gpu=gpu
    )
    np.subtract(image.data, zero_hu, out=image.data)
    np.divide(image.data, settings.scale_hu, out=image.data)
    if settings.standardise:
        image = image.with_data((image.data - image.data.mean()) / (image.data.std() + np.float32(1e-6)))
    if settings.liver_only:
        assert liver is not None
        image = image.with_data(image.data * inside(liver, image.grid))
    return image


def prepare_masks(liver: Volume, vessels: Volume, spec: ModelSpec) -> Volume:
    """What a vein model sees: the vessels in a faint liver. Either mask may be cropped."""
    settings = spec.preprocessing
    low, high = liver.trim().grid.bounds_mm
    low, high = low - settings.context_mm, high + settings.context_mm
    grid = Grid.upright(low, high, _spacing_mm(settings, high - low, liver.grid))
    # The root lifts twigs that fill only a part of a voxel.
    return Volume(0.5 * share_in(liver, grid).data + 2 * np.sqrt(share_in(vessels, grid).data), grid)


def inside(mask: Volume, grid: Grid) -> np.ndarray:
    """The voxels of `grid` that lie in a mask, which may be cropped."""
    return (resample_labels(mask, grid).data != 0) & mask.grid.contains(grid)


def _spacing_mm(settings: Preprocessing, extent_mm: np.ndarray, scan: Grid) -> np.ndarray:
    if settings.shape is None:
        return np.array([settings.spacing_mm, settings.spacing_mm, settings.slice_mm or settings.spacing_mm])
    spacing = np.full(3, scan.slice_mm)
    spacing[: len(settings.shape)] = extent_mm[: len(settings.shape)] / settings.shape
    return spacing
