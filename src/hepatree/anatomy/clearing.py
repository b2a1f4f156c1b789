"""The standard operations that would clear every lesion with a margin. That is geometry, and no advice."""

import numpy as np
from pydantic import BaseModel

from hepatree.anatomy.couinaud import SEGMENTS
from hepatree.anatomy.margins import MARGIN_ERROR_MM, fates
from hepatree.anatomy.operations import OPERATIONS
from hepatree.anatomy.plan import Plan
from hepatree.anatomy.removal import Removal
from hepatree.anatomy.territories import Anatomy


class Clearing(BaseModel):
    operation: str
    segments: list[int]
    remnant_ml: float
    remnant_percent: float | None
    least_margin_mm: float


def clearing_operations(anatomy: Anatomy, margin_mm: float) -> list[Clearing] | None:
    """Largest remnant first. None without lesions or segments."""
    parenchyma, least_mm = anatomy.parenchyma, max(margin_mm - MARGIN_ERROR_MM, 0)
    if parenchyma.segments is None or not anatomy.lesions:
        return None
    # The lattice rules most operations out at once.
    near = np.logical_or.reduce([each.is_within(parenchyma.points_mm, least_mm) for each in anatomy.lesions])
    needed = set(parenchyma.segments[near].tolist())
    standard = [*(each.segments for each in OPERATIONS.values()), *((n,) for n in SEGMENTS if n != 4)]
    found = []
    for segments in dict.fromkeys(tuple(sorted({*each, *needed & {1}})) for each in standard):
        if needed <= set(segments):
            plan = Plan.of(segments=segments)
            removal = Removal(anatomy, plan, np.zeros(len(near), bool))
            margins = [each.margin_mm if each.fate == "removed" else None for each in fates(removal)]
            if all(mm is not None and mm >= least_mm for mm in margins):
                found.append(
                    Clearing(
                        operation=str(plan).lower(),
                        segments=list(segments),
                        remnant_ml=(ml := anatomy.sound_ml(~removal.removed)),
                        remnant_percent=anatomy.percent(ml),
                        least_margin_mm=min(mm or 0 for mm in margins),
                    )
                )
    return sorted(found, key=lambda each: -each.remnant_ml)
