"""What becomes of each lesion, and how far it lies from the cut."""

from itertools import product
from typing import Literal

import numpy as np
from pydantic import BaseModel

from hepatree.anatomy.removal import Removal
from hepatree.geometry import sample

MARGIN_ERROR_MM = 0.5  # Margins are known no better.
_NEAREST_CELLS = 3  # The cut is searched closely round so many cells of the lattice.
_AROUND_MM = np.array(list(product(np.linspace(-2.8, 2.8, 9), repeat=3)))


type Kind = Literal["removed", "cut through", "left"]


class Fate(BaseModel):
    id: int
    fate: Kind
    left_ml: float
    margin_mm: float | None
    """From its surface to the cut. None if there is no cut."""


def fates(removal: Removal) -> list[Fate]:
    anatomy, found = removal.anatomy, []
    border = removal.border.data[anatomy.parenchyma.lattice.data > 0]
    for number, lesion in enumerate(anatomy.lesions, start=1):
        left = float(np.mean(~removal.removes(lesion.points_mm)))
        margin_mm: float | None = 0.0
        if left in (0, 1):
            across = anatomy.parenchyma.points_mm[border & (removal.removed == bool(left))]
            nearest = across[np.argsort(lesion.rough_distances_mm(across), kind="stable")[:_NEAREST_CELLS]]
            around = (nearest[:, None] + _AROUND_MM).reshape(-1, 3)
            is_across = (removal.removes(around) == bool(left)) & (
                sample(anatomy.tissue, around, nearest=True) > 0
            )
            distances_mm = lesion.distances_mm(np.vstack([nearest, around[is_across]]))
            margin_mm = round(float(distances_mm.min()), 1) if len(distances_mm) else None
        fate: Kind = "removed" if left == 0 else "left" if left == 1 else "cut through"
        found.append(Fate(id=number, fate=fate, left_ml=round(left * lesion.mask.ml, 2), margin_mm=margin_mm))
    return found
