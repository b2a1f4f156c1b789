"""Which vessels a plan divides and which it keeps."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hepatree.anatomy.names import MAJORS, NAMES, TRUNKS
from hepatree.anatomy.operations import HALVES, operation_of
from hepatree.anatomy.plan import Plan
from hepatree.anatomy.removal import Removal
from hepatree.anatomy.territories import Anatomy
from hepatree.errors import InputError
from hepatree.structures import HEPATIC, PORTAL


@dataclass(frozen=True)
class Division:
    """Each array is for the points of the tree."""

    stays: np.ndarray
    """In the remnant, or on a vessel that is kept wherever it runs."""
    cut_off: np.ndarray
    """Beyond any cut."""
    starved: np.ndarray
    """Beyond a cut that is not of the operation's own pedicles."""
    kept_vessels: list[str]
    divided_vessels: list[str]


def branches_of(anatomy: Anatomy, vessels: Iterable[int | str], strictly: bool = False) -> np.ndarray:
    """By name or id. Where the right portal vein has no stem, its two branches stand for it."""
    names, chosen = anatomy.naming.names, np.zeros(len(anatomy.tree.parents), bool)
    for vessel in vessels:
        if isinstance(vessel, int):
            if not 0 < vessel <= len(chosen):
                raise InputError(f"There is no branch {vessel}. They are numbered 1 to {len(chosen)}.")
            if not anatomy.has_territory[vessel - 1]:
                raise InputError(f"Branch {vessel} is loose or undetermined, so its territory is unknown.")
            chosen[vessel - 1] = True
            continue
        found = np.isin(names, _spelled_out(anatomy, [vessel]))
        if strictly and not found.any():
            known = (
                ", ".join(name for name in NAMES if name in names) or "none, since names need the segments"
            )
            raise InputError(f"No {vessel} was found in this liver. Its named vessels are: {known}.")
        chosen |= found
    return chosen


def _spelled_out(anatomy: Anatomy, names: Iterable[str]) -> list[str]:
    has_stem = "RPV" in anatomy.naming.names
    return [
        each for name in names for each in (("RAPV", "RPPV") if name == "RPV" and not has_stem else [name])
    ]


def divide(anatomy: Anatomy, removal: Removal) -> Division:
    tree, names, plan, of = anatomy.tree, anatomy.naming.names, removal.plan, anatomy.tree.branch_of
    operation = operation_of(plan.segments)
    asked, wished = (branches_of(anatomy, vessels, strictly=True) for vessels in (plan.divide, plan.keep))
    if (wished & tree.with_twigs(asked)).any():
        raise InputError("The plan keeps a vessel that it divides, or that hangs on one that it divides.")
    kept = (branches_of(anatomy, operation.keeps) | wished) & ~tree.with_twigs(asked)
    caudate = (names == "P1") & ("1" not in plan.segments)
    is_trunk = np.isin(names, TRUNKS) | ((tree.generations == 0) & (names == ""))
    spared = tree.with_stems(kept | caudate) | is_trunk

    # Where a spared vessel leaves one that the operation divides, the cut moves past it.
    course = _Course(anatomy, removal.removes(tree.points_mm))
    pedicles = _pedicles(course, plan.segments, spared | tree.with_twigs(wished | caudate))
    # An operation divides a main vein only by name, though its mouth may lie in a segment that goes.
    mains = tree.with_stems(np.isin(names, list(MAJORS))) & ~is_trunk & bool(plan.segments)
    carved = removal.carves(tree.points_mm) & ~anatomy.in_cava & ~(tree.with_stems(wished) | is_trunk)[of]
    cut_off = tree.beyond(pedicles | carved | (asked | (course.is_wholly_gone(kept | mains) & ~spared))[of])

    # What a variant hangs on the operation's pedicle, though its segment stays, is starved as by a wedge.
    is_own, others = tree.beyond(pedicles), [f"P{n}" for n in range(2, 9) if n not in operation.segments]
    starved = tree.beyond(np.isin(names, others)[of] & is_own) | (tree.beyond(carved) & ~is_own)

    is_cut = cut_off[tree.ends - 1]
    is_first = is_cut & ~(is_cut[tree.parents] & (tree.parents >= 0))
    listed = _spelled_out(anatomy, (*operation.divides, *(v for v in plan.divide if isinstance(v, str))))
    divided = {*names[is_first], *(name for name in listed if is_cut[names == name].any())} - {*names[wished]}
    intact = {name for name in (*MAJORS, *names[kept]) if not is_cut[names == name].all()} - divided
    return Division(
        stays=course.in_remnant() | (kept[of] & ~cut_off),
        cut_off=cut_off,
        starved=starved,
        kept_vessels=[name for name in NAMES if name in intact],
        divided_vessels=[name for name in NAMES if name in divided],
    )


