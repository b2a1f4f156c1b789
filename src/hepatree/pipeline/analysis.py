"""The anatomy of one liver, as Python callers get it."""

import hashlib
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from hepatree.anatomy.plan import Plan, Side, Words
from hepatree.anatomy.resection import Resection, resect
from hepatree.case import Case
from hepatree.errors import InputError
from hepatree.export.preview import draw_plan
from hepatree.export.registry import (
    EXPORTERS,
    analysis_files,
    export_files,
    parse_exports,
    with_earlier_exports,
)
from hepatree.geometry import Volume
from hepatree.io.atomic import staged
from hepatree.io.cases import find_volume
from hepatree.io.nifti import stem
from hepatree.results.analysis import (
    CORRECTED_FILES,
    MEASURES,
    PLAN_FILES,
    PLAN_PICTURE,
    AnalysisResult,
    Measures,
)
from hepatree.results.folder import writing
from hepatree.results.plans import PlaneSource, make_plan
from hepatree.results.records import (
    analysis_masks,
    earlier_record,
    file_hash,
    stored_measures,
    to_json,
    unchanged_maps,
)
from hepatree.results.review import REVIEW, Review
from hepatree.results.slicer import SLICER
from hepatree.results.tree import fingerprint
from hepatree.structures import ANATOMY_MAPS, LABEL_MAPS, STRUCTURES


