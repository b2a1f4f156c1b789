"""The anatomy of one liver, and its files."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from hepatree.anatomy import couinaud
from hepatree.anatomy.graph import VEINS, Graph, Vein
from hepatree.anatomy.lesions import Lesion, describe_lesions
from hepatree.anatomy.resection import Resection, parse_segments, resect
from hepatree.anatomy.territories import Parenchyma, Supply
from hepatree.errors import InputError
from hepatree.findings import Finding
from hepatree.geometry import Grid, Volume, sample
from hepatree.io.atomic import staged
from hepatree.io.nifti import write_nifti
from hepatree.io.scan import Scan
from hepatree.pipeline import findings
from hepatree.pipeline.exporting import export_files
from hepatree.pipeline.exports import (
    MEASURES,
    NEED_DICOM,
    analysis_files,
    parse_exports,
    with_earlier_exports,
)
from hepatree.pipeline.summary import Summary

VEINS_FILE = "veins.nii.gz"


class TreeMeasures(BaseModel):
    ml: float
    length_mm: float
    branches: int
    attached_percent: float
    """Of the length."""
    territories_ml: dict[int, float]
    """Of each branch that leaves the trunk, and of each large loose piece. They sum to the liver."""


class Measures(BaseModel):
    """The contents of analysis.json. What cannot be known from the masks is None."""

    schema_version: Literal[1] = 1
    hepatree_version: str
    liver_ml: float
    tumour_ml: float | None
    segments_ml: dict[int, float] | None
    sections_ml: dict[str, float] | None
    hemilivers_ml: dict[str, float] | None
    portal: TreeMeasures | None
    hepatic: TreeMeasures | None
    undetermined_ml: float
    margin_mm: float
    lesions: list[Lesion] | None
    resection: Resection | None = None
    findings: list[Finding]
    exports: list[str] = []


@dataclass(frozen=True)
class Masks:
    """All on one grid. The liver takes in its vessels and tumours."""

    liver: Volume
    veins: Volume
    segments: Volume | None
    tumour: Volume | None
    split_on: Grid | None = None
    """The input's whole grid, if the veins were told apart here and so are a result too."""

    def vein(self, vein: Vein) -> Volume:
        return self.veins.with_data(self.veins.data == VEINS[vein])

    def surfaces(self) -> dict[str, Volume]:
        tumours = {"tumours": self.tumour} if self.tumour else {}
        return {"liver": self.liver, **{name: self.vein(name) for name in VEINS}, **tumours}


class Origin(NamedTuple):
    """Where the masks come from, as far as that is known."""

    scan: Scan | None = None
    summary: Summary | None = None
    is_edited: bool = False
    """Whether they may have been changed since `segment` made them."""

    @property
    def has_dicom(self) -> bool:
        return bool(self.scan and self.scan.series)


