"""What the page can ask for. Each change takes the review as it stands to the next one."""

from dataclasses import dataclass
from itertools import count
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from hepatree.anatomy import corrections
from hepatree.anatomy.operations import HALVES
from hepatree.anatomy.plan import Body, Plan, Plane, Point, Value
from hepatree.anatomy.territories import Anatomy
from hepatree.errors import InputError
from hepatree.export.page.things import Thing
from hepatree.pipeline.analysis import Analysis
from hepatree.pipeline.reviewing import Reviewing
from hepatree.results.review import Review, SavedCorrection, SavedPlan, Text

MAX_PLANS = 12


@dataclass(frozen=True)
class Standing:
    """A case as the page shows it."""

    reviewing: Reviewing
    review: Review
    analysis: Analysis
    things: list[Thing]

    @property
    def anatomy(self) -> Anatomy:
        return self.analysis.anatomy

    @property
    def plan(self) -> Plan:
        """The current one, with today's numbers."""
        at = self.review.current_plan
        return Plan() if at is None else self.review.plans[at].numbered(self.anatomy)

    def thing(self, number: int, *kinds: str) -> Thing:
        if not 0 < number < len(self.things) or self.things[number].kind not in kinds:
            raise InputError(f"Pick a {' or a '.join(kinds)} first.")
        return self.things[number]

    def with_plans(self, plans: list[SavedPlan], current: int | None) -> Review:
        return Review.of(**dict(self.review) | {"plans": plans, "current_plan": current})

    def with_new_plan(self, plan: Plan) -> Review:
        plans = self.review.plans
        if len(plans) >= MAX_PLANS:
            raise InputError(f"A case holds up to {MAX_PLANS} plans. Delete one first.")
        name = next(name for n in count(1) if (name := f"Plan {n}") not in {each.name for each in plans})
        saved = SavedPlan.of_plan(name, plan, self.anatomy, self.reviewing.masks)
        return self.with_plans([*plans, saved], len(plans))

    def with_plan(self, **changes: object) -> Review:
        """The current plan changed. One that cannot be carried out is an error."""
        plan, plans, at = (
            Plan.of(**dict(self.plan) | changes),
            list(self.review.plans),
            self.review.current_plan,
        )
        if plan:
            self.reviewing.resect(self.anatomy, plan, self.analysis.measures.body)
        if at is None:
            return self.with_new_plan(plan)
        if plans[at].masks.changed_in(self.reviewing.masks):
            raise InputError(
                "This plan was made on other masks. Apply it to these first, or start a new one."
            )
        plans[at] = SavedPlan.of_plan(plans[at].name, plan, self.anatomy, self.reviewing.masks)
        return self.with_plans(plans, at)

    def with_correction(
        self, description: str, correction: corrections.Correction, at: int | None = None
    ) -> Review:
        """It comes last, and replaces the one `at` that place. One that cannot be applied is an error."""
        masks = self.reviewing.masks_for(correction)
        others = (each for i, each in enumerate(self.review.corrections) if i != at)
        made = (*others, SavedCorrection(description=description, correction=correction, masks=masks))
        if obstacle := self.reviewing.corrected(made).obstacles[-1]:
            raise InputError(obstacle)
        return self.review.model_copy(update={"corrections": made})


def _toggled[T](items: tuple[T, ...], item: T) -> tuple[T, ...]:
    return tuple(each for each in items if each != item) if item in items else (*items, item)


class ChooseOperation(Value):
    kind: Literal["operation"]
    value: Text

    def apply(self, now: Standing) -> Review:
        """What was kept and divided belonged to the earlier operation."""
        return now.with_plan(segments=self.value, keep=(), divide=())


class ToggleSegment(Value):
    kind: Literal["segment"]
    value: Text | None = None
    thing: int = 0

    def apply(self, now: Standing) -> Review:
        part = self.value or now.thing(self.thing, "structure").structure.removeprefix("segment_")
        parts = now.plan.segments
        if part in HALVES and "4" in parts:
            parts = (*_toggled(parts, "4"), *HALVES)
        return now.with_plan(segments=_toggled(parts, part))