@dataclass(frozen=True)
class Analysis(AnalysisResult):
    """Trees, territories and lesions. `hepatree.analyze` and `Segmentation.analyze` make one."""

    automatic: Case
    """Without the review's corrections."""
    review: Review | None

    def resect(
        self,
        segments: Words = (),
        divide: Words = (),
        *,
        keep: Words = (),
        wedge: Words = (),
        plane: PlaneSource | None = None,
        side: Side | None = None,
        margin_mm: float | None = None,
        plan: Plan | str | os.PathLike[str] | None = None,
    ) -> Resection:
        """What is left. Set `measures.resection` to it, and it is saved and exported.

        Args:
            segments: An operation, or segments.
            divide: Vessels by name, or branches by id. A portal one takes its territory with it.
            keep: Likewise, those that stay.
            wedge: The numbers of the lesions that go with their margin.
            plane: Three points in LPS millimetres, or a file of 3D Slicer's markups.
            side: The side of the plane that is removed, if no lesion tells.
            margin_mm: In place of the analysis's own.
            plan: An earlier `Resection.plan`, or its file, which the other arguments amend.
        """
        planes, sides = [] if plane is None else [plane], [side] if side else []
        options = {"segments": segments, "divide": divide, "keep": keep, "wedge": wedge}
        asked = make_plan(plan, **options, planes=planes, sides=sides, margin_mm=margin_mm)
        made = Plan(margin_mm=self.measures.margin_mm) + asked
        return resect(self.anatomy, self._stamped(made), self.measures.body)

    def _stamped(self, plan: Plan) -> Plan:
        """Numbers mean something only in the tree and the lesions that they were read from."""
        tree, tumours, marks = self.anatomy.tree, self.anatomy.case.get("tumours"), {}
        if plan.has_ids:
            marks["tree"] = hashlib.sha256(
                str([tree.parents.tolist(), tree.counts.tolist()]).encode()
            ).hexdigest()
        if plan.wedge and tumours:
            marks["tumours"] = fingerprint(tumours)
        for name, option in (("tree", "tree"), ("tumours", "tumour")):
            if name in marks and getattr(plan, f"{name}_sha256") not in (None, marks[name]):
                raise InputError(
                    f"The plan's numbers are not those of this case's {name}. Give its own `{option}`."
                )
        return plan.model_copy(update={f"{name}_sha256": mark for name, mark in marks.items()})

    def exports(self, export: str | Iterable[str]) -> dict[str, bytes]:
        """The contents of each file of these exports, and of analysis.json."""
        asked, case = parse_exports(export, self.anatomy.case.has_dicom), self._planned_case()
        return export_files(case, self, asked) | {MEASURES: to_json(self._record(case, asked))}

    def save(
        self, folder: str | os.PathLike[str], *, export: str | Iterable[str] = (), overwrite: bool = False
    ) -> None:
        """Write `analysis.json`, the exports and the masks that the folder lacks: all of them or none.

        Exports that an earlier analysis left in the folder are made anew, so that branch numbers agree.
        Without the DICOM, its exports stay while they still hold these masks, and else go.
        """
        case, folder = self._planned_case(), Path(folder)
        known = with_earlier_exports(parse_exports(export, case.has_dicom), folder)
        asked = [name for name in known if case.has_dicom or not EXPORTERS[name].needs_dicom]
        record, replaced = self._record(case, asked), known
        if known != asked and (earlier := stored_measures(folder)) and _has_masks_of(case, earlier):
            record.exports, record.dicom_masks, replaced = known, earlier.dicom_masks, asked

        ours, is_split = analysis_masks(folder), case.get("vessels") is not None
        maps = [
            name
            for name in filter(self.automatic.get, ANATOMY_MAPS)
            if f"{name}.nii.gz" in ours or not find_volume(folder, name) or (name == "veins" and is_split)
        ]
        # An earlier analysis's mask that the user has corrected stays, and stays part of the folder.
        claimed = earlier_record(folder / MEASURES).get("mask_files", {})
        record.mask_files = {name: claimed[name] for name in claimed if name not in ours}
        if "veins" in maps and (vessels := find_volume(folder, "vessels")):
            record.mask_files[vessels.name] = file_hash(vessels)
        names = [*(f"{name}.nii.gz" for name in maps), *self.derived_files(), *ours]
        # The masks need their review, but one that was made in this folder is never replaced.
        copy, stored = self.review.to_json() if self.review else b"", file_hash(folder / REVIEW)
        if stored not in (None, claimed.get(REVIEW)) or stored == hashlib.sha256(copy).hexdigest():
            copy = b""
        names += [REVIEW] if copy else []
        with staged(folder, [*dict.fromkeys(names), *analysis_files(replaced)], overwrite) as stage:
            if copy:
                (stage / REVIEW).write_bytes(copy)
                record.mask_files[REVIEW] = file_hash(stage / REVIEW)
            self._write(stage, case, maps, asked, record)

    def derived_files(self) -> list[str]:
        """The plan's, and the corrected masks."""
        return [*(PLAN_FILES if self.outcome else ()), *self._corrected_masks()]

    def _corrected_masks(self) -> dict[str, Volume]:
        case = self.anatomy.case
        changed = (name for name in CORRECTED_FILES if case.get(name) is not self.automatic.get(name))
        return {CORRECTED_FILES[name]: case[name] for name in changed}

    def write_beside_masks(self, stage: Path, exports: list[str]) -> None:
        self._write(stage, case := self._planned_case(), [], exports, self._record(case, exports))

    def _write(self, stage: Path, case: Case, maps: list[str], exports: list[str], record: Measures) -> None:
        resection = self.measures.resection if self.outcome else None
        volumes = {name: self.automatic[name] for name in maps}
        volumes |= {stem(Path(name)): labels for name, labels in self._corrected_masks().items()}
        volumes |= {"resection": case["resection"]} if resection else {}
        with writing(stage, case, volumes), ThreadPoolExecutor(1) as pool:
            picture = resection and pool.submit(draw_plan, case, resection, self.measures.lesions or [])
            for name, content in export_files(case, self, exports).items():
                (stage / name).write_bytes(content)
            if picture:
                picture.result().save(stage / PLAN_PICTURE, compress_level=1)
        written = (*(f"{name}.nii.gz" for name in maps), *self.derived_files())
        written += (SLICER,) if "slicer" in exports else ()
        record.mask_files = record.mask_files | {name: file_hash(stage / name) for name in written}
        (stage / MEASURES).write_bytes(to_json(record))

    def _planned_case(self) -> Case:
        case, outcome = self.anatomy.case, self.outcome
        return case.with_map("resection", outcome.labels(), "given") if outcome else case

    def _record(self, case: Case, exports: list[str]) -> Measures:
        has_dicom = any(EXPORTERS[name].needs_dicom for name in exports)
        masks = {name: fingerprint(case[name]) for name in filter(case.get, LABEL_MAPS) if has_dicom}
        return self.measures.model_copy(
            update={"exports": exports, "dicom_masks": masks, "findings": self.findings}
        )


def _has_masks_of(case: Case, earlier: Measures) -> bool:
    """Whether the DICOM exports of that analysis are still true. Without fingerprints, volumes tell."""
    if earlier.dicom_masks:
        return all(case.get(n) and fingerprint(case[n]) == sha for n, sha in earlier.dicom_masks.items())
    return {STRUCTURES[key].label_map for key in earlier.structures_ml()} <= unchanged_maps(case, earlier)
