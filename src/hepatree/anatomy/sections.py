"""The centre and size of a vessel's cross-section, finer than a voxel."""

from typing import NamedTuple

import numpy as np

from hepatree.geometry import Volume, sample

_RAYS, _SAMPLES = 12, 14  # Round each section and along each ray: enough for a tenth of a voxel.
_REACH_RADII, _REACH_MM = 2, 2.0  # A ray's length. The rough radius is the least, and an oval is wider.
_OVAL = 1.4  # A ray that runs farther than this many median rays has gone down a side branch.


class Sections(NamedTuple):
    centres_mm: np.ndarray
    radii_mm: np.ndarray
    """Of circles of equal area. Outside the mask, they are 0."""
    walled: np.ndarray
    """Whether every ray met a wall within about two radii."""


def cross_sections(
    mask: Volume, points_mm: np.ndarray, directions: np.ndarray, rough_radii_mm: np.ndarray
) -> Sections:
    """From rays to the wall, across each direction."""
    helper = np.eye(3)[np.abs(directions).argmin(axis=1)]
    first = _unit(np.cross(directions, helper))
    second = _unit(np.cross(directions, first))
    angles = np.arange(_RAYS)[:, None] * 2 * np.pi / _RAYS
    rays = np.cos(angles) * first[:, None] + np.sin(angles) * second[:, None]
    step = (_REACH_RADII * rough_radii_mm + _REACH_MM) / (_SAMPLES - 1)

    values = sample(
        mask,
        points_mm[:, None, None] + rays[:, :, None] * (step[:, None] * np.arange(_SAMPLES))[:, None, :, None],
    )
    walled = values.min(axis=-1).max(axis=-1) < 0.5
    values[..., -1] = 0
    beyond = (values < 0.5).argmax(axis=-1, keepdims=True)
    inner, outer = (np.take_along_axis(values, index, -1) for index in (beyond - 1, beyond))
    lengths = np.where(beyond > 0, beyond - (0.5 - outer) / np.maximum(inner - outer, 1e-6), 0)[..., 0]
    lengths = np.minimum(lengths, _OVAL * np.median(lengths, axis=1, keepdims=True)) * step[:, None]
    # For a circle, the mean squared ray gives its area, and the mean ray half the way to its centre.
    centres = points_mm + 2 * (rays * lengths[..., None]).mean(axis=1)
    return Sections(centres, np.sqrt((lengths**2).mean(axis=1)), walled)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
