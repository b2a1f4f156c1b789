"""To 3D Slicer and back, through Slicer's own library."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import trimesh
from conftest import ROOT

import hepatree
from hepatree.errors import InputError
from hepatree.geometry import Grid, Volume
from hepatree.results.records import file_hash
from hepatree.results.slicer import SLICER
from hepatree.structures import LABEL_MAPS
from hepatree.viewer.session import Session

PYTHON = ROOT / ".venv-slicer/bin/python"
TURN = np.array([[0.0, -1, 0, 40], [0.98, 0, 0.199, -25], [0.199, 0, -0.98, 310], [0, 0, 0, 1]])


@pytest.fixture(scope="module")
def exported(analysis, tmp_path_factory):
    """With a plan, and with axes that are swapped and flipped, as a scan's may be."""
    like, case = Grid((1, 1, 1), TURN), analysis.anatomy.case
    masks = {name: case[name].uncrop(case.grid).reorder_like(like) for name in ("liver", "veins", "segments")}
    turned = hepatree.analyze(**masks, tumour=case["tumours"].uncrop(case.grid).reorder_like(like))
    turned.measures.resection = turned.resect("right hepatectomy")
    turned.save(folder := tmp_path_factory.mktemp("slicer") / "case", export="slicer,mesh,labels")
    return turned, folder


@pytest.fixture(scope="module")
def seen(exported):
    if not PYTHON.exists():
        pytest.skip("slicer-core is not installed: make .venv-slicer/.installed")
    _, folder = exported
    files = [folder.parent / f"{name}.seg.nrrd" for name in ("saved", "edited")]
    done = subprocess.run([PYTHON, "-I", ROOT / "tests/in_slicer.py", folder, *files], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout)


def after(name, exported, tmp_path):
    folder = shutil.copytree(exported[1], tmp_path / "case")
    shutil.copy(exported[1].parent / f"{name}.seg.nrrd", folder / SLICER)
    return folder


def test_slicer_sees_each_structure_in_its_place_named_coloured_and_coded(exported, seen):
    analysis, _ = exported
    case = analysis.anatomy.case.with_map("resection", analysis.outcome.labels(), "given")
    assert list(seen["segments"]) == [structure.name for structure, _ in case.masks()]
    assert {"Liver", "Vena cava", "Segment 8", "Tumour", "Removed liver"} < seen["segments"].keys()
    for structure, mask in case.masks():
        segment = seen["segments"][structure.name]
        assert segment["voxels"] == np.count_nonzero(mask.data)
        assert segment["centre_mm"] == pytest.approx(mask.points_mm().mean(axis=0), abs=1e-3)
        assert segment["colour"] == list(structure.colour)
        assert segment["terminology"].split("~")[2] == "SCT^{}^{}".format(*structure.code)
    assert seen["reference"]["shape"] == list(case.grid.shape)
    assert seen["reference"]["origin"] == pytest.approx(case.grid.affine[:3, 3], abs=1e-3)


def test_slicer_loads_the_centrelines_meshes_and_colour_table(exported, seen):
    analysis, folder = exported
    for (name, ends), branch in zip(seen["curves"], analysis.graph.branches, strict=True):
        assert name == f"{branch.vein} {branch.id} {branch.name or ''}".strip()
        np.testing.assert_allclose(ends, [branch.points_mm[0], branch.points_mm[-1]], atol=1e-2)
    assert any(name.endswith(" MHV") for name, _ in seen["curves"])
    assert {"liver", "portal", "cut"} < seen["meshes"].keys()
    for name, centre_mm in seen["meshes"].items():
        assert centre_mm == pytest.approx(trimesh.load(folder / f"{name}.stl").vertices.mean(axis=0), abs=0.1)
    assert seen["colours"] == {each.name: [each.label, *each.colour] for each in LABEL_MAPS["veins"]}


@pytest.mark.usefixtures("seen")
def test_saving_in_slicer_changes_no_figure(exported, tmp_path):
    again = hepatree.analyze(after("saved", exported, tmp_path))
    assert again.measures.structures_ml() == exported[0].measures.structures_ml()
    assert not [finding for finding in again.findings if "slicer" in finding.code]


def test_an_edit_comes_back_and_is_never_replaced(exported, seen, tmp_path):
    folder = shutil.copytree(exported[1], tmp_path / "case")
    session = Session(folder, None)
    shutil.copy(exported[1].parent / "edited.seg.nrrd", folder / SLICER)
    edits, before = file_hash(folder / SLICER), exported[0].measures.structures_ml()
    left_ml = round(seen["tumour_left"]["voxels"] * exported[0].anatomy.case.grid.voxel_mm3 / 1000, 1)
    assert 0 < left_ml < 0.7 * before["tumours"]

    shown = session.follow_folder().standing.analysis
    shown.save(folder, export="slicer", overwrite=True)
    assert file_hash(folder / SLICER) == edits
    for analysis in (shown, hepatree.analyze(folder)):
        assert analysis.measures.structures_ml() == before | {"tumours": left_ml}
        messages = {finding.code: finding.message for finding in analysis.findings}
        assert "gives the tumours." in messages["slicer_edits_applied"]
        assert "1 further segment" in messages["slicer_edits_not_applied"]


@pytest.mark.usefixtures("seen")
def test_segmenting_again_keeps_the_edits_and_a_given_mask_outranks_them(exported, result, phantom, tmp_path):
    folder = after("edited", exported, tmp_path)
    assert hepatree.analyze(folder, tumour=phantom.tumours).measures.tumour_ml == round(phantom.tumours.ml, 1)
    edits, lines = file_hash(folder / SLICER), file_hash(folder / "centrelines.mrk.json")
    result.save(folder, export="slicer", overwrite=True)
    assert file_hash(folder / SLICER) == edits
    assert file_hash(folder / "centrelines.mrk.json") not in (lines, None)


def test_another_patients_file_is_refused(exported, analysis, tmp_path):
    folder, case = shutil.copytree(exported[1], tmp_path / "case"), analysis.anatomy.case
    grid = Grid(case["liver"].grid.shape, case["liver"].grid.affine + np.outer([30, 0, 0, 0], [0, 0, 0, 1]))
    moved = hepatree.analyze(
        **{name: Volume(case[name].data, grid) for name in ("liver", "veins", "segments")}
    )
    (folder / SLICER).write_bytes(moved.exports("slicer")[SLICER])
    with pytest.raises(InputError, match="may be another's"):
        hepatree.analyze(folder)
