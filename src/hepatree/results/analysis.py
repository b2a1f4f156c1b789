"""`analysis.json`, and the analysis that it is written from."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Literal

from pydantic import BaseModel

from hepatree.anatomy import couinaud
from hepatree.anatomy.clearing import Clearing, clearing_operations
from hepatree.anatomy.donor import Graft, work_up
from hepatree.anatomy.lesions import Lesion, describe_lesions
from hepatree.anatomy.names import PortalVariant
from hepatree.anatomy.plan import Body
from hepatree.anatomy.resection import Outcome, Resection
from hepatree.anatomy.territories import Anatomy
from hepatree.anatomy.tumours import LesionSize
from hepatree.anatomy.vessels import Vessel, describe_vessels
from hepatree.case import Origin
from hepatree.findings import Finding
from hepatree.results.summary import Summary
from hepatree.results.tree import Graph
from hepatree.structures import STRUCTURES, Structure

MEASURES, PLAN_PICTURE = "analysis.json", "resection.png"
PLAN_FILES = ("resection.nii.gz", PLAN_PICTURE)
CORRECTED_FILES = {name: f"{name}-corrected.nii.gz" for name in ("veins", "tumours")}


class TreeMeasures(BaseModel):
    ml: float
    length_mm: float
    branches: int
    attached_percent: float
    territories_ml: dict[int, float]
    """Of each branch that leaves the trunk, and of each large loose piece. They sum to the liver tissue."""


class NamedPlan(BaseModel):
    """A plan of a review."""

    name: str
    resection: Resection | None = None
    """None if it is empty, or not applied."""
    not_applied: str | None = None
    """The reason."""


class Measures(BaseModel):
    """What cannot be known from the masks is None."""

    schema_version: Literal[1] = 1
    hepatree_version: str
    label: str | None = None
    liver_ml: float
    tumour_ml: float | None
    tumour_source: Origin | None = None
    """`model` while they are as `segment` found them, a review aside. Then there may be more."""
    segments_ml: dict[int, float] | None = None
    sections_ml: dict[str, float] | None = None
    hemilivers_ml: dict[str, float] | None = None
    portal: TreeMeasures | None
    hepatic: TreeMeasures | None
    undetermined_ml: float
    cava_ml: float | None = None
    """None if it has no label of its own."""
    vessels: list[Vessel] | None = None
    portal_variant: PortalVariant | None = None
    common_trunk: bool | None = None
    margin_mm: float
    lesions: list[Lesion] | None
    clearing_operations: list[Clearing] | None = None
    body: Body = Body()
    grafts: list[Graft] | None = None
    resection: Resection | None = None
    plans: list[NamedPlan] = []
    corrections: list[str] = []
    """Those of the review that are applied, in words."""
    findings: list[Finding]
    exports: list[str] = []
    mask_files: dict[str, str | None] = {}
    """The SHA-256 of each mask that was written beside this, and of a vessels.nii.gz that it outdates."""
    dicom_masks: dict[str, str] = {}
    """The fingerprint of each label map that the DICOM exports hold."""

    def structures_ml(self) -> dict[str, float]:
        ml = {"liver": self.liver_ml, "undetermined": self.undetermined_ml, "cava": self.cava_ml or 0}
        ml |= {
            "portal": self.portal.ml if self.portal else 0,
            "hepatic": self.hepatic.ml if self.hepatic else 0,
        }
        ml |= {} if self.tumour_ml is None else {"tumours": self.tumour_ml}
        return ml | {f"segment_{number}": each for number, each in (self.segments_ml or {}).items()}


@dataclass(frozen=True)
class AnalysisResult:
    """All that an exporter may draw on, beside the case."""

    anatomy: Anatomy
    graph: Graph
    measures: Measures
    summary: Summary | None
    """Of the `segment` that the case comes from, if it does."""

    @property
    def findings(self) -> list[Finding]:
        """With those of the plan, the gravest first."""
        planned = self.measures.resection.findings if self.measures.resection else ()
        return list(self.anatomy.case.with_findings(*self.measures.findings, *planned).findings)

    @property
    def outcome(self) -> Outcome | None:
        resection = self.measures.resection
        return Outcome(self.anatomy, resection.plan) if resection and resection.plan else None


def measure(
    anatomy: Anatomy,
    graph: Graph,
    margin_mm: float,
    found: Sequence[LesionSize],
    body: Body,
    findings: Sequence[Finding],
) -> Measures:
    """`found` are the lesions as `segment` found them, if the case comes from there."""
    case, tumours = anatomy.case, anatomy.case.get("tumours")
    lesions = describe_lesions(anatomy, margin_mm, found) if tumours else None
    return Measures(
        hepatree_version=version("hepatree"),
        liver_ml=round(case["liver"].ml, 1),
        tumour_ml=round(tumours.ml, 1) if tumours else None,
        **(couinaud.volumes_ml(case["segments"]) if case.get("segments") else {}),
        portal=_tree_measures(anatomy, graph, STRUCTURES["portal"]),
        hepatic=_tree_measures(anatomy, graph, STRUCTURES["hepatic"]),
        undetermined_ml=round(case.mask(STRUCTURES["undetermined"]).ml, 1),
        cava_ml=round(case.mask(STRUCTURES["cava"]).ml, 1) or None,
        margin_mm=margin_mm,
        lesions=lesions,
        vessels=describe_vessels(anatomy),
        portal_variant=anatomy.naming.portal_variant,
        common_trunk=anatomy.naming.common_trunk,
        clearing_operations=clearing_operations(anatomy, margin_mm),
        body=body,
        grafts=work_up(anatomy, body.recipient_weight_kg) if body.recipient_weight_kg else None,
        findings=list(findings),
    )


def _tree_measures(anatomy: Anatomy, graph: Graph, vein: Structure) -> TreeMeasures | None:
    if (attached_percent := anatomy.tree.attached_percent(vein.label)) is None:
        return None
    branches = graph.of(vein.key)
    forks = any(branch.generation for branch in branches)
    first = (b for b in branches if b.generation == 1 or (b.parent is None and not (b.attached and forks)))
    return TreeMeasures(
        ml=round(anatomy.case.mask(vein).ml, 1),
        length_mm=round(sum(branch.length_mm for branch in branches), 1),
        branches=len(branches),
        attached_percent=attached_percent,
        territories_ml={b.id: b.territory_ml for b in first if b.territory_ml is not None},
    )
