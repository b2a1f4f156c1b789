"""Operations in Brisbane 2000 terms: what each removes, divides and keeps, and how people type them."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from hepatree.anatomy.couinaud import SEGMENTS
from hepatree.anatomy.names import MAJORS
from hepatree.errors import InputError


class Operation(NamedTuple):
    segments: tuple[int, ...]
    divides: tuple[str, ...]
    keeps: tuple[str, ...]


def _row(segments: str, divides: str, keeps: str) -> Operation:
    return Operation(tuple(map(int, segments)), tuple(divides.split()), tuple(keeps.split()))


OPERATIONS = {
    "right hepatectomy": _row("5678", "RPV RHV IRHV V5 V8", "LPV MHV LHV"),
    "left hepatectomy": _row("234", "LPV LHV V4", "RAPV RPPV MHV RHV"),
    "extended right hepatectomy": _row("45678", "RPV P4 RHV MHV IRHV V5 V8", "LPV LHV"),
    "extended left hepatectomy": _row("23458", "LPV RAPV LHV MHV V4", "RPPV RHV"),
    "left lateral sectionectomy": _row("23", "P2 P3 LHV", "LPV P4 MHV"),
    "left medial sectionectomy": _row("4", "P4 V4", "LPV MHV LHV"),
    "right anterior sectionectomy": _row("58", "RAPV V5 V8", "RPPV MHV RHV"),
    "right posterior sectionectomy": _row("67", "RPPV IRHV", "RAPV RHV"),
    "central hepatectomy": _row("458", "RAPV P4 MHV", "RPPV LPV RHV LHV"),
}
HALVES = ("4a", "4b")
"""The upper and the lower part of segment 4."""
_SIDES = {"RHV": ({5, 8}, {6, 7}), "MHV": ({4}, {5, 8}), "LHV": ({2}, {3})}

_ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii")
_SYNONYMS = {
    r"hemi ?hepatectomy|liver resection": "hepatectomy",
    r"(right|left) (hepatic )?tri(section|segment)ectomy": r"extended \1 hepatectomy",
    r"(right|left) extended": r"extended \1",
    r"sectorectomy|sectionectomies": "sectionectomy",
    r"meso ?hepatectomy|central bisectionectomy": "central hepatectomy",
}
_AMBIGUOUS = {
    "right lobectomy": ("right hepatectomy", "extended right hepatectomy"),
    "left lobectomy": ("left hepatectomy", "left lateral sectionectomy"),
}


def operation_name(parts: Collection[str]) -> str | None:
    """Of the operation that these segments spell, with or without the caudate lobe."""
    wanted = set(parts) - {"1"}
    return next((name for name, each in OPERATIONS.items() if wanted == set(map(str, each.segments))), None)


def operation_of(parts: Collection[str]) -> Operation:
    """A row of the table, or else segments with their branches and each main vein between two of them."""
    segments = tuple(sorted({int(part[0]) for part in parts}))
    if name := operation_name(parts):
        row = OPERATIONS[name]
        return Operation(segments, (*row.divides, *["P1"] * (1 in segments)), row.keeps)
    whole = {int(part) for part in parts if part not in HALVES}
    pedicles = [name for name in ("LPV", "RAPV", "RPPV") if MAJORS[name].serves.keys() <= whole]
    fed = {segment for name in pedicles for segment in MAJORS[name].serves}
    veins = [name for name, sides in _SIDES.items() if all(side & set(segments) for side in sides)]
    divides = (
        *(["RPV"] if {5, 6, 7, 8} <= whole else []),
        *pedicles,
        *(f"P{n}" for n in segments if n not in fed),
        *veins,
        *(["IRHV"] if 6 in whole else []),
        *(f"V{n}" for n in segments if n in (4, 5, 8)),
    )
    return Operation(segments, divides, tuple(name for name in MAJORS if segments and name not in divides))


def parse_segments(items: str | Iterable[str | int]) -> tuple[str, ...]:
    """Operations by name, segments, and ranges of them: "right hepatectomy, 1", "V-VIII" or "4b, 5"."""
    text = items if isinstance(items, str) else ",".join(map(str, items))
    found: set[str] = set()
    for item in filter(None, map(str.strip, re.split(r"[,;+&]|\b(?:and|with|plus)\b", text.lower()))):
        name = " ".join(re.split(r"[\s_-]+", item))
        for pattern, usual in _SYNONYMS.items():
            name = re.sub(pattern, usual, name)
        if meanings := _AMBIGUOUS.get(name.replace("hepatic ", "")):
            both = (f"{each} ({', '.join(map(str, OPERATIONS[each].segments))})" for each in meanings)
            raise InputError(f"{item.capitalize()} means {' to some and '.join(both)} to others. Name one.")
        if re.fullmatch(r"caudate( lobe| lobectomy| resection)?|caudatectomy", name):
            found.add("1")
        else:
            found.update(map(str, OPERATIONS[name].segments) if name in OPERATIONS else _parts(item))
    if "4" in found or found.issuperset(HALVES):
        found = found - set(HALVES) | {"4"}
    return tuple(sorted(found))


def _parts(item: str) -> list[str]:
    numbers = {word: n for n, roman in zip(SEGMENTS, _ROMAN, strict=True) for word in (str(n), roman)}
    text = re.sub(r"(bi|tri)?segment(ectomy|s)?(\s+of)?|\bs(eg)?(?=\s*[\div])|[()/_]", " ", item)
    found: list[str] = []
    for word in re.sub(r"\s*[-\u2013]\s*", "-", text).split() or [""]:
        if half := re.fullmatch(r"(?:4|iv)([ab])", word):
            found.append(f"4{half[1]}")
            continue
        ends = [numbers.get(end, 0) for end in word.split("-")]
        if not all(ends) or len(ends) > 2 or ends[0] > ends[-1]:
            raise InputError(
                f"Cannot resect {item!r}. Give segments from 1 to 8, 4a or 4b, or one of: "
                f"{', '.join(OPERATIONS)}, caudate lobectomy."
            )
        found += map(str, range(ends[0], ends[-1] + 1))
    return found
