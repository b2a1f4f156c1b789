"""Where the vessel model fails: on real scans by diameter, and on phantoms as the scan gets worse."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import trees
from accuracy import development_cases, host
from scipy.spatial import KDTree
from tables import heading, row

import hepatree
from hepatree.anatomy.lumen import wall_points
from hepatree.evaluation.centreline import BRANCH_SHARE, Skeleton
from hepatree.evaluation.metrics import score
from hepatree.geometry import Volume, sample
from hepatree.phantom.generate import Look, Phantom, make_phantom

_DIAMETERS_MM = (2, 3, 4, 6)
_BESIDE_MM = 2.0
_GOOD = Look(pixel_mm=1, slice_mm=1.5, contrast_hu=70, noise_hu=12, lesions=3)
_CHANGES = {"slice_mm": (1, 2.5, 3.5, 5, 7.5), "noise_hu": (6, 24, 40), "contrast_hu": (110, 45, 30, 20)}


def _centreline(mask: Volume, other: Volume) -> np.ndarray:
    """For each voxel of a mask's centreline: its diameter, and how far it lies outside the other mask."""
    points = mask.grid.index_to_world(Skeleton.of(mask).voxels)
    own, others = (
        KDTree(wall_points(padded, np.argwhere(padded.data))).query(points)[0]
        for padded in (mask.pad(1), other.pad(1))
    )
    return np.c_[2 * own, others * (sample(other, points, nearest=True) == 0)]


def errors(data: Path) -> None:
    groups: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
    for _, case in development_cases(data):
        result = hepatree.segment(case.ct, liver=case.liver)
        region = case.labelled.trim()
        found, true = (
            region.with_data((mask.data[mask.grid.box_covering(region.grid)] & region.data) != 0)
            for mask in (result.vessels, case.vessels)
        )
        lines = _centreline(true, found), _centreline(found, true)
        parts = {
            "All": lines,
            "Diameter under 2 mm": tuple(line[line[:, 0] < 2] for line in lines),
            "Diameter 2 to 4 mm": tuple(line[(line[:, 0] >= 2) & (line[:, 0] < 4)] for line in lines),
            "Diameter over 4 mm": tuple(line[line[:, 0] >= 4] for line in lines),
            f"Slices {'under' if case.ct.grid.slice_mm < 3 else 'over'} 3 mm": lines,
            f"Vein contrast {'under' if result.summary.vein_contrast_hu < 45 else 'over'} 45 HU": lines,
        }
        for name, pair in parts.items():
            groups.setdefault(name, []).append(pair)
    heading(
        "Centreline of the development cases, pooled, liver given",
        *(
            "Part",
            "Cases",
            "Share of the reference",
            "Missed",
            "Missed by over 2 mm",
            "Invented",
            "Invented by over 2 mm",
        ),
    )
    whole = sum(len(true) for true, _ in groups["All"])
    for name, pairs in sorted(groups.items()):
        true, found = (np.vstack(lines)[:, 1] for lines in zip(*pairs, strict=True))
        shares = (100 * np.mean(away > least) for away in (true, found) for least in (0, _BESIDE_MM))
        row(name, str(len(pairs)), 100 * len(true) / whole, *shares)


def _branches(phantom: Phantom, found: Volume) -> list[tuple[float, bool]]:
    """Each true branch in the liver: its diameter, and whether its centreline lies in or against the mask."""
    search = KDTree(found.grid.index_to_world(np.argwhere(found.data)))
    reach_mm = np.linalg.norm(found.grid.spacing_mm) / 2
    branches = []
    for tree in (phantom.veins.portal, *phantom.veins.hepatic):
        is_hit = search.query(tree.points_mm)[0] <= reach_mm
        counts = trees.in_the_open(tree, tree) & (sample(phantom.case.liver, tree.points_mm) > 0.5)
        for run in trees.runs(tree):
            if len(own := run[1:][counts[run[1:]]]):
                branches.append((2 * tree.radii_mm[own].mean(), is_hit[own].mean() >= BRANCH_SHARE))
    return branches


def working_range(data: Path) -> None:
    heading(
        f"Fresh phantoms, mean of three, liver given, from {_GOOD}",
        *(
            "Change",
            "Dice",
            "clDice",
            "Branches, 2-3 mm",
            "3-4 mm",
            "4-6 mm",
            "Over 6 mm",
            "Contrast seen, HU",
        ),
        "Findings",
    )
    changes = [{}, *({name: value} for name, values in _CHANGES.items() for value in values)]
    for change in changes:
        scores, branches, codes = [], [], []
        for seed in (30, 31, 33):
            phantom = make_phantom(seed, host(data, seed), replace(_GOOD, **change), crop=True)
            result = hepatree.segment(phantom.case.ct, liver=phantom.case.liver)
            each = score(result.vessels, phantom.case.vessels, phantom.case.liver)
            scores.append([100 * each.dice, 100 * each.cldice, result.summary.vein_contrast_hu])
            branches += _branches(phantom, result.vessels)
            codes += [
                f.code for f in result.summary.findings if f.code in ("thick_slices", "weak_vein_contrast")
            ]
        diameters, is_found = np.transpose(branches)
        classes = np.digitize(diameters, _DIAMETERS_MM[1:])
        dice, cldice, contrast = np.mean(scores, axis=0)
        row(
            ", ".join(f"`{name}` {value}" for name, value in change.items()) or "None",
            *(dice, cldice),
            *(f"{100 * is_found[classes == n].mean():.0f}" for n in range(len(_DIAMETERS_MM))),
            f"{contrast:.0f}",
            ", ".join(f"`{code}` in {codes.count(code)}" for code in sorted(set(codes))),
        )
