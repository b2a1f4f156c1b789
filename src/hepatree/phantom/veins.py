"""The portal and hepatic veins, placed as in a liver."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from hepatree.geometry import Volume
from hepatree.phantom.layout import Layout, values_at
from hepatree.phantom.tree import Growth, Tree, pushed_apart

_CAPSULE_MM = 3.0

# The segments that the right, middle and left hepatic veins drain.
_RIGHT, _MIDDLE, _LEFT = (5, 6, 7, 8), (4, 5, 8), (2, 3)


@dataclass(frozen=True)
class Veins:
    portal: Tree
    hepatic: tuple[Tree, ...]
    """Each has its root in the vena cava."""
    cava: Tree


def grow_veins(layout: Layout, tumours: np.ndarray, rng: np.random.Generator) -> Veins:
    """`tumours` is a mask on the layout's grid, which the smaller branches go round."""
    free = (layout.depth_mm.data >= _CAPSULE_MM) & ~tumours
    exponent = rng.uniform(2.5, 3.2)
    count = round(rng.uniform(110, 280) * layout.depth_mm.ml / 1000)
    hepatic = _hepatic_trunks(layout, rng)
    portal = _portal_trunks(layout, rng)

    # Each tree's twigs keep clear of the other tree, so that the two interlace.
    ends, segments, is_open = _targets(layout, free, hepatic, count, rng)
    portal.sprout(ends, segments, lambda points: values_at(is_open, points))
    portal_tree = portal.finish(rng.uniform(5.5, 8.5), exponent)

    ends, segments, is_open = _targets(layout, free, [portal], count, rng)
    reach = np.array([
        np.where(vein.serves[-1] & (1 << segments), KDTree(vein.points).query(ends)[0], np.inf)
        for vein in hepatic
    ])  # fmt: skip
    whole_radius = rng.uniform(6.5, 9.5)
    trees = []
    for i, vein in enumerate(hepatic):
        own = reach.argmin(axis=0) == i
        vein.sprout(ends[own], segments[own], lambda points: values_at(is_open, points))
        trees.append(vein.finish(whole_radius * max(own.mean(), 0.01) ** (1 / exponent), exponent))
    cava = _cava(layout, rng)
    portal_tree, *trees = pushed_apart([portal_tree, *trees], cava)
    return Veins(portal_tree, tuple(trees), cava)


def _portal_trunks(layout: Layout, rng: np.random.Generator) -> Growth:
    """The trunk, its right and left branches, the right sectors, and a pedicle into each segment."""
    hilum = layout.hilum

    def towards(start: np.ndarray, end: np.ndarray, share: float) -> np.ndarray:
        return start + share * (end - start) + rng.normal(0, 2.5, 3)

    tree = Growth(hilum + np.array([24, 4, -42]) + rng.normal(0, 4, 3), rng)
    fork = tree.extend(0, hilum)
    tree.extend(fork, layout.centres[1], [1])
    is_trifurcation = rng.random() < 0.15
    right = fork if is_trifurcation else tree.extend(fork, towards(hilum, layout.between(5, 6, 7, 8), 0.4))
    for sector in ((5, 8), (6, 7)):
        pedicle = tree.extend(right, towards(tree.points[right], layout.between(*sector), 0.6), sector)
        for segment in sector:
            tree.extend(pedicle, towards(tree.points[pedicle], layout.centres[segment], 1), [segment])

    # The left branch runs across, gives off segment 2, and turns forwards in the umbilical fissure.
    fissure = (layout.centres[4] + layout.between(2, 3)) / 2
    bend = tree.extend(fork, towards(hilum, fissure + np.array([0, 12, 4]), 0.85))
    recess = tree.extend(bend, tree.points[bend] + np.array([-2, -18, -4]) + rng.normal(0, 2, 3), [4])
    for start, segment in ((bend, 2), (recess, 3), (recess, 4)):
        tree.extend(start, towards(tree.points[start], layout.centres[segment], 1), [segment])
    return tree


def _hepatic_trunks(layout: Layout, rng: np.random.Generator) -> list[Growth]:
    """Right, middle and left veins in the planes between the sectors, and the short vein of the caudate."""
    courses = (
        (_RIGHT, layout.between(7, 7, 8), layout.between(5, 6)),
        (_MIDDLE, layout.between(4, 8), (layout.centres[4] + layout.centres[5]) / 2 - [0, 5, 12]),
        (_LEFT, layout.between(2, 2, 2, 4), layout.between(2, 3)),
    )
    veins = []
    for drained, upper, lower in courses:
        vein = Growth(layout.in_cava(layout.confluence[2] + rng.uniform(-8, 3)), rng)
        middle = vein.extend(0, 0.75 * upper + 0.25 * layout.confluence + rng.normal(0, 3, 3), drained)
        vein.serves[1:5] = 0  # Nothing joins inside the vena cava.
        vein.extend(middle, lower + rng.normal(0, 3, 3), drained)
        veins.append(vein)
    caudate = Growth(layout.in_cava(layout.centres[1][2] + 5), rng)
    caudate.extend(0, layout.centres[1] + np.array([6, -4, -4]), [1])
    return [*veins, caudate]


def _cava(layout: Layout, rng: np.random.Generator) -> Tree:
    course = layout.cava_course
    lean = np.minimum(course[:, 2:] + 30, 0) * np.r_[rng.normal(0, 0.04, 2), 0]
    radii = np.full(len(course), rng.uniform(8, 13.5))
    return Tree(layout.confluence + course + lean, np.arange(len(course)) - 1, radii)


def _targets(
    layout: Layout, free: np.ndarray, others: list[Growth], count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, Volume]:
    """Random end points, their segments, and the room that the other tree leaves."""
    grid = layout.depth_mm.grid
    taken = np.zeros(grid.shape, bool)
    index = np.rint(grid.world_to_index(np.vstack([tree.points for tree in others]))).astype(int)
    taken[tuple(np.clip(index, 0, np.array(grid.shape) - 1).T)] = True
    room = free & ~ndimage.binary_dilation(taken)
    ends = grid.index_to_world(rng.choice(np.argwhere(room), count) + rng.uniform(-0.45, 0.45, (count, 3)))
    return ends, values_at(layout.segments, ends).astype(int), Volume(room, grid)
