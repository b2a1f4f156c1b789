"""What the way in which a scan was made does to its figures."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from hepatree.findings import Finding

if TYPE_CHECKING:
    from hepatree.io.dicom_series import Series

_THICK_MM = 3.5
"""Over this, a slice is thicker than a segment's own vein is wide."""


def thick_slices(step_mm: float) -> Iterator[Finding]:
    if step_mm > _THICK_MM:
        yield Finding.of("thick_slices", f"The slices lie {step_mm:.3g} mm apart.")


def series_findings(series: Series, spacing_mm: float, is_tilted: bool) -> Iterator[Finding]:
    """`spacing_mm` is the longest side of a voxel."""
    if series.kind == "monoenergetic":
        energy = f" at {series.kev:.0f} keV" if series.kev else ""
        yield Finding.of("monoenergetic", f"The series is monoenergetic{energy}, and not conventional CT.")
    elif series.kind != "conventional":
        yield Finding.of("not_conventional", f"The header calls this a {series.kind} series.")
    if series.has_uid_per_slice:
        seen = (
            "Every slice has its own series UID, as from a faulty anonymiser, so they were joined by number."
        )
        yield Finding.of("series_uid_per_slice", seen)
    if is_tilted:
        yield Finding.of("tilted", "The slices are stacked at a slant, as by a tilted gantry.")
    if not series.is_even:
        steps = np.diff(series.heights_mm)
        spacing_mm = steps.max()
        yield Finding.of("uneven_slices", f"The slices lie {steps.min():.3g} to {spacing_mm:.3g} mm apart.")
    yield from thick_slices(spacing_mm)
