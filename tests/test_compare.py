import json
import shutil
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import ROOT
from PIL import Image
from safetensors.torch import load_file
from scipy import stats

import hepatree
from hepatree.comparison.plan import read_plan
from hepatree.comparison.results import write_results
from hepatree.comparison.run import score_all, train_all
from hepatree.comparison.statistics import paired_difference
from hepatree.comparison.tables import make_tables
from hepatree.datasets.catalogue import list_cases
from hepatree.datasets.sources import Livs
from hepatree.errors import InputError
from hepatree.evaluation.metrics import dice
from hepatree.io.nifti import write_nifti
from hepatree.models.file import open_model
from hepatree.models.registry import build
from hepatree.training.examples import load_examples, to_example
from hepatree.training.patches import draw_batch
from hepatree.training.recipe import Recipe, read_recipe
from hepatree.training.trainer import train

RECIPE = """
card = { name = "tiny", licence = "MIT" }
data = [{ kind = "folders", path = "cases/*" }]
split = { kind = "leave-one-out" }
training = { steps = 40, batch = 2, patch = [16, 16, 16], learning_rate = 1e-2, precision = "float32" }

[model]
task = "vessels"
architecture = { method = "unet", widths = [8, 8] }
preprocessing = { spacing_mm = 2.5, zero_hu = "liver", range_hu = [-180, 180], scale_hu = 60 }
"""

COMPARISON = """
recipe = "recipe.toml"
shared.training.seed = 3

[methods]
"A+B" = { model.architecture.widths = [8, 16] }
"bundled" = { use = "vessels" }
"""

QUIET = {"device": "cpu", "report": lambda *news: None}


@pytest.fixture
def folder(phantom_folder, tmp_path):
    for name in ("01", "02"):
        shutil.copytree(phantom_folder, tmp_path / "cases" / name)
    (tmp_path / "recipe.toml").write_text(RECIPE)
    (tmp_path / "comparison.toml").write_text(COMPARISON)
    return tmp_path


@pytest.mark.slow
def test_one_command_trains_each_fold_scores_it_and_prints_the_table(folder, cli):
    out = folder / "out"
    done = cli("compare", folder / "comparison.toml", "-o", out)
    assert done.returncode == 0, done.stderr
    models = [open_model(out / f"A+B/fold-{fold}/model.safetensors") for fold in (1, 2)]
    assert [file.info.training.cases for file in models] == [("cases/02",), ("cases/01",)]
    assert models[0].info.spec.architecture.widths == (8, 16)
    assert models[0].info.training.recipe["training"]["seed"] == 3
    assert models[0].info.card.licence is None
    for name in ("A+B", "bundled"):
        expected = hepatree.evaluate(out / name / "masks", folder / "cases", within=["liver"])
        assert json.loads((out / name / "scores.json").read_text()) == json.loads(expected.to_json())
        row = next(line.split() for line in done.stdout.splitlines() if "±" in line and name in line)
        assert row[1] == f"{100 * expected.summary()['mean']['dice']:.1f}"
        assert f"| {name} | {row[1]} ±" in (out / "comparison.md").read_text(encoding="utf-8")

    # Finished runs are kept, but never under other settings, and never tested on what they learned.
    plan = read_plan(folder / "comparison.toml")
    assert train_all(plan, out, folder, overwrite=False, **QUIET)["A+B"] == models
    with pytest.raises(InputError, match="has learned from cases/01"):
        score_all(plan, {"A+B": models[::-1]}, out, folder, **QUIET)
    (folder / "comparison.toml").write_text(COMPARISON.replace("seed = 3", "seed = 4"))
    with pytest.raises(InputError, match="other settings"):
        train_all(read_plan(folder / "comparison.toml"), out, folder, overwrite=False, **QUIET)


