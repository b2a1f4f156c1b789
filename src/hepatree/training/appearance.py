"""Random changes to how a patch looks: other patients and scanners."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hepatree.training.disease import add_disease
from hepatree.training.fields import smooth_field
from hepatree.training.recipe import Recipe


def change_appearance(
    image: Tensor, target: Tensor, spacing_mm: np.ndarray, recipe: Recipe, rng: np.random.Generator
) -> Tensor:
    """The new image. A mass that dents the liver also changes `target`, in place."""
    changes, settings = recipe.augmentation, recipe.model.preprocessing
    shape = tuple(image.shape)
    low, high = settings.range_hu
    hu = image * settings.scale_hu
    # What the window cut off lies somewhere beyond it, and must not drift back in.
    free = ((hu - low) / 20).clamp(0, 1)

    if recipe.model.task == "liver":
        add_disease(hu, target, recipe, rng)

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
