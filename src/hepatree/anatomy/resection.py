"""What a plan leaves of the liver."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel
from scipy.spatial import KDTree

from hepatree.anatomy.territories import Anatomy
from hepatree.anatomy.tree import CONDUIT_MM
from hepatree.errors import InputError
from hepatree.structures import HEPATIC, PORTAL

_SPARED_MM = 5.0  # A surgeon cuts along a vessel whose wall lies this near the remnant, and keeps it.
_VITAL_SHARE = 0.5  # A vessel that serves this share of the remnant is kept wherever it runs.
_MAJOR_SHARE = 0.1  # This share is enough if most of the vessel's territory lies in the remnant.
_LEAST_ML = 0.1  # A share of less sound liver than this means nothing.


@dataclass(frozen=True)
class Plan:
    segments: tuple[int, ...] = ()
    """The Couinaud segments to remove."""
    divided: tuple[int, ...] = ()
    """The ids of the branches to divide. A portal one takes its territory with it."""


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


def resect(anatomy: Anatomy, plan: Plan) -> Resection:
    _check(anatomy, plan)
    case, tree, parenchyma = anatomy.case, anatomy.tree, anatomy.parenchyma
    divided = np.isin(tree.branch_of + 1, plan.divided)
    remnant = np.ones(len(parenchyma.ml), bool)
    if parenchyma.segments is not None:
        remnant &= ~np.isin(parenchyma.segments, plan.segments)
    if PORTAL in anatomy.served_by:
        remnant &= ~tree.beyond(divided)[anatomy.served_by[PORTAL]]
    cut_off = tree.beyond(divided | _transected(anatomy, remnant))
    lost = {vein: remnant & cut_off[points] for vein, points in anatomy.served_by.items()}
    sound_ml = parenchyma.ml - parenchyma.tumour_ml
    is_whole = sound_ml.sum() > _LEAST_ML and all(each.code != "liver_cut_off" for each in case.findings)

    def ml(points: np.ndarray) -> float:
        return round(max(sound_ml[points].sum(), 0), 1)

    return Resection(
        segments=list(plan.segments),
        divided=list(plan.divided),
        removed_ml=round(parenchyma.ml[~remnant].sum(), 1),
        remnant_ml=ml(remnant),
        remnant_percent=round(100 * sound_ml[remnant].sum() / sound_ml.sum(), 1) if is_whole else None,
        without_inflow_ml=ml(lost[PORTAL]) if PORTAL in lost else None,
        without_drainage_ml=ml(lost[HEPATIC]) if HEPATIC in lost else None,
        intact_ml=ml(remnant & ~lost[PORTAL] & ~lost[HEPATIC]) if len(lost) == 2 else None,
        tumour_left_ml=round(parenchyma.tumour_ml[remnant].sum(), 2) if case.get("tumours") else None,
    )


def _check(anatomy: Anatomy, plan: Plan) -> None:
    if not plan.segments and not plan.divided:
        raise InputError("Say what to resect: segments, an operation, or branches to divide.")
    if plan.segments and anatomy.parenchyma.segments is None:
        raise InputError("To resect segments, give their mask with `segments`, or the scan with `ct`.")
    for number in plan.divided:
        if not 0 < number <= (count := len(anatomy.tree.parents)):
            raise InputError(f"There is no branch {number}. They are numbered 1 to {count}.")
        if not anatomy.has_territory[number - 1]:
            raise InputError(f"Branch {number} is loose or undetermined, so its territory is unknown.")


def _transected(anatomy: Anatomy, remnant: np.ndarray) -> np.ndarray:
    """The points of the tree that lie in what is removed, and that a surgeon would not spare."""
    tree, parenchyma = anatomy.tree, anatomy.parenchyma
    nearest = parenchyma.nearest(tree.points_mm)
    cut = (nearest >= 0) & ~remnant[nearest] & (2 * tree.radii_mm < CONDUIT_MM)
    cut[tree.starts] = False  # A fork belongs to the parent.
    served_ml = anatomy.territories(parenchyma.ml * remnant)
    kept_above = np.where(2 * served_ml > anatomy.territories(parenchyma.ml), _MAJOR_SHARE, _VITAL_SHARE)
    cut &= (served_ml <= kept_above * parenchyma.ml[remnant].sum())[tree.branch_of]
    search = KDTree(parenchyma.points_mm[remnant], balanced_tree=False)
    clearance_mm = search.query(tree.points_mm[cut], distance_upper_bound=CONDUIT_MM + _SPARED_MM)[0]
    cut[cut] = clearance_mm > tree.radii_mm[cut] + _SPARED_MM
    return cut
