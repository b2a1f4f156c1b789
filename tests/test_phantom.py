import json

import numpy as np
import pytest
from helpers import world_points
from scipy import ndimage

from hepatree.errors import InputError
from hepatree.evaluation.metrics import dice
from hepatree.geometry import Grid, resample, resample_labels
from hepatree.io.cases import read_case
from hepatree.phantom import layout
from hepatree.phantom.abdomen import generate_abdomen
from hepatree.phantom.generate import Look, make_phantom
from hepatree.phantom.layout import values_at
from hepatree.phantom.scanner import borrowed_noise
from hepatree.phantom.shapes import with_long_left_lobe, with_shape_of
from hepatree.phantom.tree import Growth, Tree
from hepatree.phantom.tubes import tube_depth
from hepatree.structures import CAVA, HEPATIC, PORTAL


@pytest.mark.parametrize("seed", range(5))
def test_a_tube_is_a_capsule(seed):
    rng = np.random.default_rng(seed)
    grid = Grid.upright([-14] * 3, [14] * 3, rng.uniform(0.4, 2, 3))
    (start, end), radius = rng.uniform(-12, 12, (2, 3)), rng.uniform(1.5, 5)
    depth = tube_depth([Tree(np.array([start, end]), np.array([-1, 0]), np.full(2, radius))], grid)
    along = np.linspace(start, end, 400)
    exact = radius - np.linalg.norm(world_points(grid)[..., None, :] - along, axis=-1).min(axis=-1)
    np.testing.assert_allclose(depth[exact > -0.5], exact[exact > -0.5], atol=0.05)
    assert depth[exact <= -0.5].max() < -0.45


def test_radii_follow_murrays_law():
    tree = Growth(np.zeros(3), np.random.default_rng(0))
    fork = tree.extend(0, np.array([60.0, 0, 0]))
    ends = [tree.extend(fork, np.array([120.0, y, 0])) for y in (-40, 0, 40)]
    radii = tree.finish(6, 2.7).radii_mm
    assert radii[fork] == pytest.approx(6)
    assert (radii[ends] ** 2.7).sum() == pytest.approx(6**2.7, rel=1e-3)


def test_centrelines_lie_in_their_labels_and_taper(phantom):
    for label, tree in ((PORTAL, phantom.veins.portal), *((HEPATIC, tree) for tree in phantom.veins.hepatic)):
        assert (tree.parents < np.arange(len(tree.parents))).all()
        assert (tree.radii_mm[1:] <= tree.radii_mm[tree.parents[1:]] + 1e-9).all()
        labels = values_at(phantom.vein_labels, tree.points_mm[tree.radii_mm > 1.4])
        assert np.mean((labels == label) | ((labels == CAVA) & (label == HEPATIC))) > 0.9


def test_the_trees_are_placed_as_in_a_liver(phantom):
    veins, case = phantom.veins, phantom.case
    assert 1000 < case.liver.ml < 2200
    assert 0.02 < (case.vessels.data & case.liver.data).sum() / case.liver.data.sum() < 0.12
    assert not values_at(case.liver, veins.portal.points_mm[0])
    assert set(values_at(case.segments, veins.portal.points_mm)) == set(range(9))
    for tree in veins.hepatic:
        assert np.linalg.norm(veins.cava.points_mm - tree.points_mm[0], axis=1).min() < veins.cava.radii_mm[0]
    # Seen from the vena cava, they fan out from the back through the right to the front.
    ways = np.vstack([tree.points_mm - tree.points_mm[0] for tree in veins.hepatic])
    names = np.concatenate([tree.names for tree in veins.hepatic])
    angles = np.arctan2(-ways[:, 1], -ways[:, 0])
    right, middle, left = (np.median(angles[names == name]) for name in ("RHV", "MHV", "LHV"))
    assert right < middle < left
    assert veins.hepatic[0].points_mm[0, 2] > veins.portal.points_mm[0, 2] + 50


def test_the_scan_has_the_contrast_and_noise_asked_for(phantom):
    case = phantom.case
    core = ndimage.binary_erosion(phantom.vein_labels.data == PORTAL, iterations=2)
    assert np.median(case.ct.data[core]) - np.median(case.ct.data[case.liver.data > 0]) == pytest.approx(
        80, abs=25
    )
    # A few slices may be shaded as well.
    assert np.median(case.ct.data[:15, :15].std(axis=(0, 1))) == pytest.approx(10, rel=0.1)


def test_a_seed_and_host_give_one_phantom(phantom_folder):
    host = read_case(phantom_folder)
    first, again, other = (make_phantom(seed, host, crop=True).case for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.ct.data, again.ct.data)
    assert first.vessels.ml != other.vessels.ml
    assert first.liver.ml == pytest.approx(host.liver.ml, rel=0.02)


@pytest.mark.parametrize("error", [-1e-6, 1e-6])
def test_rounding_in_the_resampling_does_not_move_the_layout(monkeypatch, error):
    def rounded_otherwise(volume, grid):
        exact = resample(volume, grid)
        return exact.with_data(exact.data + np.float32(error))

    host = generate_abdomen(np.random.default_rng(7))
    expected = layout.lay_out(host, np.random.default_rng(0))
    monkeypatch.setattr(layout, "resample", rounded_otherwise)
    np.testing.assert_array_equal(
        layout.lay_out(host, np.random.default_rng(0)).depth_mm.data, expected.depth_mm.data
    )


def test_the_folder_holds_the_centrelines(phantom, phantom_folder):
    portal = json.loads((phantom_folder / "phantom.json").read_text())["trees"][0]
    assert portal["vein"] == "portal"
    np.testing.assert_allclose(portal["points_mm"], phantom.veins.portal.points_mm, atol=1e-3)


def test_a_long_lobe_reaches_further_left(phantom):
    longer = with_long_left_lobe(phantom.case, np.random.default_rng(0))
    assert longer.liver.trim().grid.bounds_mm[1][0] > phantom.case.liver.trim().grid.bounds_mm[1][0] + 10
    np.testing.assert_array_equal(longer.segments.data > 0, longer.liver.data > 0)


def test_a_scan_is_bent_to_another_livers_shape(phantom):
    case = phantom.case
    shape = with_long_left_lobe(case, np.random.default_rng(0))
    bent = with_shape_of(case, shape, np.random.default_rng(0))
    found, wanted = bent.liver.data > 0, resample_labels(shape.liver, bent.liver.grid).data > 0
    added = wanted & (resample_labels(case.liver, bent.liver.grid).data == 0)
    assert dice(found, wanted) > 0.9
    assert found[added].mean() > 0.6
    assert np.median(bent.ct.data[found & added]) == pytest.approx(np.median(bent.ct.data[found]), abs=12)


def test_borrowed_noise_has_no_vessels_left_in_it(phantom):
    noise = borrowed_noise(phantom.case, Grid.upright([0] * 3, [70, 50, 30], 1), np.random.default_rng(0))
    assert (noise.shape, noise.std()) == ((70, 50, 30), pytest.approx(1, abs=0.05))
    assert abs(np.mean(noise[..., 3:] * noise[..., :-3])) < 0.05


def test_an_impossible_look():
    with pytest.raises(InputError, match="slice_mm"):
        Look(1, 0, 50, 10, 0)
