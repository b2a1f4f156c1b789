"""The vein split, `analyze`, and the exports, on the phantom."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
import trimesh
from helpers import FILES, drawn, tube, world_points
from scipy import ndimage
from scipy.spatial import KDTree

import hepatree
from hepatree.anatomy.bridges import Contrast
from hepatree.anatomy.trunks import join_trunks
from hepatree.anatomy.veins import split_veins
from hepatree.case import Case
from hepatree.errors import InputError
from hepatree.export.mesh import mesh_files
from hepatree.geometry import sample
from hepatree.io.masks import read_labels
from hepatree.io.nifti import write_nifti
from hepatree.results.tree import Graph
from hepatree.structures import STRUCTURES


def test_segment_tells_the_veins_apart(phantom, result):
    np.testing.assert_array_equal(result.veins.data > 0, result.vessels.data)
    for label in (1, 2):
        found = result.veins.data[
            (phantom.vein_labels.data == label) & (result.vessels.data & phantom.case.liver.data > 0)
        ]
        assert np.mean(found == label) > 0.9
    assert sum(result.summary.veins_ml.values()) == pytest.approx(result.summary.vessels_ml, abs=0.2)


def test_the_tree_overrules_a_local_mistake_and_a_loose_doubtful_piece_stays_undetermined():
    portal, hepatic = (
        drawn([tube([(-45, 0, -20), (45, 0, -20)], 3)]),
        drawn([tube([(0, 5, 50), (0, 5, -50)], 3)]),
    )
    loose = drawn([tube([(30, 30, 20), (40, 30, 20)], 2)])
    x = world_points(portal.grid)[..., 0]
    belief = np.where(portal.data, 0.98, 0.02)
    belief[(x > 25) & (x < 33)] = 0.04
    belief[loose.data > 0] = 0.4
    veins = split_veins(
        portal.with_data(portal.data | hepatic.data | loose.data), portal.with_data(belief), None
    ).data
    assert set(veins[portal.data > hepatic.data]) == {1}
    assert set(veins[hepatic.data > portal.data]) == {2}
    assert set(veins[loose.data > 0]) == {3}


@pytest.mark.parametrize(("label", "gap_hu", "pieces"), [(1, 160, 1), (1, 100, 2), (2, 100, 1), (2, -60, 2)])
def test_trunks_are_joined_through_contrast_or_an_unenhanced_cava_but_not_through_fat(label, gap_hu, pieces):
    up = 1 if label == 2 else -1
    veins = drawn([tube([(15 * side, 0, 40 * up), (40 * side, 0, -40 * up)], 4 + side) for side in (-1, 1)])
    gap = drawn([tube([(-15, 0, 40 * up), (15, 0, 40 * up)], 7)]).data
    ct = veins.with_data(np.where(veins.data, 160, np.where(gap, gap_hu, 100 if label == 1 else -60)))
    joined = join_trunks(veins.with_data(veins.data * np.uint8(label)), Contrast(ct, 100)).data
    assert ndimage.label(joined == label)[1] == pieces
    assert not joined[(veins.data | gap) == 0].any()


def test_the_portal_trunk_is_followed_out_of_the_liver_but_not_into_an_artery():
    trunk, artery = (
        drawn([tube([(0, 0, 40), (0, 0, -55)], 6)]),
        drawn([tube([(0, 0, -12), (50, 0, -12)], 1.5)]),
    )
    x, _, z = np.moveaxis(world_points(trunk.grid), -1, 0)
    ct = trunk.with_data(np.where(trunk.data | artery.data, 170, np.where(z > 0, 100, -60)))
    found = join_trunks(trunk.with_data(trunk.data * (z > -3)), Contrast(ct, 100), trunk.with_data(z)).data
    assert found[(trunk.data > 0) & (z > -20)].mean() > 0.95
    assert not found[(z < -35) | (x > 12)].any()


def test_territories_sum_to_the_liver_without_its_vena_cava(analysis, phantom):
    tissue = phantom.case.liver.with_data(phantom.case.liver.data & (phantom.vein_labels.data != 4))
    for tree in (analysis.measures.portal, analysis.measures.hepatic):
        assert sum(tree.territories_ml.values()) == pytest.approx(tissue.ml, abs=0.2)


def test_the_tree_export_reads_back(analysis, phantom):
    files, branches = analysis.exports("tree"), analysis.graph.branches
    assert Graph.model_validate_json(files["tree.json"]) == analysis.graph
    rows = list(csv.DictReader(io.StringIO(files["branches.csv"].decode())))
    assert [(row["vein"], float(row["length_mm"])) for row in rows] == [
        (b.vein, b.length_mm) for b in branches
    ]
    curves = json.loads(files["centrelines.mrk.json"])["markups"]
    assert {curve["coordinateSystem"] for curve in curves} == {"LPS"}
    portal = [p["position"] for curve in curves if "portal" in curve["name"] for p in curve["controlPoints"]]
    assert np.mean(sample(phantom.vein_labels, np.array(portal), nearest=True) == 1) > 0.9


def test_meshes_are_closed_smooth_and_in_place(analysis):
    files = analysis.exports("mesh")
    scene = trimesh.load(io.BytesIO(files["anatomy.glb"]), "glb")
    assert set(scene.geometry) == {"liver", "portal", "hepatic", "cava", "tumours"}
    assert len({tuple(mesh.visual.material.baseColorFactor) for mesh in scene.geometry.values()}) == 5
    case = analysis.anatomy.case
    expected = {name: case.mask(STRUCTURES[name]) for name in ("liver", "tumours", "portal")}
    for name, mask in expected.items():
        assert b"SPACE=LPS" in files[f"{name}.stl"][:80]
        mesh = trimesh.load(io.BytesIO(files[f"{name}.stl"]), "stl")
        assert mesh.is_volume
        assert mesh.volume / 1000 == pytest.approx(mask.ml, rel=0.1 if name == "portal" else 0.04)
        left, back, up = mask.grid.index_to_world(np.argwhere(mask.data)).mean(axis=0)
        if name == "portal":  # Smoothing thins its twigs, which moves its centre towards the trunk.
            assert np.percentile(KDTree(mask.points_mm()).query(mesh.vertices)[0], 99) < 1.5
            left, back, up = mesh.center_mass
        assert mesh.center_mass == pytest.approx([left, back, up], abs=1)
        part = scene.geometry[name]
        assert 1000 * part.center_mass == pytest.approx([left, up, -back], abs=1)
        derived = trimesh.Trimesh(part.vertices, part.faces, process=False)
        assert 0.99 < np.median((part.vertex_normals * derived.vertex_normals).sum(axis=1)) < 1
        stored = trimesh.exchange.stl.load_stl(io.BytesIO(files[f"{name}.stl"]))["face_normals"]
        assert np.median((stored * mesh.face_normals).sum(axis=1)) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_any_mask_gives_a_closed_surface(seed):
    rng = np.random.default_rng(seed)
    mask = drawn([], rng.uniform(0.5, 3, 3)).crop(np.s_[:7, :6, :5])
    mask.data[:] = rng.random(mask.grid.shape) < rng.choice([0.03, 0.5, 1])
    mask.data[0, 0, 0] = 1
    assert trimesh.load(
        io.BytesIO(mesh_files(Case(mask.grid).with_map("veins", mask, "given"))["portal.stl"]), "stl"
    ).is_volume


def test_a_ball_comes_out_round():
    ball = drawn([tube([(0, 0, 0), (0, 0, 0)], 20)], (0.7, 0.7, 2.5))
    radii = np.linalg.norm(
        trimesh.load(
            io.BytesIO(mesh_files(Case(ball.grid).with_map("liver", ball, "given"))["liver.stl"]), "stl"
        ).vertices,
        axis=1,
    )
    assert radii.mean() == pytest.approx(20, abs=0.3)
    assert radii.std() < 0.25


@pytest.fixture(scope="module")
def saved(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "out"
    result.save(folder, export="tree")
    return folder


def test_the_command_plans_with_the_numbers_that_segment_exported(saved, phantom_folder, tmp_path, cli):
    with (saved / "branches.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["vein"] == "portal" and row["generation"] == "1"]
    right = max(rows, key=lambda row: float(row["territory_ml"]))
    done = cli(
        "analyze",
        saved,
        "-o",
        tmp_path,
        "--divide",
        right["id"],
        "--tumour",
        phantom_folder / "tumours.nii.gz",
    )
    assert done.returncode == 0, done.stderr
    measures = json.loads((tmp_path / "analysis.json").read_text())
    assert measures["resection"]["removed_ml"] == pytest.approx(float(right["territory_ml"]), rel=0.01)
    assert f"Remnant   {measures['resection']['remnant_ml']:.0f} ml" in done.stdout
    assert len(measures["lesions"]) == 2


def test_branch_numbers_are_never_applied_to_another_tree(saved, result, tmp_path, cli):
    folder = shutil.copytree(saved, tmp_path / "corrected")
    write_nifti(result.veins.with_data(result.veins.data * (result.veins.data != 2)), folder / "veins.nii.gz")
    with pytest.raises(InputError, match="Name the one that you corrected"):
        hepatree.analyze(folder)
    assert hepatree.analyze(folder, veins=folder / "veins.nii.gz").measures.hepatic is None
    command = ("analyze", folder, "-o", tmp_path / "plan", "--veins", folder / "veins.nii.gz", "--divide", 2)
    assert "traced from other veins" in cli(*command).stderr
    (folder / "tree.json").unlink()
    assert "--export tree" in cli(*command).stderr
    assert not (tmp_path / "plan").exists()


def test_plain_masks_and_a_scan_are_enough(phantom, tmp_path):
    case = phantom.case
    analysis = hepatree.analyze(liver=case.liver, vessels=case.vessels, ct=case.ct)
    assert sum(analysis.measures.segments_ml.values()) == pytest.approx(case.liver.ml, abs=0.5)
    analysis.save(tmp_path)
    veins, inside = (
        read_labels(tmp_path / "veins.nii.gz", case.ct.grid).data,
        case.vessels.data & case.liver.data > 0,
    )
    assert np.mean(veins[inside] == phantom.vein_labels.data[inside]) > 0.85


def test_a_new_result_removes_outdated_exports_and_nothing_of_the_users(saved, result, tmp_path):
    folder = shutil.copytree(saved, tmp_path / "out")
    own = {"liver.stl", "uncertainty.nii.gz"}
    for name in own:
        (folder / name).write_text("mine")
    result.save(folder, overwrite=True)
    assert {path.name for path in folder.iterdir()} == {*FILES, *own}
