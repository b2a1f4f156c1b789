"""Random changes to how a patch looks: other patients, diseases and scanners."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hepatree.training.recipe import Recipe


def smooth_field(controls: np.ndarray, shape: tuple[int, ...]) -> Tensor:
    """Interpolate (..., d, h, w) control values linearly to `shape`."""
    field = torch.from_numpy(controls.astype(np.float32))
    for size in shape:
        count = field.shape[-3]
        weights = (1 - (torch.linspace(0, count - 1, size) - torch.arange(count)[:, None]).abs()).clamp(min=0)
        field = field.movedim(-3, -1) @ weights
    return field


def change_appearance(image: Tensor, target: Tensor, recipe: Recipe, rng: np.random.Generator) -> Tensor:
    changes, settings = recipe.augmentation, recipe.model.preprocessing
    shape = tuple(image.shape)
    low, high = settings.range_hu
    hu = image * settings.scale_hu
    # What the window cut off lies somewhere beyond it, and must not drift back in.
    free = ((hu - low) / 20).clamp(0, 1)

    if (
        isinstance(settings.zero_hu, float)
        and (inside := hu[::2, ::2, ::2][target[::2, ::2, ::2] > 0.9]).numel()
    ):
        liver_hu = float(inside.median())
        if rng.random() < changes.fatty_liver:
            fatty_hu = min(rng.uniform(-15, 70) - settings.zero_hu, liver_hu)
            # Fat darkens the parenchyma and leaves the veins as bright as they were.
            vein = ((hu - liver_hu - 10) / 40).clamp(0, 1)
            hu += target * (fatty_hu - liver_hu) * (1 - 0.6 * vein)
            liver_hu = fatty_hu
        if rng.random() < changes.tumours:
            _add_tumours(hu, target, liver_hu, settings.zero_hu, settings.spacing_mm, rng)

    hu *= float(np.exp(rng.uniform(*np.log(changes.contrast))))
    if changes.shift_hu:
        offsets = changes.shift_hu * (rng.uniform(-1, 1) + rng.normal(0, 0.25, (3, 3, 3)))
        hu += free * smooth_field(offsets, shape)
    if rng.random() < changes.thick_slices:
        count = max(round(shape[0] * settings.spacing_mm / rng.uniform(3, 8)), 2)
        planes = hu.reshape(1, 1, shape[0], -1)
        thick = functional.interpolate(planes, (min(count, shape[0]), planes.shape[-1]), mode="area")
        hu = functional.interpolate(thick, planes.shape[2:], mode="bilinear").reshape(shape)
    if changes.noise_hu:
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
        hu += free * torch.randn(shape, generator=generator) * (changes.noise_hu * rng.random() ** 2)
    if rng.random() < changes.narrow_window:  # Shared data is often saved through a display window.
        low, high = low * rng.uniform(0.35, 1), high * rng.uniform(0.22, 0.7)
    return hu.clamp_(low, high).div_(settings.scale_hu)


def _add_tumours(
    hu: Tensor, liver: Tensor, liver_hu: float, zero_hu: float, spacing_mm: float, rng: np.random.Generator
) -> None:
    """Paint lesions of up to 14 cm into the liver, right up to its capsule. They stay labelled as liver."""
    places = torch.nonzero(liver[::2, ::2, ::2] > 0.9).numpy() * 2
    many = rng.random() < 0.35
    tumour_hu = rng.uniform(0, 70) - zero_hu if rng.random() < 0.7 else liver_hu + rng.uniform(-30, 45)
    for _ in range(rng.integers(4, 16) if many else rng.integers(1, 3)):
        radius = (rng.uniform(6, 25) if many else rng.uniform(20, 70)) / spacing_mm
        centre = rng.choice(places)
        box = tuple(slice(max(int(c - 1.5 * radius), 0), int(c + 1.5 * radius) + 2) for c in centre)
        region = hu[box]
        shape = tuple(region.shape)
        offsets = (torch.arange(n) + part.start - c for n, part, c in zip(shape, box, centre, strict=True))
        distance = torch.stack(torch.meshgrid(*offsets, indexing="ij")).square().sum(dim=0).sqrt()
        depth = radius * (1 + smooth_field(rng.normal(0, 0.15, (5, 5, 5)), shape)) - distance
        texture = smooth_field(rng.normal(0, rng.uniform(2, 25), (9, 9, 9)), shape)
        rim = rng.uniform(0, 50) * rng.random() * (1 - depth / (0.4 * radius)).clamp(0, 1)
        share = (depth / rng.uniform(0.7, 3)).clamp(0, 1) * liver[box]
        region += share * (tumour_hu + texture + rim - liver_hu - 0.6 * (region - liver_hu))
