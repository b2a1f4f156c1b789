"""Each tumour's place among the segments and the vessels."""

import numpy as np
from pydantic import BaseModel
from scipy import ndimage
from scipy.spatial import KDTree

from hepatree.anatomy.graph import Branch, Graph
from hepatree.anatomy.lumen import wall_points
from hepatree.anatomy.territories import Parenchyma
from hepatree.errors import InputError
from hepatree.geometry import Volume, sample

MAJOR_MM = 5.0
"""A branch with this mean diameter or more is major."""
MAX_LESIONS = 500
_BULGE_MM = 10.0
"""Tumour this near the liver mask lies in the nearest segment."""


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


def describe_lesions(tumour: Volume, parenchyma: Parenchyma, graph: Graph, margin_mm: float) -> list[Lesion]:
    """Each connected piece is a lesion. The largest comes first."""
    if not tumour.data.any():
        return []
    tumour = tumour.trim().in_lps_order()
    pieces, count = ndimage.label(tumour.data.T, np.ones((3, 3, 3)))
    if count > MAX_LESIONS:
        raise InputError(
            f"The tumour mask has {count} pieces; the limit is {MAX_LESIONS}. Remove its specks."
        )
    masks = [
        Volume((pieces[box] == n).T, tumour.grid.crop(box[::-1])).pad(1)
        for n, box in enumerate(ndimage.find_objects(pieces), start=1)
    ]
    branches = graph.branches
    points = np.array([point for branch in branches for point in branch.points_mm]).reshape(-1, 3)
    radii = np.array([radius for branch in branches for radius in branch.radii_mm])
    starts = np.cumsum([0, *(len(branch.radii_mm) for branch in branches)])[:-1]

    lesions = []
    for number, mask in enumerate(sorted(masks, key=lambda mask: -mask.ml), start=1):
        voxels = np.argwhere(mask.data)
        gaps = KDTree(wall_points(mask, voxels)).query(points, workers=-1)[0] - radii
        gaps[sample(mask, points, nearest=True) > 0] = 0
        by_branch = np.minimum.reduceat(gaps.clip(0), starts).round(1).tolist()
        ranked = sorted(zip(by_branch, branches, strict=True), key=lambda pair: pair[0])
        inside = mask.grid.index_to_world(voxels)
        lesions.append(
            Lesion(
                id=number,
                ml=round(mask.ml, 2),
                centre_mm=inside.mean(axis=0).round(1).tolist(),
                segments_ml=_segments_ml(inside, mask.ml, parenchyma),
                nearest_portal=_nearest_major(ranked, "portal"),
                nearest_hepatic=_nearest_major(ranked, "hepatic"),
                within_margin=[
                    Nearness(branch=b.id, distance_mm=gap) for gap, b in ranked if gap <= margin_mm
                ],
            )
        )
    return lesions


def _nearest_major(ranked: list[tuple[float, Branch]], vein: str) -> Nearness | None:
    major = ((gap, b) for gap, b in ranked if b.vein == vein and b.mean_diameter_mm >= MAJOR_MM)
    return next((Nearness(branch=branch.id, distance_mm=gap) for gap, branch in major), None)


def _segments_ml(points_mm: np.ndarray, ml: float, parenchyma: Parenchyma) -> dict[int, float] | None:
    if parenchyma.segments is None:
        return None
    place = parenchyma.nearest(points_mm, _BULGE_MM)
    volumes = np.bincount(parenchyma.segments[place[place >= 0]]) * ml / len(place)
    return {n: round(volume, 2) for n, volume in enumerate(volumes.tolist()) if n and volume >= 0.005}
