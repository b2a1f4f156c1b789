"""Each tumour's place among the segments and the vessels."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel
from scipy import ndimage
from scipy.spatial import KDTree

from hepatree.anatomy.lumen import wall_points
from hepatree.anatomy.territories import Anatomy, Parenchyma
from hepatree.errors import InputError
from hepatree.geometry import Volume, sample
from hepatree.inference.tumours import MAX_LESIONS
from hepatree.structures import HEPATIC, PORTAL

MAJOR_MM = 5.0  # The mean diameter from which surgeons reconstruct a vein, and so call it major.
_BULGE_MM = 10.0  # Tumour this near the liver mask lies in the nearest segment.
_CONFIDENCE_POINTS = 5000  # Enough for a mean to two decimals.
_DIRECTIONS = np.radians(np.arange(0, 180, 5))  # A diameter between two of these is under 0.1% longer.


class Nearness(BaseModel):
    branch: int
    distance_mm: float
    """From the lesion's surface to the vessel's wall; 0 where they touch."""


class LesionSize(BaseModel):
    id: int
    ml: float
    centre_mm: tuple[float, float, float]
    axial_diameter_mm: float | None = None
    """The longest in any axial slice, as RECIST measures it."""
    confidence: float | None = None
    """The tumour model's mean probability in it, if it found it. That is no chance of malignancy."""


class Lesion(LesionSize):
    segments_ml: dict[int, float] | None
    nearest_portal: Nearness | None
    nearest_hepatic: Nearness | None
    within_margin: list[Nearness]


def measure_lesions(tumours: Volume, probability: Volume) -> list[LesionSize]:
    return [_size(n, mask, probability) for n, mask in enumerate(lesion_masks(tumours), start=1)]


def describe_lesions(
    tumours: Volume, anatomy: Anatomy, margin_mm: float, found: Sequence[LesionSize] = ()
) -> list[Lesion]:
    """A lesion that is still as it was `found` keeps its confidence."""
    confidences = {(each.ml, each.centre_mm): each.confidence for each in found}
    lesions = [_described(n, mask, anatomy, margin_mm) for n, mask in enumerate(lesion_masks(tumours), 1)]
    return [
        each.model_copy(update={"confidence": confidences.get((each.ml, each.centre_mm))}) for each in lesions
    ]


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


def _size(number: int, mask: Volume, probability: Volume | None = None) -> LesionSize:
    points = mask.grid.index_to_world(np.argwhere(mask.data))
    some = points[:: len(points) // _CONFIDENCE_POINTS + 1]
    return LesionSize(
        id=number,
        ml=round(mask.ml, 2),
        centre_mm=points.mean(axis=0).round(1).tolist(),
        axial_diameter_mm=round(_axial_diameter_mm(mask), 1),
        confidence=probability and round(float(sample(probability, some).mean()), 2),
    )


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


def _described(number: int, mask: Volume, anatomy: Anatomy, margin_mm: float) -> Lesion:
    tree, voxels = anatomy.tree, np.argwhere(mask.data)
    gaps_mm = KDTree(wall_points(mask, voxels)).query(tree.points_mm, workers=-1)[0] - tree.radii_mm
    gaps_mm[sample(mask, tree.points_mm, nearest=True) > 0] = 0
    gaps_mm = np.minimum.reduceat(gaps_mm.clip(0), tree.starts).round(1)
    order, inside = np.argsort(gaps_mm, kind="stable"), mask.grid.index_to_world(voxels)

    def nearest_first(chosen: np.ndarray) -> list[Nearness]:
        return [Nearness(branch=i + 1, distance_mm=gaps_mm[i]) for i in order[chosen[order]].tolist()]

    portal, hepatic = (
        nearest_first((tree.veins == n) & (tree.diameters_mm >= MAJOR_MM)) for n in (PORTAL, HEPATIC)
    )
    return Lesion(
        **dict(_size(number, mask)),
        segments_ml=_segments_ml(inside, mask.ml, anatomy.parenchyma),
        nearest_portal=portal[0] if portal else None,
        nearest_hepatic=hepatic[0] if hepatic else None,
        within_margin=nearest_first(gaps_mm <= margin_mm),
    )


def _segments_ml(points_mm: np.ndarray, ml: float, parenchyma: Parenchyma) -> dict[int, float] | None:
    if parenchyma.segments is None:
        return None
    place = parenchyma.nearest(points_mm, _BULGE_MM)
    found: np.ndarray = place[place >= 0]
    volumes = np.bincount(parenchyma.segments[found]) * ml / len(place)
    return {n: round(volume, 2) for n, volume in enumerate(volumes.tolist()) if n and round(volume, 2)}
