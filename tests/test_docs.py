import re
import tomllib

import pytest
from conftest import ROOT

from hepatree.comparison.plan import read_plan
from hepatree.datasets.splits import Split
from hepatree.training.recipe import read_recipe


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/segment.md", "docs/evaluation.md", "docs/anatomy.md"])
def test_the_python_examples_run(page, phantom_folder, result, tmp_path, monkeypatch, capsys):
    result.save(tmp_path / "demo" / "result")
    (tmp_path / "demo" / "phantom").symlink_to(phantom_folder)
    monkeypatch.chdir(tmp_path)
    (code,) = examples(page, "python")
    exec(code, {})
    assert float(capsys.readouterr().out.split()[0]) > 0.5


def test_the_example_recipe_is_valid(tmp_path):
    (tmp_path / "recipe.toml").write_text(*examples("docs/training.md", "toml"))
    assert read_recipe(tmp_path / "recipe.toml").card.name == "small"


def test_the_example_comparison_and_split_are_valid(tmp_path):
    (tmp_path / "recipes").symlink_to(ROOT / "recipes")
    (tmp_path / "comparison.toml").write_text(*examples("docs/compare.md", "toml"))
    assert len(read_plan(tmp_path / "comparison.toml").methods) == 5
    split = Split.model_validate(tomllib.loads(*examples("docs/data.md", "toml"))["split"])
    assert split.patient_of("p12_second") == "p12"
