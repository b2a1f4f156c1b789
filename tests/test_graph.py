"""Centrelines, on tubes whose measures are known."""

import numpy as np
import pytest
from helpers import AXIS_ORDERS, drawn, reoriented, tube, world_points
from scipy.spatial.transform import Rotation
from trees import measure

import hepatree
from hepatree.anatomy.bridges import Contrast
from hepatree.anatomy.centreline import trace_veins
from hepatree.anatomy.territories import Anatomy
from hepatree.case import Case
from hepatree.geometry import Grid, Volume
from hepatree.phantom.generate import Look, make_phantom
from hepatree.results.tree import describe_tree

SPACINGS = [(1, 1, 1), (0.7, 0.7, 2.5)]


def branches_of(veins, contrast=None, depth=None):
    case = Case(veins.grid).with_map("liver", veins.with_data(veins.data.clip(0, 1)), "given")
    tree = trace_veins(veins, contrast, depth)
    return describe_tree(Anatomy(case.with_map("veins", veins, "given"), tree)).branches


def traced(*tubes, spacing=(1, 1, 1), contrast=None):
    """As hepatic veins, whose root is at the top."""
    mask = drawn(tubes, spacing)
    return branches_of(mask.with_data(2 * mask.data), contrast)


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize("seed", range(8))
def test_a_straight_tube_in_any_direction(seed, spacing):
    rng = np.random.default_rng(seed)
    end, radius = 40 * Rotation.random(random_state=rng).apply([1, 0, 0]), rng.uniform(2, 5)
    (branch,) = traced(tube([-end, end], radius), spacing=spacing)
    assert branch.length_mm == pytest.approx(80, abs=radius + 1)
    assert branch.mean_diameter_mm == pytest.approx(2 * radius, abs=0.4)
    assert branch.tortuosity == pytest.approx(1, abs=0.03)
    assert np.median(np.linalg.norm(np.cross(branch.points_mm, end / 40), axis=1)) < 0.4


def test_a_half_circle_with_a_narrowing():
    angles = np.linspace(0, np.pi, 41)
    radii = np.where(abs(angles - 2) < 0.15, 2, 3)
    (branch,) = traced(tube(35 * np.stack([np.sin(angles), 0 * angles, np.cos(angles)], axis=1), radii))
    assert branch.tortuosity == pytest.approx(np.pi / 2, rel=0.03)
    assert branch.least_diameter_mm == pytest.approx(4, abs=0.5)


FORKED = [
    tube([(0, 0, 45), (0, 0, 15)], 5),
    tube([(0, 0, 15), (30, 0, -15)], 3),
    tube([(0, 0, 15), (-20, 0, -5)], 4),
    tube([(-20, 0, -5), (-20, 20, -35)], 2.5),
    tube([(-20, 0, -5), (-45, -10, -20)], 2),
]


@pytest.mark.parametrize("spacing", SPACINGS)
def test_the_orders_of_a_forked_tree_whose_bump_is_no_branch(spacing):
    branches = traced(*FORKED, tube([(0, 4, 30), (0, 4.5, 30)], 2), spacing=spacing)
    branches.sort(key=lambda branch: -branch.mean_diameter_mm)
    assert [branch.mean_diameter_mm for branch in branches] == pytest.approx([10, 8, 6, 5, 4], abs=0.5)
    assert [(b.generation, b.strahler_order) for b in branches] == [(0, 2), (1, 2), (1, 1), (2, 1), (2, 1)]
    trunk, left = branches[:2]
    assert [branch.parent for branch in branches] == [None, trunk.id, trunk.id, left.id, left.id]
    assert left.points_mm[0] == trunk.points_mm[-1] == pytest.approx((0, 0, 15), abs=3)


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize("half_widths", [(11, 11), (12, 7), (11, 4)])
def test_the_rim_of_an_oval_vessel_with_flat_ends_is_no_branch(half_widths, spacing):
    twig = drawn([tube([(0, 0, 10), (35, 10, -20)], 2)], spacing)
    points = world_points(twig.grid)
    cava = (np.linalg.norm(points[..., :2] / half_widths, axis=-1) < 1) & (abs(points[..., 2]) < 40)
    branches = branches_of(twig.with_data(2 * (twig.data | cava)))
    assert len(branches) == 3
    assert min(np.linalg.norm(np.subtract(b.points_mm[-1], (35, 10, -20))) for b in branches) < 3


@pytest.mark.parametrize("spacing", SPACINGS)
def test_a_twig_forks_where_its_axis_meets_the_trunks(spacing):
    parts = tube([(0, 0, 45), (0, 0, -40)], 3), tube([(0, 0, 15), (35, 0, -12)], 1.5)
    assert traced(*parts, spacing=spacing)[0].points_mm[-1] == pytest.approx((0, 0, 15), abs=2)