class Analysis:
    """Trees, territories and lesions. `hepatree.analyze` and `Segmentation.analyze` make one."""

    def __init__(
        self, masks: Masks, graph: Graph, margin_mm: float, known: Sequence[Finding], origin: Origin
    ) -> None:
        if not 0 <= margin_mm < np.inf:
            raise InputError(f"The margin must be 0 mm or more, not {margin_mm}.")
        self.masks, self.graph, self.origin = masks, graph, origin
        self._parenchyma = Parenchyma.of(masks.liver, masks.segments, masks.tumour)
        both: tuple[Vein, ...] = ("portal", "hepatic")
        self._supplies = {vein: Supply(graph.of(vein), self._parenchyma) for vein in both if graph.of(vein)}
        self._place_branches()

        segments_ml = couinaud.volumes_ml(masks.segments) if masks.segments else None
        trees = {vein: self._tree_measures(vein) for vein in both}
        flaws = (findings.broken_tree(vein, m.attached_percent if m else None) for vein, m in trees.items())
        lesions = describe_lesions(masks.tumour, self._parenchyma, graph, margin_mm) if masks.tumour else None
        self.measures = Measures(
            hepatree_version=version("hepatree"),
            liver_ml=round(masks.liver.ml, 1),
            tumour_ml=round(masks.tumour.ml, 1) if masks.tumour else None,
            segments_ml=segments_ml,
            sections_ml=couinaud.grouped_ml(segments_ml, couinaud.SECTIONS) if segments_ml else None,
            hemilivers_ml=couinaud.grouped_ml(segments_ml, couinaud.HEMILIVERS) if segments_ml else None,
            portal=trees["portal"],
            hepatic=trees["hepatic"],
            undetermined_ml=round(self.masks.vein("undetermined").ml, 1),
            margin_mm=margin_mm,
            lesions=lesions,
            findings=[*known, *filter(None, flaws)],
        )

    def resect(self, segments: str | Iterable[str | int] = (), divide: Iterable[int] = ()) -> Resection:
        """What is left without these segments or this operation, once these branches are divided."""
        left = resect(
            self._parenchyma, self.graph, self._supplies, parse_segments(segments), sorted(set(divide))
        )
        if any(finding.code == "liver_cut_off" for finding in self.measures.findings):
            left.remnant_percent = None
        if self.masks.tumour is None:
            left.tumour_left_ml = None
        return left

    def exports(self, export: str | Iterable[str], kept: Iterable[str] = ()) -> dict[str, bytes]:
        """The contents of each file of these exports, and of analysis.json, which also lists those `kept`."""
        asked = parse_exports(export, self.origin.has_dicom)
        measures = self.measures.model_copy(update={"exports": [*asked, *kept]})
        return export_files(self, asked) | {MEASURES: (measures.model_dump_json(indent=2) + "\n").encode()}

    def save(
        self, folder: str | os.PathLike[str], *, export: str | Iterable[str] = (), overwrite: bool = False
    ) -> None:
        """Write `analysis.json` and the exports: all of them or none.

        Exports that an earlier analysis left in the folder are made anew, so that branch numbers agree.
        Without the DICOM, its exports stay as they are.
        """
        known = with_earlier_exports(parse_exports(export, self.origin.has_dicom), Path(folder))
        kept = [name for name in known if name in NEED_DICOM and not self.origin.has_dicom]
        asked, grid = [name for name in known if name not in kept], self.masks.split_on
        with staged(Path(folder), [*[VEINS_FILE] * bool(grid), *analysis_files(asked)], overwrite) as stage:
            if grid:
                write_nifti(self.masks.veins.reorder_like(grid).uncrop(grid), stage / VEINS_FILE)
            for name, content in self.exports(asked, kept).items():
                (stage / name).write_bytes(content)

    def _place_branches(self) -> None:
        """Give each branch the segment that holds most of it, and its territory."""
        for branch in self.graph.branches:
            branch.segment = branch.territory_ml = None
            if self.masks.segments:
                labels = sample(self.masks.segments, np.array(branch.points_mm), nearest=True)
                branch.segment = int(np.bincount(labels[labels > 0]).argmax()) if labels.any() else None
        for supply in self._supplies.values():
            territories = supply.territories(self._parenchyma.ml).tolist()
            for branch, ml, counted in zip(supply.branches, territories, supply.counted, strict=True):
                branch.territory_ml = round(ml, 2) if counted else None

    def _tree_measures(self, vein: Vein) -> TreeMeasures | None:
        if not (branches := self.graph.of(vein)):
            return None
        length = sum(branch.length_mm for branch in branches)
        attached = sum(branch.length_mm for branch in branches if branch.attached)
        has_forks = any(branch.generation for branch in branches)
        first = [
            b for b in branches if b.generation == 1 or (b.parent is None and not (b.attached and has_forks))
        ]
        return TreeMeasures(
            ml=round(self.masks.vein(vein).ml, 1),
            length_mm=round(length, 1),
            branches=len(branches),
            attached_percent=round(100 * attached / max(length, 1e-6), 1),
            territories_ml={b.id: b.territory_ml for b in first if b.territory_ml is not None},
        )
