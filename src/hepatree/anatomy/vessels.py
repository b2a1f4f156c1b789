"""Each named vessel's size, its territory, and where it enters or leaves another."""

import numpy as np
from pydantic import BaseModel

from hepatree.anatomy.names import NAMES
from hepatree.anatomy.territories import Anatomy
from hepatree.structures import HEPATIC

_MOUTH_MM = 10.0  # A vessel's diameter is the median over this length, once it is clear of its parent.


class Vessel(BaseModel):
    name: str
    branch: int
    """The id of its first branch."""
    diameter_mm: float
    territory_ml: float | None
    parent: str | None
    """The named vessel that it enters or leaves."""
    origin_mm: tuple[float, float, float]
    """Where it does so, in LPS."""
    from_confluence_mm: float | None
    """For a hepatic vein: how far that is from where the middle or, for an `IRHV`, the right vein ends."""


def describe_vessels(anatomy: Anatomy) -> list[Vessel] | None:
    """In the order of the names, and the largest first among those of one name. None without names."""
    tree, names, found = anatomy.tree, anatomy.naming.names, []
    if not anatomy.naming.is_attempted:
        return None
    territories_ml, origins = anatomy.territories(anatomy.parenchyma.ml), tree.points_mm[tree.starts]
    for name in NAMES:
        firsts = np.flatnonzero(anatomy.begins & (names == name))
        firsts = firsts[np.argsort(-territories_ml[firsts], kind="stable")].tolist()
        for branch in firsts[:1] if name == "IVC" else firsts:
            above = [names[each] for each in tree.way_to(branch)[:-1] if names[each]]
            main = np.flatnonzero(names == ("RHV" if name == "IRHV" else "MHV"))
            is_placed = name in ("IRHV", "V4", "V5", "V8") and len(main)
            is_known = anatomy.has_territory[branch] and not anatomy.naming.missing(NAMES[name])
            found.append(
                Vessel(
                    name=name,
                    branch=branch + 1,
                    diameter_mm=_diameter_mm(anatomy, branch),
                    territory_ml=round(territories_ml[branch], 1) if is_known else None,
                    parent=above[-1]
                    if above
                    else "IVC"
                    if NAMES[name] == HEPATIC and name[-2:] == "HV"
                    else None,
                    origin_mm=origins[branch].round(1).tolist(),
                    from_confluence_mm=round(np.linalg.norm(origins[branch] - origins[main[0]]), 1)
                    if is_placed
                    else None,
                )
            )
    return found


def _diameter_mm(anatomy: Anatomy, first: int) -> float:
    tree, names = anatomy.tree, anatomy.naming.names
    course = np.flatnonzero((tree.subtree(first) & (names == names[first]))[tree.branch_of])
    if names[first] != "IVC":
        parent_mm = tree.radii_mm[tree.ends[tree.parents[first]] - 1] if tree.parents[first] >= 0 else 0
        along_mm = np.cumsum(tree.steps_mm[course] * ~anatomy.in_cava[course])
        start_mm = min(0 if anatomy.in_cava[course[0]] else parent_mm, along_mm[-1] / 2)
        mouth = course[(along_mm > start_mm) & (along_mm <= start_mm + _MOUTH_MM)]
        course = mouth if len(mouth) else course
    return round(2 * float(np.median(tree.radii_mm[course])), 1)
