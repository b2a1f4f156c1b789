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
    spec: ModelSpec,
    ct: Volume | None = None,
    liver: Volume | None = None,
    vessels: Volume | None = None,
    gpu: torch.device | None = None,
    liver_hu: float | None = None,
) -> list[Volume]:
    """A channel for each of the model's inputs, all on one upright grid.

    The masks may be cropped. `liver_hu` is their liver's median, if that is already known.
    """
    settings, liver = spec.preprocessing, None if spec.sees_whole_scan or not liver else liver.trim()
    grid = _field_of_view(settings, ct if "ct" in spec.inputs else None, liver)
    channels = []
    for name in spec.inputs:
        if name == "ct":
            assert ct
            if settings.zero_hu == "liver" and liver_hu is None:
                assert liver
                liver_hu = liver_median_hu(ct, liver)
            zero_hu = liver_hu if settings.zero_hu == "liver" else settings.zero_hu
            channels.append(_normalised(ct, settings, zero_hu or 0, grid, liver, gpu))
            continue
        assert liver
        mask = share_in(liver, grid).data
        if name == "vessels_in_liver":
            assert vessels
            # The square root lifts twigs that fill only a part of a voxel.
            mask = 0.5 * mask + 2 * np.sqrt(share_in(vessels, grid).data)
        channels.append(Volume(mask, grid))
    return channels


def _field_of_view(settings: Preprocessing, ct: Volume | None, liver: Volume | None) -> Grid:
    """The liver's box with its context, as far as the scan reaches. Without a liver, the whole scan."""
    known = ct or liver
    assert known
    low, high = (liver or known).grid.bounds_mm
    if liver:
        low, high = low - settings.context_mm, high + settings.context_mm
        low, high = np.clip([low, high], *ct.grid.bounds_mm) if ct else (low, high)
    elif (short_mm := _LEAST_HEIGHT_MM - (high - low)[2]) > 0:
        low[2], high[2] = low[2] - short_mm / 2, high[2] + short_mm / 2
    return Grid.upright(low, high, _spacing_mm(settings, high - low, known.grid))


def _normalised(
    ct: Volume,
    settings: Preprocessing,
    zero_hu: float,
    grid: Grid,
    liver: Volume | None,
    gpu: torch.device | None,
) -> Volume:
    image = resample(ct, grid, clip=(zero_hu + settings.range_hu[0], zero_hu + settings.range_hu[1]), gpu=gpu)
    np.subtract(image.data, zero_hu, out=image.data)
    np.divide(image.data, settings.scale_hu, out=image.data)
    if settings.standardise:
        image = image.with_data((image.data - image.data.mean()) / (image.data.std() + np.float32(1e-6)))
    if settings.liver_only:
        assert liver
        image = image.with_data(image.data * inside(liver, grid))
    return image


def inside(mask: Volume, grid: Grid) -> np.ndarray:
    """The voxels of `grid` that lie in a mask, which may be cropped."""
    return (resample_labels(mask, grid).data != 0) & mask.grid.contains(grid)


def _spacing_mm(settings: Preprocessing, extent_mm: np.ndarray, scan: Grid) -> np.ndarray:
    if settings.shape is None:
        return np.array([settings.spacing_mm, settings.spacing_mm, settings.slice_mm or settings.spacing_mm])
    spacing = np.full(3, scan.slice_mm)
    spacing[: len(settings.shape)] = extent_mm[: len(settings.shape)] / settings.shape
    return spacing
