"""Cutting randomly placed and deformed patches from examples."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from hepatree.models.method import Batch
from hepatree.training.appearance import change_appearance, loosen_mask
from hepatree.training.examples import Example
from hepatree.training.fields import blur, smooth_field
from hepatree.training.lesions import GLIMPSE
from hepatree.training.recipe import Recipe

_LESION_MM = 8.0
"""A lesion that fills little of a Gaussian this wide counts as thin."""


def draw_batch(examples: Sequence[Example], recipe: Recipe, rng: np.random.Generator) -> Batch:
    """A batch that depends on `rng` alone, so that a resumed run draws the same ones."""
    chances = np.array([example.chance for example in examples])
    chosen = rng.choice(len(examples), recipe.training.batch, p=chances / chances.sum())
    drawn = [examples[i] for i in chosen.tolist()]
    patches, parts = (torch.stack(each) for each in zip(*(_cut(e, recipe, rng) for e in drawn), strict=True))
    spec, count = recipe.model, len(recipe.model.inputs)
    liver = spec.inputs.index("liver") if "liver" in spec.inputs[1:] else count
    glimpses: list[np.ndarray | None] = [None] * len(drawn)
    if recipe.augmentation.adds_disease:
        few = patches[..., ::GLIMPSE, ::GLIMPSE, ::GLIMPSE]
        glimpses = list(
            torch.stack([few[:, 0] * spec.preprocessing.scale_hu, few[:, liver]], 1).cpu().numpy()
        )
    for patch, example, glimpse in zip(patches, drawn, glimpses, strict=True):
        _change(patch, patch[liver], glimpse, example.spacing_mm, recipe, rng)
    return Batch(patches[:, :count], patches[:, count : count + 1], patches[:, -1:], parts[:, None])


def _cut(example: Example, recipe: Recipe, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """The channels and the parts."""
    shape = np.array(recipe.training.patch[::-1])
    size, device = np.array(example.channels.shape[1:]), example.channels.device
    # The map is computed at a few control points and interpolated, which is quick and lets it bend.
    centre = _centre(example, shape, recipe, rng)
    controls = _control_points(shape, example.spacing_mm, recipe, rng) + centre
    low = np.clip(np.floor(controls.min(axis=(0, 1, 2))), 0, size - 2).astype(int)
    high = np.clip(np.ceil(controls.max(axis=(0, 1, 2))) + 1, low + 2, size).astype(int)
    box = tuple(slice(a, b) for a, b in zip(low, high, strict=True))
    unit = ((controls - low) / (high - low - 1) * 2 - 1)[..., ::-1]
    grid = smooth_field(np.moveaxis(unit, -1, 0), tuple(shape), device).movedim(0, -1)[None]

    channels = example.channels[:, *box].contiguous().float()  # Only contiguous float16 converts quickly.
    sampled = functional.grid_sample(channels[None], grid, align_corners=True)[0]
    if example.parts is None:
        return sampled, torch.zeros_like(sampled[0], dtype=torch.uint8)
    source = example.parts[box][None, None].float()
    return sampled, functional.grid_sample(source, grid, "nearest", align_corners=True)[0, 0].byte()


def _change(
    patch: Tensor,
    liver: Tensor,
    glimpse: np.ndarray | None,
    spacing_mm: np.ndarray,
    recipe: Recipe,
    rng: np.random.Generator,
) -> None:
    """In place. `liver` is the channel that holds it."""
    changes, target = recipe.augmentation, patch[-2]
    if changes.changes_values:
        tumours = target if recipe.finds_tumours else torch.zeros_like(target)
        patch[0] = change_appearance(patch[0], liver, tumours, glimpse, spacing_mm, recipe, rng)
    if changes.loose_liver and rng.random() < changes.loose_liver:
        liver[:] = loosen_mask(liver, spacing_mm, rng)
    if recipe.finds_tumours:  # Both the lesions and the mask may be new.
        filled = blur(target, _LESION_MM / spacing_mm)
        patch[-1] = torch.maximum(liver, target) * recipe.training.weigh(target, filled)


def _centre(example: Example, shape: np.ndarray, recipe: Recipe, rng: np.random.Generator) -> np.ndarray:
    near_structure = rng.random() < recipe.training.foreground
    voxel = rng.choice(example.structure_voxels if near_structure else example.any_voxels)
    offset = rng.uniform(-0.25, 0.25, 3) * shape
    if recipe.augmentation.deforms:
        # Little of a patch is spent where nothing is learned.
        first, last = example.extent
        reach = np.minimum(0.35 * shape, (last - first) / 2)
        centre = np.clip(voxel + offset, first + reach, last - reach)
    else:  # A plain crop: whole voxels, and inside the volume where it fits.
        room = np.maximum(np.array(example.channels.shape[1:]) - shape, 0)
        centre = np.clip(voxel + np.trunc(offset) - shape // 2, 0, room) + (shape - 1) / 2
    if most := recipe.augmentation.translate_voxels:
        centre[1:] += rng.integers(-most, most + 1, 2)
    return centre


def _control_points(
    shape: np.ndarray, spacing_mm: np.ndarray, recipe: Recipe, rng: np.random.Generator
) -> np.ndarray:
    """Where a lattice over the patch falls in the example, in voxels from the patch's centre."""
    changes = recipe.augmentation
    # Across a few slices, more control points would let the warp fold them over.
    axes = (np.linspace(-(n - 1) / 2, (n - 1) / 2, 5 if n >= 24 else 2) for n in shape)
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1) * spacing_mm
    # Patients roll about the table's axis more than they tilt, and slices stay roughly axial.
    tilt = min(changes.rotate_degrees / 2, 15)
    angles = rng.uniform(-1, 1, 3) * [changes.rotate_degrees, tilt, tilt]
    if changes.turns_degrees:
        angles[0] += rng.choice(changes.turns_degrees)
    low, high = np.log(changes.scale)
    sizes = np.exp(0.6 * rng.uniform(low, high) + 0.4 * rng.uniform(low, high, 3))
    if changes.mirror:
        sizes *= rng.choice([-1, 1], 3)
    points = (points / sizes) @ Rotation.from_euler("xyz", angles, degrees=True).as_matrix().T
    if changes.stretch > 1:  # Round tubes become oval, as real veins are.
        axis = Rotation.random(random_state=rng).apply([1, 0, 0])
        points += (changes.stretch ** rng.uniform(-1, 1) - 1) * (points @ axis)[..., None] * axis
    return (points + rng.normal(0, rng.random() * changes.warp_mm, points.shape)) / spacing_mm
