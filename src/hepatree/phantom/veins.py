"""The portal and hepatic veins, placed as in a liver."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from hepatree.geometry import Volume
from hepatree.phantom.layout import Layout, values_at
from hepatree.phantom.tree import Growth, Tree, pushed_apart

_CAPSULE_MM = 3.0
_PORTAL_VARIANTS = {"bifurcation": 0.72, "trifurcation": 0.14, "right posterior first": 0.14}
_STEM_MM = 14.0  # A main vessel has no side branches so near to where it begins.
_COMMON_TRUNK, _INFERIOR_RIGHT = 0.7, 0.35  # The shares of livers that have them.

# The segments that the right, middle and left hepatic veins drain.
_RIGHT, _MIDDLE, _LEFT = (5, 6, 7, 8), (4, 5, 8), (2, 3)


@dataclass(frozen=True)
class Veins:
    portal: Tree
    hepatic: tuple[Tree, ...]
    """Each has its root in the vena cava."""
    cava: Tree
    portal_variant: str
    common_trunk: bool
    """Whether the middle and left hepatic veins join before the vena cava."""


def grow_veins(layout: Layout, tumours: np.ndarray, rng: np.random.Generator) -> Veins:
    """`tumours` is a mask on the layout's grid, which the smaller branches go round."""
    free = (layout.depth_mm.data >= _CAPSULE_MM) & ~tumours
    exponent = rng.uniform(2.5, 3.2)
    count = round(rng.uniform(110, 280) * layout.depth_mm.ml / 1000)
    variant = str(rng.choice(list(_PORTAL_VARIANTS), p=list(_PORTAL_VARIANTS.values())))
    common_trunk = rng.random() < _COMMON_TRUNK
    hepatic = _hepatic_trunks(layout, common_trunk, rng)
    portal = _portal_trunks(layout, variant, rng)

    # Each tree's twigs keep clear of the other tree, so that the two interlace.
    ends, segments, is_open = _targets(layout, free, hepatic, count, rng)
    portal.sprout(ends, segments, lambda points: values_at(is_open, points))
    portal_tree = portal.finish(rng.uniform(5.5, 8.5), exponent)

    ends, segments, is_open = _targets(layout, free, [portal], count, rng)
    nearest = np.argmin([vein.distances(ends, segments) for vein in hepatic], axis=0)
    whole_radius = rng.uniform(6.5, 9.5)
    trees = []
    for i, vein in enumerate(hepatic):
        own = nearest == i
        vein.sprout(ends[own], segments[own], lambda points: values_at(is_open, points))
        trees.append(vein.finish(whole_radius * max(own.mean(), 0.01) ** (1 / exponent), exponent))
    cava = _cava(layout, rng)
    portal_tree, *trees = pushed_apart([portal_tree, *trees], cava)
    return Veins(portal_tree, tuple(trees), cava, variant, common_trunk)


def _portal_trunks(layout: Layout, variant: str, rng: np.random.Generator) -> Growth:
    """The trunk, its right and left branches, the right sections, and a pedicle into each segment."""

    def towards(start: np.ndarray, end: np.ndarray, share: float) -> np.ndarray:
        return start + share * (end - start) + rng.normal(0, 2.5, 3)

    # The upper segments part from the lower at the height of the right and of the left branch.
    right_level = layout.border((5, 6), (7, 8))[:, 2].mean() + rng.normal(0, 3)
    left_level = max(layout.border((2,), (3,))[:, 2].mean() + rng.normal(-2, 3), right_level - 6)
    hilum = np.r_[layout.hilum[:2], 0.25 * layout.hilum[2] + 0.75 * right_level - 3]
    tree = Growth(hilum + np.array([26, 4, -36]) + rng.normal(0, 4, 3), rng)
    early = tree.extend(0, hilum + rng.uniform(0.3, 0.45) * (tree.points[0] - hilum), name="MPV")
    fork = right = tree.extend(early, hilum, name="MPV")
    if variant == "bifurcation":
        end = towards(hilum, layout.between(*_RIGHT), rng.uniform(0.35, 0.55))
        right = tree.extend(fork, np.r_[end[:2], right_level], name="RPV")
    first = early if variant == "right posterior first" else right
    for name, start, section in (("RAPV", right, (5, 8)), ("RPPV", first, (6, 7))):
        end = towards(tree.points[start], layout.between(*section), rng.uniform(0.45, 0.7))
        pedicle = tree.extend(start, np.r_[end[:2], (end[2] + right_level) / 2], section, name)
        tree.bare(name, _STEM_MM)
        for segment in section:
            # The lower segment's branch often leaves before the pedicle's end.
            at = tree.along(name, rng.uniform(0.5, 1)) if segment < 7 else pedicle
            tree.extend(at, towards(tree.points[at], layout.centres[segment], 1), [segment], f"P{segment}")

    # The left branch runs across, gives off segment 2, and turns forwards in the umbilical fissure.
    fissure = layout.border((4,), _LEFT)
    bend_mm = _snapped(fissure, np.array([hilum[0] + 5, hilum[1] - 16, left_level])) + rng.normal(0, 2, 3)
    bend = tree.extend(fork, bend_mm, name="LPV")
    tree.extend(tree.along("LPV", 0.3) if rng.random() < 0.6 else fork, layout.centres[1], [1], "P1")
    recess_mm = _snapped(fissure, bend_mm - [0, rng.uniform(16, 26), 4]) + rng.normal(0, 2, 3)
    recess = tree.extend(bend, recess_mm, [4], "LPV")
    for start, segment in ((bend, 2), (recess, 3), (recess, 4)):
        tree.extend(start, towards(tree.points[start], layout.centres[segment], 1), [segment], f"P{segment}")
    return tree


