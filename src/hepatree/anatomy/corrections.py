"""What a reviewer can correct: lesions, and the vessels' names and connections.

A correction points at a place in LPS millimetres, since every correction may change the numbers.
"""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from hepatree.anatomy.grafting import Grafting
from hepatree.anatomy.names import NAMES
from hepatree.anatomy.plan import Point, Value
from hepatree.anatomy.territories import Anatomy
from hepatree.errors import InputError
from hepatree.geometry import Grid, Volume
from hepatree.structures import STRUCTURES, UNDETERMINED

_TOUCHING_MM = 3.0  # Between walls. A subtree that is moved joins its new vein across no more.
_MOST_RADIUS_MM = 120.0


class DeleteLesion(Value):
    kind: Literal["delete_lesion"] = "delete_lesion"
    at_mm: Point

    def apply(self, anatomy: Anatomy) -> Anatomy:
        if (number := anatomy.lesion_at(self.at_mm)) is None:
            raise InputError("There is no lesion at that place.")
        tumours = anatomy.case["tumours"]
        lesion = anatomy.lesions[number - 1].mask.trim().reorder_like(tumours.grid).uncrop(tumours.grid)
        return _with_labels(anatomy, "tumours", tumours.with_data(tumours.data * ~lesion.data))


class AddLesion(Value):
    """A ball, as far as it lies in the liver."""

    kind: Literal["add_lesion"] = "add_lesion"
    at_mm: Point
    radius_mm: Annotated[float, Field(gt=0, le=_MOST_RADIUS_MM)]

    def apply(self, anatomy: Anatomy) -> Anatomy:
        liver, centre = anatomy.case["liver"], np.array(self.at_mm)
        box = liver.grid.box_covering(Grid.upright(centre - self.radius_mm, centre + self.radius_mm, 1))
        near = anatomy.tissue.crop(box)
        ball = np.zeros(near.grid.shape, bool)
        ball.T[near.data.T] = np.linalg.norm(near.points_mm() - centre, axis=1) <= self.radius_mm
        if not ball.any():
            raise InputError("The lesion must hold some of the liver. Start inside it, and drag farther.")
        tumours = anatomy.case.get("tumours")
        data = tumours.data.copy("F") if tumours else np.zeros(liver.grid.shape, np.uint8, "F")
        data[box] |= ball
        return _with_labels(anatomy, "tumours", liver.with_data(data))


class _OfVessel(Value):
    at_mm: Point
    """A point of the branch's centreline."""

    def branch(self, anatomy: Anatomy) -> int:
        if (branch := anatomy.tree.branch_at(self.at_mm)) is None:
            raise InputError("There is no vessel at that place.")
        return branch

    def removable_branch(self, anatomy: Anatomy) -> int:
        if anatomy.is_root[branch := self.branch(anatomy)] or anatomy.is_trunk[branch]:
            raise InputError("That is a vein's trunk, on which all of it hangs. Pick one of its branches.")
        return branch


class Rename(_OfVessel):
    """The vessel that begins with this branch. The other names follow."""

    kind: Literal["rename"] = "rename"
    name: str
    """Or empty, for none."""

    def apply(self, anatomy: Anatomy) -> Anatomy:
        branch = self.branch(anatomy)
        if not anatomy.naming.is_attempted:
            raise InputError("Vessels have names only in a whole liver with its segments.")
        if self.name and NAMES.get(self.name) != anatomy.tree.veins[branch]:
            raise InputError(f"{self.name} is no name of this vein. Move the vessel to the other one first.")
        return replace(anatomy, given_names=(*anatomy.given_names, (self.at_mm, self.name)))


class Move(_OfVessel):
    """The subtree goes to another vein, and joins it if they touch."""

    kind: Literal["move"] = "move"
    vein: Literal["portal", "hepatic"]

    def apply(self, anatomy: Anatomy) -> Anatomy:
        tree, branch, vein = anatomy.tree, self.removable_branch(anatomy), STRUCTURES[self.vein].label
        grafting, piece = Grafting(tree), tree.part_of(branch)[tree.branch_of]
        grafting.detach(branch, vein)
        if (others := grafting.attached & (grafting.veins == vein)).any():
            point, stem, gap_mm = grafting.nearest(piece, others)
            if gap_mm <= _TOUCHING_MM:
                grafting.join(piece, point, stem)
        return replace(_relabelled(anatomy, branch, vein), tree=grafting.to_tree())


class Join(_OfVessel):
    """The loose piece hangs on another branch, where the two come nearest."""

    kind: Literal["join"] = "join"
    to_mm: Point

    def apply(self, anatomy: Anatomy) -> Anatomy:
        tree, stem = anatomy.tree, anatomy.tree.branch_at(self.to_mm)
        root = tree.way_to(self.branch(anatomy))[0]
        if tree.attached[root]:
            raise InputError("Only a loose piece can be joined.")
        if stem is None or tree.part_of(root)[stem] or tree.veins[stem] == UNDETERMINED:
            raise InputError("Pick the portal or hepatic vessel that the piece continues.")
        grafting, piece = Grafting(tree), tree.part_of(root)[tree.branch_of]
        grafting.join(piece, *grafting.nearest(piece, tree.branch_of == stem)[:2])
        return replace(_relabelled(anatomy, root, tree.veins[stem]), tree=grafting.to_tree())


class DeleteVessel(_OfVessel):
    """With its subtree."""

    kind: Literal["delete_vessel"] = "delete_vessel"

    def apply(self, anatomy: Anatomy) -> Anatomy:
        tree, branch = anatomy.tree, self.removable_branch(anatomy)
        grafting = Grafting(tree)
        grafting.kept &= ~tree.part_of(branch)[tree.branch_of]
        return replace(_relabelled(anatomy, branch, 0), tree=grafting.to_tree())


type Correction = Annotated[
    DeleteLesion | AddLesion | Rename | Move | Join | DeleteVessel, Field(discriminator="kind")
]


def _relabelled(anatomy: Anatomy, branch: int, label: int) -> Anatomy:
    """The voxels of the branch's part of the tree get this label."""
    tree, veins = anatomy.tree, anatomy.case["veins"]
    if (vein := tree.veins[branch]) == label:
        return anatomy
    own, data = veins.with_data((veins.data == vein) & ~anatomy.cava.data), veins.data.copy("F")
    data.T[own.data.T] = np.where(tree.part_of(branch)[tree.owners(vein, own.points_mm())], label, vein)
    return _with_labels(anatomy, "veins", veins.with_data(data))


def _with_labels(anatomy: Anatomy, name: str, labels: Volume) -> Anatomy:
    return replace(anatomy, case=anatomy.case.with_map(name, labels, anatomy.case.origin(name) or "given"))
