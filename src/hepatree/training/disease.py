"""Disease painted into a liver model's patches, since few training scans show much of it.

`hu` counts from the model's `zero_hu`. Both it and `liver` are changed in place.
"""

import numpy as np
import torch
from torch import Tensor

from hepatree.training.fields import smooth_field
from hepatree.training.recipe import Recipe


def add_disease(hu: Tensor, liver: Tensor, recipe: Recipe, rng: np.random.Generator) -> None:
    changes, settings = recipe.augmentation, recipe.model.preprocessing
    places = torch.nonzero(liver[::2, ::2, ::2] > 0.9).cpu().numpy() * 2
    if not len(places):
        return
    assert settings.spacing_mm is not None
    water, spacing_mm = -float(settings.zero_hu), settings.spacing_mm
    liver_hu = float(hu[tuple(places.T)].median())

    if rng.random() < changes.fatty_liver:
        fatty_hu = min(water + rng.uniform(-15, 70), liver_hu)
        # Fat darkens the parenchyma and leaves the veins nearly as bright as they were.
        vein = ((hu - liver_hu - 10) / 40).clamp(0, 1)
        hu += liver * (fatty_hu - liver_hu) * (1 - 0.6 * vein)
        liver_hu = fatty_hu

    if rng.random() < changes.tumours:  # They reach the capsule, and stay labelled as liver.
        many = rng.random() < 0.4
        tumour_hu = water + rng.uniform(10, 80) if rng.random() < 0.65 else liver_hu + rng.uniform(-30, 45)
        for _ in range(rng.integers(4, 16) if many else rng.integers(1, 3)):
            radius = (rng.uniform(6, 25) if many else rng.uniform(20, 65)) / spacing_mm
            box, depth = _blob(hu, rng.choice(places), radius, 0.15, rng)
            texture = smooth_field(rng.normal(0, rng.uniform(2, 25), (9, 9, 9)), depth.shape, hu.device)
            rim = rng.uniform(0, 50) * rng.random() * (1 - depth / (0.4 * radius)).clamp(0, 1)
            share = (depth / rng.uniform(0.7, 3)).clamp(0, 1) * liver[box]
            hu[box] += share * (tumour_hu + texture + rim - liver_hu - 0.6 * (hu[box] - liver_hu))

    if rng.random() < changes.masses:  # A full stomach or gallbladder, or a neighbour's tumour: not liver.
        for _ in range(rng.integers(1, 3)):
            radius = rng.uniform(22, 60) / spacing_mm
            box, depth = _blob(hu, _beneath(liver, rng.choice(places), radius, rng), radius, 0.08, rng)
            texture = smooth_field(rng.normal(0, rng.uniform(1, 12), (12, 12, 12)), depth.shape, hu.device)
            wall = rng.uniform(0, 70) * rng.random() * (2.5 - depth).clamp(0, 1)
            hu[box] *= 1 - rng.random() * (depth + 1.5).clamp(0, 1) * (1 - liver[box])
            share = (depth + 0.5).clamp(0, 1)
            hu[box] += share * (water + rng.uniform(0, 65) + texture + wall - hu[box])
            liver[box] *= 1 - share


def _beneath(liver: Tensor, start: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    """A point just outside the liver's visceral face, which looks down and to the left."""
    direction = np.array([-1.0, 0.1, 0.6]) + rng.normal(0, 0.4, 3)
    direction /= np.linalg.norm(direction)
    last = np.array(liver.shape) - 1
    ray = np.clip(start + np.arange(max(liver.shape))[:, None] * direction, 0, last).astype(int)
    surface = ray[np.flatnonzero(liver[tuple(ray.T)].cpu().numpy() > 0.5).max(initial=0)]
    return np.clip(surface + rng.uniform(0.15, 0.9) * radius * direction, 0, last)


def _blob(
    patch: Tensor, centre: np.ndarray, radius: float, roughness: float, rng: np.random.Generator
) -> tuple[tuple[slice, ...], Tensor]:
    """The box round a lumpy ball, and the depth in voxels below its surface."""
    box = tuple(slice(max(int(c - 1.5 * radius), 0), int(c + 1.5 * radius) + 2) for c in centre)
    shape = tuple(patch[box].shape)
    z, y, x = (
        ((torch.arange(n, device=patch.device) + part.start - float(c)) * rng.uniform(0.85, 1.2)).square()
        for n, part, c in zip(shape, box, centre, strict=True)
    )
    distance = (z[:, None, None] + y[:, None] + x).sqrt()
    return box, radius * (
        1 + smooth_field(rng.normal(0, roughness, (5, 5, 5)), shape, patch.device)
    ) - distance
