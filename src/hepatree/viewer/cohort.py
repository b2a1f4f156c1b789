"""The list of a cohort's cases."""

import csv
from pathlib import Path
from typing import NamedTuple

from hepatree.cohort.case import Outcome
from hepatree.cohort.cases import TABLE
from hepatree.cohort.inbox import Delivery, Receipt, Study, is_inbox, list_studies
from hepatree.errors import InputError
from hepatree.results.records import stored_measures, stored_summary
from hepatree.results.review import REVIEW
from hepatree.viewer.answers import PAGES
from hepatree.viewer.cases import Entry


class Row(NamedTuple):
    outcome: Outcome | None
    name: str
    is_reviewed: bool = False
    received: str = ""
    """When, and how far it has come since."""
    problem: str | None = None


def cohort_page(folder: Path, entries: dict[str, Entry]) -> str:
    """Each case as it was last saved, and those that failed."""
    outcomes = {name: _outcome(name, entry.folder) for name, entry in entries.items()}
    studies = {study.code: study for study in list_studies(folder)}
    rows = [
        Row(
            outcomes.get(name),
            name,
            (folder / name / REVIEW).exists(),
            *(_reception(studies[name]) if name in studies else ()),
        )
        for name in studies | outcomes
    ]
    if (table := folder / TABLE).is_file():
        with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            failed = [row for row in csv.DictReader(file) if row.get("status") == "failed"]
        rows += [Row(Outcome(row["case"], "failed", error=row["error"]), row["case"]) for row in failed]
    return PAGES.render("cohort.html", title=folder.resolve().name, rows=rows, is_inbox=is_inbox(folder))


def _reception(study: Study) -> tuple[str, str | None]:
    receipt, delivery, when = study.read(Receipt), study.read(Delivery), f"{study.received:%Y-%m-%d %H:%M}"
    if study.is_waiting():
        return f"{when}, waiting", None
    if receipt.refusal:
        earlier = " The figures are those of its earlier images." * study.results.is_dir()
        return when, f"Refused: {receipt.refusal}{earlier}"
    if delivery.masks == receipt.masks:
        return f"{when}, sent", None
    return when, delivery.failure and f"Not sent yet: {delivery.failure}"


def _outcome(name: str, folder: Path) -> Outcome:
    try:
        return Outcome(name, "done", stored_summary(folder), measures=stored_measures(folder))
    except InputError as error:
        return Outcome(name, "failed", error=str(error))
