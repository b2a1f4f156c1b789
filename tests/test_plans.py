"""Operations, wedges and planes on the phantom's true masks."""

import io
import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import trimesh
from conftest import ROOT
from helpers import world_points
from scipy.spatial import KDTree
from typer.testing import CliRunner

import hepatree
from hepatree.anatomy import operations
from hepatree.anatomy.grafting import Grafting
from hepatree.anatomy.operations import OPERATIONS, operation_of, parse_segments
from hepatree.anatomy.resection import resect
from hepatree.cli import app
from hepatree.cohort.quantities import parse_quantity
from hepatree.errors import InputError
from hepatree.io.markups import read_plane
from hepatree.structures import CAVA

ACROSS = [(0, 0, 0), (0, -50, 0), (0, 0, 50)]


@pytest.fixture(scope="module")
def tissue(phantom):
    return (phantom.case.liver.data > 0) & (phantom.vein_labels.data != CAVA)


def with_lesion(phantom, centre, radius_mm, **options):
    case = phantom.case
    inside = np.linalg.norm(world_points(case.ct.grid) - centre, axis=-1) < radius_mm
    tumour = case.liver.with_data(case.liver.data * inside)
    return hepatree.analyze(
        liver=case.liver, veins=phantom.vein_labels, segments=case.segments, tumour=tumour, **options
    )


