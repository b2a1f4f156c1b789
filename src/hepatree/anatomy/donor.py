"""The work-up of a living donor: each graft, how it drains, and what the donor keeps."""

import numpy as np
from pydantic import BaseModel

from hepatree.anatomy.division import branches_of, drains
from hepatree.anatomy.lesions import MAJOR_MM
from hepatree.anatomy.resection import percent_of
from hepatree.anatomy.territories import Anatomy
from hepatree.anatomy.vessels import Vessel, describe_vessels
from hepatree.errors import InputError

GRAFTS = {
    "right liver without the middle vein": ((5, 6, 7, 8), ("RHV",)),
    "right liver with the middle vein": ((5, 6, 7, 8), ("RHV", "MHV")),
    "left liver with the middle vein": ((2, 3, 4), ("MHV", "LHV")),
    "left lateral section": ((2, 3), ("LHV",)),
}
"""The segments of each, and the veins that it drains by."""


class Graft(BaseModel):
    graft: str
    ml: float
    congested_ml: float | None
    uncongested_ml: float | None
    graft_to_recipient_percent: float | None
    """By weight, at 1 g/ml."""
    uncongested_to_recipient_percent: float | None
    donor_remnant_ml: float
    donor_remnant_percent: float | None
    veins_to_reconstruct: list[Vessel] | None
    """The accessory veins of 5 mm or more that drain the graft and are divided."""


def work_up(anatomy: Anatomy, recipient_weight_kg: float) -> list[Graft]:
    tree, segments, grafts = anatomy.tree, anatomy.parenchyma.segments, []
    if segments is None:
        raise InputError(
            "Grafts are made of segments. Give their mask with `segments`, or the scan with `ct`."
        )
    wide = [each for each in describe_vessels(anatomy) or () if each.diameter_mm >= MAJOR_MM]
    for name, (taken, veins) in GRAFTS.items():
        graft, kept = np.isin(segments, taken), branches_of(anatomy, veins)[tree.branch_of]
        drained, nearest = tree.beyond(kept), drains(anatomy, graft, graft[anatomy.place_of] | kept)
        congested = None
        if nearest is not None:
            congested = graft.copy()
            congested[graft] = ~drained[nearest]
        ml, remnant_ml = anatomy.sound_ml(graft), anatomy.sound_ml(~graft)
        free_ml = None if congested is None else anatomy.sound_ml(graft & ~congested)
        grams = None if anatomy.percent(ml) is None else 1000 * recipient_weight_kg
        own = ("IRHV", "V5", "V8") if 5 in taken else ()
        divided = [each for each in wide if each.name in own and not drained[tree.ends[each.branch - 1] - 1]]
        grafts.append(
            Graft(
                graft=name,
                ml=ml,
                congested_ml=None if free_ml is None else round(ml - free_ml, 1),
                uncongested_ml=free_ml,
                graft_to_recipient_percent=percent_of(ml, grams, 2),
                uncongested_to_recipient_percent=percent_of(free_ml, grams, 2),
                donor_remnant_ml=remnant_ml,
                donor_remnant_percent=anatomy.percent(remnant_ml),
                veins_to_reconstruct=None if congested is None else divided,
            )
        )
    return grafts
