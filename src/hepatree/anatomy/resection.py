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
) -> tuple[np.ndarray, dict[Vein, np.ndarray]]:
    """The points of the parenchyma that stay, and those of them that each vein no longer serves.

    The segments go, with the territories of the portal branches that are divided.
    """
    if segments and parenchyma.segments is None:
        raise InputError("To resect segments, give their mask with --segments, or the scan with --ct.")
    chosen = {}
    for number in divided:
        if not 0 < number <= len(graph.branches):
            raise InputError(f"There is no branch {number}. They are numbered 1 to {len(graph.branches)}.")
        if graph.branches[number - 1].territory_ml is None:
            raise InputError(f"Branch {number} is loose or undetermined, so its territory is unknown.")
    for vein, supply in supplies.items():
        chosen[vein] = np.isin([branch.id for branch in supply.branches], divided)[supply.branch_of]

    stays = np.ones(len(parenchyma.ml), bool)
    if parenchyma.segments is not None:
        stays &= ~np.isin(parenchyma.segments, segments)
    if "portal" in supplies:
        stays &= ~supplies["portal"].cut_off(chosen["portal"])

    remnant = KDTree(parenchyma.points_mm[stays], balanced_tree=False)
    lost = {}
    for vein, supply in supplies.items():
        place = parenchyma.nearest(supply.points_mm)
        cut = (place >= 0) & ~stays[place] & (2 * supply.radii_mm < CONDUIT_MM)
        served, remnant_ml = supply.territories(parenchyma.ml * stays), parenchyma.ml[stays].sum()
        is_mostly = 2 * served > supply.territories(parenchyma.ml)
        cut &= (served <= np.where(is_mostly, _LARGE, _LIFELINE) * remnant_ml)[supply.branch_of]
        clearance = remnant.query(supply.points_mm[cut], distance_upper_bound=CONDUIT_MM + _ON_THE_PLANE_MM)[
            0
        ]
        cut[cut] = clearance > supply.radii_mm[cut] + _ON_THE_PLANE_MM
        lost[vein] = supply.cut_off(cut | chosen[vein]) & stays
    return stays, lost