class ToggleVessel(Value):
    kind: Literal["keep", "divide"]
    value: int | Text | None = None
    """As the plan lists it."""
    thing: int = 0

    def apply(self, now: Standing) -> Review:
        vessel = self.value
        if vessel is None:
            now.thing(self.thing, "vessel")
            begun = [each for each in now.analysis.measures.vessels or () if each.name != "IVC"]
            name = next((each.name for each in begun if each.branch == self.thing), "")
            vessel = name if [each.name for each in begun].count(name) == 1 else self.thing
        other = "divide" if self.kind == "keep" else "keep"
        others = tuple(each for each in getattr(now.plan, other) if each != vessel)
        return now.with_plan(**{self.kind: _toggled(getattr(now.plan, self.kind), vessel), other: others})


class ToggleWedge(Value):
    kind: Literal["wedge"]
    thing: int

    def apply(self, now: Standing) -> Review:
        return now.with_plan(wedge=_toggled(now.plan.wedge, int(now.thing(self.thing, "lesion").tag)))


class SetMargin(Value):
    kind: Literal["margin"]
    value: Annotated[float, Field(le=100)]

    def apply(self, now: Standing) -> Review:
        return now.with_plan(margin_mm=self.value)


class SetPlane(Value):
    """Its normal points to the side that is removed."""

    kind: Literal["plane"]
    index: NonNegativeInt | None = None
    """None adds one."""
    centre_mm: Point | None = None
    normal: Point | None = None
    """Without it, the plane at `index` is deleted."""

    def apply(self, now: Standing) -> Review:
        planes, at = list(now.plan.planes), len(now.plan.planes) if self.index is None else self.index
        if self.index is None:
            planes.append(self._first(now.anatomy))
        else:
            planes[at : at + 1] = (
                [Plane.facing(self.centre_mm, self.normal)] if self.centre_mm and self.normal else []
            )
        return now.with_plan(planes=planes)

    @staticmethod
    def _first(anatomy: Anatomy) -> Plane:
        """Sagittal through the liver's middle. It takes the side of the largest lesion, or else the right."""
        centre_mm = anatomy.parenchyma.points_mm.mean(axis=0)
        is_left = bool(anatomy.lesions) and anatomy.lesions[0].centre_mm[0] > centre_mm[0]
        return Plane.facing(centre_mm, (1 if is_left else -1, 0, 0))


class ManagePlans(Value):
    kind: Literal["new_plan", "copy_plan", "show_plan", "delete_plan", "name_plan", "adopt_plan"]
    index: NonNegativeInt = 0
    value: Text = ""

    def apply(self, now: Standing) -> Review:
        if self.kind in ("new_plan", "copy_plan"):
            return now.with_new_plan(
                now.plan if self.kind == "copy_plan" else Plan(margin_mm=now.plan.margin_mm)
            )
        plans, at = list(now.review.plans), self.index
        if at >= len(plans):
            raise InputError("There is no such plan.")
        if self.kind == "delete_plan":
            del plans[at]
            return now.with_plans(plans, min(at, len(plans) - 1) if plans else None)
        changes: dict[str, dict[str, object]] = {
            "name_plan": {"name": self.value.strip() or plans[at].name},
            "adopt_plan": {"masks": now.reviewing.masks},
        }
        if self.kind == "adopt_plan" and not plans[at].has_all_places_in(now.anatomy):
            raise InputError("A branch or lesion of this plan is not in these masks. Start a new plan.")
        plans[at] = plans[at].model_copy(update=changes.get(self.kind))
        return now.with_plans(plans, at)


class SetBody(Value):
    kind: Literal["body"]
    height_cm: float | None = None
    weight_kg: float | None = None
    recipient_weight_kg: float | None = None

    def apply(self, now: Standing) -> Review:
        return now.review.model_copy(update={"body": Body.of(**self.model_dump(exclude={"kind"}))})


