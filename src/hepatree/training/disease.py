"""Disease painted into patches, since few training scans show much of it."""

import numpy as np

from hepatree.training.fields import on_device, smooth_field
from hepatree.training.lesions import GLIMPSE, Patch, add_lesions
from hepatree.training.recipe import Recipe

_USUAL_LIVER_HU = 100.0
"""In the portal-venous phase. It places water for a model whose values count from the liver's median."""
_LARGE_FOR_LIVER, _LARGE_FOR_TUMOURS = 0.7, 0.22
"""The share of patients with a large lesion. Liver models miss large ones, and tumour models small ones."""
_UNEVEN = 0.5
"""The share of patches with uneven perfusion, which a tumour model would else take for a faint tumour."""


def add_disease(patch: Patch, recipe: Recipe, rng: np.random.Generator) -> None:
    changes, zero_hu = recipe.augmentation, recipe.model.preprocessing.zero_hu
    hu, liver, _ = patch.channels
    if not len(places := patch.places):
        return
    water_hu = -(_USUAL_LIVER_HU if zero_hu == "liver" else zero_hu)
    liver_hu = healthy_hu = float(np.median(patch.glimpse[0][patch.glimpse[1] > 0.9]))

    if rng.random() < changes.fatty_liver:
        liver_hu = min(water_hu + rng.uniform(-15, 70), healthy_hu)
        # Fat darkens the parenchyma and leaves the veins nearly as bright as they were.
        vein = ((hu - healthy_hu - 10) / 40).clamp(0, 1)
        hu += liver * (liver_hu - healthy_hu) * (1 - 0.6 * vein)

    if rng.random() < changes.tumours:
        large = _LARGE_FOR_LIVER if recipe.model.sees_whole_scan else _LARGE_FOR_TUMOURS
        add_lesions(patch, liver_hu, water_hu, large, rng)

    if recipe.finds_tumours and rng.random() < _UNEVEN:
        _perfuse_unevenly(patch, rng)

    if rng.random() < changes.masses:
        for _ in range(rng.integers(1, 3)):
            _add_neighbour(patch, rng.choice(places), water_hu, rng)

    if zero_hu == "liver":  # Fat moves the whole liver's median, and a tumour that fills the patch may.
        by_tumour_hu = hu[tuple(on_device(places.T, hu.device))].median() - liver_hu
        hu -= liver_hu - healthy_hu + rng.random() ** 2 * by_tumour_hu


def _perfuse_unevenly(patch: Patch, rng: np.random.Generator) -> None:
    """Blood flow and fat vary across a sound liver, gradually and by territories."""
    hu, liver, _ = patch.channels
    gradual, territories, mottle = (
        patch.mottling(hu, rng.uniform(*mm), rng) for mm in ((18, 70), (30, 70), (3, 9))
    )
    territories = territories.mul_(rng.uniform(1, 6)).clamp_(-1, 1).mul_(16 * rng.random() ** 2)
    hu += liver * gradual.mul_(rng.uniform(3, 15)).add_(territories).add_(mottle, alpha=rng.uniform(0, 4))


def _add_neighbour(patch: Patch, start: np.ndarray, water_hu: float, rng: np.random.Generator) -> None:
    """A full stomach or gallbladder, or another organ's tumour, that dents the liver and is no part of it."""
    radius_mm, voxel_mm = rng.uniform(22, 60), patch.spacing_mm.min()
    centre = GLIMPSE * _beneath(patch.glimpse[1], start / GLIMPSE, radius_mm / voxel_mm / GLIMPSE, rng)
    box, depth = patch.ball(centre, radius_mm, 0.08, rng)
    depth /= voxel_mm
    hu, liver, _ = patch.channels[:, *box]
    texture = smooth_field(rng.normal(0, rng.uniform(1, 12), (12, 12, 12)), depth.shape, hu.device)
    wall = rng.uniform(0, 70) * rng.random() * (2.5 - depth).clamp(0, 1)
    hu *= 1 - rng.random() * (depth + 1.5).clamp(0, 1) * (1 - liver)
    share = (depth + 0.5).clamp(0, 1)
    hu += share * (water_hu + rng.uniform(0, 65) + texture + wall - hu)
    patch.channels[1:, *box] *= 1 - share


def _beneath(liver: np.ndarray, start: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    """A point just outside the liver's visceral face, which looks down and to the left."""
    direction = np.array([-1.0, 0.1, 0.6]) + rng.normal(0, 0.4, 3)
    direction /= np.linalg.norm(direction)
    last = np.array(liver.shape) - 1
    ray = np.clip(start + np.arange(max(liver.shape))[:, None] * direction, 0, last).astype(int)
    surface = ray[np.flatnonzero(liver[tuple(ray.T)] > 0.5).max(initial=0)]
    return np.clip(surface + rng.uniform(0.15, 0.9) * radius * direction, 0, last)
