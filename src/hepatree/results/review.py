"""`review.json`: the corrections and plans that were made in the viewer."""

import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from hepatree.anatomy.corrections import Correction
from hepatree.anatomy.plan import Body, Plan, Point, Value
from hepatree.anatomy.territories import Anatomy
from hepatree.errors import InputError, reading
from hepatree.geometry import Volume
from hepatree.results.tree import Graph, fingerprint

REVIEW = "review.json"
MAX_BYTES = 64 * 2**20

type Text = Annotated[str, Field(max_length=120)]


class Masks(Value):
    """The stamps of the label maps that something was made on. It does not depend on one that is None."""

    liver: str | None = None
    segments: str | None = None
    veins: str | None = None
    tumours: str | None = None

    def changed_in(self, now: Masks) -> list[str]:
        return [name for name, stamp in self if stamp not in (None, getattr(now, name))]

    def only(self, *names: str) -> Masks:
        return Masks(**{name: getattr(self, name) for name in names})


def stamp(labels: Volume | None) -> str:
    """The same for the same labels at the same place."""
    if labels is None or not labels.data.any():
        return "empty"
    tight = labels.trim()
    # The offset keeps a header's rounding from deciding between two millimetres.
    place = np.floor(np.array(tight.grid.bounds_mm) + 0.137).astype(int).tolist()
    return hashlib.sha256(f"{fingerprint(tight)} {place}".encode()).hexdigest()


class SavedCorrection(Value):
    description: str
    correction: Correction
    masks: Masks


class SavedPlan(Value):
    """Branches and lesions are kept as places, since corrections change their numbers."""

    name: Text
    plan: Plan = Plan()
    keep_mm: tuple[Point, ...] = ()
    divide_mm: tuple[Point, ...] = ()
    wedge_mm: tuple[Point, ...] = ()
    masks: Masks

    @classmethod
    def of_plan(cls, name: str, plan: Plan, anatomy: Anatomy, masks: Masks) -> SavedPlan:
        names, places = {}, {"wedge_mm": [anatomy.lesions[n - 1].inner_point_mm for n in plan.wedge]}
        for key, vessels in (("keep", plan.keep), ("divide", plan.divide)):
            names[key] = tuple(each for each in vessels if isinstance(each, str))
            places[f"{key}_mm"] = [anatomy.tree.point_of(n - 1) for n in vessels if isinstance(n, int)]
        return cls.of(name=name, plan=plan.model_copy(update=names | {"wedge": ()}), masks=masks, **places)

    def has_all_places_in(self, anatomy: Anatomy) -> bool:
        branches = map(anatomy.tree.branch_at, (*self.keep_mm, *self.divide_mm))
        return None not in (*branches, *map(anatomy.lesion_at, self.wedge_mm))

    def numbered(self, anatomy: Anatomy) -> Plan:
        """Without the branches and lesions that have been deleted."""
        keep, divide = (
            [branch + 1 for branch in map(anatomy.tree.branch_at, places) if branch is not None]
            for places in (self.keep_mm, self.divide_mm)
        )
        wedge = list(filter(None, map(anatomy.lesion_at, self.wedge_mm)))
        return self.plan + Plan.of(keep=keep, divide=divide, wedge=wedge)


class Review(Value):
    schema_version: Literal[1] = 1
    hepatree_version: str = Field(default_factory=lambda: version("hepatree"))
    label: Text | None = None
    body: Body = Body()
    corrections: tuple[SavedCorrection, ...] = ()
    """In the order in which they are applied."""
    plans: tuple[SavedPlan, ...] = ()
    current_plan: int | None = None
    """The index of the one that is drawn, and that an analysis uses."""
    trees: dict[str, Graph] = Field(default_factory=dict)
    """The automatic tree, by the stamp of its veins. Without the scan it would be traced otherwise."""

    @model_validator(mode="after")
    def _has_its_current_plan(self) -> Self:
        if self.current_plan is not None and not 0 <= self.current_plan < len(self.plans):
            raise ValueError("current_plan is none of the plans")
        return self

    def to_json(self) -> bytes:
        return self.model_dump_json().encode()


def read_review(folder: Path) -> Review | None:
    """None also for a user's own file of that name. A damaged one is an error, so that nothing is lost."""
    if not (path := folder / REVIEW).is_file():
        return None
    with reading(path):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over 64 MB, which no review is.")
        table = json.loads(path.read_bytes())
        if "hepatree_version" not in table:
            return None
        if table["schema_version"] != 1:
            raise InputError(f"{path} has format {table['schema_version']}. Upgrade hepatree.")
        return Review.model_validate(table)
