import pickle
import re

import pytest
import torch
from conftest import ROOT
from safetensors.torch import load_file

from hepatree.errors import InputError
from hepatree.models.file import BUNDLED, bundled_names, open_model, write_tensors
from hepatree.models.losses import mask_loss
from hepatree.models.unet import fold, unfold
from hepatree.training.recipe import Recipe, read_recipe


def test_fold_gathers_each_block_and_unfold_undoes_it():
    image = torch.rand(2, 1, 4, 6, 8)
    torch.testing.assert_close(fold(image)[1, :, 1, 2, 3], image[1, 0, 2:4, 4:6, 6:8].flatten())
    torch.testing.assert_close(unfold(fold(image)), image)


@torch.no_grad()
def test_fusing_the_norms_changes_nothing():
    method, image = open_model("liver").load().eval(), torch.rand(1, 1, 32, 32, 32)
    before = method.logits(image)
    method.fuse()
    torch.testing.assert_close(method.logits(image), before, atol=1e-3, rtol=1e-3)


def test_the_loss_ignores_what_is_unknown():
    logits, target, weight = torch.randn(100, requires_grad=True), torch.rand(100), torch.arange(100) // 50.0
    mask_loss(logits, target, weight).backward()
    assert not logits.grad[:50].any()
    assert logits.grad[50:].all()


@pytest.mark.parametrize("name", bundled_names())
def test_bundled_weights_come_from_their_recipe_without_ircad(name):
    stem = f"{name}-compact" if name in ("gatsegdiff", "ibimhav") else name
    info, recipe = open_model(name).info, read_recipe(ROOT / "recipes" / f"{stem}.toml")
    # These change no weight: how they were handed on, a time budget that was not reached, how they predict.
    aside = {"card": True, "pretraining": True, "training": {"start_from", "minutes"}}
    aside["model"] = {"clean_up": True, "architecture": {"sampling", "step"}}
    for run, written in zip(info.training.stages(), [*recipe.pretraining, recipe], strict=True):
        assert Recipe.model_validate(run.recipe).model_dump(exclude=aside) == written.model_dump(
            exclude=aside
        )
        assert run.steps == written.training.steps
        assert all(
            re.search("lits|crlm|generated abdomen", case) and "ircad" not in case for case in run.cases
        )
    assert (info.card, info.spec) == (recipe.card, recipe.model)
    assert info.card.licence == "CC-BY-SA-4.0"


def test_bundled_weights_are_small():
    assert 0 < sum(path.stat().st_size for path in BUNDLED.iterdir()) < 25e6


def test_bad_model_files(tmp_path):
    good, path = open_model("vessels"), tmp_path / "model.safetensors"
    weights, description = load_file(good.path), good.info.model_dump_json()
    for content in (good.path.read_bytes()[:-100], pickle.dumps({"weights": 1}), b""):
        path.write_bytes(content)
        with pytest.raises(InputError, match="as a safetensors file"):
            open_model(path)
    for arguments, message in (
        ((weights, "model", 99, description), "Upgrade hepatree"),
        ((weights, "checkpoint", 1, description), "not a hepatree model"),
        ((weights, "model", 1, "{}"), "invalid description"),
        (({"other": torch.ones(1)}, "model", 1, description), "the weights in"),
        ((weights | {"head.bias": weights["head.bias"] / 0}, "model", 1, description), "not finite"),
    ):
        write_tensors(path, *arguments)
        with pytest.raises(InputError, match=message):
            open_model(path).load()


def test_a_model_for_another_task_or_of_no_such_name():
    with pytest.raises(InputError, match="not for the vessels"):
        open_model("liver", "vessels")
    with pytest.raises(InputError, match=r"one of: .*liver, segments, tumours, veins, vessels, vesselness"):
        open_model("vesels")
