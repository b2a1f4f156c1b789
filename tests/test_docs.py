"""The manual's examples."""

import re
import shlex
import shutil
import tomllib

import pytest
from conftest import ROOT
from helpers import write_series
from typer.main import get_command
from typer.testing import CliRunner

from hepatree.cli import app
from hepatree.comparison.plan import read_plan
from hepatree.datasets.splits import Split
from hepatree.geometry import resample_labels
from hepatree.io.nifti import write_nifti

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
QUICK_PAGES = ["README.md", "docs/first-case.md", "docs/first-model.md"]
NEEDS_MORE = re.compile(r"\bDIR\b|--scheduler|--samples|^hepatree (view|listen)")
"""Real data, a cluster, minutes of sampling, or a user to stop the server."""


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    return [
        line for block in examples(page, "sh") for line in block.splitlines() if line.startswith("hepatree ")
    ]


@pytest.fixture(scope="module")
def files(phantom, phantom_folder, result, small_scan, tmp_path_factory):
    """What the examples take a user to have."""
    folder, case = tmp_path_factory.mktemp("user"), phantom.case
    write_nifti(small_scan, folder / "scan.nii.gz")
    for name, mask in (("liver", case.liver), ("vessels", case.vessels), ("tumours", phantom.tumours)):
        write_nifti(resample_labels(mask, small_scan.grid), folder / f"{name}.nii.gz")
    write_series(small_scan, folder / "scans" / "first", number=4)
    shutil.make_archive(folder / "study", "zip", folder / "scans")
    result.save(folder / "demo" / "result")
    for number in "1234":
        (folder / f"cases/0{number}").mkdir(parents=True)
        for name, source in (("ct", "scan"), ("liver", "liver"), ("vessels", "vessels")):
            shutil.copy(folder / f"{source}.nii.gz", folder / f"cases/0{number}/{name}.nii.gz")
    for place in ("demo/phantom", "references/01"):
        shutil.copytree(phantom_folder, folder / place)
    shutil.copytree(folder / "demo" / "result", folder / "predictions" / "01")
    (folder / "cases.csv").write_text(*examples("docs/batch.md", "csv"))
    ours, versus = examples("docs/first-model.md", "toml")
    for name, text in (
        ("recipe", "".join(examples("docs/training.md", "toml"))),
        ("ours", ours),
        ("versus", versus),
    ):
        (folder / f"{name}.toml").write_text(re.sub(r"(steps|count) = \d+", r"\1 = 1", text))
    return folder


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow] * (page not in QUICK_PAGES))
        for page in PAGES
        if commands(page) or examples(page, "python")
    ],
)
def test_the_examples_run(page, files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "user"))
    for code in examples(page, "python"):
        exec(code, {})
        assert float(capsys.readouterr().out.split()[0]) > 0.5
    shutil.rmtree("plan", ignore_errors=True)
    for line in commands(page):
        _, name, *arguments = shlex.split(line, comments=True)
        if NEEDS_MORE.search(line):
            get_command(app).commands[name].make_context(name, list(arguments))
            assert all((ROOT / each).exists() for each in arguments if each.startswith("recipes/"))
        else:
            done = CliRunner().invoke(app, [name, *arguments], catch_exceptions=False)
            assert done.exit_code == 0, (line, done.output)


def test_the_example_comparison_and_split_are_valid(tmp_path):
    (tmp_path / "recipes").symlink_to(ROOT / "recipes")
    (tmp_path / "comparison.toml").write_text(*examples("docs/compare.md", "toml"))
    assert len(read_plan(tmp_path / "comparison.toml").methods) == 4 * 2 + 2
    split = Split.model_validate(tomllib.loads(*examples("docs/data.md", "toml"))["split"])
    assert split.patient_of("p12_second") == "p12"


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text(encoding="utf-8")
    ):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall("^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
