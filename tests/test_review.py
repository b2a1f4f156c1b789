"""Corrections and saved plans, without a browser."""

import json
import shutil

import nibabel as nib
import numpy as np
import pytest
from pydantic import TypeAdapter
from typer.testing import CliRunner

import hepatree
from hepatree.anatomy.grafting import Grafting
from hepatree.anatomy.plan import Plane
from hepatree.cli import app
from hepatree.errors import InputError, OutputError
from hepatree.io.nifti import write_nifti
from hepatree.results.records import file_hash
from hepatree.structures import HEPATIC, PORTAL
from hepatree.viewer.changes import Change
from hepatree.viewer.session import OutdatedError, Session

CHANGE = TypeAdapter(Change)


@pytest.fixture
def session(analysis_folder, tmp_path):
    return Session(shutil.copytree(analysis_folder, tmp_path / "case"), None)


def do(session, kind, **values):
    change = CHANGE.validate_python({"kind": kind, **values})
    return session.change(session.shown.revision, change).standing.analysis


def thing(session, title):
    titles = [each.title.split(",")[0] for each in session.shown.standing.things]
    return titles.index(title)


def vessel(analysis, name):
    return next((each for each in analysis.measures.vessels if each.name == name), None)


def codes(analysis):
    return {each.code for each in analysis.findings}


def edges(tree):
    pairs = np.hstack([tree.points_mm[:-1], tree.points_mm[1:]])[np.diff(tree.branch_of) == 0]
    return {frozenset((tuple(pair[:3]), tuple(pair[3:]))) for pair in pairs.tolist()}


@pytest.mark.parametrize("seed", range(6))
def test_grafting_keeps_every_step_but_the_new_one(analysis, seed):
    tree, rng = analysis.anatomy.tree, np.random.default_rng(seed)
    assert Grafting(tree).to_tree().has_ids_of(tree)
    branch = rng.choice(np.flatnonzero(tree.generations > 0))
    piece = tree.subtree(branch)[tree.branch_of]
    grafting = Grafting(tree)
    grafting.detach(branch, tree.veins[branch])
    point, stem = (rng.choice(np.flatnonzero(own & grafting.kept)) for own in (piece, grafting.attached))
    grafting.join(piece, point, stem)
    new = grafting.to_tree()
    assert edges(new) == edges(tree) | {frozenset(map(tuple, tree.points_mm[[point, stem]].tolist()))}
    assert (new.parents < np.arange(len(new.parents))).all()
    assert (new.parents < 0).sum() == (tree.parents < 0).sum()
    hangs = new.parents >= 0
    assert (new.points_mm[new.starts[hangs]] == new.points_mm[new.ends[new.parents[hangs]] - 1]).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_plane_by_its_normal_removes_that_side(analysis, seed):
    parenchyma, normal = analysis.anatomy.parenchyma, np.random.default_rng(seed).normal(size=3)
    centre = parenchyma.points_mm.mean(axis=0) + 10
    left = analysis.resect(plan=hepatree.Plan(planes=[Plane.facing(centre, normal)]))
    assert left.removed_ml == pytest.approx(
        parenchyma.ml @ ((parenchyma.points_mm - centre) @ normal > 0), rel=0.01
    )


def test_lesions_are_corrected_beside_the_automatic_mask_and_a_wedge_keeps_its_lesion(
    session, analysis, tmp_path
):
    folder, (first, second) = session.folder, analysis.measures.lesions
    before = {path.name: file_hash(path) for path in folder.glob("*.nii.gz")}
    removed_ml = do(session, "wedge", thing=thing(session, "Lesion 2")).measures.resection.removed_ml
    now = do(session, "delete_lesion", thing=thing(session, "Lesion 1"))
    assert [each.ml for each in now.measures.lesions] == [second.ml]
    assert (now.measures.resection.plan.wedge, now.measures.resection.removed_ml) == ((1,), removed_ml)

    with pytest.raises(InputError, match="must hold some of the liver"):
        do(session, "add_lesion", centre_mm=[900, 0, 0], radius_mm=5)
    parenchyma = analysis.anatomy.parenchyma
    centre = parenchyma.points_mm[parenchyma.segments == 8].mean(axis=0).tolist()
    now = do(session, "add_lesion", centre_mm=centre, radius_mm=10)
    assert now.measures.tumour_ml - second.ml == pytest.approx(4.19, rel=0.05)
    assert "tumour_left" in codes(now)

    for output in (folder, tmp_path / "copy"):
        told = CliRunner().invoke(app, ["analyze", str(folder), "-o", str(output), "--overwrite"]).output
        assert f"deleted a lesion of {first.ml:.1f} ml" in told
        assert 'the plan "Plan 1"' in told
        assert {name: file_hash(output / name) for name in before} == before
        corrected = nib.load(output / "tumours-corrected.nii.gz")
        voxel_ml = np.prod(corrected.header.get_zooms()) / 1000
        assert corrected.get_fdata().sum() * voxel_ml == pytest.approx(now.measures.tumour_ml, abs=0.06)
        assert hepatree.analyze(output).measures.resection == now.measures.resection
    assert hepatree.analyze(folder, review=False).measures.tumour_ml == analysis.measures.tumour_ml


