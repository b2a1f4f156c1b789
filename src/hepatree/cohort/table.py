"""A cohort's table. One that the user has edited is never written over."""

import json
import warnings
from importlib.metadata import version
from itertools import count
from pathlib import Path

from hepatree.anatomy.couinaud import HEMILIVERS, SEGMENTS
from hepatree.cohort.case import Outcome
from hepatree.cohort.cases import RECORD, TABLE
from hepatree.errors import OutputError
from hepatree.io.atomic import check_writable, staged
from hepatree.io.tables import to_csv
from hepatree.results.records import earlier_record, file_hash

_COLUMNS = (
    *("case", "status", "error", "findings", "series", "liver_ml", "vessels_ml", "vessels_in_liver_ml"),
    *(f"{name}_ml" for name in ("portal", "hepatic", "undetermined", *HEMILIVERS)),
    *(f"segment_{number}_ml" for number in SEGMENTS),
    *(
        "liver_median_hu",
        "vein_contrast_hu",
        "cava_ml",
        "lesions_found",
        "tumour_ml",
        "tumour_source",
        "portal_variant",
    ),
    *("plan", "removed_ml", "remnant_ml", "remnant_percent", "remnant_by_territory_ml", "without_inflow_ml"),
    *("without_drainage_ml", "intact_ml", "standardised_remnant_percent", "remnant_to_body_weight_percent"),
    *("tumour_left_ml", "least_margin_mm"),
)


def check_table(folder: Path, overwrite: bool) -> None:
    """Fail before the work if the table is known to be the user's."""
    table, record = folder / TABLE, earlier_record(folder / RECORD)
    check_writable(folder, [TABLE], overwrite=True)
    check_writable(folder, [RECORD], overwrite or bool(record))
    if overwrite or not table.exists() or _is_as_left(folder):
        return
    if record or not table.read_bytes().startswith(",".join(_COLUMNS[:3]).encode("utf-8-sig")):
        raise OutputError(
            f"{table} is not as batch left it. Move it, or pass `overwrite` to do every case again; "
            "it is then kept under another name."
        )


def write_table(folder: Path, outcomes: list[Outcome]) -> None:
    table = folder / TABLE
    with staged(folder, [RECORD, TABLE], overwrite=True) as stage:
        # With a byte-order mark, or Excel would garble accents.
        (stage / TABLE).write_bytes(to_csv([_COLUMNS, *map(_row, outcomes)]).encode("utf-8-sig", "replace"))
        record = {"hepatree_version": version("hepatree"), "files": {TABLE: file_hash(stage / TABLE)}}
        (stage / RECORD).write_text(json.dumps(record, indent=2))
        if table.exists() and not _is_as_left(folder):  # It may also have been edited during the run.
            kept = next(path for n in count(1) if not (path := table.with_stem(f"summary-kept-{n}")).exists())
            table.rename(kept)
            warnings.warn(f"The earlier table may hold your edits, and is kept as {kept}.", stacklevel=1)


def _is_as_left(folder: Path) -> bool:
    return earlier_record(folder / RECORD).get("files", {}).get(TABLE) == file_hash(folder / TABLE)


def _row(outcome: Outcome) -> list[object]:
    values: dict[str, object] = dict(outcome._asdict())
    if summary := outcome.summary:
        parts = summary.structures_ml() | (summary.hemilivers_ml or {})
        values |= dict(summary) | {f"{name}_ml": ml for name, ml in parts.items()}
        values |= {
            "series": summary.scan.series,
            "lesions_found": summary.lesion_count,
            "findings": " ".join(each.code for each in outcome.findings),
            "tumour_source": "model",
        }
    if measures := outcome.measures:
        values |= measures.model_dump(include={"tumour_ml", "tumour_source", "portal_variant"})
    if measures and (left := measures.resection):
        margins = [each.margin_mm if each.fate == "removed" else 0 for each in left.lesions or ()]
        least = min((mm for mm in margins if mm is not None), default=None)
        values |= left.model_dump(exclude={"findings"}) | {"plan": str(left.plan), "least_margin_mm": least}
    return [values.get(column) for column in _COLUMNS]
