"""Random changes to how a patch looks: other patients and scanners."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hepatree.training.disease import add_disease
from hepatree.training.fields import blur, smooth_field
from hepatree.training.lesions import Patch
from hepatree.training.recipe import Recipe

_CLEFT_MM = 7.0
"""A Gaussian this wide closes the fissures, the hilum and the beds of the gallbladder and the vena cava."""
_BELOW_DOME = 0.85
"""The share of the liver's volume that lies below the lungs."""
_DARK_HU, _LUNG_HU = -25.0, 600.0
"""Training scans are clipped just below the first, which may hide as much as the second."""


def change_appearance(
    image: Tensor,
    liver: Tensor,
    tumours: Tensor,
    glimpse: np.ndarray | None,
    spacing_mm: np.ndarray,
    recipe: Recipe,
    rng: np.random.Generator,
) -> Tensor:
    """The new image. Disease, which needs the `glimpse`, also changes `liver` and `tumours` in place."""
    changes, settings = recipe.augmentation, recipe.model.preprocessing
    shape = tuple(image.shape)
    low, high = settings.range_hu
    hu = image * settings.scale_hu
    # What the window cut off lies somewhere beyond it, and must not drift back in.
    free = ((hu - low) / 20).clamp(0, 1)

    if glimpse is not None:
        patch = Patch(torch.stack([hu, liver, tumours]), spacing_mm, glimpse)
        add_disease(patch, recipe, rng)
        hu, liver[:], tumours[:] = patch.channels
        free = torch.maximum(free, tumours)
        if settings.zero_hu == "liver":  # Disease may have moved the zero.
            hu = torch.where(free > 0, hu, low)

    hu *= float(np.exp(rng.uniform(*np.log(changes.contrast))))
    if changes.shift_hu:
        offsets = changes.shift_hu * (rng.uniform(-1, 1) + rng.normal(0, 0.4 * rng.random(), (4, 4, 4)))
        hu += free * smooth_field(offsets, shape, hu.device)
    if rng.random() < changes.thick_slices:
        count = max(round(shape[0] * spacing_mm[0] / rng.uniform(3, 8)), 2)
        if recipe.model.sees_whole_scan:  # What is dark round the dome is lung, and far darker than it shows.
            above = liver.sum((1, 2)).cumsum(0) > _BELOW_DOME * liver.sum()
            hu -= rng.uniform(0, _LUNG_HU) * (hu < _DARK_HU - float(settings.zero_hu)) * above[:, None, None]
        planes = hu.reshape(1, 1, shape[0], -1)
        thick = functional.interpolate(planes, (min(count, shape[0]), planes.shape[-1]), mode="area")
        hu = functional.interpolate(thick, planes.shape[2:], mode="bilinear").reshape(shape)
    if changes.streaks and rng.random() < changes.streaks:
        hu += free * _streaks(shape, spacing_mm, hu.device, rng)
    if changes.noise_hu:
        generator = torch.Generator(hu.device).manual_seed(int(rng.integers(2**63)))
        noise = torch.randn(shape, generator=generator, device=hu.device)
        hu += free * noise * (changes.noise_hu * rng.random() ** 2)
    if rng.random() < changes.narrow_window:  # Shared data is often saved through a display window.
        low, high = low * rng.uniform(0.35, 1), high * rng.uniform(0.22, 0.7)
    return hu.clamp_(low, high).div_(settings.scale_hu)


def _streaks(
    shape: tuple[int, ...], spacing_mm: np.ndarray, device: torch.device, rng: np.random.Generator
) -> Tensor:
    """Two sheaves of lines that run from side to side, and the shadow that comes with them, in HU."""
    slices, rows, columns = shape
    generator = torch.Generator(device).manual_seed(int(rng.integers(2**63)))
    across, along = torch.arange(rows, device=device)[:, None], torch.arange(columns, device=device)
    lines = torch.zeros(shape, device=device)
    for slope in rng.normal(0, 0.2, 2).clip(-0.5, 0.5).tolist():
        strengths = torch.randn((slices, rows + 2 * columns), generator=generator, device=device)
        pitch = min(spacing_mm[1] / rng.uniform(2, 5), 1)
        lines += strengths[:, ((across + slope * along + columns) * pitch).long()]
    bands = smooth_field(rng.normal(0.5, 0.6, (rng.integers(2, 7), rng.integers(3, 9), 2)), shape, device)
    return bands.clamp_(0, 1.3) * (lines.mul_(rng.uniform(3, 22)) - rng.uniform(0, 45))


def loosen_mask(liver: Tensor, spacing_mm: np.ndarray, rng: np.random.Generator) -> Tensor:
    """The mask as a liver model might draw it: smooth, a few mm off, and across the clefts."""
    levels = smooth_field(rng.normal(rng.uniform(0.35, 0.6), 0.12, (5, 5, 5)), liver.shape, liver.device)
    near, far = (blur(liver, mm / spacing_mm) for mm in (_CLEFT_MM / 3, _CLEFT_MM))
    closed = torch.maximum(near, torch.lerp(near, far, rng.random()))
    return (closed - levels.clamp_(0.15, 0.8)).mul_(8).add_(0.5).clamp_(0, 1)
