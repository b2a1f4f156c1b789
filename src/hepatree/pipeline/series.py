"""From whatever was exported to the one scan to work on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel

from hepatree.anatomy.phase import measure_enhancement
from hepatree.errors import InputError, NoLiverError, NotALiverScanError
from hepatree.geometry import Volume
from hepatree.inference.liver import liver_mask
from hepatree.inference.models import Models
from hepatree.io.dicom_kinds import SCAN_KINDS
from hepatree.io.scan import Scan, is_dicom, open_study, read_damaged, read_dicom, read_scan
from hepatree.io.volumes import Source
from hepatree.pipeline.choice import Candidate, choose

if TYPE_CHECKING:
    from hepatree.io.dicom_series import Series

_SURVEY_MM = 5.0


class Study(BaseModel):
    candidates: list[Candidate]
    chosen: Candidate | None
    reason: str
    """Why that one, or why none."""


def inspect(source: Source) -> Study:
    """Each series' geometry, liver and contrast phase, and the one that `segment` would take."""
    models = Models()
    if is_dicom(source):
        with open_study(Path(source)) as found:
            return _survey(found, source, models)
    ct = read_scan(source).ct
    only = Candidate(
        id=None, plane="volume", shape=ct.grid.shape, spacing_mm=tuple(ct.grid.spacing_mm.round(4))
    )
    _measure(only, lambda: ct, models)
    return Study(candidates=[only], chosen=None if only.problem else only, reason=only.problem or "")


def open_scan(source: Source, series: str | None = None, models: Models | None = None) -> Scan:
    """Of a DICOM study, the series with this id or UID, or else the portal-venous one."""
    if not is_dicom(source):
        if series is not None:
            raise InputError("`series` chooses among DICOM series, and this input is not DICOM.")
        return read_scan(source)
    with open_study(Path(source)) as found:
        # A table's column of numbers with blanks in it is often saved as 4.0.
        wanted = [s for s in found if series in (None, s.id, f"{s.id}.0", s.text("SeriesInstanceUID"))]
        if not wanted:
            raise InputError(f"{source} has no series {series}. {_listing(found)}")
        if len(wanted) == 1 and (series or wanted[0].kind in SCAN_KINDS):
            return read_dicom(wanted[0], "It was asked for." if series else "It is the only CT series.")
        study = _survey(wanted, source, models or Models())
        if study.chosen is None:
            raise InputError(study.reason)
        return read_dicom(wanted[study.candidates.index(study.chosen)], study.reason)


def _survey(found: list[Series], source: object, models: Models) -> Study:
    candidates, damaged = [], []
    for series in found:
        first = series.slices[0]
        candidate = Candidate(
            id=series.id,
            description=series.text("SeriesDescription"),
            kind=series.kind,
            kev=series.kev,
            plane=series.plane,
            shape=(*first.size[::-1], len(series.slices)),
            spacing_mm=tuple(np.round([*first.pixel_mm[::-1], series.step_mm], 4)),
        )
        if series.kind not in SCAN_KINDS:
            candidate.problem = (
                f"It is a {series.kind} series, not a conventional CT. Give the conventional one or, if the "
                "header is wrong, ask for this one with `series`."
            )
        elif not _measure(candidate, partial(_sampled, series), models) and series.plane == "axial":
            damaged.append((series, candidate))
        candidates.append(candidate)

    best, reason = choose(candidates)
    usable = [series for series, each in zip(found, candidates, strict=True) if not each.problem]
    if not best:
        reason = " ".join(f"Series {each.id}: {each.problem}" for each in candidates)
    elif rival := next((each for pair in damaged if (each := _rival(*pair, best[0], models))), None):
        best, reason = [], f"{rival.problem} {_listing(usable)}"
    elif len({(each.text("PatientID"), each.text("StudyInstanceUID")) for each in usable}) > 1:
        best, reason = [], f"{source} holds several patients or studies. {_listing(usable)}"
    elif len(best) > 1:
        tied = [series for series, each in zip(found, candidates, strict=True) if each in best]
        best, reason = [], f"{source} holds series that look equally good. {_listing(tied)}"
    elif len(found) == 1:
        reason = "It is the only CT series."
    return Study(candidates=candidates, chosen=best[0] if best else None, reason=reason)


def _rival(series: Series, damaged: Candidate, best: Candidate, models: Models) -> Candidate | None:
    """A damaged series, unless what is left of it shows that it is not the one that is wanted."""
    from hepatree.io.dicom_phases import SAME_PLACE_MM, WIDEST_STEP_MM

    if series.step_mm > WIDEST_STEP_MM or (series.kind, best.kind) == ("monoenergetic", "conventional"):
        return None
    remains = damaged.model_copy()
    if not _measure(remains, partial(read_damaged, series, _SURVEY_MM), models):
        return damaged
    if remains.enhancement is None or best.enhancement is None:
        return None
    is_mixed = np.diff(series.heights_mm).min() < SAME_PLACE_MM
    is_too_early = remains.enhancement.phase != "venous" == best.enhancement.phase
    return None if is_too_early and not is_mixed else damaged


def _sampled(series: Series) -> Volume:
    return read_dicom(series, about_mm=_SURVEY_MM).ct


def _measure(candidate: Candidate, read: Callable[[], Volume], models: Models) -> bool:
    """Fill in its liver and enhancement, or its problem. False if its files are damaged."""
    try:
        ct = read()
        probability = models["liver"].on_scan(ct).mask
        liver = liver_mask(probability, ct, probability.grid)
    except InputError as error:
        candidate.problem = "It shows no liver." if isinstance(error, NoLiverError) else str(error)
        return isinstance(error, NotALiverScanError)
    candidate.liver_ml = round(liver.with_data(liver.data & ct.grid.contains(liver.grid)).ml)
    candidate.enhancement = measure_enhancement(ct, liver)
    return True


def _listing(found: list[Series]) -> str:
    return f"Choose with `series`: {'; '.join(map(str, found))}."
