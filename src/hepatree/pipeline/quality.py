"""Checks on a result that the user must hear of."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from hepatree.anatomy.bridges import Contrast
from hepatree.anatomy.centreline import is_attached, trace_veins
from hepatree.anatomy.names import NAMES
from hepatree.anatomy.phase import Enhancement
from hepatree.anatomy.territories import Anatomy
from hepatree.anatomy.tree import Tree
from hepatree.case import Case
from hepatree.errors import InputError, NotALiverScanError
from hepatree.findings import Finding
from hepatree.geometry import Volume, sample
from hepatree.inference.liver import CERTAIN, SURE, certainty, foreign_share, largest_doubt
from hepatree.pipeline.checks import RECOGNISED, mirrored_way, points_in
from hepatree.pipeline.coverage import cut_off, doubtful_spacing
from hepatree.structures import HEPATIC, PORTAL, STRUCTURES

_LIVER_HU = (-60, 300)  # From the fattiest liver to the most enhanced.
_LIVER_ML = (700, 4000)  # An adult's.
_DOUBT_SHARE = 0.035  # Of the liver. Outlines with a Dice over 94.5 have less in doubt.
_GRAVE_DOUBT_SHARE = 0.1  # This much changes a remnant by several points.
_WEAK_HU, _WEAK_AGAINST_NOISE = 35, 2.5  # Below either, a quarter of the branches of 3 to 4 mm are lost.
_INVISIBLE_HU, _DULL_HU = 10, 110  # Veins that stand out less, in a liver with nothing brighter, are guessed.
_NO_VESSELS, _FEW_VESSELS = 0.001, 0.01  # Shares of the liver's volume, of which about 0.05 is usual.
_ATTACHED_PERCENT = 75  # Of a vein's length. Sound trees have 80 or more on their roots.
_FOREIGN_SHARE = 0.05  # Of a given liver, on fat, air or bone. True masks have under 0.01.
_DISPLACED_SHARE, _MISSED_SHARE = 0.06, 0.2  # Of what the model is sure of. True masks miss up to 0.03.
_PLAINLY_LIVER = 0.85  # The model's mean probability in a mask that is certainly not mirrored.
_MAYBE_BROKEN_PERCENT = 80  # Only below this estimate of the share on the root is a tree traced to find out.


def check_contrast_ct(liver_hu: float, seen: Enhancement | None) -> None:
    if not _LIVER_HU[0] <= liver_hu <= _LIVER_HU[1]:
        raise NotALiverScanError(
            f"The liver's median is {liver_hu:.0f} HU, which no liver has. Check that the scan is in "
            "Hounsfield units and that the mask belongs to it."
        )
    if seen and seen.phase == "unenhanced":
        raise NotALiverScanError(
            f"The scan has no contrast agent, so it shows no vessels: the liver's brightest parts have "
            f"{seen.veins_hu:.0f} HU. Give the portal-venous phase."
        )


def of_coverage(case: Case) -> tuple[Finding | None, ...]:
    ct = case.scan.ct if case.scan else None
    return cut_off(case["liver"], case.grid, ct), doubtful_spacing(ct, case["liver"]) if ct else None


def of_liver(case: Case, probability: Volume) -> Iterator[Finding | None]:
    """`probability` is the liver model's."""
    liver = case["liver"]
    yield from (flaws := of_coverage(case))
    if not any(flaws) and not _LIVER_ML[0] <= liver.ml <= _LIVER_ML[1]:
        yield Finding.of("implausible_volume", f"{liver.ml:.0f} ml is unusual for an adult's liver.")
    if case.origin("liver") == "given":
        yield from _of_given_liver(case, probability)


def of_outline(case: Case, probability: Volume) -> Finding | None:
    """Where the liver model could not decide, once the segments can name the place."""
    if case.origin("liver") != "model":
        return None
    doubt = largest_doubt(probability, case["liver"])
    if doubt.ml < _DOUBT_SHARE * case["liver"].ml and certainty(probability) >= SURE:
        return None
    if not doubt.ml:
        return Finding.of("liver_uncertain", "The liver's outline is uncertain all round.")
    inside, points = points_in(case["segments"]), points_in(doubt)
    nearest = sample(case["segments"], inside[KDTree(inside).query(points)[1]], nearest=True)
    place = ", ".join(f"{axis} {mm:.0f}" for axis, mm in zip("LPS", points.mean(axis=0), strict=True))
    seen = (
        f"{doubt.ml:.0f} ml at segment {np.bincount(nearest).argmax()} ({place} mm) may or may not be liver."
    )
    is_grave = doubt.ml > _GRAVE_DOUBT_SHARE * case["liver"].ml
    return Finding.of("liver_uncertain", seen, "serious" if is_grave else None)


