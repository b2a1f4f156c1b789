"""Every method, behind the one interface, trainer and pipeline."""

import json

import nibabel as nib
import numpy as np
import pytest
import torch
from conftest import ROOT
from PIL import Image
from skimage import filters

import hepatree
from hepatree.errors import InputError
from hepatree.evaluation.metrics import dice
from hepatree.io.nifti import write_nifti
from hepatree.models.file import open_model
from hepatree.models.graph_cuts import minimum_cut
from hepatree.models.method import Batch
from hepatree.models.registry import build
from hepatree.models.spec import ModelSpec
from hepatree.models.vesselness import frangi
from hepatree.phantom.files import save_phantom
from hepatree.phantom.generate import Look, make_phantom
from hepatree.training.examples import to_example
from hepatree.training.patches import draw_batch
from hepatree.training.recipe import read_recipe, to_recipe
from hepatree.training.trainer import train

PREPROCESSING = {"spacing_mm": 2, "zero_hu": "liver", "range_hu": (-180, 180), "scale_hu": 60}
DIFFUSION = {"method": "gatsegdiff", "size": 16, "widths": (16, 16, 16), "blocks": 1, "groups": 1}
DIFFUSION |= {"encoder_width": 4, "cell": 2, "predicts": "mask", "sampling": {"sampler": "ddim", "steps": 2}}
SWIN = {"method": "ibimhav", "crop": (16, 16, 16), "step": 16, "width": 16, "heads": 1, "depths": (2, 2)}
SWIN |= {"local_width": 8, "entropy_weight": 1}


def overlap(found, case):
    return dice(found.data & case.liver.data, case.vessels.data & case.liver.data)


@pytest.mark.parametrize(
    ("architecture", "patch"),
    # Trained on the label graph, a small network learns the leak in place of the vessels.
    [(DIFFUSION | {"graph": "lattice"}, (16, 16, 12)), (SWIN, (16, 16, 16))],
    ids=["gatsegdiff", "ibimhav"],
)
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.slow
def test_each_paper_learns_a_phantom(architecture, patch, seed, tmp_path):
    phantom, phantom_folder = make_phantom(0, look=Look(1.5, 2, 130, 6, 0), crop=True), tmp_path / "case"
    save_phantom(phantom, phantom_folder)
    recipe = {
        "card": {"name": "tiny"},
        "model": {"task": "vessels", "architecture": architecture, "preprocessing": PREPROCESSING},
        "data": [{"kind": "folders", "path": str(phantom_folder)}],
        "training": {"steps": 500, "batch": 4, "patch": patch, "learning_rate": 5e-3, "foreground": 0.8},
    }
    recipe["training"] |= {"seed": seed, "precision": "float32"}
    model = train(to_recipe(recipe, "it"), tmp_path, tmp_path)
    found = hepatree.segment(phantom.case.ct, liver=phantom.case.liver, model=model).vessels
    assert overlap(found, phantom.case) > 0.55


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "fcn", "width": 4},
        {"method": "unet3d", "width": 4},
        {"method": "unet3d", "width": 4, "loss": "huang"},
        {"method": "vnet"},
        {"method": "resunet", "width": 4},
        {"method": "dynunet", "width": 4},
        pytest.param({"method": "swinunetr", "width": 12, "crop": (64, 64, 64)}, marks=pytest.mark.slow),
    ],
    ids=lambda settings: settings.get("loss", settings["method"]),
)
def test_a_step_down_the_gradient_lowers_each_baselines_loss(settings):
    torch.manual_seed(0)
    spec = ModelSpec(
        task="vessels", architecture={"crop": (32, 32, 32)} | settings, preprocessing=PREPROCESSING
    )
    method, image = build(spec).eval(), torch.randn(1, 1, *spec.architecture.crop)
    batch = Batch(image, (image > 1).float(), torch.ones_like(image), image)
    before = method(batch)
    before.backward()
    assert all(
        weights.grad is not None for weights in method.parameters()
    )  # Or several processes would hang.
    torch.optim.SGD(method.parameters(), 0.01).step()
    with torch.no_grad():
        assert method(batch) < before


