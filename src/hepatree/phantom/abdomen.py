"""A generated upper abdomen, for phantoms that need no data. Sizes are in millimetres, in LPS."""

from functools import reduce

import numpy as np

from hepatree.geometry import Grid, Volume
from hepatree.io.cases import LabelledScan
from hepatree.phantom.fields import axes_mm, coverage, ellipsoid, paint, random_field

_SPACING_MM = 2.0
_AIR, _LUNG, _FAT, _FLUID, _MUSCLE, _MARROW, _BONE = -1000, -820, -100, 12, 55, 170, 550


def generate_abdomen(rng: np.random.Generator) -> LabelledScan:
    """A body in the portal-venous phase, from the lung bases to the kidneys. Its liver is blank."""
    grid = Grid.upright((-185, -135, -135), (185, 135, 115), _SPACING_MM)
    axes = [
        axis / rng.uniform(0.94, 1.06) + 2.0 * random_field(grid, 60, rng) + 0.4 * random_field(grid, 16, rng)
        for axis in axes_mm(grid)
    ]
    x, y, z = axes
    hu = np.full(grid.shape, _AIR, np.float32, order="F")

    def blob(centre: tuple[float, ...], radii: tuple[float, ...], power: float = 2) -> np.ndarray:
        return ellipsoid(axes, centre, radii, power)

    def add(depth: np.ndarray, value: np.ndarray | float) -> None:
        paint(hu, coverage(depth, _SPACING_MM), value)

    # Body wall, ribs and back.
    cavity = blob((0, -6, -40), (136, 96, 420), 2.4)
    add(cavity + rng.uniform(22, 30), _FAT)
    add(cavity + 13, _MUSCLE)
    ribs = _intersection(3.5 - np.abs(cavity + 5), 6 - np.abs((z - 0.45 * y) % 30 - 15))
    add(np.minimum(ribs, z + 0.9 * y + 45), _BONE)
    add(cavity, _FAT)
    back = np.maximum(blob((-32, 84, 0), (30, 22, 900)), blob((32, 84, 0), (30, 22, 900)))
    spine = blob((0, 50, 0), (20, 17, 900), 2.5)
    cavity = _smooth_min(cavity, -np.maximum(back, spine + 6), 10)

    # Chest.
    right_dome = 82 - ((x + 62) ** 2 + (y + 5) ** 2) / 125
    left_dome = 62 - ((x - 60) ** 2 + y**2) / 130
    under_diaphragm = 0.7 * _smooth_max(
        _smooth_max(right_dome, left_dome, 12), 58 - (y + 35) ** 2 / 90 - x**2 / 90, 12
    )
    under_diaphragm -= 0.7 * z
    add(np.minimum(cavity, 2 - under_diaphragm), _MUSCLE)
    add(_intersection(cavity, -1 - under_diaphragm, np.abs(x - 4) - 22), _LUNG)
    heart = np.minimum(blob((20, -36, 92), (60, 44, 50)), -under_diaphragm)
    add(heart + 4, _FAT)
    add(heart, 100)
    add(heart - 9, 165)
    cavity = _smooth_min(cavity, under_diaphragm - 2, 10)

    # Bowel, then the organs, each with a film of fat round it.
    loops = _intersection(5 * random_field(grid, 20, rng) - 2, cavity - 6, -z - 20, 25 - y)
    add(loops, 85)
    add(loops - 3.5, np.where(random_field(grid, 30, rng) > 0.7, _AIR, _FLUID))

    def organ(depth: np.ndarray, value: float) -> np.ndarray:
        depth = _smooth_min(depth, cavity, 5)
        add(np.minimum(depth + 3, cavity), _FAT)
        add(depth, value)
        return depth

    organ(ellipsoid([x, y - 0.004 * x**2, z - 0.25 * x], (35, -14, -48), (55, 11, 14)), 100)  # Pancreas.
    stomach = organ(ellipsoid([x + 0.25 * y, y - 0.35 * z, z], (62, -18, 4), (32, 36, 54)), 75)
    add(stomach - 5, np.where(y < -36, _AIR, _FLUID))
    organ(ellipsoid([x + 0.5 * (y - 46), y, z], (98, 46, 2), (25, 42, 50)), rng.uniform(115, 135))  # Spleen.
    kidneys = organ(np.maximum(blob((-62, 46, -84), (26, 25, 52)), blob((62, 44, -72), (26, 25, 52))), 185)
    add(kidneys - 8, 130)
    add(kidneys - 16, -30)

    gallbladder = ellipsoid([x, y, z - 0.5 * (y + 48)], (-66, -48, -34), (14, 30, 15))
    liver = _smooth_max(
        blob((-92, -2, 16), (54, 92, 96)), blob((-6, -60, 30), (rng.uniform(82, 98), 42, 52)), 16
    )
    liver = _smooth_max(liver, blob((-20, -4, 22), (22, 19, 30)), 8)  # Caudate lobe.
    liver = _smooth_min(
        liver, 0.7 * (z + 78 - 0.8 * (x + 125).clip(max=80) - 0.2 * (x + 45).clip(min=0)), 10
    )  # Visceral face.
    for neighbour in (kidneys + 4, stomach + 3, gallbladder, blob((-34, -20, -8), (24, 10, 16))):
        liver = _smooth_min(liver, -neighbour, 6)
    liver = organ(liver, rng.uniform(95, 120))
    add(gallbladder, _FLUID)

    add(back, _MUSCLE)
    add(spine + 3, _MUSCLE)
    disc = np.abs(z % 32 - 16) < 3
    add(spine, np.where(disc, 85, _BONE))
    add(spine - 2.5, np.where(disc, 85, _MARROW))
    add(np.maximum(blob((0, 78, 0), (15, 13, 900)), blob((0, 94, 0), (4, 14, 900))), _BONE)
    add(blob((0, 75, 0), (9, 8, 900)), 30)
    add(blob((14, 20, 0), (11, 11, 900)), 175)  # Aorta.
    return LabelledScan("generated abdomen", Volume(hu, grid), Volume((liver > 0).view(np.uint8), grid))


def _intersection(*depths: np.ndarray) -> np.ndarray:
    return reduce(np.minimum, depths)


def _smooth_max(a: np.ndarray, b: np.ndarray, radius: float) -> np.ndarray:
    return np.maximum(a, b) + np.maximum(radius - np.abs(a - b), 0) ** 2 / (4 * radius)


def _smooth_min(a: np.ndarray, b: np.ndarray, radius: float) -> np.ndarray:
    return -_smooth_max(-a, -b, radius)