@pytest.mark.slow
def test_two_processes_share_one_run(folder):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    (folder / "recipe.toml").write_text(
        RECIPE.replace("steps = 40", "steps = 1, checkpoint_every = 1, clip_gradient = 0")
    )
    command = ["-m", "hepatree", "train", "recipe.toml", "-o", "two", "--device", "cpu"]
    done = subprocess.run([*launch, *command], cwd=folder, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("The model is") == 1

    # After one step, Adam's first moment is a tenth of the gradient: the mean over both processes' batches.
    recipe = read_recipe(folder / "recipe.toml")
    examples = load_examples(recipe.data, folder, recipe, lambda *_: None)
    torch.manual_seed(0)
    network = build(recipe.model)
    for process in (0, 1):
        rng = np.random.default_rng([0, 0, process])
        rng.integers(2**63)
        (network(draw_batch(examples, recipe, rng)) / 2).backward()
    stored = load_file(folder / "two/checkpoint.safetensors")
    for i, weights in enumerate(network.parameters()):
        torch.testing.assert_close(10 * stored[f"optimiser.{i}/exp_avg"], weights.grad, atol=1e-4, rtol=1e-3)
    assert open_model(folder / "two/model.safetensors").info.training.processes == 2


def test_each_seed_is_a_run_of_its_own_and_is_scored_in_the_recipes_precision(folder, monkeypatch):
    (folder / "comparison.toml").write_text(COMPARISON.replace("shared.training.seed = 3", "seeds = [5, 2]"))
    plan = read_plan(folder / "comparison.toml")
    assert list(plan.methods) == ["A+B/seed-2", "A+B/seed-5", "bundled"]
    assert [plan.methods[f"A+B/seed-{n}"].training.seed for n in (2, 5)] == [2, 5]

    def stop(file, device, precision):
        raise LookupError(precision)

    monkeypatch.setattr("hepatree.comparison.run.Predictor", stop)
    for name, precision in (("A+B/seed-2", "float32"), ("bundled", "auto")):
        with pytest.raises(LookupError, match=precision):
            score_all(plan, {name: [open_model("vessels")] * 2}, folder, folder, **QUIET)


def test_other_tools_masks_are_scored_tabled_and_drawn(folder, phantom):
    truth = phantom.case.vessels
    lower = truth.with_data(truth.data * (np.arange(truth.grid.shape[2]) < truth.grid.shape[2] // 2))
    for name, mask in (("all", truth), ("half", lower)):
        (folder / name).mkdir()
        for case in ("01", "02"):
            write_nifti(mask, folder / name / f"{case}.nii.gz")
    (folder / "comparison.toml").write_text(
        'recipe = "recipe.toml"\nmethods = { All = { masks = "all" }, Half = { masks = "half" } }'
    )
    plan, out = read_plan(folder / "comparison.toml"), folder / "out"
    outcomes = score_all(plan, train_all(plan, out, folder, overwrite=False, **QUIET), out, folder, **QUIET)
    scores, differences, costs = write_results(plan, outcomes, out, folder)
    half = 100 * dice(lower.data & phantom.case.liver.data, truth.data & phantom.case.liver.data)
    assert [row[:2] for row in scores.rows] == [["All", "100.0 ± 0.0"], ["Half", f"{half:.1f} ± 0.0"]]
    assert differences.rows[0][:2] == ["Half", "{0:.1f} ({0:.1f} to {0:.1f})".format(half - 100)]
    assert costs.rows[0] == ["All", "-", "-", "-"]
    red, _, blue = np.moveaxis(np.array(Image.open(out / "comparison.png"), int)[:-30], -1, 0)
    assert [(panel > 50).any() for panel in np.hsplit(blue - red, 3)] == [False, False, True]
    assert not (red - blue > 50).any()

    for name, headings in (
        ("gatsegdiff", ["DSC %", "clDice %", "Sen %", "Spe %", "Con"]),
        ("ibimhav", ["Precision %", "Sensitivity %", "Dice %"]),
    ):
        paper = replace(plan, base=read_recipe(ROOT / f"recipes/{name}-paper.toml"))
        assert make_tables(paper, outcomes)[0].headings == ["Method", *headings]

    # As two seeds of one method, their difference from the first varies by seed and not by case.
    seeds = [replace(each, name=f"Both/seed-{n}") for n, each in enumerate(outcomes)]
    _, over_cases, over_seeds, _ = make_tables(plan, [outcomes[0], *seeds])
    mean = (half - 100) / 2
    assert over_cases.rows[0][1] == f"{mean:.1f} ({mean:.1f} to {mean:.1f})"
    reach = stats.t.ppf(0.975, 1) * abs(mean)
    assert over_seeds.rows[0][1] == f"{mean:.1f} ({mean - reach:.1f} to {mean + reach:+.1f})"

    (folder / "half/02.nii.gz").unlink()
    with pytest.raises(InputError, match=r"no 02\.nii\.gz"):
        train_all(plan, out, folder, overwrite=False, **QUIET)


def test_with_one_seed_the_interval_is_the_paired_t_tests():
    one, other = np.random.default_rng(0).normal(size=(2, 1, 13))
    one[0, 0] = np.nan
    found = paired_difference(one, other)
    assert found.interval == pytest.approx(stats.ttest_rel(one[0, 1:], other[0, 1:]).confidence_interval())
    assert paired_difference(one[:, :2], other[:, :2]).interval is None
    assert paired_difference(one[:, :1], other[:, :1]) is None


def test_the_interval_holds_the_truth_though_a_seed_shifts_all_its_cases():
    rng, hits = np.random.default_rng(0), []
    for _ in range(500):
        noise = rng.normal(0, 1, (2, 2, 1)) + rng.normal(0, 1.5, (2, 1, 13)) + rng.normal(0, 0.5, (2, 2, 13))
        low, high = paired_difference(*(rng.normal(70, 7, 13) + noise)).interval
        hits.append(low < 0 < high)
    assert 0.92 < np.mean(hits) < 0.99


def test_a_test_patient_hosts_no_phantom(folder):
    phantoms = '}, { kind = "phantoms", count = 1, seed = 0, hosts = ["cases/*"] }]'
    (folder / "recipe.toml").write_text(RECIPE.replace("}]", phantoms))
    recipe = read_recipe(folder / "recipe.toml")
    names = [example.name for example in load_examples(recipe.data, folder, recipe, lambda *_: None)]
    assert len(names) == 2
    assert all("cases/02" in name for name in names)


def test_livs_trains_and_is_scored_on_labelled_slices_only(livs, tmp_path):
    recipe = read_plan(ROOT / "recipes/comparisons/gatsegdiff-livs.toml").methods["GATSegDiff"]
    (entry,) = list_cases(Livs(kind="livs", min_slices=10), livs)
    batch = draw_batch([to_example(entry.read(), recipe)], recipe, np.random.default_rng(0))
    assert batch.weight.mean(dim=(0, 1, 3, 4)).tolist() == pytest.approx([0, 1, 0], abs=0.01)
    assert batch.target[:, 0, 0].any()

    source = 'kind = "livs", min_slices = 10'
    (tmp_path / "recipe.toml").write_text(RECIPE.replace('kind = "folders", path = "cases/*"', source))
    (tmp_path / "comparison.toml").write_text(COMPARISON)
    plan = read_plan(tmp_path / "comparison.toml")
    (outcome,) = score_all(plan, {"bundled": [open_model("vessels")]}, tmp_path, livs, **QUIET)
    mean = outcome.scores.summary()["mean"]
    assert mean["precision"] > 0.6
    assert mean["cldice"] is mean["con"] is None
    with pytest.raises(InputError, match="holds out every case"):
        train(plan.base, tmp_path / "run", livs)


@pytest.mark.parametrize("path", sorted((ROOT / "recipes/comparisons").iterdir()), ids=lambda path: path.stem)
def test_each_committed_comparison_holds_different_methods(path):
    recipes = [method for method in read_plan(path).methods.values() if isinstance(method, Recipe)]
    assert len({(recipe.model, recipe.training.seed) for recipe in recipes}) == len(recipes) > 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"A+B"', '"../A"', "should match pattern"),
        ("model.architecture.widths", "split.test", "split: Extra inputs"),
        ("[8, 16]", "[8]", r"Method A\+B in .* is not a valid recipe"),
        ('"vessels" }', '"vessels", training.steps = 3 }', "takes no other key"),
        ('"vessels" }', '"liver" }', "not for the vessels"),
        ('"recipe.toml"', '"recipes.toml"', "Cannot read"),
        ("shared.training.seed = 3", 'against = "B"', "no method B"),
        ('"bundled"', '"a+b"', "differ only in case"),
    ],
)
def test_a_bad_comparison_names_its_fault(folder, old, new, message):
    (folder / "comparison.toml").write_text(COMPARISON.replace(old, new))
    with pytest.raises(InputError, match=message):
        read_plan(folder / "comparison.toml")