def test_frangis_filter_matches_scikit_images():
    z, y, x = np.indices((40, 40, 40)) - 20.0
    tube, blob = (y - x / 3) ** 2 + (z - 8) ** 2, (x - 5) ** 2 + y**2 + (z + 8) ** 2
    image = (np.exp(-tube / 18) + np.exp(-blob / 18)).astype(np.float32)
    ours = frangi(torch.from_numpy(image), 3, 0.2).numpy()
    # scikit-image does not scale the Hessian, so its gamma does.
    theirs = filters.frangi(image, [3], gamma=0.2 / 9, black_ridges=False)
    assert ours.max() > 0.5
    inside = (image > 0.3) & (np.abs(x) < 8)
    np.testing.assert_allclose(ours[inside], theirs[inside], atol=0.06)
    assert ours[image < 0.05].max() < 0.01


@pytest.mark.parametrize("seed", range(20))
def test_the_minimum_cut_is_the_best_of_all_masks(seed):
    rng, shape = np.random.default_rng(seed), (2, 2, 3)
    evidence = rng.normal(-0.1, 1, shape).round(2)
    borders = [rng.uniform(0, 0.6, np.diff(evidence, axis=axis).shape).round(2) for axis in range(3)]

    def worth(masks):
        cuts = (np.abs(np.diff(masks, axis=axis + 1)) * cost for axis, cost in enumerate(borders))
        return (masks * evidence).sum((1, 2, 3)) - sum(cut.sum((1, 2, 3)) for cut in cuts)

    every = (np.arange(2**12)[:, None] >> np.arange(12) & 1).reshape(-1, *shape)
    assert worth(minimum_cut(evidence, borders)[None].astype(int))[0] == pytest.approx(worth(every).max())


@pytest.fixture(scope="module")
def slab(phantom):
    """30 mm through the phantom's liver, which is quick to sample."""
    middle = int(np.argwhere(phantom.case.vessels.data)[:, 2].mean())
    box, case = np.s_[:, :, middle - 7 : middle + 8], phantom.case
    return type(case)("slab", case.ct.crop(box), case.liver.crop(box), vessels=case.vessels.crop(box))


@pytest.mark.parametrize(
    ("model", "least"), [("gatsegdiff", 0.65), ("ibimhav", 0.65), ("vesselness", 0.5), ("graph-cuts", 0.5)]
)
def test_a_bundled_method_finds_the_phantoms_vessels(model, least, slab):
    assert overlap(hepatree.segment(slab.ct, liver=slab.liver, model=model).vessels, slab) > least


@pytest.mark.parametrize("name", ["gatsegdiff", "ibimhav"])
def test_a_bundled_method_can_be_fine_tuned_without_repeating_its_settings(name, phantom_folder, tmp_path):
    base = open_model(name).info
    settings = {
        "start_from": name,
        "steps": 1,
        "batch": 1,
        "patch": base.training.recipe["training"]["patch"],
    }
    recipe = {"card": {"name": "mine"}, "data": [{"kind": "folders", "path": "."}], "training": settings}
    tuned = open_model(train(to_recipe(recipe, "it"), tmp_path, phantom_folder))
    assert tuned.info.spec == base.spec
    before, after = (
        torch.nn.utils.parameters_to_vector(w.contiguous() for w in file.load().parameters())
        for file in (open_model(name), tuned)
    )
    assert 0 < (before - after).abs().max() < 0.01


