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
from hepatree.io.scan import Scan, is_dicom, open_study, read_dicom, read_scan
from hepatree.io.volumes import Source
from hepatree.pipeline.choice import Candidate, choose

if TYPE_CHECKING:
    from hepatree.io.dicom_series import Series

_SURVEY_MM = 5.0
_PROJECTIONS = ("MIP", "MINIP", "VRT")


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
        if len(wanted) == 1:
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
            plane=series.plane,
            shape=(*first.size[::-1], len(series.slices)),
            spacing_mm=tuple(np.round([*first.pixel_mm[::-1], series.step_mm], 4)),
        )
        if len(found) > 1 and any(f"'{kind}'" in series.text("ImageType") for kind in _PROJECTIONS):
            candidate.problem = "It holds projections, not slices."
        elif not _measure(candidate, partial(_sampled, series), models) and series.plane == "axial":
            damaged.append(candidate)
        candidates.append(candidate)

    best, reason = choose(candidates)
    usable = [series for series, each in zip(found, candidates, strict=True) if not each.problem]
    if not best:
        reason = " ".join(f"Series {each.id}: {each.problem}" for each in candidates)
    elif damaged:  # It may be the very one that is wanted.
        best, reason = [], f"{damaged[0].problem} {_listing(usable)}"
    elif len({(each.text("PatientID"), each.text("StudyInstanceUID")) for each in usable}) > 1:
        best, reason = [], f"{source} holds several patients or studies. {_listing(usable)}"
    elif len(best) > 1:
        tied = [series for series, each in zip(found, candidates, strict=True) if each in best]
        best, reason = [], f"{source} holds series that look equally good. {_listing(tied)}"
    elif len(found) == 1:
        reason = "It is the only CT series."
    return Study(candidates=candidates, chosen=best[0] if best else None, reason=reason)


def _sampled(series: Series) -> Volume:
    return read_dicom(series, about_mm=_SURVEY_MM).ct


def _measure(candidate: Candidate, read: Callable[[], Volume], models: Models) -> bool:
    """Fill in its liver and enhancement, or its problem. False if its files are damaged."""
    try:
        ct = read()
        probability = models["liver"].on_scan(ct).mask
        liver = liver_mask(probability, probability.grid)
    except InputError as error:
        candidate.problem = "It shows no liver." if isinstance(error, NoLiverError) else str(error)
        return isinstance(error, NotALiverScanError)
    candidate.liver_ml = round(liver.with_data(liver.data & ct.grid.contains(liver.grid)).ml)
    candidate.enhancement = measure_enhancement(ct, liver)
    return True


def _listing(found: list[Series]) -> str:
    return f"Choose with `series`: {'; '.join(map(str, found))}."
