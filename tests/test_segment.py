"""The bundled models and the pipeline, on a phantom that neither model was trained on."""

import json

import nibabel as nib
import numpy as np
import pytest
import torch
from helpers import AXIS_ORDERS, FILES, reoriented, world_points, write_series
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

import hepatree
from hepatree.errors import InputError, NoLiverError
from hepatree.evaluation.metrics import dice
from hepatree.geometry import Grid, Volume, resample, resample_labels
from hepatree.inference.device import choose_device, has_native_bfloat16
from hepatree.inference.predictor import Predictor
from hepatree.inference.prepare import prepare
from hepatree.inference.vessels import depth_in_region
from hepatree.models.file import open_model


def test_it_finds_the_liver_and_its_vessels(phantom, result):
    case = phantom.case
    assert dice(result.liver.data, case.liver.data) > 0.93
    assert dice(result.vessels.data & case.liver.data, case.vessels.data & case.liver.data) > 0.75
    assert result.summary.findings == []


def test_segments_fill_the_liver_in_their_places(result):
    np.testing.assert_array_equal(result.segments.data > 0, result.liver.data > 0)
    assert sum(result.summary.segments_ml.values()) == pytest.approx(result.summary.liver_ml, abs=0.5)
    left, back, up = np.transpose([np.argwhere(result.segments.data == i).mean(axis=0) for i in range(1, 9)])
    assert left[2 - 1] > left[4 - 1] > left[8 - 1]
    assert back[7 - 1] > back[8 - 1]
    assert up[8 - 1] > up[5 - 1]


