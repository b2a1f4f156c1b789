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


def change_appearance(
    image: Tensor,
    liver: Tensor,
    tumours: Tensor,
    spacing_mm: np.ndarray,
    recipe: Recipe,
    rng: np.random.Generator,
) -> Tensor:
    """The new image. Disease also changes the shares of `liver` and `tumours`, in place."""
    changes, settings = recipe.augmentation, recipe.model.preprocessing
    shape = tuple(image.shape)
    low, high = settings.range_hu
    hu = image * settings.scale_hu
    # What the window cut off lies somewhere beyond it, and must not drift back in.
    free = ((hu - low) / 20).clamp(0, 1)

    if changes.adds_disease:
        patch = Patch(torch.stack([hu, liver, tumours]), spacing_mm)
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
        planes = hu.reshape(1, 1, shape[0], -1)
        thick = functional.interpolate(planes, (min(count, shape[0]), planes.shape[-1]), mode="area")
        hu = functional.interpolate(thick, planes.shape[2:], mode="bilinear").reshape(shape)
    if changes.noise_hu:
        generator = torch.Generator(hu.device).manual_seed(int(rng.integers(2**63)))
        noise = torch.randn(shape, generator=generator, device=hu.device)
        hu += free * noise * (changes.noise_hu * rng.random() ** 2)
    if rng.random() < changes.narrow_window:  # Shared data is often saved through a display window.
        low, high = low * rng.uniform(0.35, 1), high * rng.uniform(0.22, 0.7)
    return hu.clamp_(low, high).div_(settings.scale_hu)


def loosen_mask(liver: Tensor, spacing_mm: np.ndarray, rng: np.random.Generator) -> Tensor:
    """The mask as a liver model might draw it: smooth, a few mm off, and across the clefts."""
    levels = smooth_field(rng.normal(rng.uniform(0.3, 0.6), 0.15, (5, 5, 5)), liver.shape, liver.device)
    near, far = (blur(liver, mm / spacing_mm) for mm in (_CLEFT_MM / 3, _CLEFT_MM))
    return (torch.maximum(near, far) - levels.clamp_(0.1, 0.8)).mul_(8).add_(0.5).clamp_(0, 1)
