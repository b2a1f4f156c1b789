"""Each tumour's place among the segments and the vessels."""

import numpy as np
from pydantic import BaseModel
from scipy import ndimage
from scipy.spatial import KDTree

from hepatree.anatomy.lumen import wall_points
from hepatree.anatomy.territories import Anatomy, Parenchyma
from hepatree.errors import InputError
from hepatree.geometry import Volume, sample
from hepatree.structures import HEPATIC, PORTAL

MAJOR_MM = 5.0  # The mean diameter from which surgeons reconstruct a vein, and so call it major.
MAX_LESIONS = 500  # Each is measured against every branch, so this bounds the time.
_BULGE_MM = 10.0  # Tumour this near the liver mask lies in the nearest segment.


class Nearness(BaseModel):
    branch: int
    distance_mm: float
    """From the lesion's surface to the vessel's wall; 0 where they touch."""


class Lesion(BaseModel):
    id: int
    ml: float
    centre_mm: tuple[float, float, float]
    segments_ml: dict[int, float] | None
    nearest_portal: Nearness | None
    nearest_hepatic: Nearness | None
    within_margin: list[Nearness]


def describe_lesions(tumours: Volume, anatomy: Anatomy, margin_mm: float) -> list[Lesion]:
    return [_described(n, mask, anatomy, margin_mm) for n, mask in enumerate(lesion_masks(tumours), start=1)]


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
        id=number,
        ml=round(mask.ml, 2),
        centre_mm=inside.mean(axis=0).round(1).tolist(),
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
