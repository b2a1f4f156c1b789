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
        yield Finding(
            code="thick_slices",
            severity="warning",
            message=f"The slices lie {step_mm:.3g} mm apart. Thin branches will be missing or broken, and "
            "territories rough. Give a reconstruction of 2.5 mm or thinner if there is one.",
        )


def series_findings(series: Series, spacing_mm: float, is_tilted: bool) -> Iterator[Finding]:
    """`spacing_mm` is the longest side of a voxel."""
    if series.kind == "monoenergetic":
        energy = f" at {series.kev:.0f} keV" if series.kev else ""
        yield Finding(
            code="monoenergetic",
            severity="warning",
            message=f"The series is monoenergetic{energy}. The models know conventional CT, so vessels may "
            "come out too thick at low energies and too thin at high ones. Check them, or give the "
            "conventional series or one near 70 keV.",
        )
    elif series.kind != "conventional":
        yield Finding(
            code="not_conventional",
            severity="serious",
            message=f"The header calls this a {series.kind} series. If so, its values are not those of a CT "
            "slice, and the vessels and volumes are wrong. Give the conventional portal-venous series.",
        )
    if series.has_uid_per_slice:
        yield Finding(
            code="series_uid_per_slice",
            severity="note",
            message="Every slice has a series UID of its own, as a faulty anonymiser leaves them, so they "
            "were joined by series number. The figures hold, but other software may not match the DICOM "
            "exports to the slices. For that, anonymise the study again with one UID a series.",
        )
    if is_tilted:
        yield Finding(
            code="tilted",
            severity="note",
            message="The slices are stacked at a slant, as by a tilted gantry, so the NIfTI masks have an "
            "orthogonal grid of their own. The figures hold. Overlay the masks by position, not by voxel "
            "index, or use the DICOM exports, which lie on the source slices.",
        )
    if not series.is_even:
        steps = np.diff(series.heights_mm)
        spacing_mm = steps.max()
        yield Finding(
            code="uneven_slices",
            severity="note",
            message=f"The slices lie {steps.min():.3g} to {spacing_mm:.3g} mm apart, so the NIfTI masks have "
            "an even grid of their own. The volumes hold. Overlay the masks by position, not by index.",
        )
    yield from thick_slices(spacing_mm)
