import json
import re
import subprocess
import sys

import numpy as np
import pytest
from helpers import small_ct

from hepatree.io.nifti import write_nifti
from hepatree.models.file import bundled_names


@pytest.mark.slow
def test_the_demo_runs_and_does_not_overwrite(cli, tmp_path):
    done = cli("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"vessels +(\d+\.\d)", done.stdout)[1]) > 75
    summary = (tmp_path / "demo" / "result" / "summary.json").read_text()
    assert 1000 < json.loads(summary)["liver_ml"] < 2200
    again = cli("segment", "demo/phantom/ct.nii.gz", "-o", "demo/result", cwd=tmp_path)
    assert again.returncode == 1
    assert "--overwrite" in again.stderr
    assert (tmp_path / "demo" / "result" / "summary.json").read_text() == summary


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.nii.gz"], "no file"),
        (["text.nii.gz"], "Cannot read"),
        (["text.txt"], "not DICOM"),
        (["unit.nii.gz"], "not Hounsfield units"),
        (["noise.nii.gz"], "No liver found"),
        (["noise.nii.gz", "--liver", "small.nii.gz"], "another grid"),
        (["noise.nii.gz", "--export", "rtstruct"], "needs the scan as DICOM"),
        (["noise.nii.gz", "--model", "text.txt"], "safetensors"),
    ],
)
def test_bad_input_gives_one_line_and_no_output(cli, tmp_path, arguments, message):
    ct = small_ct()
    write_nifti(ct, tmp_path / "noise.nii.gz")
    write_nifti(ct.with_data(np.abs(ct.data) / 1000), tmp_path / "unit.nii.gz")
    far = ct.grid.affine + 500 * np.eye(4, k=3)
    write_nifti(small_ct(far).with_data(ct.data > 0).crop((slice(5),) * 3), tmp_path / "small.nii.gz")
    for name in ("text.nii.gz", "text.txt"):
        (tmp_path / name).write_text("hello")
    done = cli("segment", *arguments, "-o", "out", cwd=tmp_path)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


def test_results_never_replace_an_input(cli, phantom_folder):
    scan, liver = phantom_folder / "ct.nii.gz", phantom_folder / "liver.nii.gz"
    done = cli("segment", scan, "--liver", liver, "-o", phantom_folder, "--overwrite")
    assert "would replace the input" in done.stderr


def test_model_cards(cli):
    assert cli("models").stdout.count("CC-BY-SA-4.0") == len(bundled_names())
    assert json.loads(cli("models", "liver", "--json").stdout)[0]["spec"]["task"] == "liver"


def test_help_imports_nothing_heavy():
    code = "import sys, hepatree.cli; sys.exit(bool({'numpy', 'torch', 'pydantic'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
