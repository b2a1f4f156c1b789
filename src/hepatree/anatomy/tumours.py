"""A tumour mask as lesions: the size of each, and the distance to it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import BaseModel
from scipy import ndimage
from scipy.spatial import KDTree

from hepatree.anatomy.lumen import wall_points
from hepatree.errors import InputError
from hepatree.geometry import Volume, sample
from hepatree.inference.tumours import MAX_LESIONS

_MOST_POINTS = 40_000  # Of a lesion's voxels, so many stand for all.
_ROUGH_POINTS = 300  # So many of its surface tell which of several places is about the nearest.
_CONFIDENCE_POINTS = 5000  # Enough for a mean to two decimals.
_DIRECTIONS = np.radians(np.arange(0, 180, 5))  # A diameter between two of these is under 0.1% longer.


class LesionSize(BaseModel):
    id: int
    ml: float
    centre_mm: tuple[float, float, float]
    axial_diameter_mm: float | None = None
    """The longest in any axial slice, as RECIST measures it."""
    confidence: float | None = None
    """The tumour model's mean probability in it, if it found it. That is no chance of malignancy."""


@dataclass(frozen=True)
class LesionShape:
    mask: Volume
    """Cropped, padded, and in the order L, P, S."""

    @cached_property
    def _voxels(self) -> np.ndarray:
        return self.mask.indices()

    @cached_property
    def points_mm(self) -> np.ndarray:
        return self.mask.grid.index_to_world(self._voxels[:: len(self._voxels) // _MOST_POINTS + 1])

    @cached_property
    def centre_mm(self) -> np.ndarray:
        return self.mask.grid.index_to_world(self._voxels.mean(axis=0))

    @property
    def inner_point_mm(self) -> list[float]:
        """The voxel nearest to its centre, which itself may lie outside it."""
        return (
            self.points_mm[np.linalg.norm(self.points_mm - self.centre_mm, axis=1).argmin()].round(3).tolist()
        )

    @property
    def ml_and_centre(self) -> tuple[float, tuple[float, float, float]]:
        """As they are recorded. They tell a lesion that is unchanged."""
        return round(self.mask.ml, 2), tuple(self.centre_mm.round(1).tolist())

    @cached_property
    def _surface(self) -> KDTree:
        return KDTree(wall_points(self.mask, self._voxels), balanced_tree=False, compact_nodes=False)

    def distances_mm(self, points_mm: np.ndarray, most_mm: float = np.inf) -> np.ndarray:
        """To its surface: 0 inside it, and infinite past `most_mm`."""
        distances = np.zeros(len(points_mm))
        outside = sample(self.mask, points_mm, nearest=True) == 0
        distances[outside] = self._surface.query(
            points_mm[outside], distance_upper_bound=most_mm, workers=-1
        )[0]
        return distances

    def rough_distances_mm(self, points_mm: np.ndarray) -> np.ndarray:
        return KDTree(self._surface.data[:: self._surface.n // _ROUGH_POINTS + 1]).query(points_mm)[0]

    def is_within(self, points_mm: np.ndarray, margin_mm: float) -> np.ndarray:
        low, high = self.mask.grid.bounds_mm
        near = (np.abs(points_mm - (low + high) / 2) <= (high - low) / 2 + margin_mm).all(axis=1)
        near[near] = self.distances_mm(points_mm[near], margin_mm + 1e-6) <= margin_mm
        return near

    def size(self, number: int, probability: Volume | None = None) -> LesionSize:
        some = self.points_mm[:: len(self.points_mm) // _CONFIDENCE_POINTS + 1]
        return LesionSize(
            id=number,
            ml=self.ml_and_centre[0],
            centre_mm=self.ml_and_centre[1],
            axial_diameter_mm=round(_axial_diameter_mm(self.mask), 1),
            confidence=round(float(sample(probability, some).mean()), 2) if probability else None,
        )


def measure_lesions(tumours: Volume, probability: Volume) -> list[LesionSize]:
    return [LesionShape(mask).size(n, probability) for n, mask in enumerate(lesion_masks(tumours), start=1)]


def lesion_masks(tumours: Volume) -> list[Volume]:
    """Each connected piece, cropped and padded. The largest comes first."""
    if not tumours.data.any():
        return []
    tumours = tumours.trim().in_lps_order()
    pieces, count = ndimage.label(tumours.data.T, np.ones((3, 3, 3)))
    if count > MAX_LESIONS:
        raise InputError(
            f"The tumour mask has {count} pieces; the limit is {MAX_LESIONS}. Remove its specks."
        )
    boxes = enumerate(ndimage.find_objects(pieces), start=1)
    masks = (Volume((pieces[box] == n).T, tumours.grid.crop(box[::-1])).pad(1) for n, box in boxes)
    return sorted(masks, key=lambda mask: -mask.ml)


def _axial_diameter_mm(mask: Volume) -> float:
    """Of a padded mask in the order L, P, S, between the middles of its pixels' outer edges."""
    slices = mask.data.T
    edges = np.vstack([
        np.argwhere(np.diff(slices, axis=axis)) + np.eye(3)[axis] / 2 for axis in (1, 2)
    ])  # fmt: skip
    edges = edges[np.argsort(edges[:, 0], kind="stable")]
    starts = np.flatnonzero(np.diff(edges[:, 0], prepend=-1))
    along = (edges[:, 1:] * mask.grid.spacing_mm[1::-1]) @ [np.sin(_DIRECTIONS), np.cos(_DIRECTIONS)]
    return float((np.maximum.reduceat(along, starts) - np.minimum.reduceat(along, starts)).max())
