"""The vessel trees as branches between forks. `Graph` is also the form of tree.json."""

import hashlib
from collections import defaultdict
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from hepatree.anatomy.bridges import Contrast, find_bridges
from hepatree.anatomy.centreline import Forest, trace
from hepatree.anatomy.lumen import Lumen
from hepatree.geometry import Volume
from hepatree.structures import HEPATIC, PORTAL, UNDETERMINED

Vein = Literal["portal", "hepatic", "undetermined"]
VEINS: dict[Vein, int] = {"portal": PORTAL, "hepatic": HEPATIC, "undetermined": UNDETERMINED}

CONDUIT_MM = 16.0
"""A vessel this wide, such as the vena cava, passes blood on and has no territory of its own."""
_TRUNK_SHARE = 0.9
"""The trunk goes on past a fork if this share of the tree lies beyond."""


class Branch(BaseModel):
    """A vessel from one fork to the next. Points run away from the root, and begin at the parent's last."""

    model_config = ConfigDict(allow_inf_nan=False)

    id: int
    vein: Vein
    parent: int | None
    attached: bool
    """Whether it hangs on its tree's root, and not in a loose piece."""
    generation: int | None
    """0 for the trunk, 1 for what leaves it, and 1 more at every further fork."""
    strahler_order: int
    length_mm: float
    mean_diameter_mm: float
    least_diameter_mm: float
    tortuosity: float | None
    """Its length over the distance between its ends."""
    bridged: bool
    segment: int | None = None
    territory_ml: float | None = None
    """The liver that it and its descendants feed or drain."""
    points_mm: list[tuple[float, float, float]]
    radii_mm: list[float]


class Graph(BaseModel):
    schema_version: Literal[1] = 1
    coordinates: Literal["LPS"] = "LPS"
    veins_sha256: str
    """Of the mask that it was traced from."""
    branches: list[Branch]
    """Numbered from 1, with every parent before its children."""

    @model_validator(mode="after")
    def _is_a_forest(self) -> Self:
        for number, branch in enumerate(self.branches, start=1):
            if branch.id != number or not 2 <= len(branch.points_mm) == len(branch.radii_mm):
                raise ValueError(f"branch {number} has a wrong id, or lacks points or radii")
            if branch.parent is not None and not (
                0 < branch.parent < number and self.branches[branch.parent - 1].vein == branch.vein
            ):
                raise ValueError(f"the parent of branch {number} must be an earlier branch of its vein")
        return self

    def of(self, vein: Vein) -> list[Branch]:
        return [branch for branch in self.branches if branch.vein == vein]


def fingerprint(veins: Volume) -> str:
    """The same for the same labels, whatever their axis order or the space round them."""
    if not veins.data.any():
        return hashlib.sha256().hexdigest()
    tight = veins.trim().in_lps_order()
    return hashlib.sha256(
        str(tight.grid.shape).encode() + tight.data.T.astype(np.uint8).tobytes()
    ).hexdigest()


def trace_veins(veins: Volume, contrast: Contrast | None, depth: Volume | None = None) -> Graph:
    """Without a scan, the only gaps that are bridged are those that another vein's label makes."""
    contrast = contrast or Contrast(veins.with_data(np.uint8(100) * (veins.data != 0)), 20)
    branches: list[Branch] = []
    for name, label in VEINS.items():
        if (mask := veins.data == label).any():
            lumen = Lumen.of(veins.with_data(mask), depth)
            branches += _branches(trace(lumen, label, find_bridges(lumen, contrast)), name, len(branches) + 1)
    return Graph(veins_sha256=fingerprint(veins), branches=branches)


def _branches(forest: Forest, vein: Vein, first_id: int) -> list[Branch]:
    children: list[list[int]] = [[] for _ in forest.parents]
    for point, above in enumerate(forest.parents.tolist()):
        if above >= 0:
            children[above].append(point)
    branches: list[Branch] = []
    for root in np.flatnonzero(forest.parents < 0).tolist():
        # Breadth first, so that the trunks have the lowest numbers.
        waiting: list[tuple[list[int], Branch | None]] = [([root, child], None) for child in children[root]]
        for run, parent in waiting:
            while len(children[run[-1]]) == 1:
                run.append(children[run[-1]][0])
            attached = root == 0 and vein != "undetermined"
            branches.append(_measured(forest, run, first_id + len(branches), vein, parent, attached))
            waiting += [([run[-1], child], branches[-1]) for child in children[run[-1]]]

    _rank(branches)
    return branches


def _rank(branches: list[Branch]) -> None:
    """Set each branch's Strahler order from the tips up, and its generation from the root down."""
    orders: dict[int | None, list[int]] = {}
    beyond_mm: dict[int | None, float] = defaultdict(float)
    for branch in reversed(branches):
        below = orders.get(branch.id, [1])
        branch.strahler_order = max(below) + (below.count(max(below)) > 1)
        orders.setdefault(branch.parent, []).append(branch.strahler_order)
        beyond_mm[branch.parent] += beyond_mm[branch.id] + branch.length_mm

    attached = [branch for branch in branches if branch.attached]
    whole_mm = sum(branch.length_mm for branch in attached)
    generations: dict[int | None, int] = {None: 0}
    for branch in attached:
        is_cava = branch.vein == "hepatic" and branch.mean_diameter_mm >= CONDUIT_MM
        is_main = beyond_mm[branch.id] + branch.length_mm >= _TRUNK_SHARE * whole_mm
        above = generations[branch.parent]
        branch.generation = generations[branch.id] = 0 if not above and (is_cava or is_main) else above + 1


def _measured(
    forest: Forest, run: list[int], number: int, vein: Vein, parent: Branch | None, attached: bool
) -> Branch:
    points, radii = forest.points_mm[run], forest.radii_mm[run]
    radii[0] = radii[1]  # The fork itself has the parent's radius.
    length = float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())
    chord = float(np.linalg.norm(points[-1] - points[0]))
    return Branch(
        id=number,
        vein=vein,
        parent=parent.id if parent else None,
        attached=attached,
        generation=None,
        strahler_order=1,
        length_mm=round(length, 2),
        mean_diameter_mm=round(2 * radii.mean(), 2),
        least_diameter_mm=round(2 * radii.min(), 2),
        tortuosity=round(length / chord, 3) if chord > 0.1 else None,
        bridged=bool(forest.bridged[run[1:]].any()),
        points_mm=points.round(2).tolist(),
        radii_mm=radii.round(2).tolist(),
    )
