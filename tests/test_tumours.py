import numpy as np
import pytest
import torch
from conftest import ROOT
from helpers import drawn, on_grid, reoriented, tube, world_points
from scipy import ndimage
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

import hepatree
from hepatree.anatomy.passing import without_tumour_vessels
from hepatree.anatomy.tumours import measure_lesions
from hepatree.cli import app
from hepatree.errors import InputError
from hepatree.evaluation.lesions import LesionScores
from hepatree.evaluation.metrics import dice
from hepatree.geometry import Grid, Volume
from hepatree.inference.predictor import Predictor
from hepatree.inference.tumours import find_tumours, pick_lesions
from hepatree.io.nifti import write_nifti
from hepatree.models.file import open_model, save_model
from hepatree.models.spec import CleanUp
from hepatree.phantom.generate import Look, make_phantom
from hepatree.training import lesions
from hepatree.training.appearance import loosen_mask
from hepatree.training.examples import to_example
from hepatree.training.lesions import KINDS, Patch, add_lesions
from hepatree.training.patches import draw_batch
from hepatree.training.recipe import read_recipe, read_table, to_recipe
from hepatree.training.trainer import train

SPACING_MM = np.array([1.75, 1.5, 1.5])
FAT_HU = -200.0


def predictor_of(model):
    return Predictor(open_model(model, "tumours"), "cpu")


def painted(seed, large=0.2):
    """Lesions in a noiseless liver at 0, which fills three quarters of the patch and lies in fat."""
    channels = torch.zeros(3, 40, 48, 48)
    channels[0, :, 36:], channels[1, :, :36] = FAT_HU, 1
    add_lesions(
        Patch(channels, SPACING_MM, channels[:2, ::3, ::3, ::3].numpy().copy()),
        0,
        -100,
        large,
        np.random.default_rng(seed),
    )
    return channels.numpy()


@pytest.mark.parametrize("kind", KINDS)
def test_labels_match_what_is_painted(kind, monkeypatch):
    monkeypatch.setattr(lesions, "KINDS", {kind: KINDS[kind]._replace(share=1)})
    for seed in range(8):
        hu, liver, tumours = painted(seed)
        assert (tumours <= liver).all()
        changed = np.abs(hu - FAT_HU * (1 - liver)) > 1
        assert not changed[tumours == 0].any()
        assert changed[tumours > 0.5].mean() > 0.85


def test_lesions_follow_the_seed_vary_in_size_and_bulge():
    np.testing.assert_array_equal(painted(0), painted(0))
    patches = np.array([painted(seed) for seed in range(40)])
    voxels = [np.bincount(ndimage.label(each > 0.5)[0].ravel())[1:] for each in patches[:, 2]]
    ml = np.concatenate(voxels) * SPACING_MM.prod() / 1000
    assert np.quantile(ml, 0.25) < 2
    assert ml.max() > 150
    assert 0 < (patches[:, 2, :, 38:] > 0.5).any(axis=(1, 2, 3)).mean() < 0.5


def test_a_loose_mask_mostly_crosses_a_fissure_and_stays_near_the_liver():
    liver = torch.zeros(40, 48, 48)
    liver[:, :24], liver[:, :, 23:26] = 1, 0
    masks = torch.stack([loosen_mask(liver, SPACING_MM, np.random.default_rng(seed)) for seed in range(10)])
    in_fissure = masks[:, :, :16, 24].mean(dim=(1, 2))
    assert in_fissure.mean() > 0.5 > in_fissure.min()
    assert not masks[:, :, 34:].any()


def test_a_liver_model_keeps_simulated_tumours_in_the_liver(phantom):
    table = read_table(ROOT / "recipes/liver.toml")
    table["training"] |= {"batch": 1, "patch": [48, 48, 32], "foreground": 1}
    plain, diseased = (to_recipe(table | {"augmentation": {"tumours": share}}, "") for share in (0, 1))
    example = to_example(phantom.case, plain)
    for seed in range(5):
        before, after = (
            draw_batch([example], each, np.random.default_rng(seed)) for each in (plain, diseased)
        )
        assert (after.image - before.image).abs().max() > 0.1
        assert (after.target >= before.target - 0.5).float().mean() > 0.99


