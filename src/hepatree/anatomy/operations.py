"""Operations, as the segments that they remove and as people type them."""

import re
from collections.abc import Iterable

from hepatree.anatomy.couinaud import HEMILIVERS, SECTIONS, SEGMENTS
from hepatree.errors import InputError

OPERATIONS = {
    "right hepatectomy": HEMILIVERS["right"],
    "left hepatectomy": HEMILIVERS["left"],
    "extended right hepatectomy": (4, *HEMILIVERS["right"]),
    "extended left hepatectomy": (*HEMILIVERS["left"], 5, 8),
    "left lateral sectionectomy": SECTIONS["left_lateral"],
    "right anterior sectionectomy": SECTIONS["right_anterior"],
    "right posterior sectionectomy": SECTIONS["right_posterior"],
}
_ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii")
_SYNONYMS = {
    "hemihepatectomy": "hepatectomy",
    r"(right|left) trisectionectomy": r"extended \1 hepatectomy",
    r"(right|left) extended": r"extended \1",
}


def parse_segments(items: str | Iterable[str | int]) -> list[int]:
    """Operations by name, segments, and ranges of them: "right hepatectomy, 1" or "V-VIII"."""
    text = items if isinstance(items, str) else ",".join(map(str, items))
    found: set[int] = set()
    for item in filter(None, map(str.strip, re.split(r"[,;+]", text.lower()))):
        name = " ".join(re.split(r"[\s_-]+", item))
        for pattern, usual in _SYNONYMS.items():
            name = re.sub(pattern, usual, name)
        found.update(OPERATIONS.get(name) or _numbers(item))
    return sorted(found)


def _numbers(item: str) -> list[int]:
    numbers = {word: n for n, roman in zip(SEGMENTS, _ROMAN, strict=True) for word in (str(n), roman)}
    found: list[int] = []
    for word in re.sub(r"\s*[-\u2013]\s*", "-", re.sub(r"^segments?", "", item)).split() or [""]:
        ends = [numbers.get(end, 0) for end in word.split("-")]
        if not all(ends) or len(ends) > 2 or ends[0] > ends[-1]:
            raise InputError(
                f"Cannot resect {item!r}. Give segments from 1 to 8, or one of: {', '.join(OPERATIONS)}."
            )
        found += range(ends[0], ends[-1] + 1)
    return found