@pytest.mark.parametrize("weakest", [1.5, 3, 4.2])
def test_a_loop_opens_at_its_weakest_link(weakest):
    def ring(angle):
        return 25 * np.stack([np.sin(angle), 0 * angle, np.cos(angle) - 0.4], axis=-1)

    angles = np.linspace(0, 2 * np.pi, 120)
    branches = traced(FORKED[0], tube(ring(angles), np.where(abs(angles - weakest) < 0.1, 0.9, 2.5)))
    parents = {branch.parent for branch in branches}
    tips = [branch.points_mm[-1] for branch in branches if branch.id not in parents]
    assert len(tips) >= 2
    assert np.linalg.norm(np.subtract(tips, ring(weakest)), axis=1).max() < 5


@pytest.mark.parametrize(("gap", "hu", "is_bridged"), [(4, 140, True), (4, 100, False), (14, 140, False)])
def test_only_a_short_gap_that_the_scan_shows_is_bridged(gap, hu, is_bridged):
    parts = [tube([(0, 0, 45), (0, 0, 2 + gap)], 3), tube([(0, 0, -3), (0, 0, -25)], 2)]
    whole, found = drawn([tube([(0, 0, 45), (0, 0, -25)], 2)]), drawn(parts)
    ct = found.with_data(np.where(found.data, 170, np.where(whole.data, hu, 100)))
    branches = traced(*parts, contrast=Contrast(ct, 100))
    expected = [(True, True)] if is_bridged else [(True, False), (False, False)]
    assert [(branch.attached, branch.bridged) for branch in branches] == expected
    assert [branch.attached for branch in traced(*parts)] == [True, False]


def test_a_vein_goes_on_through_the_other_where_they_cross():
    across, along = drawn([tube([(-30, 0, 0), (30, 0, 0)], 2.5)]), drawn([tube([(0, 0, 40), (0, 0, -40)], 2)])
    branches = branches_of(across.with_data(np.where(across.data, 1, 2 * along.data)))
    assert [(b.vein, b.attached, b.bridged) for b in branches] == [
        ("portal", True, False),
        ("hepatic", True, True),
    ]


def test_an_oblique_grid_gives_patient_millimetres():
    mask, turn = drawn(FORKED, SPACINGS[1]), np.eye(4)
    turn[:3] = np.c_[Rotation.from_euler("xy", [15, 10], degrees=True).as_matrix(), [100, -50, 700]]
    branches = branches_of(Volume(2 * mask.data, Grid(mask.grid.shape, turn @ mask.grid.affine)))
    assert len(branches) == 5
    assert branches[0].points_mm[-1] == pytest.approx((turn @ [0, 0, 15, 1])[:3], abs=3)


def test_specks_have_no_branches():
    data = np.zeros((9, 9, 9), np.uint8)
    data[0, 0, 0], data[4, 4, 4:6], data[8, 8, 8] = 1, 2, 3
    assert branches_of(Volume(data, Grid(data.shape, np.eye(4)))) == []


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.slow
def test_phantoms_trees_are_measured_truly(spacing):
    forks_found = []
    for seed, lesions in ((11, 0), (22, 2), (44, 2)):
        phantom = make_phantom(seed, look=Look(*spacing[1:], 70, 10, lesions), crop=True)
        errors = measure(phantom, hepatree.analyze(liver=phantom.case.liver, veins=phantom.vein_labels))
        assert abs(errors.length) < 0.05
        assert np.abs(errors.diameters_mm).mean() < 0.5
        assert len(errors.territories) >= 4
        assert np.abs(errors.territories).max() < 0.05
        forks_found += errors.forks_found
    assert np.mean(forks_found) >= 0.95


def test_a_portal_tree_without_its_trunk_is_rooted_at_the_hilum():
    """The right lower branch is as thick as any, and ends by the capsule farther down than the hilum."""
    right = [tube([(0, 0, 0), (-15, 0, 0), end], 3) for end in [(-20, 0, -45), (-45, 0, 20), (-15, 20, 40)]]
    veins = drawn([*right, tube([(10, 0, 8), (45, 0, 25)], 3)])
    depth = veins.with_data(np.full(veins.grid.shape, 10, np.float32))
    assert branches_of(veins, None, depth)[0].points_mm[0] == pytest.approx((0, 0, 0), abs=6)


@pytest.mark.parametrize("order", [AXIS_ORDERS[7], AXIS_ORDERS[29]])
def test_axis_order_changes_no_figure(phantom, analysis, order):
    masks = {"liver": phantom.case.liver, "veins": phantom.vein_labels, "segments": phantom.case.segments}
    masks |= {"tumour": phantom.tumours}
    other = hepatree.analyze(**{name: reoriented(mask, *order) for name, mask in masks.items()})
    assert other.graph == analysis.graph
    assert other.measures == analysis.measures
    assert other.resect("left hepatectomy") == analysis.resect("left hepatectomy")
