import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import hepatree
from hepatree.geometry import Grid, resample
from hepatree.io.nifti import write_nifti
from hepatree.phantom.files import save_phantom
from hepatree.phantom.generate import Look, make_phantom

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def phantom():
    return make_phantom(7, look=Look(pixel_mm=1.25, slice_mm=2.0, contrast_hu=80, noise_hu=10, lesions=2))


@pytest.fixture(scope="session")
def phantom_folder(phantom, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases") / "phantom"
    save_phantom(phantom, folder)
    return folder


@pytest.fixture(scope="session")
def livs(phantom, tmp_path_factory):
    """The phantom as LiVS would hold it: cut to the liver, and labelled on every second slice."""
    folder, case = tmp_path_factory.mktemp("livs"), phantom.case
    box = case.ct.grid.box_covering(case.liver.trim().grid)
    ct = case.ct.with_data(case.ct.data.clip(1, 400) * case.liver.data).crop(box)
    vessels = ct.with_data(
        (case.vessels.data & case.liver.data)[box] & (np.arange(ct.grid.shape[2]) % 2 == 0)
    )
    for name, volume in (("images/image_0007.nii.gz", ct), ("labels/label_7.nii.gz", vessels)):
        (folder / name).parent.mkdir()
        write_nifti(volume, folder / name)
    return folder


@pytest.fixture(scope="session")
def result(phantom):
    return hepatree.segment(phantom.case.ct)


@pytest.fixture(scope="session")
def small_scan(phantom):
    """The phantom's liver in few voxels, for tests of files."""
    low, high = phantom.case.liver.trim(15).grid.bounds_mm
    ct = resample(phantom.case.ct, Grid.upright(low, high, (2, 2, 3)))
    return ct.with_data(np.rint(ct.data).astype(np.int16))


@pytest.fixture(scope="session")
def analysis(phantom):
    case = phantom.case
    return hepatree.analyze(
        liver=case.liver, veins=phantom.vein_labels, segments=case.segments, tumour=phantom.tumours
    )


@pytest.fixture(scope="session")
def analysis_folder(analysis, tmp_path_factory):
    """The phantom's true masks, as `analyze` saves them. Copy it before changing it."""
    analysis.save(folder := tmp_path_factory.mktemp("analysis") / "case", export="tree")
    return folder


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("HEPATREE_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "ircad").is_dir():
        pytest.skip("no real CT: set HEPATREE_DATA")
    return folder


@pytest.fixture(scope="session")
def cli():
    def run(*arguments, **options):
        command = [sys.executable, "-m", "hepatree", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)

    return run
