"""Files that earlier releases wrote must still open. Add to tests/stored; never change what is there."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from hepatree.models.file import open_model
from hepatree.results.records import stored_measures
from hepatree.results.review import read_review
from hepatree.results.summary import Summary
from hepatree.results.tree import Graph
from hepatree.training.recipe import read_recipe
from hepatree.training.trainer import train

pytestmark = pytest.mark.parametrize(
    "stored", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda path: path.name
)


def holds(new, old):
    """Whether all that was stored is there unchanged. Later releases add keys, at any depth."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old, strict=True))
    return new == old


def test_a_model_runs(stored):
    (mask,) = open_model(stored / "model.safetensors").load().eval().probabilities(torch.zeros(1, 1, 8, 8, 8))
    assert mask.shape == (1, 1, 8, 8, 8)


def test_a_checkpoint_resumes_with_its_recipe(stored, tmp_path):
    shutil.copy(stored / "checkpoint.safetensors", tmp_path)
    heard = []
    train(read_recipe(stored / "recipe.toml"), tmp_path, stored, report=lambda *news: heard.append(news))
    assert [note.split(",")[0] for stage, _, note in heard if stage == "Training"] == ["step 3"]


def test_a_summary_opens_whole(stored):
    text = (stored / "summary.json").read_text()
    assert json.loads(text).items() <= Summary.model_validate_json(text).model_dump(mode="json").items()


@pytest.mark.parametrize("name", ["gatsegdiff", "ibimhav"])
def test_a_papers_model_gives_what_it_gave(stored, name):
    sample = load_file(stored / f"{name}-sample.safetensors")
    method = open_model(stored / f"{name}.safetensors").load().eval()
    found = method.probabilities(sample["image"], torch.Generator().manual_seed(0))[0]
    torch.testing.assert_close(found, sample["probability"], atol=1e-3, rtol=0)


def test_a_tree_opens_whole(stored):
    text = (stored / "tree.json").read_text()
    assert holds(Graph.model_validate_json(text).model_dump(mode="json"), json.loads(text))


def test_a_stored_tree_gives_its_branches_again(stored):
    graph = Graph.model_validate_json((stored / "tree.json").read_text())
    tree = graph.to_tree()
    assert tree.lengths_mm == pytest.approx([branch.length_mm for branch in graph.branches], abs=0.05)
    assert tree.generations.tolist() == [-1 if b.generation is None else b.generation for b in graph.branches]


def test_an_analysis_opens_whole_and_its_findings_gain_a_severity(stored):
    record = json.loads((stored / "analysis.json").read_text())
    opened = stored_measures(stored).model_dump(mode="json")
    assert opened["findings"][0]["severity"] == "serious"
    assert holds(opened, record)


def test_a_review_opens_whole(stored):
    assert holds(
        read_review(stored).model_dump(mode="json"), json.loads((stored / "review.json").read_text())
    )
