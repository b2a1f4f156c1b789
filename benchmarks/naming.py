"""Names against the reference segments of real scans, and against the true names of phantoms."""

from collections import Counter
from pathlib import Path

import numpy as np
from accuracy import automatic, development_cases, host
from scipy.spatial import KDTree
from tables import heading, row, target

import hepatree
from hepatree.anatomy.names import MAJORS
from hepatree.geometry import Volume, sample
from hepatree.phantom.generate import Phantom, make_phantom
from hepatree.phantom.tree import Tree
from hepatree.pipeline.analysis import Analysis

FRESH_SEEDS = range(300, 330)


def subtree_points(analysis: Analysis, name: str) -> np.ndarray:
    anatomy = analysis.anatomy
    return anatomy.tree.points_mm[anatomy.tree.beyond((anatomy.naming.names == name)[anatomy.tree.branch_of])]


def by_segments(analysis: Analysis, segments: Volume) -> dict[str, str]:
    """Each major vessel is right if most of its subtree lies in the segments that it serves."""
    verdicts = {}
    for name, major in MAJORS.items():
        labels = sample(segments, subtree_points(analysis, name), nearest=True)
        is_right = np.isin(labels, list(major.serves)).sum() > np.count_nonzero(labels) / 2
        verdicts[name] = "right" if is_right else "wrong" if len(labels) else "unnamed"
    return verdicts


def by_truth(analysis: Analysis, phantom: Phantom) -> dict[str, str]:
    """Each is right if most of its subtree lies nearest to the true subtree of its name."""
    trees = (phantom.veins.portal, *phantom.veins.hepatic)
    search = KDTree(np.vstack([tree.points_mm for tree in trees]))
    owners, verdicts = np.concatenate([_majors_of(tree) for tree in trees]), {}
    for name in MAJORS:
        nearest = owners[search.query(subtree_points(analysis, name))[1]]
        verdicts[name] = (
            "unnamed" if not len(nearest) else "right" if np.mean(nearest == name) > 0.5 else "wrong"
        )
    return verdicts


def _majors_of(tree: Tree) -> list[str]:
    owners = [""]
    for name, parent in zip(tree.names[1:], tree.parents[1:], strict=True):
        owners.append(name if name in MAJORS else owners[parent])
    return owners


def _cells(verdicts: dict[str, str]) -> list[str]:
    return [", ".join(name for name in verdicts if verdicts[name] == kind) for kind in ("unnamed", "wrong")]


def _shares(counts: Counter) -> tuple[float, float]:
    right, wrong = (100 * counts[kind] / counts.total() for kind in ("right", "wrong"))
    print(f"\nOf {counts.total()} major vessels, {right:.1f}% are named rightly and {wrong:.1f}% wrongly.\n")
    return right, wrong


def names(data: Path) -> None:
    heading(
        "Names on the development cases", "Case", "Unnamed", "Wrong", "Portal variant", "Common trunk", "IRHV"
    )
    counts = Counter()
    for name, case in development_cases(data):
        analysis = automatic(case.folder).analyze()
        counts.update((verdicts := by_segments(analysis, case.segments)).values())
        measures = analysis.measures
        inferior = sum(each.name == "IRHV" for each in measures.vessels)
        row(name, *_cells(verdicts), measures.portal_variant, measures.common_trunk, inferior)
    right, wrong = _shares(counts)
    target("real: >= 90% right, < 3% wrong", right >= 90 and wrong < 3)

    heading("Names in fresh phantoms, fully automatic", "Seed", "Unnamed", "Wrong", "Variant", "Seen as")
    counts, agreed = Counter(), []
    for seed in FRESH_SEEDS:
        phantom = make_phantom(seed, host(data, seed), crop=True)
        analysis = hepatree.segment(phantom.case.ct).analyze()
        counts.update((verdicts := by_truth(analysis, phantom)).values())
        veins, measures = phantom.veins, analysis.measures
        has_inferior = any("IRHV" in tree.names for tree in veins.hepatic)
        agreed.append([
            measures.portal_variant == veins.portal_variant,
            measures.common_trunk == veins.common_trunk,
            any(each.name == "IRHV" for each in measures.vessels) == has_inferior,
        ])  # fmt: skip
        if any(_cells(verdicts)) or not agreed[-1][0]:
            row(seed, *_cells(verdicts), veins.portal_variant, measures.portal_variant)
    right, _ = _shares(counts)
    variant, trunk, inferior = np.sum(agreed, axis=0)
    print(f"Right of {len(agreed)}: portal variant {variant}, common trunk {trunk}, IRHV {inferior}.\n")
    target("phantoms: >= 97% right", right >= 97)
    target("portal variant >= 90%", variant >= 0.9 * len(agreed))
