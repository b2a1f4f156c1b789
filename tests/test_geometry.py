import numpy as np
import pytest
import SimpleITK as sitk
import torch
from helpers import AXIS_ORDERS, on_grid, reoriented, small_ct, world_points
from scipy.spatial.transform import Rotation

from hepatree.errors import InputError
from hepatree.geometry import Grid, Volume, resample, resample_labels


def random_grid(rng, shape, oblique, spacing=(0.6, 2.5)):
    affine = np.eye(4)
    turn = Rotation.random(random_state=rng).as_matrix() if oblique else np.eye(3)
    affine[:3, :3] = turn * rng.uniform(*spacing, 3)
    affine[:3, 3] = -affine[:3, :3] @ (np.array(shape) - 1) / 2 + rng.normal(0, 0.3, 3)
    return Grid(shape, affine)


def to_itk(volume):
    image = sitk.GetImageFromArray(volume.data.T)
    image.SetSpacing(volume.grid.spacing_mm.tolist())
    image.SetOrigin(volume.grid.affine[:3, 3].tolist())
    image.SetDirection((volume.grid.affine[:3, :3] / volume.grid.spacing_mm).ravel().tolist())
    return image


@pytest.mark.parametrize("oblique", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_resampling_agrees_with_simpleitk(seed, oblique):
    rng = np.random.default_rng(seed)
    grid = random_grid(rng, (71, 68, 75), oblique)
    source = reoriented(Volume(rng.random(grid.shape, np.float32), grid), *AXIS_ORDERS[7 * seed])
    target = random_grid(rng, (41, 35, 37), oblique, spacing=(0.3, 0.6))
    blank = to_itk(Volume(np.zeros(target.shape, np.float32), target))
    linear, nearest = (
        sitk.GetArrayFromImage(sitk.Resample(to_itk(source), blank, interpolator=kind)).T
        for kind in (sitk.sitkLinear, sitk.sitkNearestNeighbor)
    )
    np.testing.assert_allclose(resample(source, target, antialias=False).data, linear, atol=1e-4)
    assert np.mean(resample_labels(source, target).data == nearest) > 0.9


@pytest.mark.parametrize("oblique", [False, True])
def test_averaging_keeps_a_ramp_in_place_and_damps_noise(oblique):
    rng = np.random.default_rng(3)
    grid, target = random_grid(rng, (90, 90, 90), oblique, (0.6, 0.8)), Grid.upright([-9] * 3, [9] * 3, 2.5)
    slope = np.array([1.0, -2.0, 0.5])
    ramp = resample(Volume(world_points(grid) @ slope, grid), target)
    np.testing.assert_allclose(ramp.data, world_points(target) @ slope, atol=0.15)
    assert resample(Volume(rng.normal(size=grid.shape), grid), target).data.std() < 0.2


def test_all_48_axis_orders_hold_the_same_anatomy():
    ct = small_ct()
    target = Grid.upright(*ct.grid.bounds_mm, 3.3)
    expected = resample(ct, target).data
    for order, signs in AXIS_ORDERS:
        other = reoriented(ct, order, signs)
        np.testing.assert_allclose(resample(other, target).data, expected, atol=1e-2)
        back = other.reorder_like(ct.grid)
        assert back.grid.same_as(ct.grid)
        np.testing.assert_array_equal(back.data, ct.data)


def test_clipping_comes_before_averaging():
    stripes = on_grid(np.tile([-1000, 1000], (8, 8, 8)).astype(np.int16))
    coarse = resample(stripes, stripes.grid.coarsen(2), clip=(0, 100))
    np.testing.assert_allclose(coarse.data[..., 1:-1], 50, atol=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_trim_and_uncrop_are_inverse(seed):
    rng = np.random.default_rng(seed)
    grid = random_grid(rng, (20, 17, 13), oblique=True)
    mask = Volume(np.zeros(grid.shape, np.uint8), grid)
    mask.data[tuple(rng.integers(0, grid.shape, (3, 3)).T)] = 1
    part = mask.trim(rng.uniform(0, 5))
    np.testing.assert_array_equal(part.uncrop(grid).data, mask.data)
    np.testing.assert_allclose(world_points(part.grid)[part.data > 0], world_points(grid)[mask.data > 0])


def test_volume_of_a_sheared_grid():
    affine = np.diag([2.0, 2.0, 5.0, 1.0])
    affine[1, 2] = 3
    assert Volume(np.ones((10, 10, 10)), Grid((10, 10, 10), affine)).ml == pytest.approx(20)


def test_grids_differ_by_half_a_voxel_but_not_by_rounding():
    grid = small_ct().grid
    shift = np.zeros((4, 4))
    shift[0, 3] = 1
    assert grid.same_as(Grid(grid.shape, grid.affine + 1e-3 * shift))
    assert not grid.same_as(Grid(grid.shape, grid.affine + 1.5 * shift))


@pytest.mark.parametrize("bad", [0, np.nan])
def test_a_degenerate_affine_is_refused(bad):
    with pytest.raises(InputError, match="affine"):
        Grid((2, 2, 2), np.diag([1, bad, 1, 1]))


@pytest.mark.parametrize("oblique", [False, True])
def test_contains(oblique):
    rng = np.random.default_rng(0)
    small, large = random_grid(rng, (5, 6, 7), oblique), random_grid(rng, (30, 20, 25), oblique)
    index = np.rint(small.world_to_index(world_points(large)))
    np.testing.assert_array_equal(small.contains(large), ((index >= 0) & (index < small.shape)).all(axis=-1))


@pytest.mark.parametrize("dtype", [">i2", "u2", "f4", "?"])
def test_resampling_in_pytorch_gives_the_same(dtype):
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    volume = reoriented(small_ct(shape=(70, 45, 38)), *AXIS_ORDERS[29])
    volume, grid = (
        volume.with_data(volume.data.astype(dtype)),
        Grid.upright([-9, 20, 90], [150, 170, 180], (7, 2, 3)),
    )
    ours, theirs = (resample(volume, grid, clip=(-300, 200), gpu=gpu).data for gpu in (device, None))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)
