"""Checks on a result that the user must hear of."""

from collections.abc import Iterator

import numpy as np

from hepatree.anatomy.phase import Enhancement
from hepatree.errors import NotALiverScanError
from hepatree.findings import Finding
from hepatree.geometry import Grid, Volume, resample_labels
from hepatree.inference.liver import SURE, certainty
from hepatree.io.scan import Scan

_LIVER_HU = (-60, 300)
_LIVER_ML = (700, 4000)
_WEAK_HU, _WEAK_AGAINST_NOISE = 35, 2.5
_INVISIBLE_HU, _DULL_HU = 10, 110
_THICK_MM = 3.5
_NO_VESSELS, _FEW_VESSELS = 0.001, 0.01
"""Shares of the liver's volume."""
_ATTACHED_PERCENT = 75
_CUT_MM2 = 1000
"""A liver that meets the scan's edge over a larger area is cut off; over a smaller one, it merely touches."""


def check_contrast_ct(liver_hu: float, seen: Enhancement) -> None:
    if not _LIVER_HU[0] <= liver_hu <= _LIVER_HU[1]:
        raise NotALiverScanError(
            f"The liver's median is {liver_hu:.0f} HU, which no liver has. Check that the scan is in "
            "Hounsfield units and that the mask belongs to it."
        )
    if seen.phase == "unenhanced":
        raise NotALiverScanError(
            f"The scan has no contrast agent, so it shows no vessels: the liver's brightest parts have "
            f"{seen.veins_hu:.0f} HU. Give the portal-venous phase."
        )


def arterial(seen: Enhancement) -> Finding | None:
    if seen.phase != "arterial":
        return None
    return Finding(
        code="arterial_phase",
        message=f"This looks like the arterial phase: the aorta has {seen.aorta_hu:.0f} HU and the liver "
        f"{seen.liver_hu:.0f} HU. Veins will be missed, and arteries taken for them.",
    )


def weak_contrast(contrast_hu: float, noise_hu: float, grid: Grid) -> Finding | None:
    # The network sees pixels of 1 mm, in which the noise of finer ones partly cancels.
    if contrast_hu >= max(_WEAK_HU, _WEAK_AGAINST_NOISE * noise_hu * min(*grid.spacing_mm, 1)):
        return None
    return Finding(
        code="weak_vein_contrast",
        message=f"The veins are only {contrast_hu:.0f} HU brighter than the liver, in noise of "
        f"{noise_hu:.0f} HU. Many branches will be missing.",
    )


def coarse_slices(scan: Scan) -> Iterator[Finding]:
    step_mm = scan.ct.grid.spacing_mm.max()
    if scan.series and not scan.series.is_even:
        steps = np.diff(scan.series.heights_mm)
        step_mm = steps.max()
        yield Finding(
            code="uneven_slices",
            message=f"The slices lie {steps.min():.3g} to {step_mm:.3g} mm apart, so the NIfTI masks have an "
            "even grid of their own.",
        )
    if step_mm > _THICK_MM:
        yield Finding(
            code="thick_slices",
            message=f"The slices lie {step_mm:.3g} mm apart. Thin branches will be missing or broken.",
        )


def implausible_volume(liver_ml: float) -> Finding | None:
    if _LIVER_ML[0] <= liver_ml <= _LIVER_ML[1]:
        return None
    return Finding(
        code="implausible_volume",
        message=f"{liver_ml:.0f} ml is unusual for an adult's liver. Check its outline and the voxel size.",
    )


def cut_off(liver: Volume, grid: Grid) -> Finding | None:
    """`liver` lies on a part of the scan's `grid`."""
    for axis, part in enumerate(grid.box_covering(liver.grid)):
        faces = [
            end for end, reached in ((0, part.start == 0), (-1, part.stop == grid.shape[axis])) if reached
        ]
        voxel_mm2 = grid.voxel_mm3 / grid.spacing_mm[axis]
        if any(
            np.count_nonzero(np.moveaxis(liver.data, axis, 0)[end]) * voxel_mm2 > _CUT_MM2 for end in faces
        ):
            return Finding(
                code="liver_cut_off", message="The scan's edge cuts the liver, so its volumes are too small."
            )
    return None


def unrecognised(liver: Volume, probability: Volume) -> Finding | None:
    """Whether the liver model, which also draws the segments, doubts a mask that was given."""
    belief = probability.crop(probability.grid.box_covering(liver.grid))
    inside = resample_labels(liver, belief.grid).data != 0
    if inside.any() and belief.data[inside].mean() >= 0.6:
        return None
    return Finding(
        code="liver_not_recognised",
        message="Much of the given mask does not look like liver. Check it, and do not trust the segments.",
    )


def uncertain(probability: Volume) -> Finding | None:
    if certainty(probability) >= SURE:
        return None
    return Finding(
        code="liver_uncertain",
        message="The liver's outline is uncertain. Check it before you use a number.",
    )


def few_vessels(vessels_ml: float, liver_ml: float, contrast_hu: float, seen: Enhancement) -> Finding | None:
    """Next to none is an error. So are invisible ones: the vena cava can be guessed from its place."""
    advice = "Check that this is a contrast CT in the portal-venous phase."
    if vessels_ml < _NO_VESSELS * liver_ml or (contrast_hu < _INVISIBLE_HU and seen.veins_hu < _DULL_HU):
        raise NotALiverScanError(f"The liver shows no vessels. {advice}")
    if vessels_ml < _FEW_VESSELS * liver_ml:
        return Finding(code="few_vessels", message=f"Few vessels were found. {advice}")
    return None


def broken_tree(vein: str, attached_percent: float | None) -> Finding | None:
    """None for `attached_percent` means that there is no such tree."""
    if attached_percent is None:
        message = f"There is no {vein} tree, so all that depends on its territories is unknown."
        return Finding(code=f"no_{vein}_tree", message=message)
    if attached_percent >= _ATTACHED_PERCENT:
        return None
    return Finding(
        code=f"{vein}_tree_broken",
        message=f"Only {attached_percent:.0f}% of the {vein} tree is on its root; its territories are rough.",
    )