def test_a_subtree_is_moved_and_deleted_and_each_step_undone(session, analysis):
    def volumes(now):
        return np.array(
            [
                now.anatomy.case["veins"].with_data(now.anatomy.case["veins"].data == n).ml
                for n in (PORTAL, HEPATIC)
            ]
        )

    tree, at = analysis.anatomy.tree, vessel(analysis, "RPPV").branch
    place, stem = tree.point_of(at - 1), tree.point_of(tree.parents[at - 1])
    moved = do(session, "move", thing=at, value="hepatic")
    shift = volumes(moved) - volumes(analysis)
    own = tree.subtree(at - 1)[tree.branch_of]
    assert -shift[0] == pytest.approx(shift[1])
    assert shift[1] == pytest.approx(np.pi * (tree.radii_mm**2 * tree.steps_mm)[own].sum() / 1000, rel=0.3)
    assert vessel(moved, "RPPV") is None

    assert moved.anatomy.tree.veins[moved.anatomy.tree.branch_at(place)] == HEPATIC
    back = do(session, "undo")
    assert back.graph == analysis.graph
    assert do(session, "redo").graph == moved.graph
    do(session, "undo")

    gone = do(session, "delete_vessel", thing=at)
    assert volumes(gone) == pytest.approx(volumes(analysis) - [shift[1], 0])
    assert gone.anatomy.tree.branch_at(stem) is not None
    assert "vessel_not_found" in codes(gone)
    with pytest.raises(InputError, match="trunk"):
        do(session, "delete_vessel", thing=thing(session, "MPV"))


