"""Tables as spreadsheets open them."""

import csv
import io
from collections.abc import Iterable, Sequence


def to_csv(rows: Iterable[Sequence[object]]) -> str:
    """A spreadsheet would run text that starts like a formula, so such text gets an apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