def middle_of(phantom, segment):
    return phantom.case.segments.with_data(phantom.case.segments.data == segment).points_mm().mean(axis=0)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_does_what_its_row_says(phantom, analysis, tissue, name):
    row, left = OPERATIONS[name], analysis.resect(name)
    found = {vessel.name for vessel in analysis.measures.vessels}
    assert left.operation == name
    assert set(row.divides) & found <= set(left.divided_vessels)
    assert set(row.keeps) <= set(left.kept_vessels)
    assert not set(left.kept_vessels) & set(left.divided_vessels)
    removed = tissue & np.isin(phantom.case.segments.data, row.segments)
    assert left.removed_ml == pytest.approx(phantom.case.liver.with_data(removed).ml, abs=0.2)
    assert left.without_inflow_ml == 0
    assert left.remnant_by_territory_ml == pytest.approx(
        left.remnant_ml, abs=0.1 * analysis.measures.liver_ml
    )
    assert analysis.resect(row.segments) == left
    divides, keeps = (", ".join(each) for each in (row.divides, row.keeps))
    assert f"| {divides} | {keeps} |" in (ROOT / "docs/planning.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_rule_for_other_segments_agrees_with_the_table(name, monkeypatch):
    row = OPERATIONS[name]
    monkeypatch.setattr(operations, "OPERATIONS", {})
    derived = operation_of(parse_segments(row.segments))
    assert set(row.divides) <= set(derived.divides)
    assert not set(row.keeps) & set(derived.divides)


def test_dividing_the_middle_vein_congests_segment_four(analysis):
    usual, with_middle = analysis.resect("5-8"), analysis.resect("5-8", divide="mhv")
    assert ("MHV" in usual.kept_vessels, "MHV" in with_middle.divided_vessels) == (True, True)
    assert with_middle.removed_ml == usual.removed_ml
    assert usual.without_drainage_ml < 0.1 * usual.remnant_ml
    assert with_middle.without_drainage_ml > 0.5 * analysis.measures.segments_ml[4]


def test_a_main_vein_between_removed_segments_goes_unless_it_is_kept(analysis):
    upper, spared, lower = analysis.resect("7,8"), analysis.resect("7,8", keep="RHV"), analysis.resect("5,6")
    assert ("RHV" in upper.divided_vessels, "RHV" in spared.kept_vessels) == (True, True)
    assert upper.without_drainage_ml > spared.without_drainage_ml + 50
    assert lower.without_drainage_ml < 0.05 * lower.remnant_ml
    assert "RHV" in analysis.resect("7").kept_vessels


def test_a_portal_vessel_takes_its_territory_and_a_contradiction_is_refused(analysis):
    left = next(vessel for vessel in analysis.measures.vessels if vessel.name == "LPV")
    assert analysis.resect(divide="LPV").removed_ml == pytest.approx(left.territory_ml, abs=0.2)
    assert analysis.resect(divide=[left.branch]).divided_vessels[0] == "LPV"
    assert analysis.resect(divide="RHV").removed_ml == 0
    with pytest.raises(InputError, match="keeps a vessel"):
        analysis.resect(divide="LPV", keep="P3")
    with pytest.raises(InputError, match="no vessel 'RHX'"):
        analysis.resect(divide="RHX")


def test_the_halves_of_segment_four_make_the_whole(analysis):
    upper, lower, whole = (analysis.resect(each).removed_ml for each in ("IVa", "4b", "4a, 4b"))
    assert min(upper, lower) > 0.1 * whole
    assert upper + lower == pytest.approx(whole, abs=0.2)


def test_a_buried_wedge_is_a_ball(phantom):
    analysis = with_lesion(phantom, middle_of(phantom, 8), 8)
    left = analysis.resect(wedge=1, margin_mm=7)
    assert left.removed_ml == pytest.approx(4 / 3 * np.pi * 1.5**3, rel=0.12)
    assert left.cut_area_cm2 == pytest.approx(4 * np.pi * 1.5**2, rel=0.12)
    assert (left.lesions[0].fate, left.tumour_left_ml) == ("removed", 0)
    assert left.lesions[0].margin_mm == pytest.approx(7, abs=0.5)
    assert [finding.code for finding in left.findings] == ["wedge_buried"]
    with pytest.raises(InputError, match="no lesion 2"):
        analysis.resect(wedge=2)


def test_a_wedge_through_a_pedicle_starves_what_it_feeds(phantom):
    portal = phantom.veins.portal
    analysis = with_lesion(phantom, portal.points_mm[portal.names == "RPPV"][-3], 4, margin_mm=3)
    left, pedicle = analysis.resect(wedge=1), next(v for v in analysis.measures.vessels if v.name == "RPPV")
    assert analysis.measures.lesions[0].near_vessels["RPPV"] == 0
    assert "RPPV" in left.divided_vessels
    assert 0.4 * pedicle.territory_ml < left.without_inflow_ml < pedicle.territory_ml
    assert analysis.resect(wedge=1, keep="RPPV").without_inflow_ml < left.without_inflow_ml


@pytest.mark.parametrize(
    ("x", "fate", "margin_mm"),
    [(25, "removed", 17), (11, "removed", 3), (2, "cut through", 0), (-22, "left", 14)],
)
def test_a_plane_and_each_fate(phantom, tissue, x, fate, margin_mm):
    left = with_lesion(phantom, (x, *middle_of(phantom, 2)[1:]), 8).resect(plane=ACROSS, side="left")
    points = world_points(phantom.case.ct.grid)[tissue]
    assert left.removed_ml == pytest.approx(np.sum(points[:, 0] > 0) * 3.125e-3, rel=0.04)
    assert left.cut_area_cm2 == pytest.approx(np.sum(np.abs(points[:, 0]) < 2.5) * 3.125 / 500, rel=0.06)
    assert (left.lesions[0].fate, left.lesions[0].margin_mm) == (fate, pytest.approx(margin_mm, abs=1))
    expected = (
        {"tumour_left": "serious"} if fate != "removed" else {"narrow_margin": "warning"} if x < 20 else {}
    )
    assert {finding.code: finding.severity for finding in left.findings} == expected


def test_the_lesions_tell_the_side_of_a_plane(phantom):
    analysis = with_lesion(phantom, middle_of(phantom, 7), 8)
    assert (
        analysis.resect(plane=ACROSS).removed_ml
        == analysis.resect(plane=ACROSS[::-1], side="right").removed_ml
    )
    for plane, side, cause in (
        (ACROSS, "superior", "no superior side"),
        ([(900, 0, 0), (900, 9, 0), (900, 0, 9)], None, "misses the liver"),
        ([(0, 0, 0), (1, 1, 1), (5, 5, 5)], None, "one line"),
    ):
        with pytest.raises(InputError, match=cause):
            analysis.resect(plane=plane, side=side)


def test_planes_from_slicer_and_as_typed(tmp_path):
    def saved(markup):
        (path := tmp_path / "cut.mrk.json").write_text(json.dumps({"markups": [markup]}))
        return np.array(read_plane(path))

    points = [{"position": point} for point in ([1, 2, 3], [4, 5, 6], [7, 8, 0])]
    assert saved({"type": "Fiducial", "coordinateSystem": "RAS", "controlPoints": points})[0].tolist() == [
        -1,
        -2,
        3,
    ]
    plane = saved({"type": "Plane", "center": [5, 0, 0], "normal": [1, 1, 0], "controlPoints": points[:1]})
    np.testing.assert_allclose(plane @ [1, 1, 0], 5, atol=1e-9)
    assert read_plane("(1, 2, 3); (4,5,6) -7.5 8 0")[2] == [-7.5, 8, 0]
    with pytest.raises(InputError, match="holds 2 points"):
        saved({"type": "Line", "controlPoints": points[:2]})
    with pytest.raises(InputError, match="nine numbers"):
        read_plane("1,2,3")


def test_what_clears_a_lesion_does_so_and_the_largest_remnant_leads(phantom):
    analysis = with_lesion(phantom, middle_of(phantom, 6), 5, margin_mm=5)
    listed = analysis.measures.clearing_operations
    assert [each.operation for each in listed] == [
        "segmentectomy 6",
        "right posterior sectionectomy",
        "right hepatectomy",
        "extended right hepatectomy",
    ]
    for each in listed:
        left = analysis.resect(each.operation)
        assert (left.remnant_ml, left.lesions[0].margin_mm) == (each.remnant_ml, each.least_margin_mm)


def test_the_standardised_remnant_and_the_grafts(phantom):
    analysis = with_lesion(phantom, (0, 0, 0), 0, height_cm=180, weight_kg=80, recipient_weight_kg=50)
    left = analysis.resect("5-8")
    assert left.standardised_remnant_percent == pytest.approx(left.remnant_ml / 17.4015, abs=0.06)
    assert left.remnant_to_body_weight_percent == pytest.approx(left.remnant_ml / 800, abs=0.006)
    without, with_middle, _, lateral = analysis.measures.grafts
    assert (without.ml, without.donor_remnant_percent) == (left.removed_ml, left.remnant_percent)
    assert without.graft_to_recipient_percent == pytest.approx(without.ml / 500, abs=0.006)
    tributaries = [each for each in analysis.measures.vessels if each.name in ("V5", "V8")]
    lost_ml = without.congested_ml - with_middle.congested_ml
    assert lost_ml == pytest.approx(sum(each.territory_ml for each in tributaries), rel=0.35)
    assert [each for each in without.veins_to_reconstruct if each.name != "IRHV"] == [
        each for each in tributaries if each.diameter_mm >= 5
    ]
    assert lateral.congested_ml < 0.1 * lateral.ml


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"height_cm": 1.8, "weight_kg": 80}, "centimetres"),
        ({"height_cm": 180}, "weight"),
        ({"height_cm": 70, "weight_kg": 180}, "units"),
    ],
)
def test_an_impossible_body(body, cause):
    with pytest.raises(InputError, match=cause):
        hepatree.analyze(**body)


