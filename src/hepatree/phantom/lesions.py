"""Cysts, metastases and enhancing tumours."""

from dataclasses import dataclass

import numpy as np

from hepatree.geometry import HALF, Grid, Volume
from hepatree.phantom.fields import axes_mm, box_round, coverage, ellipsoid, paint, random_field
from hepatree.phantom.layout import Layout


@dataclass(frozen=True)
class Lesion:
    centre_mm: np.ndarray
    radii_mm: np.ndarray
    contrast_hu: float
    """Against the parenchyma."""
    rim_hu: float
    texture_hu: float


def place_lesions(layout: Layout, count: int, rng: np.random.Generator) -> list[Lesion]:
    places = np.argwhere(layout.depth_mm.data > 4)
    lesions = []
    for i in range(count):
        radius = rng.uniform(20, 45) if i == 0 and rng.random() < 0.35 else np.exp(rng.uniform(1.1, 3.0))
        is_bright = rng.random() < 0.25
        lesions.append(
            Lesion(
                centre_mm=layout.depth_mm.grid.index_to_world(rng.choice(places)),
                radii_mm=radius * rng.uniform(0.8, 1.25, 3),
                contrast_hu=rng.uniform(10, 70) if is_bright else -rng.uniform(15, 100),
                rim_hu=rng.uniform(10, 45) if rng.random() < 0.35 else 0.0,
                texture_hu=rng.uniform(0, 22) if radius > 8 else 0.0,
            )
        )
    return lesions


def lesion_cores(lesions: list[Lesion], grid: Grid) -> np.ndarray:
    cores = np.zeros(grid.shape, bool)
    for lesion in lesions:
        cores |= ellipsoid(axes_mm(grid), lesion.centre_mm, lesion.radii_mm) > 0
    return cores


def paint_lesions(
    ct: Volume, liver: np.ndarray, liver_hu: float, lesions: list[Lesion], rng: np.random.Generator
) -> np.ndarray:
    """Paint them where `liver`, a share of each voxel, allows, and return their mask."""
    mask = np.zeros(ct.grid.shape, bool, order="F")
    for lesion in lesions:
        radius = float(lesion.radii_mm.min())
        box = box_round(ct.grid, lesion.centre_mm, 1.4 * lesion.radii_mm + 6)
        grid = ct.grid.crop(box)
        depth = ellipsoid(axes_mm(grid), lesion.centre_mm, lesion.radii_mm)
        depth += 0.08 * radius * random_field(grid, 0.7 * radius + 2, rng)
        rim = coverage(depth + rng.uniform(1.5, 4), 2) * liver[box]
        ct.data[box] += rim * lesion.rim_hu * (1 + 0.4 * random_field(grid, 8, rng))
        texture = lesion.texture_hu * random_field(grid, rng.uniform(4, 12), rng)
        value = max(liver_hu + lesion.contrast_hu, 0) + texture
        paint(ct.data[box], coverage(depth, rng.uniform(1, 4)) * liver[box], value)
        mask[box] |= (depth > 0) & (liver[box] > HALF)
    return mask
