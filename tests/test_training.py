import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import hepatree
from hepatree.errors import InputError, OutputError
from hepatree.evaluation.metrics import dice
from hepatree.models.file import open_model
from hepatree.training.checkpoint import Position, TrainingState
from hepatree.training.examples import to_example
from hepatree.training.patches import draw_batch
from hepatree.training.recipe import read_recipe
from hepatree.training.shallow import guard_shallow_convolutions
from hepatree.training.trainer import train

RECIPE = """
[card]
name = "tiny"

[model]
task = "vessels"
architecture = { method = "unet", widths = [16, 16] }
preprocessing = { spacing_mm = 1.5, zero_hu = "liver", range_hu = [-180, 180], scale_hu = 60 }

[[data]]
kind = "folders"
path = "phantom"

[[validation]]
kind = "folders"
path = "phantom"

[augmentation]
rotate_degrees = 30
mirror = true
noise_hu = 5

[training]
steps = 300
batch = 4
patch = [24, 24, 24]
learning_rate = 1e-2
checkpoint_every = 20
validate_every = 100
"""


def recipe_file(folder, *changes):
    text = RECIPE
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (folder / "recipe.toml").write_text(text)
    return folder / "recipe.toml"


@pytest.fixture(scope="module")
def run(tmp_path_factory, phantom_folder, cli):
    folder = tmp_path_factory.mktemp("run")
    done = cli("train", recipe_file(folder), "-o", folder, "--data", phantom_folder.parent)
    assert done.returncode == 0, done.stderr
    return folder