@pytest.mark.parametrize(
    ("cell", "kind", "value"),
    [
        ("175", "height", 175),
        ("1,75", "height", 175),
        ("70 in cm", "height", 177.8),
        ("80KG", "weight", 80),
        ("200 lb", "weight", 90.72),
        ("n/a kg", "weight", None),
    ],
)
def test_quantities_as_tables_hold_them(cell, kind, value):
    assert parse_quantity(cell, kind) == value


def test_the_files_of_a_plan_and_giving_it_again(phantom_folder, tmp_path):
    source = ("analyze", phantom_folder, "--tumour", phantom_folder / "tumours.nii.gz")
    first, plan = tmp_path / "first", tmp_path / "plan.json"
    run(
        *source,
        "-o",
        first,
        "--resect",
        "7,8",
        "--wedge",
        2,
        "--margin",
        6,
        "--save-plan",
        plan,
        "--export",
        "mesh",
    )
    record = json.loads((first / "analysis.json").read_text())
    left, labels = record["resection"], nib.load(first / "resection.nii.gz").get_fdata()
    ml = np.bincount(labels.astype(int).ravel(), minlength=5) * 3.125e-3
    assert ml[2] == pytest.approx(left["removed_ml"], rel=0.005)
    assert ml[1] == pytest.approx(left["intact_ml"], rel=0.01, abs=left["tumour_left_ml"] + 2)
    assert ml[3] == pytest.approx(left["without_inflow_ml"], abs=3)
    assert trimesh.load(first / "cut.stl").area / 100 == pytest.approx(left["cut_area_cm2"], rel=0.08)
    assert {"MHV", "RAPV", "IVC"} <= set(
        trimesh.load(io.BytesIO((first / "vessels.glb").read_bytes()), "glb").geometry
    )
    assert all(finding in record["findings"] for finding in left["findings"])

    run(*source, "-o", tmp_path / "second", "--plan", plan)
    assert json.loads((tmp_path / "second" / "analysis.json").read_text())["resection"] == left
    with pytest.raises(InputError, match="not those of this case's tumours"):
        run(
            "analyze",
            phantom_folder,
            "--tumour",
            f"{phantom_folder / 'segments.nii.gz'}:2,6",
            "-o",
            tmp_path / "x",
            "--plan",
            plan,
        )

    run("analyze", first, "-o", first, "--overwrite")
    assert not {"resection.nii.gz", "resection.png", "cut.stl"} & {path.name for path in first.iterdir()}
    assert not any(
        each["label_map"] == "resection"
        for each in json.loads((first / "analysis.json").read_text())["findings"]
    )


