"""From a traced case to its analysis, with the corrections and plans of a review."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from hepatree.anatomy.corrections import AddLesion, Correction, DeleteLesion
from hepatree.anatomy.plan import Body, Plan
from hepatree.anatomy.resection import resect
from hepatree.anatomy.territories import Anatomy
from hepatree.anatomy.tumours import LesionSize
from hepatree.case import Case
from hepatree.errors import InputError
from hepatree.findings import Finding
from hepatree.pipeline import quality
from hepatree.pipeline.analysis import Analysis
from hepatree.results.analysis import Measures, NamedPlan, measure
from hepatree.results.review import REVIEW, Masks, Review, SavedCorrection, SavedPlan, stamp
from hepatree.results.summary import Summary
from hepatree.results.tree import Graph, describe_tree
from hepatree.structures import ANATOMY_MAPS


def masks_of(case: Case) -> Masks:
    return Masks(**{name: stamp(case.get(name)) for name in ANATOMY_MAPS})


class Corrected(NamedTuple):
    anatomy: Anatomy
    graph: Graph
    obstacles: tuple[str | None, ...]
    """For each correction, why it is not applied."""


class Reviewing:
    """A case as it was found. It remembers its latest analyses, so a change redoes only its own part."""

    def __init__(
        self, automatic: Anatomy, summary: Summary | None, found: Sequence[LesionSize] | None
    ) -> None:
        """`found` are the lesions as `segment` found them, if the case comes from there."""
        self.automatic, self.summary, self._found = automatic, summary, found
        self.corrected = lru_cache(3)(self._correct)
        self.resect = lru_cache(48)(resect)
        self._measures = lru_cache(3)(self._measure)

    @cached_property
    def masks(self) -> Masks:
        return masks_of(self.automatic.case)

    @cached_property
    def graph(self) -> Graph:
        """Of the automatic tree."""
        return self.corrected(()).graph

    def masks_for(self, correction: Correction) -> Masks:
        is_of_lesion = isinstance(correction, AddLesion | DeleteLesion)
        return self.masks.only("liver", "tumours") if is_of_lesion else self.masks.only("veins")

    def analysis(
        self, review: Review | None, margin_mm: float | None = None, body: Body | None = None
    ) -> Analysis:
        """A margin that is given replaces the current plan's, and so does each figure of the body."""
        saved = review or Review()
        anatomy, graph, obstacles = self.corrected(saved.corrections)
        body = Body.of(**dict(saved.body) | (body or Body()).model_dump(exclude_none=True))
        plans = [self._plan(each, anatomy, body) for each in saved.plans]
        at, resection = saved.current_plan, None
        if margin_mm is None:
            margin_mm = (Plan() if at is None else saved.plans[at].plan).margin_mm
        if at is not None and (left := plans[at].resection) and left.plan:
            left = self.resect(anatomy, left.plan + Plan(margin_mm=margin_mm), body)
            note = Finding.of("plan_applied", f'This is the plan "{plans[at].name}" of {REVIEW}.')
            resection = left.model_copy(update={"findings": [*left.findings, note]})
        measures = self._measures(saved.corrections, margin_mm, body)
        applied = [
            each.description for each, why in zip(saved.corrections, obstacles, strict=True) if not why
        ]
        findings = anatomy.case.with_findings(
            *measures.findings, *_findings(applied, obstacles, plans)
        ).findings
        changes = {"label": saved.label, "corrections": applied, "plans": plans, "resection": resection}
        measures = measures.model_copy(update=changes | {"findings": list(findings)})
        return Analysis(anatomy, graph, measures, self.summary, self.automatic.case, review)

    def _correct(self, corrections: tuple[SavedCorrection, ...]) -> Corrected:
        anatomy, obstacles = self.automatic, list[str | None]()
        for saved in corrections:
            try:
                self._check_masks(saved.masks)
                anatomy = saved.correction.apply(anatomy)
                obstacles.append(None)
            except InputError as error:
                obstacles.append(str(error))
        case = anatomy.case.with_findings(*quality.of_tree(anatomy.tree))
        anatomy = replace(anatomy, case=case)
        graph = describe_tree(anatomy)
        graph.corrected = anatomy.tree is not self.automatic.tree
        return Corrected(anatomy, graph, tuple(obstacles))

    def _measure(self, corrections: tuple[SavedCorrection, ...], margin_mm: float, body: Body) -> Measures:
        anatomy, graph, _ = self.corrected(corrections)
        measures = measure(
            anatomy, graph, margin_mm, self._found or (), body, list(quality.of_names(anatomy))
        )
        if anatomy.case.get("tumours"):
            is_changed = anatomy.case["tumours"] is not self.automatic.case.get("tumours")
            lesions = self.automatic.lesions if is_changed else anatomy.lesions
            places = {(each.ml, each.centre_mm) for each in self._found or () if each.confidence is not None}
            is_found = self._found is not None and len(self._found) == len(lesions)
            is_found = is_found and {each.ml_and_centre for each in lesions} == places
            measures.tumour_source = "model" if is_found else "given"
        return measures

    def _plan(self, saved: SavedPlan, anatomy: Anatomy, body: Body) -> NamedPlan:
        try:
            self._check_masks(saved.masks)
            plan = saved.numbered(anatomy)
            return NamedPlan(name=saved.name, resection=self.resect(anatomy, plan, body) if plan else None)
        except InputError as error:
            return NamedPlan(name=saved.name, not_applied=str(error))

    def _check_masks(self, made_on: Masks) -> None:
        if changed := made_on.changed_in(self.masks):
            raise InputError(f"It was made on another mask of the {' and the '.join(changed)}.")


def _findings(applied: list[str], obstacles: Sequence[str | None], plans: list[NamedPlan]) -> list[Finding]:
    found = []
    if applied:
        found.append(Finding.of("corrections_applied", f"{REVIEW} corrects this case: {'; '.join(applied)}."))
    if reasons := list(filter(None, obstacles)):
        seen = (
            f"{len(reasons)} of the {len(obstacles)} corrections in {REVIEW} cannot be applied. {reasons[0]}"
        )
        found.append(Finding.of("corrections_not_applied", seen))
    if stale := [
        f'The plan "{plan.name}" is not applied. {plan.not_applied}' for plan in plans if plan.not_applied
    ]:
        found.append(Finding.of("plan_not_applied", " ".join(stale)))
    return found