def _hepatic_trunks(layout: Layout, common_trunk: bool, rng: np.random.Generator) -> list[Growth]:
    """Right, middle and left veins in the planes between the sections, and the short veins below them."""
    centres, confluence = layout.centres, layout.confluence

    def rooted(height_mm: float) -> Growth:
        return Growth(layout.in_cava(height_mm), rng)

    def course(upper: np.ndarray, lower: np.ndarray, plane: np.ndarray | None) -> list[np.ndarray]:
        points = [0.75 * upper + 0.25 * confluence, lower]
        points = points if plane is None else [_snapped(plane, point) for point in points]
        return [points[0] + rng.normal(0, 3.5, 3), points[1] + rng.normal(0, 7, 3)]

    def run(vein: Growth, start: int, points: list[np.ndarray], drained: tuple[int, ...], name: str) -> None:
        vein.extend(vein.extend(start, points[0], drained, name), points[1], drained, name)
        vein.bare(name, _STEM_MM)

    right = course(layout.between(7, 7, 8), layout.between(5, 6), layout.border((5, 8), (6, 7)))
    fundus = (centres[4] + centres[5]) / 2 - [0, 5, 12]
    middle = course(layout.between(4, 8), fundus, layout.border((4,), (5, 8)))
    left = course(layout.between(2, 2, 2, 4), layout.between(2, 3, 3), None)
    veins = [rooted(confluence[2] + rng.uniform(-8, 3)) for _ in range(2 if common_trunk else 3)]
    if rng.random() < _INFERIOR_RIGHT:
        right[1] += rng.uniform(0, 0.4) * (right[0] - right[1])
        veins.append(inferior := rooted(min(centres[6][2] + rng.uniform(18, 35), confluence[2] - 40)))
        end = layout.between(6, 6, 6, 7) + rng.normal(0, 4, 3)
        run(inferior, 0, [(inferior.points[0] + end) / 2 + [0, 6, 3], end], (6, 7), "IRHV")
    run(veins[0], 0, right, _RIGHT, "RHV")
    start = 0
    if common_trunk:
        way = (middle[0] + left[0]) / 2 - veins[1].points[0]
        start = veins[1].extend(0, veins[1].points[0] + rng.uniform(17, 25) * way / np.linalg.norm(way))
    run(veins[1], start, middle, _MIDDLE, "MHV")
    run(veins[1 if common_trunk else 2], start, left, _LEFT if rng.random() < 0.6 else (*_LEFT, 4), "LHV")
    for segment, first, last in ((8, 0.2, 0.45), (4, 0.3, 0.7), (5, 0.6, 0.9)):
        at = veins[1].along("MHV", rng.uniform(first, last))
        end = centres[segment] + [0, -12, 0] + rng.normal(0, 6, 3)
        veins[1].extend(at, end + 0.2 * (veins[1].points[at] - end), [segment], f"V{segment}")
    caudate = rooted(centres[1][2] + 5)
    caudate.extend(0, centres[1] + np.array([6, -4, -4]), [1])
    return [*veins, caudate]


def _snapped(plane: np.ndarray, point: np.ndarray) -> np.ndarray:
    return plane[np.linalg.norm(plane - point, axis=1).argmin()]


def _cava(layout: Layout, rng: np.random.Generator) -> Tree:
    course = layout.cava_course
    lean = np.minimum(course[:, 2:] + 30, 0) * np.r_[rng.normal(0, 0.04, 2), 0]
    radii = np.full(len(course), rng.uniform(8, 13.5))
    names = np.full(len(course), "IVC")
    return Tree(layout.confluence + course + lean, np.arange(len(course)) - 1, radii, names)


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