def test_the_files(result, tmp_path):
    result.save(tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == set(FILES)
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["models"]["vessels"]["sha256"] == open_model("vessels").sha256
    for name in ("liver", "vessels"):
        image = nib.load(tmp_path / "out" / f"{name}.nii.gz")
        assert image.get_data_dtype() == np.uint8
        np.testing.assert_allclose(image.affine, result.liver.grid.ras_affine)
        assert summary[f"{name}_ml"] == pytest.approx(image.get_fdata().sum() * 1.25**2 * 2 / 1000, abs=0.06)
    red, green, blue = np.asarray(Image.open(tmp_path / "out" / "preview.png"), int).T
    assert np.count_nonzero(red - green > 100) > 2000
    assert np.count_nonzero(blue - red > 100) > 2000


@pytest.mark.parametrize("order", [AXIS_ORDERS[6], AXIS_ORDERS[37]])
def test_axis_order_changes_nothing(phantom, result, order):
    ct = reoriented(phantom.case.ct, *order)
    other = hepatree.segment(nib.Nifti1Image(ct.data, ct.grid.ras_affine))
    assert other.vessels.grid.same_as(ct.grid)
    for name in ("liver", "vessels", "segments", "veins"):
        mask, expected = getattr(other, name).reorder_like(result.liver.grid).data, getattr(result, name).data
        assert np.mean((mask == expected)[(mask | expected) > 0]) > 0.99


def test_dicom_gives_the_same_masks_and_leaks_no_name(phantom, result, tmp_path, capfd):
    write_series(phantom.case.ct, tmp_path / "Secret Name")
    other = hepatree.segment(tmp_path / "Secret Name")
    np.testing.assert_array_equal(other.vessels.data, result.vessels.data)
    assert "secret" not in other.summary.model_dump_json().lower()
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_an_oblique_scan_gives_the_same_anatomy(phantom, result):
    grid = phantom.case.ct.grid
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("xz", [10, 15], degrees=True).as_matrix()
    other = hepatree.segment(resample(phantom.case.ct, Grid(grid.shape, turn @ grid.affine), antialias=False))
    assert dice(resample_labels(other.liver, grid).data, result.liver.data) > 0.96
    assert dice(resample_labels(other.vessels, grid).data, result.vessels.data) > 0.78


@pytest.mark.skipif(not has_native_bfloat16(choose_device()), reason="emulated bfloat16 takes many minutes")
def test_bfloat16_agrees_with_float32(phantom, result):
    other = hepatree.segment(phantom.case.ct, precision="bfloat16")
    assert other.summary.precision == "bfloat16"
    assert dice(other.liver.data, result.liver.data) >= 0.98
    assert dice(other.vessels.data, result.vessels.data) >= 0.98


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_agrees_with_the_cpu(phantom, result):
    assert result.summary.device == "cuda"
    assert dice(hepatree.segment(phantom.case.ct, device="cpu").vessels.data, result.vessels.data) >= 0.98


@pytest.mark.parametrize("name", ["liver", "vessels"])
def test_tiles_agree_with_one_pass(phantom, name):
    file = open_model(name)
    predictor = Predictor(file, "cpu")
    (image,) = prepare(file.info.spec, phantom.case.ct, phantom.case.liver)
    whole, tiled = (
        predictor([image], None, voxels).mask.data for voxels in (10**9, image.data.size * 3 // 4)
    )
    assert not np.array_equal(whole, tiled)
    assert dice(whole > 0.5, tiled > 0.5) > 0.99


def test_depth_below_the_surface_of_a_ball_whose_cleft_is_closed():
    grid = Grid.upright([-60] * 3, [60] * 3, 1.5)
    points = world_points(grid)
    exact = 50 - np.linalg.norm(points, axis=-1)
    cleft = (np.abs(points[..., 0]) < 5) & (points[..., 1] > 20)
    depth = resample(depth_in_region(Volume(((exact > 0) & ~cleft).view(np.uint8), grid)), grid).data
    assert np.median((depth - exact)[np.abs(exact) < 6]) == pytest.approx(0, abs=1)
    assert depth[cleft & (exact > 6)].min() > 0


def test_a_tight_mask_clips_no_vessels(phantom):
    case = phantom.case
    depth = ndimage.distance_transform_edt(case.liver.data, case.liver.grid.spacing_mm)
    exact, tight = (hepatree.segment(case.ct, liver=case.liver.with_data(depth > mm)) for mm in (0, 2.1))
    np.testing.assert_array_equal(exact.liver.data, case.liver.data)
    rim = (exact.vessels.data & case.vessels.data & case.liver.data & ~tight.liver.data) > 0
    assert rim.sum() > 200
    assert tight.vessels.data[rim].mean() > 0.95


def test_a_cut_liver_is_measured_and_marked(phantom):
    ct = phantom.case.ct
    middle = int(np.argwhere(phantom.case.liver.data)[:, 2].mean())
    summary = hepatree.segment(ct.crop((slice(None), slice(None), slice(middle, None)))).summary
    assert not summary.liver_complete
    assert summary.liver_ml == pytest.approx(phantom.case.liver.data[..., middle:].sum() * 3.125e-3, rel=0.12)


def test_a_mirrored_mask_is_doubted(phantom):
    liver = phantom.case.liver
    summary = hepatree.segment(phantom.case.ct, liver=liver.with_data(liver.data | liver.data[::-1])).summary
    assert [finding.code for finding in summary.findings] == ["liver_not_recognised"]


def test_no_liver_and_an_empty_mask_are_errors(phantom):
    ct = phantom.case.ct
    with pytest.raises(NoLiverError):
        hepatree.segment(ct.crop((slice(None), slice(None), slice(0, 22))))
    with pytest.raises(InputError, match="empty"):
        hepatree.segment(ct, liver=ct.with_data(np.zeros_like(ct.data)))


def test_a_liver_without_contrast_is_never_passed_as_good(phantom):
    case = phantom.case
    noise = np.random.default_rng(0).normal(0, 8, case.ct.grid.shape)
    solid = ndimage.binary_dilation(case.liver.data, iterations=2)
    with pytest.raises(InputError, match="no vessels"):
        hepatree.segment(
            case.ct.with_data(np.where(solid, 58 + noise, case.ct.data.clip(max=50))), liver=case.liver
        )
