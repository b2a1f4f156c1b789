"""What a CT scanner does to a body: blur, slices and noise."""

import numpy as np
from scipy import ndimage

from hepatree.geometry import Grid, Volume, resample
from hepatree.io.cases import LabelledScan
from hepatree.phantom.fields import axes_mm, random_field

_TILE = 24
"""Pixels along the side of a piece of borrowed noise."""


def scan(
    body: Volume, grid: Grid, noise_hu: float, rng: np.random.Generator, real: np.ndarray | None = None
) -> Volume:
    """Image `body` on an upright grid, in whole Hounsfield units. `real` is noise of unit spread."""
    in_plane_mm = rng.uniform(0.35, 0.85)
    # Slices may overlap or leave gaps, so their profile is not tied to their spacing.
    through_mm = max(grid.spacing_mm[2] * rng.uniform(0.15, 0.45), in_plane_mm)
    sigma = np.array([through_mm, in_plane_mm, in_plane_mm]) / body.grid.spacing_mm[::-1]
    blurred = ndimage.gaussian_filter(body.data.T, sigma, truncate=3).T
    hu = resample(body.with_data(blurred), grid, antialias=False).data

    # Back-projection correlates noise within a slice, and draws it out along the body's thickest paths.
    grain_mm = rng.uniform(0.3, 0.9)
    sigma = np.array([rng.uniform(0, 0.7), grain_mm, grain_mm]) / grid.spacing_mm[::-1]
    noise = ndimage.gaussian_filter(rng.standard_normal(grid.shape[::-1], np.float32), sigma, truncate=2.5)
    # The ramp filter leaves little of the lowest frequencies.
    loss, broad = rng.uniform(0.1, 0.85), rng.uniform(1.2, 2) / grid.spacing_mm[0]
    noise -= loss * ndimage.gaussian_filter(noise, (0, broad, broad), truncate=2.5)
    streak = np.zeros((1, 7, 7), np.float32)
    angle, steps = rng.normal(0, 0.8), np.arange(-3, 4)
    rows, columns = (np.rint(3 + steps * f(angle)).astype(int) for f in (np.sin, np.cos))
    streak[0, rows, columns] = rng.uniform(0, 0.6) * (1 - np.abs(steps) / 4)
    streak[0, 3, 3] = 1
    noise = ndimage.convolve(noise, streak).T
    noise += 0.5 * rng.random() ** 2 * noise.std() * _long_streaks(grid, angle, rng)
    if real is not None:
        noise = real + 0.4 * noise / noise.std()
    hu += noise * (noise_hu / noise.std())
    if rng.random() < 0.35:  # Metal, arms and ribs shade a few slices, in broad bands.
        slices = (rng.standard_normal(grid.shape[2] + 8) > 1.5).astype(np.float32)
        slices = ndimage.maximum_filter1d(slices, max(round(4 / grid.spacing_mm[2]), 1))[: grid.shape[2]]
        hu += rng.uniform(4, 16) * slices * random_field(grid, rng.uniform(15, 40), rng)
    return Volume(np.rint(np.clip(hu, -1024, 3071)).astype(np.int16), grid)


def borrowed_noise(host: LabelledScan, grid: Grid, rng: np.random.Generator) -> np.ndarray | None:
    """A mosaic of the host's parenchyma less its local mean, or None if its liver has no room for a tile.

    Each tile comes from another slice, so none of the host's small vessels stays a vessel.
    """
    hu, liver = (each.in_lps_order().data.T for each in (host.ct, host.liver))
    mean = ndimage.gaussian_filter(hu.astype(np.float32), (0, 2, 2))
    plain = (liver > 0) & (np.abs(mean - np.median(hu[liver > 0])) < 22)
    if not len(
        centres := np.argwhere(ndimage.minimum_filter(plain, (1, _TILE + 1, _TILE + 1), mode="constant"))
    ):
        return None
    columns, rows, slices = -(-grid.shape[0] // _TILE), -(-grid.shape[1] // _TILE), grid.shape[2]
    z, y, x = np.moveaxis(rng.choice(centres, (slices, rows, 1, columns, 1)), -1, 0)
    steps = np.arange(_TILE) - _TILE // 2
    tiles = (hu - mean)[z, y + steps[:, None, None], x + steps].reshape(slices, rows * _TILE, -1)
    noise = ndimage.gaussian_filter1d(tiles, rng.uniform(0.1, 0.7), 0).T[: grid.shape[0], : grid.shape[1]]
    return (noise / (noise.std() + 1e-6)).clip(-3.5, 3.5)


def _long_streaks(grid: Grid, angle: float, rng: np.random.Generator) -> np.ndarray:
    """Lines across a slice, as arms and spine cast them. They come and go over a few centimetres."""
    x, y, _ = axes_mm(grid)
    across = (y * np.cos(angle) - x * np.sin(angle))[..., 0].T
    line = ((across - across.min()) / rng.uniform(1.5, 3.5)).astype(int)
    strengths = rng.standard_normal((grid.shape[2], line.max() + 1), np.float32)
    return strengths[:, line].T * random_field(grid, 40, rng)
