"""Heights and weights as tables hold them."""

import re

from hepatree.errors import InputError

UNITS = {
    "height": {"cm": 1, "m": 100, "mm": 0.1, "in": 2.54, "inch": 2.54, "inches": 2.54},
    "weight": {"kg": 1, "kgs": 1, "lb": 0.45359237, "lbs": 0.45359237},
}
"""In centimetres, and in kilograms."""
UNKNOWN = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown")
_TALLEST_M = 2.6


def parse_quantity(cell: str, kind: str) -> float | None:
    """A number with a point or a comma. Its own unit comes before its heading's, and counts first."""
    number, *units = re.sub(r"(?<=\d)(?=[a-z])", " ", cell.lower()).split() or [""]
    if number in UNKNOWN:
        return None
    if not re.fullmatch(r"\d+([.,]\d*)?", number) or not set(units) <= UNITS[kind].keys():
        usual, *others = UNITS[kind]
        raise InputError(f"The {kind} {cell!r} is no number of {usual}. Other units are {', '.join(others)}.")
    value = float(number.replace(",", "."))
    unit = units[0] if units else "m" if kind == "height" and value < _TALLEST_M else next(iter(UNITS[kind]))
    return round(value * UNITS[kind][unit], 2)
