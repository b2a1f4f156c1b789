"""Tumours scored lesion by lesion."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from hepatree.geometry import Volume

LEAST_LESION_ML = 0.52
"""A ball of 10 mm, the least lesion that RECIST measures."""
FOUND_SHARE = 0.1
"""A lesion counts as found once this share of it is."""


@dataclass(frozen=True)
class LesionScores:
    lesions: int
    """Of the reference."""
    lesions_found: int
    false_lesions: int
    """Those of the prediction that touch no reference."""


def score_lesions(prediction: Volume, reference: Volume, region: Volume | None = None) -> LesionScores:
    inside = True if region is None else region.data != 0
    found, true = ((mask.data != 0) & inside for mask in (prediction, reference))
    least = 1000 * LEAST_LESION_ML / reference.grid.voxel_mm3
    shares, false = _shares_covered(true, found, least), _shares_covered(found, true, least) == 0
    return LesionScores(len(shares), int((shares >= FOUND_SHARE).sum()), int(false.sum()))


def _shares_covered(mask: np.ndarray, other: np.ndarray, least_voxels: float) -> np.ndarray:
    """For each lesion of `mask`, the share of it that lies in `other`."""
    labels = ndimage.label(mask.T, np.ones((3, 3, 3)))[0][mask.T]
    sizes, covered = np.bincount(labels), np.bincount(labels, other.T[mask.T])
    return covered[sizes >= least_voxels] / sizes[sizes >= least_voxels]