def test_lesions_come_largest_first_inside_the_liver_without_specks():
    probability, liver = np.zeros((30, 10, 10), np.float32), np.ones((30, 10, 10), np.uint8)
    probability[:2], probability[4:8], probability[10, 0, 0], probability[20:] = 0.9, 0.6, 1, 0.8
    liver[23:] = 0
    probability, liver = on_grid(probability), on_grid(liver)
    mask = pick_lesions(probability, liver, CleanUp())
    assert [lesion.confidence for lesion in measure_lesions(mask, probability)] == [0.6, 0.8, 0.9]
    assert (mask.data.dtype, mask.data.sum()) == (np.uint8, 900)
    assert pick_lesions(probability, liver, CleanUp(min_peak=0.7)).data.sum() == 500
    assert not pick_lesions(probability, liver, CleanUp(threshold=0.95)).data.any()


@pytest.mark.parametrize("seed", range(5))
def test_the_diameter_is_the_longest_in_an_axial_slice(seed):
    rng = np.random.default_rng(seed)
    grid = Grid.upright([-45] * 3, [45] * 3, (*[rng.uniform(0.6, 1)] * 2, rng.uniform(1, 3)))
    turned = world_points(grid) @ Rotation.from_euler("z", rng.uniform(0, 180), degrees=True).as_matrix()
    longest_mm = rng.uniform(20, 50)
    mask = Volume(np.linalg.norm(turned / (longest_mm / 2, 8, 40), axis=-1) < 1, grid)
    (lesion,) = measure_lesions(reoriented(mask, (2, 0, 1), (1, -1, 1)), mask)
    assert lesion.axial_diameter_mm == pytest.approx(longest_mm, abs=1)


def test_only_a_vein_that_runs_through_a_tumour_stays_in_it():
    tumour = drawn([tube([(0, 0, 0)] * 2, 25)])
    through, ending = (
        drawn([tube([(-55, 0, 0), (55, 0, 0)], 2.5)]),
        drawn([tube([(0, 55, 12), (0, 10, 12)], 2)]),
    )
    bright = drawn([tube([(0, 0, 0), (0, -15, -5)], 4), tube([(0, 5, -15), (0, 5, -26)], 2)])
    kept = (
        without_tumour_vessels(through.with_data(through.data | ending.data | bright.data), tumour).data > 0
    )
    assert kept[through.data > 0].all()
    np.testing.assert_array_equal(kept[ending.data > 0], tumour.data[ending.data > 0] == 0)
    assert not kept[(bright.data > 0) & ~ndimage.binary_dilation(through.data, iterations=4)].any()


def test_evaluate_counts_lesions_found_and_false(tmp_path):
    def balls(*places):
        return drawn([tube([(x, 0, z)] * 2, radius) for x, z, radius in places])

    write_nifti(balls((-40, 0, 10), (0, 0, 10), (40, 0, 10), (0, 40, 3)), tmp_path / "tumours.nii.gz")
    write_nifti(balls((-40, 0, 6), (0, 0, 4), (0, -40, 8), (40, 40, 3)), tmp_path / "found.nii.gz")
    scores = hepatree.evaluate(tmp_path / "found.nii.gz", tmp_path / "tumours.nii.gz")
    assert scores.rows[0].lesions == LesionScores(lesions=3, lesions_found=1, false_lesions=1)
    assert scores.to_csv().splitlines()[1].endswith(",3,1,1")
    assert hepatree.evaluate(tmp_path / "found.nii.gz", tmp_path / "found.nii.gz").rows[0].lesions is None


def test_segment_reports_its_tumours_and_analyze_uses_them(result, tmp_path):
    result.save(tmp_path)
    summary, measures = result.summary, hepatree.analyze(tmp_path).measures
    assert (result.tumours.data <= result.liver.data).all()
    assert summary.tumour_ml == measures.tumour_ml == pytest.approx(result.tumours.ml, abs=0.06)
    assert summary.lesion_count == len(measures.lesions) > 0
    assert [each.confidence for each in measures.lesions] == [each.confidence for each in summary.lesions]
    assert measures.tumour_source == "model"
    assert hepatree.analyze(tmp_path, tumours=False).measures.lesions is None


