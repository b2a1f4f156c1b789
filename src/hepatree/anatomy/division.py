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
    tree, names, plan = anatomy.tree, anatomy.naming.names, removal.plan
    operation, of = operation_of(plan.segments), tree.branch_of
    asked, wished = (branches_of(anatomy, vessels, strictly=True) for vessels in (plan.divide, plan.keep))
    if (wished & (dropped := tree.beyond(asked[of])[tree.starts])).any():
        raise InputError("The plan keeps a vessel that it divides, or that hangs on one that it divides.")

    def with_stems(branches: np.ndarray) -> np.ndarray:
        return tree.with_descendants(branches * 1) > 0

    def amount(points: np.ndarray) -> np.ndarray:
        return np.add.reduceat(tree.steps_mm * points, tree.starts)

    is_trunk = np.isin(names, TRUNKS) | ((tree.generations == 0) & (names == ""))
    kept = (branches_of(anatomy, operation.keeps) | wished) & ~dropped
    caudate = (names == "P1") & ("1" not in plan.segments)
    spared = with_stems(kept | caudate) | is_trunk
    is_removed = removal.removes(tree.points_mm)
    gone_mm, left_mm = (amount(anatomy.in_liver & side) for side in (is_removed, ~is_removed))
    all_gone_mm, all_left_mm = map(tree.with_descendants, (gone_mm, left_mm))

    # The operation's own vessels. Where a spared one leaves one of them, the cut moves past it.
    own = branches_of(anatomy, operation.divides)
    if set(HALVES) & set(plan.segments):
        own &= ~tree.beyond(
            (np.isin(names, ("P4", "V4")) & (all_gone_mm < all_left_mm) & anatomy.begins)[of]
        )[tree.starts]
    own = tree.beyond(own[of])[tree.starts] & ~spared & ~tree.beyond((wished | caudate)[of])[tree.starts]
    pedicles = own[of]
    for name in (name for name in operation.divides if name in MAJORS and NAMES[name] == HEPATIC):
        # A main vein is cut where it enters what is removed, so its upper part may stay.
        if (enters := (own & (names == name))[of] & is_removed & anatomy.in_liver).any():
            pedicles = pedicles & ~(tree.beyond((names == name)[of]) & ~tree.beyond(enters))

    # A branch that lies wholly in what is removed goes too. One that leads from a kept vein to the remnant
    # only seems to lie there, since the surgeon cuts along that vein.
    leads_back = tree.beyond(kept[of])[tree.starts] & (all_left_mm > all_gone_mm)
    is_wholly_gone = (gone_mm > 0) & np.where(
        tree.veins == PORTAL, all_left_mm == 0, (left_mm == 0) & ~leads_back
    )
    planned = pedicles | asked[of] | (is_wholly_gone & ~spared)[of]
    carved = removal.carves(tree.points_mm) & ~anatomy.in_cava & ~(with_stems(wished) | is_trunk)[of]
    cut_off = tree.beyond(planned | carved)

    # What a variant hangs on the operation's pedicle, though its segment stays, is starved as by a wedge.
    stays = [f"P{n}" for n in range(2, 9) if n not in operation.segments]
    strays = np.isin(names, stays)[of] & tree.beyond(pedicles)
    starved = tree.beyond(strays) | (tree.beyond(carved) & ~tree.beyond(pedicles))

    is_cut = np.add.reduceat(cut_off * 1, tree.starts) > 0
    is_first = is_cut & ~(cut_off[tree.ends[tree.parents] - 1] & (tree.parents >= 0))
    listed = _spelled_out(anatomy, (*operation.divides, *(v for v in plan.divide if isinstance(v, str))))
    divided = {*names[is_first], *(name for name in listed if is_cut[names == name].any())}
    divided -= {*names[wished]} - {*names[is_first & ~wished]}
    intact = {name for name in (*MAJORS, *names[kept]) if not is_cut[names == name].all()} - divided
    return Division(
        (~is_removed & (anatomy.in_liver | (gone_mm == 0)[of])) | (kept[of] & ~cut_off),
        cut_off,
        starved,
        kept_vessels=[name for name in NAMES if name in intact],
        divided_vessels=[name for name in NAMES if name in divided],
    )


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