class SetLabel(Value):
    kind: Literal["label"]
    value: Text

    def apply(self, now: Standing) -> Review:
        return now.review.model_copy(update={"label": self.value.strip() or None})


class AddLesion(Value):
    kind: Literal["add_lesion"]
    centre_mm: Point
    radius_mm: float

    def apply(self, now: Standing) -> Review:
        ball = corrections.AddLesion.of(at_mm=self.centre_mm, radius_mm=self.radius_mm)
        return now.with_correction(
            f"added a lesion of {2 * ball.radius_mm:.0f} mm{_place(now, ball.at_mm)}", ball
        )


class DeleteLesion(Value):
    kind: Literal["delete_lesion"]
    thing: int

    def apply(self, now: Standing) -> Review:
        lesion = now.anatomy.lesions[int(now.thing(self.thing, "lesion").tag) - 1]
        deletion = corrections.DeleteLesion.of(at_mm=lesion.inner_point_mm)
        described = f"deleted a lesion of {lesion.mask.ml:.1f} ml{_place(now, deletion.at_mm)}"
        return now.with_correction(described, deletion)


class CorrectVessel(Value):
    kind: Literal["rename", "move", "join", "delete_vessel"]
    thing: int
    value: Text = ""
    """The new name, or the new vein."""
    target: int = 0
    """The branch that a piece is joined to."""

    def apply(self, now: Standing) -> Review:
        tree, what = now.anatomy.tree, _vessel(now, self.thing)
        at_mm = tree.point_of(self.thing - 1)
        match self.kind:
            case "rename":
                renaming = corrections.Rename.of(at_mm=at_mm, name=self.value)
                return now.with_correction(f"named {what} {self.value or 'nothing'}", renaming)
            case "move":
                move = corrections.Move.of(at_mm=at_mm, vein=self.value)
                return now.with_correction(f"moved {what} to the {self.value} vein", move)
            case "join":
                described = f"joined {what} to {_vessel(now, self.target)}"
                join = corrections.Join.of(at_mm=at_mm, to_mm=tree.point_of(self.target - 1))
                return now.with_correction(described, join)
        return now.with_correction(f"deleted {what}", corrections.DeleteVessel.of(at_mm=at_mm))


class ManageCorrections(Value):
    kind: Literal["discard_correction", "adopt_correction"]
    index: NonNegativeInt

    def apply(self, now: Standing) -> Review:
        made, at = now.review.corrections, self.index
        if at >= len(made):
            raise InputError("There is no such correction.")
        if self.kind == "adopt_correction":
            return now.with_correction(made[at].description, made[at].correction, at)
        return now.review.model_copy(update={"corrections": made[:at] + made[at + 1 :]})


class Step(Value):
    """Through the history, which the session keeps."""

    kind: Literal["undo", "redo"]


type Change = Annotated[
    ChooseOperation | ToggleSegment | ToggleVessel | ToggleWedge | SetMargin | SetPlane | ManagePlans
    | SetBody | SetLabel | AddLesion | DeleteLesion | CorrectVessel | ManageCorrections | Step,
    Field(discriminator="kind"),
]  # fmt: skip


def _place(now: Standing, point_mm: Point) -> str:
    parenchyma = now.anatomy.parenchyma
    if parenchyma.segments is None:
        return ""
    return f" in segment {parenchyma.segments[parenchyma.nearest(np.array([point_mm]))[0]]}"


def _vessel(now: Standing, thing: int) -> str:
    """In words that stay true when the ids change."""
    now.thing(thing, "vessel")
    branch = now.analysis.graph.branches[thing - 1]
    if branch.name:
        return f"{'the' if now.anatomy.begins[thing - 1] else 'a part of the'} {branch.name}"
    kind = f"{branch.vein} branch" if branch.attached else "loose piece"
    return f"a {kind}{_place(now, branch.points_mm[1])}"
