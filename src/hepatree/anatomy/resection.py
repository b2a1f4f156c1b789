"""What an operation leaves."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from pydantic import BaseModel
from scipy.spatial import KDTree

from hepatree.anatomy.couinaud import OPERATIONS, SEGMENTS
from hepatree.anatomy.graph import CONDUIT_MM, Graph, Vein
from hepatree.anatomy.territories import Parenchyma, Supply
from hepatree.errors import InputError

_ON_THE_PLANE_MM = 5.0
"""A vessel whose wall lies this near the remnant is spared."""
_LIFELINE, _LARGE = 0.5, 0.1
"""So is one that serves the first share of the remnant, or the second if it serves the remnant mostly."""
_ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii")
_SYNONYMS = {
    "hemihepatectomy": "hepatectomy",
    r"(right|left) trisectionectomy": r"extended \1 hepatectomy",
    r"(right|left) extended": r"extended \1",
}


class Resection(BaseModel):
    segments: list[int]
    divided: list[int]
    removed_ml: float
    """With its tumours. The other volumes are without."""
    remnant_ml: float
    remnant_percent: float | None
    """Of the liver without its tumours; None if the scan cuts the liver."""
    without_inflow_ml: float | None
    without_drainage_ml: float | None
    intact_ml: float | None
    """The remnant that keeps both."""
    tumour_left_ml: float | None


def parse_segments(items: str | Iterable[str | int]) -> list[int]:
    """Operations by name, segments, and ranges of them: "right hepatectomy, 1" or "V-VIII"."""
    text = items if isinstance(items, str) else ",".join(map(str, items))
    found: set[int] = set()
    for item in filter(None, map(str.strip, re.split(r"[,;+]", text.lower()))):
        name = " ".join(re.split(r"[\s_-]+", item))
        for pattern, usual in _SYNONYMS.items():
            name = re.sub(pattern, usual, name)
        found.update(OPERATIONS.get(name) or _numbers(item))
    return sorted(found)


def _numbers(item: str) -> list[int]:
    numbers = {word: n for n, roman in zip(SEGMENTS, _ROMAN, strict=True) for word in (str(n), roman)}
    found: list[int] = []
    for word in re.sub(r"\s*[-\u2013]\s*", "-", re.sub(r"^segments?", "", item)).split() or [""]:
        ends = [numbers.get(end, 0) for end in word.split("-")]
        if not all(ends) or len(ends) > 2 or ends[0] > ends[-1]:
            raise InputError(
                f"Cannot resect {item!r}. Give segments from 1 to 8, or one of: {', '.join(OPERATIONS)}."
            )
        found += range(ends[0], ends[-1] + 1)
    return found


def resect(
    parenchyma: Parenchyma,
    graph: Graph,
    supplies: Mapping[Vein, Supply],
    segments: Sequence[int],
    divided: Sequence[int],
) -> Resection:
    """The segments go, with the territories of the portal branches that are divided."""
    if not segments and not divided:
        raise InputError("Say what to resect: segments, an operation, or branches to divide.")
    if segments and parenchyma.segments is None:
        raise InputError("To resect segments, give their mask with `segments`, or the scan with `ct`.")
    for number in divided:
        if not 0 < number <= len(graph.branches):
            raise InputError(f"There is no branch {number}. They are numbered 1 to {len(graph.branches)}.")
        if graph.branches[number - 1].territory_ml is None:
            raise InputError(f"Branch {number} is loose or undetermined, so its territory is unknown.")
    chosen = {
        vein: np.isin([b.id for b in each.branches], divided)[each.branch_of]
        for vein, each in supplies.items()
    }

    stays = np.ones(len(parenchyma.ml), bool)
    if parenchyma.segments is not None:
        stays &= ~np.isin(parenchyma.segments, segments)
    if "portal" in supplies:
        stays &= ~supplies["portal"].cut_off(chosen["portal"])

    lost = {
        vein: stays & each.cut_off(chosen[vein] | _in_the_way(each, stays)) for vein, each in supplies.items()
    }

    healthy = parenchyma.ml - parenchyma.tumour_ml

    def ml(points: np.ndarray) -> float:
        return round(max(healthy[points].sum(), 0), 1)

    return Resection(
        segments=list(segments),
        divided=list(divided),
        removed_ml=round(parenchyma.ml[~stays].sum(), 1),
        remnant_ml=ml(stays),
        remnant_percent=round(100 * healthy[stays].sum() / healthy.sum(), 1) if healthy.sum() > 0.1 else None,
        without_inflow_ml=ml(lost["portal"]) if "portal" in lost else None,
        without_drainage_ml=ml(lost["hepatic"]) if "hepatic" in lost else None,
        intact_ml=ml(stays & ~lost["portal"] & ~lost["hepatic"]) if len(lost) == 2 else None,
        tumour_left_ml=round(parenchyma.tumour_ml[stays].sum(), 2),
    )


def _in_the_way(supply: Supply, stays: np.ndarray) -> np.ndarray:
    """The points of a tree that lie in what is removed, and that a surgeon would not spare."""
    parenchyma = supply.parenchyma
    place = parenchyma.nearest(supply.points_mm)
    cut = (place >= 0) & ~stays[place] & (2 * supply.radii_mm < CONDUIT_MM)
    served, remnant_ml = supply.territories(parenchyma.ml * stays), parenchyma.ml[stays].sum()
    is_mostly = 2 * served > supply.territories(parenchyma.ml)
    cut &= (served <= np.where(is_mostly, _LARGE, _LIFELINE) * remnant_ml)[supply.branch_of]
    remnant = KDTree(parenchyma.points_mm[stays], balanced_tree=False)
    clearance = remnant.query(supply.points_mm[cut], distance_upper_bound=CONDUIT_MM + _ON_THE_PLANE_MM)[0]
    cut[cut] = clearance > supply.radii_mm[cut] + _ON_THE_PLANE_MM
    return cut