def _of_given_liver(case: Case, probability: Volume) -> Iterator[Finding]:
    points, sure = points_in(case["liver"]), probability.with_data(probability.data > CERTAIN)
    recognised, foreign = sample(probability, points).mean(), foreign_share(sample(case.ct, points))
    missed = 1 - sample(case["liver"].pad(1), points_in(sure), nearest=True).mean() if sure.data.any() else 0
    if foreign > _FOREIGN_SHARE and missed > _DISPLACED_SHARE:
        raise InputError(
            f"The CT is not the liver mask's own: {foreign:.0%} of the mask lies on fat, air or bone, and "
            "the scan's liver lies partly outside it. Give the scan and phase that it was drawn on."
        )
    if recognised < RECOGNISED or foreign > _FOREIGN_SHARE or missed > _MISSED_SHARE:
        yield Finding.of("liver_not_recognised", "The given mask and the liver in the scan differ much.")
    if recognised < _PLAINLY_LIVER and (way := mirrored_way(case)):
        yield Finding.of("liver_mirrored", f"The given liver has its shape only when mirrored {way}.")


def of_scan(case: Case, vessels_ml: float, vein_hu: float, seen: Enhancement) -> Iterator[Finding]:
    """From the vessels in the liver, and their contrast. Invisible ones are an error, like next to none."""
    share = vessels_ml / case["liver"].ml
    if share < _NO_VESSELS or (vein_hu < _INVISIBLE_HU and seen.veins_hu < _DULL_HU):
        raise NotALiverScanError("The liver shows no vessels. Give a contrast CT in the portal-venous phase.")
    if seen.phase == "arterial":
        levels = f"the aorta has {seen.aorta_hu:.0f} HU and the liver {seen.liver_hu:.0f} HU"
        yield Finding.of("arterial_phase", f"This looks like the arterial phase: {levels}.")
    # The network sees pixels of 1 mm, in which the noise of finer ones partly cancels.
    if vein_hu < max(_WEAK_HU, _WEAK_AGAINST_NOISE * seen.noise_hu * min(*case.grid.spacing_mm, 1)):
        levels = f"{vein_hu:.0f} HU brighter than the liver, in noise of {seen.noise_hu:.0f} HU"
        yield Finding.of("weak_vein_contrast", f"The veins are only {levels}.")
    if share < _FEW_VESSELS:
        yield Finding.of("few_vessels", "Few vessels were found.")


def of_veins(veins: Volume, contrast: Contrast, depth: Volume) -> Iterator[Finding]:
    """As `of_tree`, but a quick estimate spares most scans the tracing."""
    estimate = partial(is_attached, veins, contrast=contrast, depth=depth, percent=_MAYBE_BROKEN_PERCENT)
    with ThreadPoolExecutor() as pool:
        are_sound = all(pool.map(estimate, (PORTAL, HEPATIC)))
    if not are_sound:
        yield from of_tree(trace_veins(veins, contrast, depth))


def of_names(anatomy: Anatomy) -> Iterator[Finding]:
    tree, names = anatomy.tree, anatomy.naming.names
    if missing := [name for name in anatomy.naming.missing() if NAMES[name] in tree.veins]:
        yield Finding.of("vessel_not_found", f"No vessel could be named as the {' or the '.join(missing)}.")
    if tree.joined.any():
        pieces = [f"{names[at] or 'branch'} ({at + 1})" for at in np.flatnonzero(tree.joined)]
        yield Finding.of(
            "piece_joined", f"A loose piece was joined to what it continues: {', '.join(pieces)}."
        )


def of_tree(tree: Tree) -> Iterator[Finding]:
    for vein in ("portal", "hepatic"):
        if (percent := tree.attached_percent(STRUCTURES[vein].label, with_joins=False)) is None:
            yield Finding.of(f"no_{vein}_tree", f"There is no {vein} tree.")
        elif percent < _ATTACHED_PERCENT:
            yield Finding.of(f"{vein}_tree_broken", f"Only {percent:.0f}% of the {vein} tree is on its root.")