@pytest.mark.parametrize("name", ["tumours.nii.gz", "tumours.nii"])
def test_a_users_own_tumours_are_never_replaced(phantom, result, tmp_path, name):
    write_nifti(phantom.tumours, own := tmp_path / name)
    content = own.read_bytes()
    for overwrite in (False, True):
        result.save(tmp_path, overwrite=overwrite)
        assert own.read_bytes() == content
    analysis = hepatree.analyze(tmp_path)
    assert analysis.measures.tumour_ml == result.summary.tumour_ml
    assert "own_tumours_kept" in [finding.code for finding in analysis.findings]
    own.unlink()
    result.save(tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.glob("tumours*")] == ["tumours.nii.gz"]


def test_none_found_is_not_worded_as_none(tmp_path):
    ct = make_phantom(3, look=Look(1.5, 2.5, 80, 8, 0), crop=True).case.ct
    write_nifti(ct, tmp_path / "ct.nii")
    file = open_model("tumours")
    never = file.with_spec(file.info.spec.model_copy(update={"clean_up": CleanUp(min_peak=1)}))
    save_model(model := tmp_path / "never.safetensors", file.load().state_dict(), never.info)
    for arguments in (
        ("segment", tmp_path / "ct.nii", "-o", tmp_path / "a", "--tumour-model", model),
        ("analyze", tmp_path / "a", "-o", tmp_path / "b"),
        ("analyze", tmp_path / "b", "-o", tmp_path / "c"),
    ):
        assert (
            "none found, which does not rule out" in CliRunner().invoke(app, list(map(str, arguments))).output
        )


@pytest.fixture(scope="module")
def bundled():
    return predictor_of("tumours")


def missed(reason):
    """What the bundled model should do and does not yet. A better one makes these fail, to be unmarked."""
    return pytest.mark.xfail(reason=reason, strict=True)


@pytest.mark.parametrize(
    "seed",
    [
        0,
        pytest.param(1, marks=missed("it marks little of a tumour of 385 ml")),
        2,
        pytest.param(3, marks=missed("it misses a lesion of 11 ml and invents one of 3 ml")),
    ],
)
def test_the_bundled_model_finds_a_phantoms_lesions(bundled, seed):
    look = Look(pixel_mm=1.25, slice_mm=2.0, contrast_hu=80, noise_hu=10, lesions=5)
    phantom = make_phantom(seed, look=look, crop=True)
    liver = phantom.case.liver.trim()
    mask = find_tumours(bundled, phantom.case.ct, liver).mask
    assert mask.grid.same_as(liver.grid)
    assert (mask.data <= liver.data).all()
    assert dice(mask.uncrop(phantom.tumours.grid).data, phantom.tumours.data) > 0.6


def test_the_order_of_the_axes_does_not_matter(bundled, phantom):
    ct, liver = phantom.case.ct, phantom.case.liver.trim()
    first = find_tumours(bundled, ct, liver).mask
    second = find_tumours(bundled, *(reoriented(each, (2, 0, 1), (-1, 1, -1)) for each in (ct, liver))).mask
    assert dice(first.data, second.reorder_like(first.grid).data) > 0.99


@missed("it takes tissue without vessels or noise for tumour")
def test_a_blank_liver_has_no_lesion(bundled, phantom):
    ct, liver = phantom.case.ct, phantom.case.liver
    assert find_tumours(bundled, ct.with_data(np.where(liver.data, 100, ct.data)), liver.trim()).mask.ml == 0


def test_the_recipe_trains_and_its_file_runs(phantom, phantom_folder, tmp_path):
    table = read_table(ROOT / "recipes/tumours.toml") | {
        "data": [{"kind": "folders", "path": "phantom"}],
        "pretraining": [],
    }
    table["training"] |= {"steps": 3, "batch": 2, "patch": [32, 32, 32]}
    model = train(to_recipe(table, ""), tmp_path, phantom_folder.parent, device="cpu")
    assert open_model(model).info.spec == read_recipe(ROOT / "recipes/tumours.toml").model
    liver = phantom.case.liver.trim()
    assert find_tumours(predictor_of(model), phantom.case.ct, liver).mask.grid.same_as(liver.grid)


@pytest.mark.parametrize("change", ["tumours", "loose_liver"])
def test_disease_and_loose_masks_need_the_liver_as_an_input(change):
    table = read_table(ROOT / "recipes/tumours.toml") | {"augmentation": {change: 0.5}}
    table["model"]["inputs"] = ["ct"]
    with pytest.raises(InputError, match=f"augmentation.*{change}"):
        to_recipe(table, "")
