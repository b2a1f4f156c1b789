"""Each tumour's place among the segments and the vessels."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from hepatree.anatomy.territories import Anatomy, Parenchyma
from hepatree.anatomy.tumours import LesionShape, LesionSize
from hepatree.structures import HEPATIC, PORTAL

MAJOR_MM = 5.0  # The mean diameter from which surgeons reconstruct a vein, and so call it major.
_BULGE_MM = 10.0  # Tumour this near the liver mask lies in the nearest segment.


class Nearness(BaseModel):
    branch: int
    name: str | None = None
    distance_mm: float
    """From the lesion's surface to the vessel's wall; 0 where they touch."""


class Lesion(LesionSize):
    segments_ml: dict[int, float] | None
    nearest_portal: Nearness | None
    nearest_hepatic: Nearness | None
    within_margin: list[Nearness]
    near_vessels: dict[str, float] | None = None
    """The named vessels within the margin, whatever their width, and how near each comes."""


def describe_lesions(anatomy: Anatomy, margin_mm: float, found: Sequence[LesionSize] = ()) -> list[Lesion]:
    """A lesion that is still as it was `found` keeps its confidence."""
    confidences = {(each.ml, each.centre_mm): each.confidence for each in found}
    lesions = [_described(n, shape, anatomy, margin_mm) for n, shape in enumerate(anatomy.lesions, start=1)]
    for lesion in lesions:
        lesion.confidence = confidences.get((lesion.ml, lesion.centre_mm))
    return lesions


def _described(number: int, shape: LesionShape, anatomy: Anatomy, margin_mm: float) -> Lesion:
    tree, names = anatomy.tree, anatomy.naming.names
    # Far from the lesion, only the major vessels are of interest.
    is_major = (tree.diameters_mm >= MAJOR_MM)[tree.branch_of]
    gaps_mm = shape.distances_mm(tree.points_mm, margin_mm + tree.radii_mm.max(initial=0) + 1)
    gaps_mm[is_major] = shape.distances_mm(tree.points_mm[is_major])
    gaps_mm = np.minimum.reduceat((gaps_mm - tree.radii_mm).clip(0), tree.starts).round(1)
    order = np.argsort(gaps_mm, kind="stable")

    def nearest_first(chosen: np.ndarray) -> list[Nearness]:
        return [
            Nearness(branch=i + 1, name=names[i] or None, distance_mm=gaps_mm[i])
            for i in order[chosen[order]].tolist()
        ]

    portal, hepatic = (
        nearest_first((tree.veins == n) & (tree.diameters_mm >= MAJOR_MM)) for n in (PORTAL, HEPATIC)
    )
    within, near_vessels = nearest_first(gaps_mm <= margin_mm), dict[str, float]()
    for each in within:
        if each.name:
            near_vessels.setdefault(each.name, each.distance_mm)
    return Lesion(
        **dict(shape.size(number)),
        segments_ml=_segments_ml(shape.points_mm, shape.mask.ml, anatomy.parenchyma),
        nearest_portal=portal[0] if portal else None,
        nearest_hepatic=hepatic[0] if hepatic else None,
        within_margin=within,
        near_vessels=near_vessels if anatomy.naming.is_attempted else None,
    )


def _segments_ml(points_mm: np.ndarray, ml: float, parenchyma: Parenchyma) -> dict[int, float] | None:
    if parenchyma.segments is None:
        return None
    place = parenchyma.nearest(points_mm, _BULGE_MM)
    found: np.ndarray = place[place >= 0]
    volumes = np.bincount(parenchyma.segments[found]) * ml / len(place)
    return {n: round(volume, 2) for n, volume in enumerate(volumes.tolist()) if n and round(volume, 2)}