def test_a_loose_piece_hangs_on_the_root_when_it_is_joined(analysis, tmp_path):
    tree = analysis.anatomy.tree
    course = tree.points_mm[(analysis.anatomy.naming.names == "RHV")[tree.branch_of]]
    veins = analysis.anatomy.case["veins"]
    is_near = np.linalg.norm(veins.points_mm() - course[len(course) // 4], axis=1) < 22
    data = veins.data.copy("F")
    data.T[veins.data.T != 0] *= ~(is_near & (veins.data.T[veins.data.T != 0] == HEPATIC))
    case = analysis.anatomy.case
    hepatree.analyze(liver=case["liver"], veins=veins.with_data(data), segments=case["segments"]).save(
        tmp_path
    )
    session = Session(tmp_path, None)
    broken = session.shown.standing.analysis
    tree = broken.anatomy.tree
    loose = (tree.parents < 0) & ~tree.attached & (tree.veins == HEPATIC)
    piece = int(np.argmax(tree.with_descendants(tree.lengths_mm) * loose))
    with pytest.raises(InputError, match="Pick the portal or hepatic vessel"):
        do(session, "join", thing=piece + 1, target=piece + 1)
    now = do(session, "join", thing=piece + 1, target=thing(session, "IVC"))
    gained_mm = tree.lengths_mm @ tree.part_of(piece)
    attached_mm = [each.lengths_mm @ each.attached for each in (tree, now.anatomy.tree)]
    assert gained_mm > 100
    assert gained_mm < attached_mm[1] - attached_mm[0] < gained_mm + 80
    assert now.anatomy.case["veins"] is now.automatic["veins"]

    now.save(tmp_path, export="tree", overwrite=True)
    assert hepatree.analyze(tmp_path, tree=tmp_path / "tree.json").graph == now.graph
    assert hepatree.analyze(tmp_path, review=False).graph == broken.graph


def test_a_given_name_holds_and_plans_follow_it(session, analysis):
    anterior, posterior = (vessel(analysis, name) for name in ("RAPV", "RPPV"))
    do(session, "rename", thing=anterior.branch, value="RPPV")
    now = do(session, "rename", thing=posterior.branch, value="RAPV")
    assert (vessel(now, "RPPV").branch, vessel(now, "RAPV").branch) == (anterior.branch, posterior.branch)
    left = do(session, "divide", thing=anterior.branch).measures.resection
    assert left.plan.divide == ("RPPV",)
    assert left.removed_ml == pytest.approx(anterior.territory_ml, abs=0.2)
    with pytest.raises(InputError, match="no name of this vein"):
        do(session, "rename", thing=anterior.branch, value="MHV")

    right = vessel(analysis, "RHV").branch
    now = do(session, "rename", thing=right, value="IRHV")
    assert right in [each.branch for each in now.measures.vessels if each.name == "IRHV"]
    assert not set(now.anatomy.naming.names[now.anatomy.tree.subtree(right - 1)]) - {"", "IRHV"}


def test_on_other_masks_a_review_is_kept_and_not_applied(session, analysis):
    do(session, "operation", value="left hepatectomy")
    do(session, "delete_lesion", thing=thing(session, "Lesion 2"))
    do(session, "rename", thing=thing(session, "LHV"), value="")
    stored, stale = (session.folder / "review.json").read_bytes(), session.shown.revision
    image = nib.load(path := session.folder / "tumours.nii.gz")
    data = np.asarray(image.dataobj).copy()
    data[*np.argwhere(data)[0]] = 0
    nib.save(nib.Nifti1Image(data, image.affine, image.header), path)

    with pytest.raises(OutdatedError):
        session.change(stale, CHANGE.validate_python({"kind": "undo"}))
    for now in (session.shown.standing.analysis, hepatree.analyze(session.folder)):
        assert (len(now.measures.lesions), now.measures.resection) == (2, None)
        assert now.measures.corrections == ["named the LHV nothing"]
        assert codes(now) >= {"corrections_not_applied", "plan_not_applied"}
    assert (session.folder / "review.json").read_bytes() == stored
    with pytest.raises(InputError, match="other masks"):
        do(session, "segment", value="1")
    do(session, "adopt_plan", index=0)
    now = do(session, "adopt_correction", index=0)
    assert (len(now.measures.lesions), now.measures.resection.operation) == (1, "left hepatectomy")
    assert not codes(now) & {"corrections_not_applied", "plan_not_applied"}


def test_segmenting_again_keeps_the_review_and_its_exports_use_it(result, tmp_path):
    result.save(tmp_path)
    session = Session(tmp_path, result.scan)
    do(session, "operation", value="right hepatectomy")
    now = do(session, "delete_lesion", thing=thing(session, "Lesion 1"))
    assert now.measures.tumour_source == "model"
    stored = file_hash(tmp_path / "review.json")
    result.save(tmp_path, export="labels", overwrite=True)
    assert file_hash(tmp_path / "review.json") == stored
    saved = json.loads((tmp_path / "analysis.json").read_text())["resection"]
    assert saved == now.measures.resection.model_dump(mode="json")
    # Without the scan the veins would be traced otherwise, so this rests on the review's own tree.
    assert hepatree.analyze(tmp_path).graph == now.graph


def test_painted_veins_are_taken_up_though_the_plain_vessels_are_not(result, tmp_path):
    result.save(tmp_path)
    veins = result.veins.with_data(result.veins.data * (result.veins.data != HEPATIC))
    write_nifti(veins, tmp_path / "veins.nii.gz")
    assert Session(tmp_path, None).shown.standing.analysis.measures.hepatic is None
    write_nifti(veins.with_data(veins.data == PORTAL), tmp_path / "vessels.nii.gz")
    with pytest.raises(InputError, match="Move the file that is outdated"):
        Session(tmp_path, None)


def test_a_damaged_newer_or_foreign_review_is_never_lost(session):
    path = session.folder / "review.json"
    do(session, "label", value="A")
    good = path.read_text()
    for content, message in (
        (good[:-9], "Cannot read"),
        (good.replace('version":1', 'version":2', 1), "Upgrade"),
    ):
        path.write_text(content)
        with pytest.raises(InputError, match=message):
            hepatree.analyze(session.folder)
        with pytest.raises(InputError, match=message):
            do(session, "label", value="B")
        assert path.read_text() == content
    path.write_text('{"reader": "A"}')
    session.follow_folder()
    with pytest.raises(OutputError, match="of your own"):
        do(session, "label", value="B")
    assert path.read_text() == '{"reader": "A"}'
