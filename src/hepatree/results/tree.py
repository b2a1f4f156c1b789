"""`tree.json`: the tree as a list of branches, with what is measured of each."""

import hashlib
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from hepatree.anatomy.territories import Anatomy
from hepatree.anatomy.tree import Tree
from hepatree.geometry import Volume, sample
from hepatree.structures import LABEL_MAPS, TREES

TREE = "tree.json"
_VEINS = {each.key: each.label for each in LABEL_MAPS["veins"] if each.label in TREES}
_LOOP_MM = 0.1  # A branch whose ends lie nearer than this has no tortuosity.


class Branch(BaseModel):
    """A vessel from one fork to the next. Points run away from the root, and begin at the parent's last."""

    model_config = ConfigDict(allow_inf_nan=False, frozen=True)

    id: int
    vein: str
    parent: int | None
    attached: bool
    generation: int | None
    strahler_order: int
    length_mm: float
    mean_diameter_mm: float
    least_diameter_mm: float
    tortuosity: float | None
    bridged: bool
    segment: int | None = None
    territory_ml: float | None = None
    name: str | None = None
    """Of the vessel that it is a part of."""
    joined: bool = False
    points_mm: list[tuple[float, float, float]]
    radii_mm: list[float]


class Graph(BaseModel):
    schema_version: Literal[1] = 1
    coordinates: Literal["LPS"] = "LPS"
    veins_sha256: str
    """Of the label map that it was traced from."""
    corrected: bool = False
    """Whether a review changed its shape. Then only that review gives it again."""
    branches: list[Branch]
    """Numbered from 1, with every parent before its children."""

    @model_validator(mode="after")
    def _is_a_forest(self) -> Self:
        for number, branch in enumerate(self.branches, start=1):
            has_points = 2 <= len(branch.points_mm) == len(branch.radii_mm)
            if branch.id != number or branch.vein not in _VEINS or not has_points:
                raise ValueError(f"branch {number} has a wrong id or vein, or lacks points or radii")
            if branch.parent is not None and not (
                0 < branch.parent < number and self.branches[branch.parent - 1].vein == branch.vein
            ):
                raise ValueError(f"the parent of branch {number} must be an earlier branch of its vein")
        return self

    def of(self, vein: str) -> list[Branch]:
        return [branch for branch in self.branches if branch.vein == vein]

    def to_tree(self) -> Tree:
        return Tree.of([
            ((b.parent or 0) - 1, _VEINS[b.vein], b.attached, b.bridged, b.joined, b.points_mm, b.radii_mm)
            for b in self.branches
        ])  # fmt: skip


def describe_tree(anatomy: Anatomy) -> Graph:
    tree, segments, branches = anatomy.tree, anatomy.case.get("segments"), []
    territories_ml, veins = anatomy.territories(anatomy.parenchyma.ml), {n: key for key, n in _VEINS.items()}
    labels = sample(segments, tree.points_mm, nearest=True) if segments else np.zeros(0, int)
    for i, span in enumerate(map(slice, tree.starts, tree.ends, strict=True)):
        points, radii = tree.points_mm[span], tree.radii_mm[span]
        crossed = [label for label in labels[span].tolist() if label]
        chord_mm = np.linalg.norm(points[-1] - points[0])
        branches.append(
            Branch(
                id=i + 1,
                vein=veins[tree.veins[i]],
                parent=tree.parents[i] + 1 or None,
                attached=tree.attached[i],
                generation=tree.generations[i] if tree.attached[i] else None,
                strahler_order=tree.strahler_orders[i],
                length_mm=round(tree.lengths_mm[i], 2),
                mean_diameter_mm=tree.diameters_mm[i],
                least_diameter_mm=round(2 * radii.min(), 2),
                tortuosity=round(tree.lengths_mm[i] / chord_mm, 3) if chord_mm > _LOOP_MM else None,
                bridged=tree.bridged[i],
                segment=int(np.bincount(crossed).argmax()) if len(crossed) else None,
                territory_ml=round(territories_ml[i], 2)
                if anatomy.has_territory[i] and tree.veins[i] in anatomy.served_by
                else None,
                name=anatomy.naming.names[i] or None,
                joined=tree.joined[i],
                points_mm=points.tolist(),
                radii_mm=radii.tolist(),
            )
        )
    return Graph(veins_sha256=fingerprint(anatomy.case["veins"]), branches=branches)


def fingerprint(labels: Volume) -> str:
    """The same for the same labels, whatever their axis order or the space round them."""
    if not labels.data.any():
        return hashlib.sha256().hexdigest()
    tight = labels.trim().in_lps_order()
    return hashlib.sha256(
        str(tight.grid.shape).encode() + tight.data.T.astype(np.uint8).tobytes()
    ).hexdigest()