class _Course:
    """How each branch runs through what is removed and what is left. Only its length in the liver counts."""

    def __init__(self, anatomy: Anatomy, is_removed: np.ndarray) -> None:
        tree = anatomy.tree
        self.anatomy, self.is_removed = anatomy, is_removed
        self.gone_mm, self.left_mm = (
            np.add.reduceat(tree.steps_mm * (anatomy.in_liver & side), tree.starts)
            for side in (is_removed, ~is_removed)
        )
        self.all_left_mm = tree.with_descendants(self.left_mm)
        self.leads_to_remnant = self.all_left_mm > tree.with_descendants(self.gone_mm)

    def in_remnant(self) -> np.ndarray:
        """For each point."""
        return ~self.is_removed & (self.anatomy.in_liver | (self.gone_mm == 0)[self.anatomy.tree.branch_of])

    def is_wholly_gone(self, kept: np.ndarray) -> np.ndarray:
        """A branch from a kept vein to the remnant only seems so, since the surgeon cuts along that vein."""
        tree = self.anatomy.tree
        is_vein_gone = (self.left_mm == 0) & ~(tree.with_twigs(kept) & self.leads_to_remnant)
        return (self.gone_mm > 0) & np.where(tree.veins == PORTAL, self.all_left_mm == 0, is_vein_gone)


def _pedicles(course: _Course, parts: tuple[str, ...], spared: np.ndarray) -> np.ndarray:
    """The points of the vessels that the operation itself divides."""
    anatomy, divides = course.anatomy, operation_of(parts).divides
    tree, names, of = anatomy.tree, anatomy.naming.names, anatomy.tree.branch_of
    # A segment's own branch goes with it, also where it leaves the portal vein before its section's does.
    own = branches_of(anatomy, (*divides, *(f"P{part}" for part in parts if part not in HALVES)))
    if set(HALVES) & set(parts):  # Those of the other half of segment 4 stay.
        own &= ~tree.with_twigs(np.isin(names, ("P4", "V4")) & anatomy.begins & course.leads_to_remnant)
    points = (tree.with_twigs(own) & ~spared)[of]
    for name in (name for name in divides if name in MAJORS and NAMES[name] == HEPATIC):
        # A main vein is cut where it enters what is removed, so its upper part may stay.
        if (enters := points & (names == name)[of] & course.is_removed & anatomy.in_liver).any():
            points &= ~tree.with_twigs(names == name)[of] | tree.beyond(enters)
    return points


def territory_of(anatomy: Anatomy, plan: Plan) -> np.ndarray:
    """For each point of the parenchyma, whether the plan asks to divide the portal vessel that feeds it."""
    if PORTAL not in anatomy.served_by:
        return np.zeros(len(anatomy.parenchyma.ml), bool)
    asked = branches_of(anatomy, plan.divide, strictly=True)
    return anatomy.tree.beyond(asked[anatomy.tree.branch_of])[anatomy.served_by[PORTAL]]


def drains(anatomy: Anatomy, part: np.ndarray, among: np.ndarray) -> np.ndarray | None:
    """For each point of the `part`, the nearest hepatic one `among` these, if that is known."""
    tree = anatomy.tree
    among = among & anatomy.serves & (tree.veins == HEPATIC)[tree.branch_of]
    if HEPATIC not in anatomy.served_by or anatomy.naming.missing(HEPATIC):
        return None
    nearest = anatomy.served_by[HEPATIC][part]
    if (lost := ~among[nearest]).any():
        if not (among & anatomy.in_liver).any():  # With no vein of its own, it follows those that it had.
            return nearest
        nearest[lost] = anatomy.nearest_among(among, anatomy.parenchyma.points_mm[part][lost])
    return nearest
