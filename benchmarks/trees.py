"""A traced graph against a phantom's true trees. The tests use these measures too."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from hepatree.phantom.generate import Phantom
from hepatree.phantom.tree import Tree
from hepatree.pipeline.analysis import Analysis
from hepatree.results.tree import Branch

WIDE_MM = 3.0


class Errors(NamedTuple):
    length: float
    """Traced over the true length that the mask shows, less 1."""
    diameters_mm: list[float]
    forks_found: list[bool]
    territories: list[float]
    """As shares of the liver."""


def measure(phantom: Phantom, analysis: Analysis) -> Errors:
    veins, grid = phantom.veins, phantom.case.ct.grid
    liver = grid.index_to_world(np.argwhere(phantom.case.liver.data))[::7]
    labelled = KDTree(phantom.vein_labels.points_mm())  # A thin twig may run between two thick slices.
    true_length, diameters, forks, territories = 0.0, [], [], []
    for name, trees in (("portal", [veins.portal]), ("hepatic", [*veins.hepatic, veins.cava])):
        branches = analysis.graph.of(name)
        owners = np.array([branch.id for branch in branches for _ in branch.radii_mm[1:]])
        traced = KDTree([point for branch in branches for point in branch.points_mm[1:]])
        radii = np.array([radius for branch in branches for radius in branch.radii_mm[1:]])
        parents = {branch.parent for branch in branches}
        traced_forks = KDTree([branch.points_mm[-1] for branch in branches if branch.id in parents])

        everything = Tree(
            *(
                np.concatenate([getattr(t, key) for t in trees])
                for key in ("points_mm", "parents", "radii_mm")
            )
        )
        for tree in trees:
            middle = np.array(grid.shape) / 2
            in_scan = (np.abs(grid.world_to_index(tree.points_mm) + 0.5 - middle) < middle).all(axis=1)
            steps = np.linalg.norm(tree.points_mm[1:] - tree.points_mm[tree.parents[1:]], axis=1)
            is_shown = in_scan & (labelled.query(tree.points_mm)[0] <= np.linalg.norm(grid.spacing_mm) / 2)
            true_length += steps[is_shown[1:] & is_shown[tree.parents[1:]]].sum()

            # A branch is wide where it is so in the open: inside a wider vessel, no mask shows it.
            is_open = in_scan & in_the_open(tree, everything)
            wide: dict[int, int] = {}
            for run in runs(tree):
                seen = run[1:][is_open[run[1:]]]
                if len(seen) and 2 * tree.radii_mm[seen].mean() > WIDE_MM:
                    found = radii[traced.query(tree.points_mm[seen])[1]]
                    diameters.append(2 * (found - tree.radii_mm[seen]).mean())
                    wide[run[0]] = wide.get(run[0], 0) + 1
            for fork in (point for point, count in wide.items() if count > 1 and point):
                forks.append(traced_forks.query(tree.points_mm[fork])[0] <= max(5, 2 * tree.radii_mm[fork]))

        # First order: the right and left portal veins, and the right, middle and left hepatic veins.
        feeding = [
            (tree, _descendants(tree, 0 if name == "hepatic" else runs(tree)[0][-1]))
            for tree in trees
            if tree is not veins.cava
        ]
        nearest = KDTree(np.vstack([tree.points_mm[mask] for tree, mask in feeding])).query(liver)[1]
        shares = np.bincount(nearest, minlength=sum(mask.sum() for _, mask in feeding)) / len(liver)
        for tree, mask in feeding:
            own = np.zeros(len(mask))
            own[mask], shares = shares[: mask.sum()], shares[mask.sum() :]
            is_open = in_the_open(tree, everything)
            for start in np.flatnonzero(mask & ~mask[tree.parents]):
                point = _first_open(tree, start, is_open)
                if point is not None and (true := own[_descendants(tree, point)].sum()) > 0.1:
                    # Just past a fork several traced branches lie in one lumen, so the match is the one that
                    # leads to the same twigs.
                    near = traced.query_ball_point(tree.points_mm[point], tree.radii_mm[point])
                    beyond = tree.points_mm[_descendants(tree, point)]
                    is_beyond = KDTree(beyond).query(traced.data)[0] < WIDE_MM
                    branch = min(
                        (
                            analysis.graph.branches[n - 1]
                            for n in owners[near or [traced.query(beyond[0])[1]]]
                        ),
                        key=lambda b: np.sum(np.isin(owners, _subtree(branches, b.id)) != is_beyond),
                    )
                    territories.append((branch.territory_ml or 0) / analysis.measures.liver_ml - true)
    length = sum(branch.length_mm for branch in analysis.graph.branches)
    return Errors(length / true_length - 1, diameters, forks, territories)


def runs(tree: Tree) -> list[np.ndarray]:
    """The points from each fork to the next."""
    counts = np.bincount(tree.parents[1:], minlength=len(tree.parents))
    found: dict[int, list[int]] = {}
    for point, parent in enumerate(tree.parents.tolist()[1:], start=1):
        found[point] = [*found.pop(parent), point] if parent and counts[parent] == 1 else [parent, point]
    return sorted((np.array(run) for run in found.values()), key=lambda run: run[1])


def in_the_open(tree: Tree, everything: Tree) -> np.ndarray:
    distances = cdist(tree.points_mm, everything.points_mm)
    is_wider = everything.radii_mm > 1.3 * tree.radii_mm[:, None]
    return ~(is_wider & (distances < everything.radii_mm + tree.radii_mm[:, None])).any(axis=1)


def _descendants(tree: Tree, point: int) -> np.ndarray:
    below = np.zeros(len(tree.parents), bool)
    for i, parent in enumerate(tree.parents.tolist()[1:], start=1):
        below[i] = parent == point or below[parent]
    return below


def _subtree(branches: list[Branch], number: int) -> list[int]:
    found = {number}
    found.update(branch.id for branch in branches if branch.parent in found)
    return list(found)


def _first_open(tree: Tree, point: int, is_open: np.ndarray) -> int | None:
    """Down the widest way, the first point that is in the open and 15 mm on.

    Nearer the root, neighbouring trunks merge in a mask, and no one can say which of them a voxel is in.
    """
    start = tree.points_mm[point]
    while not is_open[point] or np.linalg.norm(tree.points_mm[point] - start) < 15:
        if not len(children := np.flatnonzero(tree.parents == point)):
            return None
        point = children[tree.radii_mm[children].argmax()]
    return point
