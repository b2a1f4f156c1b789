"""The list of a cohort's cases."""

import csv
from pathlib import Path

from hepatree.cohort.case import Outcome
from hepatree.cohort.cases import TABLE
from hepatree.errors import InputError
from hepatree.results.records import stored_measures, stored_summary
from hepatree.results.review import REVIEW
from hepatree.viewer.answers import PAGES
from hepatree.viewer.cases import Entry


def cohort_page(folder: Path, entries: dict[str, Entry]) -> str:
    """Each case as it was last saved, and those that failed."""
    rows = [
        (_outcome(name, entry.folder), (entry.folder / REVIEW).exists()) for name, entry in entries.items()
    ]
    if (table := folder / TABLE).is_file():
        with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            failed = [row for row in csv.DictReader(file) if row.get("status") == "failed"]
        rows += [(Outcome(row["case"], "failed", error=row["error"]), False) for row in failed]
    return PAGES.render("cohort.html", title=folder.resolve().name, rows=rows)


def _outcome(name: str, folder: Path) -> Outcome:
    try:
        return Outcome(name, "done", stored_summary(folder), measures=stored_measures(folder))
    except InputError as error:
        return Outcome(name, "failed", error=str(error))