def test_it_learns_logs_and_yields_a_model_that_segments(run, phantom):
    record = open_model(run / "model.safetensors").info.training
    assert record.steps == 300
    assert record.validation_dice > 0.55
    log = EventAccumulator(str(run / "tensorboard")).Reload()
    assert len(log.Scalars("training/loss")) == 300
    assert log.Scalars("validation/dice")[0].step == 100
    case = phantom.case
    found = hepatree.segment(case.ct, liver=case.liver, model=run / "model.safetensors").vessels
    assert dice(found.data & case.liver.data, case.vessels.data & case.liver.data) > 0.55


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights(run, phantom_folder, tmp_path, cli):
    arguments = ["train", run / "recipe.toml", "-o", tmp_path, "--data", phantom_folder.parent]
    with subprocess.Popen([sys.executable, "-m", "hepatree", *arguments]) as process:
        while not (tmp_path / "checkpoint.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    assert not (tmp_path / "model.safetensors").exists()
    done = cli(*arguments)
    assert done.returncode == 0, done.stderr
    resumed, straight = (load_file(folder / "model.safetensors") for folder in (tmp_path, run))
    torch.testing.assert_close(resumed, straight, rtol=0, atol=0)
    newest = max((tmp_path / "tensorboard").iterdir(), key=lambda path: path.stat().st_mtime)
    assert EventAccumulator(str(newest)).Reload().Scalars("training/loss")[0].step > 20


def test_a_run_is_not_overwritten_or_continued_by_another_recipe(run, phantom_folder, tmp_path):
    with pytest.raises(OutputError, match="`overwrite`"):
        train(read_recipe(run / "recipe.toml"), run, phantom_folder.parent)
    (tmp_path / "checkpoint.safetensors").write_bytes((run / "checkpoint.safetensors").read_bytes())
    with pytest.raises(InputError, match=r"other \[training\]"):
        train(read_recipe(recipe_file(tmp_path, ("batch = 4", "batch = 2"))), tmp_path, phantom_folder.parent)


def test_fine_tuning_starts_from_the_given_weights(run, phantom_folder, tmp_path):
    start = ("steps = 300", f"steps = 1\nstart_from = '{run / 'model.safetensors'}'")
    recipe = read_recipe(recipe_file(tmp_path, start, ("1e-2", "1e-5")))
    record = open_model(train(recipe, tmp_path / "a", phantom_folder.parent)).info.training
    assert [stage.steps for stage in record.stages()] == [300, 1]
    assert record.validation_dice > 0.5
    with pytest.raises(InputError, match="must be those of"):
        train(read_recipe(recipe_file(tmp_path, start, ("[16, 16]", "[8, 8]"))), tmp_path / "b", tmp_path)


def test_pretraining_is_the_same_as_runs_by_hand_and_is_not_done_twice(phantom_folder, tmp_path):
    def weights(name, *changes):
        recipe = read_recipe(recipe_file(tmp_path, ("[[validation]]", "[[data]]"), *changes))
        heard.clear()
        model = train(recipe, tmp_path / name, phantom_folder.parent, report=lambda *news: heard.append(news))
        return load_file(model)

    heard = []
    weights("first", ("steps = 300", "steps = 3"), ("noise_hu = 5", "noise_hu = 9"))
    by_hand = weights(
        "second", ("steps = 300", f"steps = 2\nstart_from = '{tmp_path}/first/model.safetensors'")
    )
    earlier = "[[pretraining]]\ntraining.steps = 3\naugmentation.noise_hu = 9\n[training]\nsteps = 2"
    both = ("[training]\nsteps = 300", earlier)
    torch.testing.assert_close(weights("both", both), by_hand, atol=0, rtol=0)
    assert [run.steps for run in open_model(tmp_path / "both/model.safetensors").info.stages()] == [3, 2]
    assert "Pretraining 1: training" in {news[0] for news in heard}

    (tmp_path / "both/model.safetensors").unlink()
    torch.testing.assert_close(weights("both", both), by_hand, atol=0, rtol=0)
    assert not any(news[0].startswith("Pretraining") for news in heard)
    (tmp_path / "both/model.safetensors").unlink()
    with pytest.raises(InputError, match="other settings"):
        weights("both", both, ("noise_hu = 9", "noise_hu = 8"))


def test_pretraining_holds_out_the_same_cases(tmp_path):
    earlier = """split = { kind = "k-fold", folds = 3 }
[[pretraining]]
split = { kind = "k-fold", folds = 2 }
[[pretraining]]
data = [{ kind = "phantoms", count = 1, seed = 1 }]
[card]"""
    recipe = read_recipe(recipe_file(tmp_path, ("[card]", earlier))).on_fold(3)
    assert [run.split for run in recipe.pretraining] == [recipe.split, None]


LIVER = (
    ('task = "vessels"', 'task = "liver"'),
    (
        'spacing_mm = 1.5, zero_hu = "liver", range_hu = [-180, 180]',
        "spacing_mm = 5, zero_hu = -40, range_hu = [0, 200]",
    ),
    ("mirror = true", "fatty_liver = 0.5\ntumours = 0.5\nmasses = 0.5\nthick_slices = 0.5\nwarp_mm = 5"),
)


def test_the_time_budget_ends_a_liver_run(phantom_folder, tmp_path):
    recipe = read_recipe(recipe_file(tmp_path, *LIVER, ("steps = 300", "steps = 100000000\nminutes = 0.02")))
    info = open_model(train(recipe, tmp_path, phantom_folder.parent), "liver").info
    assert 0 < info.training.steps < 100000000


def test_a_convolution_over_fewer_slices_than_its_kernel_learns_in_float32():
    layer, x = torch.nn.Conv3d(16, 16, 3, padding=1), torch.randn(3, 16, 2, 3, 3)
    (exact,) = torch.autograd.grad(layer(x).sum(), layer.weight)
    guard_shallow_convolutions(layer)
    with torch.autocast("cpu", torch.bfloat16):
        shallow, deep = layer(x), layer(x.repeat(1, 1, 2, 1, 1))
    torch.testing.assert_close(torch.autograd.grad(shallow.sum(), layer.weight)[0], exact)
    assert deep.dtype == torch.bfloat16


def test_labels_move_with_the_image(phantom, tmp_path):
    recipe = read_recipe(
        recipe_file(tmp_path, ("noise_hu = 5", "warp_mm = 3\nstretch = 1.5\nscale = [0.8, 1.25]"))
    )
    example = to_example(phantom.case, recipe)
    example.channels[0] = example.channels[1]
    batch = draw_batch([example], recipe, np.random.default_rng(0))
    assert batch.target.sum() > 100
    torch.testing.assert_close(batch.image, batch.target)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("steps = 300", "stesp = 300"), "training.stesp: Extra inputs"),
        (("steps = 300", "steps = -1"), "training.steps"),
        (("[24, 24, 24]", "[24, 24, 25]"), "multiples of 4"),
        (('task = "vessels"', 'task = "liver"'), "needs a number for zero_hu"),
        (("batch = 4", "batch = four"), "line 25"),
    ],
)
def test_a_bad_recipe_names_its_fault(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read_recipe(recipe_file(tmp_path, change))


def test_a_recipe_saved_on_windows(tmp_path):
    (tmp_path / "windows.toml").write_text(RECIPE, encoding="utf-8-sig", newline="\r\n")
    assert read_recipe(tmp_path / "windows.toml") == read_recipe(recipe_file(tmp_path))


def test_training_needs_no_dicom_library():
    code = "import sys; sys.modules.update(pydicom=None, gdcm=None, SimpleITK=None)\n"
    code += "import hepatree.training.trainer"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it needs Linux's list of mapped files")
def test_a_restored_checkpoint_is_not_mapped_so_windows_can_replace_it(tmp_path):
    network = torch.nn.Linear(2, 2)
    state = TrainingState(network, torch.nn.Linear(2, 2), torch.optim.AdamW(network.parameters(), fused=True))
    network(torch.ones(2)).sum().backward()
    state.optimiser.step()
    recipe, path = read_recipe(ROOT / "recipes/segments.toml"), tmp_path / "checkpoint.safetensors"
    state.save(path, Position(recipe=recipe, cases=(), step=1, seconds=0))
    state.restore(path)
    assert str(path) not in Path("/proc/self/maps").read_text()
