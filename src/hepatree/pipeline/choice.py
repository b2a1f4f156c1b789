"""Which of a study's series shows the liver's veins best."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pydantic import BaseModel

from hepatree.anatomy.phase import Enhancement
from hepatree.io.dicom_kinds import SCAN_KINDS, Kind

_NAMED_PORTAL = re.compile(r"portal|ven(ous|[oö]s|eus|eux)|(?<![a-z])pvp?(?![a-z])", re.IGNORECASE)
_SAME_LIVER_HU, _SAME_VEINS_HU = 5, 20
_USUAL_KEV = 70
"""A monoenergetic image of this energy resembles a conventional one at 120 kV."""


class Candidate(BaseModel):
    """A series, or the one volume of a file. What could not be measured is None."""

    id: str | None
    description: str = ""
    kind: Kind = "conventional"
    kev: float | None = None
    plane: str
    shape: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    liver_ml: float | None = None
    enhancement: Enhancement | None = None
    problem: str | None = None
    """Why it cannot be used."""


class _Usable(NamedTuple):
    candidate: Candidate
    seen: Enhancement
    liver_ml: float
    step_mm: float

    @property
    def off_kev(self) -> float:
        return abs((self.candidate.kev or _USUAL_KEV) - _USUAL_KEV)


def choose(candidates: list[Candidate]) -> tuple[list[Candidate], str]:
    """The best, of which there may be none or several, and why."""
    left = [
        _Usable(each, each.enhancement, each.liver_ml, max(each.spacing_mm[2], 1))
        for each in candidates
        if each.enhancement and each.liver_ml and not each.problem
    ]
    passed_over = [each.kind in SCAN_KINDS for each in candidates if each.problem or not each.liver_ml]
    reasons = ["holds CT slices"] * (False in passed_over) + ["shows the liver"] * (True in passed_over)
    for reason, passes in _tests(left) if left else ():
        if 0 < len(kept := list(filter(passes, left))) < len(left):
            left[:] = kept
            reasons.append(reason)
    listed = " and ".join(filter(None, [", ".join(reasons[:-1]), *reasons[-1:]]))
    return [each.candidate for each in left], f"Of {len(candidates)} series, it {listed}."


def _tests(left: list[_Usable]) -> Iterator[tuple[str, Callable[[_Usable], bool]]]:
    """In order of weight. Each compares with the best of those that are `left` by then."""
    most_ml = max(each.liver_ml for each in left)
    yield "shows most of the liver", lambda each: each.liver_ml >= 0.5 * most_ml
    yield "has contrast", lambda each: each.seen.phase != "unenhanced"
    yield "is past the arterial phase", lambda each: each.seen.phase == "venous"
    yield "is axial", lambda each: each.candidate.plane == "axial"
    whole_ml = max(each.liver_ml for each in left)
    yield "covers the liver best", lambda each: each.liver_ml >= 0.85 * whole_ml
    yield "is conventional", lambda each: each.candidate.kind == "conventional"
    nearest_kev = min(each.off_kev for each in left)
    yield f"is nearest to {_USUAL_KEV} keV", lambda each: each.off_kev <= nearest_kev
    yield "is named portal-venous", lambda each: bool(_NAMED_PORTAL.search(each.candidate.description))
    # The parenchyma is brightest in the portal-venous phase: before it fills, and after it washes out.
    peak = max((each.seen for each in left), key=lambda seen: 2 * seen.liver_hu + seen.veins_hu)
    yield (
        "has the brightest liver and veins",
        lambda each: (
            each.seen.liver_hu >= peak.liver_hu - _SAME_LIVER_HU
            and each.seen.veins_hu >= peak.veins_hu - _SAME_VEINS_HU
        ),
    )
    calmest = min(each.seen.noise_hu * each.step_mm**0.5 for each in left)
    yield "has a soft kernel", lambda each: each.seen.noise_hu * each.step_mm**0.5 <= 2 * calmest
    thinnest_mm = min(each.step_mm for each in left)
    yield "has the thinnest slices", lambda each: each.step_mm <= 1.1 * thinnest_mm
    least_hu = min(each.seen.noise_hu for each in left)
    yield "has the least noise", lambda each: each.seen.noise_hu <= 1.15 * least_hu