@pytest.mark.slow
def test_the_command_samples_as_asked_and_leaves_no_stale_uncertainty(slab, tmp_path, cli):
    for name in ("ct", "liver"):
        write_nifti(getattr(slab, name), tmp_path / f"{name}.nii")
    command = ("segment", tmp_path / "ct.nii", "--liver", tmp_path / "liver.nii", "-o", tmp_path / "out")
    done = cli(
        *command, "--model", "gatsegdiff", "--sampler", "dpm++", "--steps", 3, "--samples", 3, "--seed", 4
    )
    assert done.returncode == 0, done.stderr
    sampling = json.loads((tmp_path / "out/summary.json").read_text())["sampling"]
    assert sampling == {"sampler": "dpm++", "steps": 3, "samples": 3, "seed": 4, "edges": True}
    written = nib.load(tmp_path / "out/uncertainty.nii.gz").get_fdata(dtype=np.float32)
    again = hepatree.segment(slab.ct, liver=slab.liver, model="gatsegdiff", sampling=sampling)
    np.testing.assert_allclose(again.uncertainty.data, written, atol=1e-3)
    inside = slab.liver.data > 0
    wrong = (again.vessels.data != slab.vessels.data)[inside]
    assert written[inside][wrong].mean() > 3 * written[inside][~wrong].mean()

    assert cli(*command, "--overwrite").returncode == 0
    assert not (tmp_path / "out/uncertainty.nii.gz").exists()

    done = cli(
        "attention", tmp_path / "ct.nii", "--liver", tmp_path / "liver.nii", "-o", tmp_path / "plot.png"
    )
    assert done.returncode == 0, done.stderr
    red, _, blue = np.moveaxis(np.array(Image.open(tmp_path / "plot.png"), int), -1, 0)
    assert all((panel > 50).mean() > 0.001 for panel in np.array_split(abs(red - blue), 3, axis=1))


@pytest.mark.parametrize(
    ("model", "sampling", "message"),
    [
        ("vessels", {"steps": 3}, "not a diffusion model"),
        ("gatsegdiff", {"steps": 1001}, "steps: Input should be less than or equal to 1000"),
        ("gatsegdiff", {"stesp": 3}, "stesp: Extra inputs"),
    ],
)
def test_impossible_sampling_is_refused(model, sampling, message, slab):
    with pytest.raises(InputError, match=message):
        hepatree.segment(slab.ct, model=model, sampling=sampling)


def test_gatsegdiffs_recipe_cuts_whole_slices_as_the_paper_does(phantom):
    recipe, case = read_recipe(ROOT / "recipes/gatsegdiff-paper.toml"), phantom.case
    example = to_example(case, recipe)
    image, target, weight = example.channels.float()
    assert image.shape == (case.liver.trim().grid.shape[2], 256, 256)
    assert image[image > 0].median() * 400 == pytest.approx(
        np.median(case.ct.data[case.liver.data > 0]), abs=2
    )
    assert (image > 0).float().mean() == pytest.approx(case.liver.trim().data.mean(), abs=0.005)
    assert not target[image == 0].any()
    assert weight.mean() > 0.99
    for block in draw_batch([example], recipe, np.random.default_rng(0)).image[:, 0]:
        assert min((block - image[k : k + 3]).abs().max() for k in range(len(image) - 2)) < 1e-3


def test_ibimhavs_recipe_resizes_standardises_and_turns_as_the_paper_does(phantom):
    recipe = read_recipe(ROOT / "recipes/ibimhav-paper.toml")
    example = to_example(phantom.case, recipe)
    image = example.channels[0].float()
    assert image.shape == (192, 256, 256)
    assert [image.mean(), image.std()] == pytest.approx([0, 1], abs=1e-3)
    example.channels[0] = torch.arange(256)  # A ramp, whose direction shows the turn.
    angles = set()
    for seed in range(6):
        for patch in draw_batch([example], recipe, np.random.default_rng(seed)).image[:, 0, 48]:
            along_y, along_x = (float(slope[60:68, 60:68].mean()) for slope in torch.gradient(patch))
            along_y *= example.spacing_mm[2] / example.spacing_mm[1]
            assert np.hypot(along_y, along_x) == pytest.approx(1, abs=1e-3)
            angles.add(round(np.degrees(np.arctan2(along_y, along_x))) % 360)
    assert angles == {0, 60, 270}