def with_segment(anatomy, number, points_mm):
    """Its segment reaches 6 mm round these points."""
    segments = anatomy.case["segments"]
    is_near = KDTree(points_mm).query(segments.points_mm(), distance_upper_bound=7)[0] < 6
    data = segments.data.copy("F")
    data.T[data.T != 0] = np.where(is_near, number, data.T[data.T != 0])
    return replace(anatomy, case=anatomy.case.with_map("segments", segments.with_data(data), "given"))


def test_a_main_vein_whose_mouth_lies_in_a_removed_segment_is_not_divided(analysis):
    anatomy, tree = analysis.anatomy, analysis.anatomy.tree
    first = np.flatnonzero(anatomy.naming.names == "MHV")[0]
    moved = with_segment(anatomy, 7, tree.points_mm[tree.branch_of == first])
    left = resect(moved, hepatree.Plan(segments="6,7"))
    assert "MHV" in left.kept_vessels
    assert left.without_drainage_ml < 30


def test_a_segments_own_branch_goes_with_it_wherever_it_begins(analysis):
    anatomy, tree = analysis.anatomy, analysis.anatomy.tree
    branch = next(each.branch for each in analysis.measures.vessels if each.name == "P5") - 1
    grafting, piece = Grafting(tree), tree.subtree(branch)[tree.branch_of]
    grafting.detach(branch, tree.veins[branch])
    grafting.join(piece, tree.starts[branch], tree.starts[anatomy.naming.names == "MPV"][-1] + 1)
    # One of its twigs ends in the remnant, as twigs of real ones do.
    moved = with_segment(replace(anatomy, tree=grafting.to_tree()), 6, tree.points_mm[piece][-1:])
    left = resect(moved, hepatree.Plan(segments="5,8"))
    usual = analysis.resect("5,8")
    assert left.remnant_by_territory_ml == pytest.approx(usual.remnant_by_territory_ml, abs=10)
