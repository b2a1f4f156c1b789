"""One case of a cohort: done, found unchanged, or failed with its cause."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hepatree.anatomy.plan import Body, Plan
from hepatree.cohort.cases import RECORD, Entry
from hepatree.cohort.quantities import UNITS, parse_quantity
from hepatree.errors import HepatreeError, InputError, OutputError, reading
from hepatree.export.registry import parse_exports
from hepatree.findings import Finding
from hepatree.inference.models import Models
from hepatree.io.atomic import check_inputs_survive, check_writable
from hepatree.io.masks import path_of
from hepatree.io.scan import files_of, is_dicom
from hepatree.pipeline.segment import segment_with
from hepatree.pipeline.segmentation import result_files
from hepatree.results.analysis import MEASURES, PLAN_FILES, Measures
from hepatree.results.plans import make_plan
from hepatree.results.records import earlier_record, file_hash, stored_measures, stored_summary
from hepatree.results.review import REVIEW, read_review
from hepatree.results.summary import SUMMARY, Summary


@dataclass(frozen=True)
class Settings:
    chosen: tuple[tuple[str, str], ...]
    """Each task with its model."""
    device: str
    precision: str
    export: tuple[str, ...]
    overwrite: bool
    plan: Plan

    @cached_property
    def models(self) -> Models:
        return Models(dict(self.chosen), self.device, self.precision)


class Outcome(NamedTuple):
    case: str
    status: Literal["done", "unchanged", "failed"]
    summary: Summary | None = None
    error: str | None = None
    measures: Measures | None = None

    @property
    def findings(self) -> list[Finding]:
        found = [
            *(self.summary.findings if self.summary else ()),
            *(self.measures.findings if self.measures else ()),
        ]
        return list({each.code: each for each in found}.values())


def run_case(case: Entry, output: Path, settings: Settings) -> Outcome:
    try:
        return _run(case, output / case.name, settings)
    except Exception as error:  # Whatever befalls one case, the others go on.
        return failure(case, error)


def failure(case: Entry, error: BaseException) -> Outcome:
    return Outcome(case.name, "failed", error=str(error) if isinstance(error, HepatreeError) else repr(error))


def _run(case: Entry, folder: Path, settings: Settings) -> Outcome:
    if case.scan is None:
        raise InputError("The list gives no scan for it.")
    exports = parse_exports(settings.export, is_dicom(case.scan))
    liver_file, tumour_file = (mask and path_of(mask) for mask in (case.liver, case.tumour))
    plan = make_plan(settings.plan, segments=case.resect or ())
    body: dict[str, Any] = {
        f"{name}_{next(iter(UNITS[kind]))}": parse_quantity(cell or "", kind)
        for name, kind, cell in (
            ("height", "height", case.height),
            ("weight", "weight", case.weight),
            ("recipient_weight", "weight", case.recipient_weight),
        )
    }
    is_analysed = bool(exports or plan or case.tumour or Body.of(**body).recipient_weight_kg)
    made_from = {
        "scan": _content_hash(case.scan),
        "liver": _mask_hash(case.liver),
        "tumour": _mask_hash(case.tumour),
        "plan": plan.model_dump(mode="json") | body if is_analysed else None,
        "review": file_hash(folder / REVIEW) if is_analysed else None,
        "series": case.series and _text_hash(case.series),  # It may be a UID.
        "models": {task: file.sha256 for task, file in settings.models.files.items()},
        "precision": settings.precision,
        "exports": exports,
    }
    record = earlier_record(folder / RECORD)
    is_same = record.get("made_from") == made_from and record["hepatree_version"] == version("hepatree")
    is_whole = is_same and all((folder / name).is_file() for name in record["files"])
    # The masks may be corrected, but another summary is another command's result.
    is_whole = is_whole and record["files"].get(SUMMARY) == file_hash(folder / SUMMARY)
    if plan:  # Its figures go into the table, so they must be this plan's.
        is_whole = is_whole and record["files"].get(MEASURES) == file_hash(folder / MEASURES)
    if is_whole and not settings.overwrite and (summary := stored_summary(folder)):
        return Outcome(
            case.name, "unchanged", summary, measures=stored_measures(folder) if is_analysed else None
        )

    names = [*result_files(folder, exports), *(PLAN_FILES if plan else ()), *[MEASURES] * is_analysed]
    check_inputs_survive(folder, names, case.scan, liver_file, tumour_file)
    check_writable(folder, names, overwrite=True)
    for path in (folder / name for name in names if not settings.overwrite):
        if path.exists() and record.get("files", {}).get(path.name) != file_hash(path):
            raise OutputError(f"{path} is not as batch left it. Move it, or pass `overwrite` to replace it.")

    def new_record(written: Path) -> str:
        files = {path.name: file_hash(path) for path in sorted(written.iterdir())}
        return json.dumps(
            {"hepatree_version": version("hepatree"), "made_from": made_from, "files": files}, indent=2
        )

    result = segment_with(settings.models, case.scan, case.liver, case.series)
    analysis = None
    if is_analysed:
        margin_mm = plan.margin_mm if plan else plan.given_margin_mm
        analysis = result.analyze(
            tumour=case.tumour, margin_mm=margin_mm, review=read_review(folder), label=case.label, **body
        )
    if analysis and plan:
        analysis.measures.resection = analysis.resect(plan=plan)
    summary = result.save_with(folder, exports, True, (RECORD, new_record), analysis)
    return Outcome(case.name, "done", summary, measures=stored_measures(folder) if analysis else None)


def _mask_hash(source: Path | None) -> str | None:
    """With any :LABEL after its name."""
    file = path_of(source) if source else None
    return _content_hash(file) + str(source).removeprefix(str(file)) if file else None


def _content_hash(path: Path) -> str:
    """Names and dates do not count, so a copied cohort is not done again."""
    with reading(path):
        if not path.exists():
            raise InputError(f"There is no file or folder {path}.")
        return _text_hash("".join(sorted(file_hash(file) or "" for file in files_of(path))))


def _text_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
