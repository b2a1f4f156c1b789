"""Names, against the simulator's own and in trees with faults."""

import numpy as np
import pytest
from helpers import drawn, tube
from naming import by_truth, subtree_points
from scipy.spatial import KDTree

import hepatree
from hepatree.anatomy.centreline import trace_veins
from hepatree.anatomy.names import MAJORS
from hepatree.geometry import sample
from hepatree.phantom import veins as simulator
from hepatree.phantom.generate import Look, make_phantom
from hepatree.phantom.tree import Tree
from hepatree.phantom.tubes import tube_depth
from hepatree.structures import CAVA, HEPATIC, PORTAL


def analysed(phantom, labels=None):
    veins = phantom.vein_labels if labels is None else phantom.vein_labels.with_data(labels)
    return hepatree.analyze(liver=phantom.case.liver, veins=veins, segments=phantom.case.segments)


def true_course(phantom, name):
    trees = (phantom.veins.portal, *phantom.veins.hepatic)
    return np.vstack([tree.points_mm[tree.names == name] for tree in trees])


def ball(phantom, centre, radius_mm):
    blob = Tree(np.array([centre, centre]), np.array([-1, 0]), np.full(2, radius_mm))
    return tube_depth([blob], phantom.vein_labels.grid) > 0


def without(phantom, name):
    """The labels without this vessel and all that hangs on it."""
    trees, labels = (phantom.veins.portal, *phantom.veins.hepatic), phantom.vein_labels.data.copy(order="F")
    gone = []
    for tree in trees:
        gone.append(tree.names == name)
        for point, parent in enumerate(tree.parents[1:], start=1):
            gone[-1][point] |= gone[-1][parent]
    points = np.vstack([tree.points_mm for tree in trees])
    nearest = KDTree(points).query(phantom.vein_labels.points_mm())[1]
    labels.T[labels.T > 0] *= ~np.concatenate(gone)[nearest]
    return np.where(phantom.vein_labels.data == CAVA, np.uint8(CAVA), labels)


@pytest.mark.parametrize(
    ("variant", "has_inferior"),
    [("bifurcation", True), ("trifurcation", False), ("right posterior first", False)],
)
def test_each_variant_is_told_and_named(variant, has_inferior, monkeypatch):
    monkeypatch.setattr(simulator, "_PORTAL_VARIANTS", {variant: 1})
    monkeypatch.setattr(simulator, "_INFERIOR_RIGHT", int(has_inferior))
    phantom = make_phantom(1, look=Look(1.25, 1.5, 80, 10, 0), crop=True)
    analysis = analysed(phantom)
    names = {vessel.name for vessel in analysis.measures.vessels}
    assert set(by_truth(analysis, phantom).values()) == {"right"}
    assert analysis.measures.portal_variant == variant
    assert ("RPV" in names, "IRHV" in names) == (variant == "bifurcation", has_inferior)
    divided = analysis.resect("right hepatectomy").divided_vessels
    assert divided[:1] == ["RPV"] if variant == "bifurcation" else divided[:2] == ["RAPV", "RPPV"]
    assert analysis.resect("left hepatectomy").without_inflow_ml == 0


def test_lesser_vessels_are_named_where_the_simulator_grew_them(phantom, analysis):
    for name in ("P2", "P3", "P4", "P5", "P6", "P7", "P8", "V4", "V5", "V8"):
        labels = sample(phantom.case.segments, subtree_points(analysis, name), nearest=True)
        assert np.mean(labels == int(name[1])) > 0.5, name
    for name, truth in (("MPV", true_course(phantom, "MPV")), ("IVC", phantom.veins.cava.points_mm)):
        points = np.vstack([branch.points_mm for branch in analysis.graph.branches if branch.name == name])
        assert np.mean(KDTree(truth).query(points)[0] < 6) > 0.9, name
    trunk = next(vessel for vessel in analysis.measures.vessels if vessel.name == "MPV")
    assert trunk.diameter_mm == pytest.approx(2 * phantom.veins.portal.radii_mm[0], abs=1)
    assert {vessel.parent for vessel in analysis.measures.vessels if vessel.name[0] == "V"} == {"MHV"}


def test_a_cava_without_its_own_label_changes_neither_names_nor_plans(phantom, analysis):
    labels = np.where(phantom.vein_labels.data == CAVA, np.uint8(HEPATIC), phantom.vein_labels.data)
    other = hepatree.analyze(
        liver=phantom.case.liver,
        veins=phantom.vein_labels.with_data(labels),
        segments=phantom.case.segments,
        tumour=phantom.tumours,
    )
    assert CAVA not in other.anatomy.case["veins"].data
    assert set(by_truth(other, phantom).values()) == {"right"}
    assert other.resect("5-8").remnant_ml == pytest.approx(analysis.resect("5-8").remnant_ml, abs=3)


@pytest.mark.parametrize("name", ["RPPV", "RHV"])
def test_a_piece_that_came_loose_is_joined_and_named(phantom, analysis, name):
    course = true_course(phantom, name)
    labels = phantom.vein_labels.data.copy()
    labels[ball(phantom, course[len(course) // 3], 7.5) & (labels == MAJORS[name].vein)] = 0
    broken = analysed(phantom, labels)
    assert set(by_truth(broken, phantom).values()) == {"right"}
    assert "piece_joined" in [finding.code for finding in broken.findings]
    assert KDTree(subtree_points(broken, name)).query(course[2 * len(course) // 3 :])[0].max() < 4
    whole_ml = analysis.resect(divide="RPV").removed_ml
    assert broken.resect(divide="RPV").removed_ml == pytest.approx(whole_ml, rel=0.05)


def test_names_survive_a_gap_at_a_fork(phantom):
    labels = phantom.vein_labels.data.copy()
    labels[ball(phantom, true_course(phantom, "LPV")[5], 7.5) & (labels == PORTAL)] = 0
    assert set(by_truth(analysed(phantom, labels), phantom).values()) == {"right"}


def test_a_vessel_beside_another_is_not_joined_to_it():
    trunk, beside = tube([(0, 0, -55), (0, 0, 50)], 4), tube([(22, 0, -30), (22, 0, 40)], 3)
    assert not trace_veins(drawn([trunk, beside]), None).joined.any()
    assert trace_veins(drawn([trunk, tube([(22, 0, 0), (58, 0, 20)], 3)]), None).joined.sum() == 1


def test_names_survive_a_fused_crossing(phantom):
    left, right = true_course(phantom, "P4")[-1], true_course(phantom, "P8")[-1]
    bridge = tube_depth([tube([left, right], 2)], phantom.vein_labels.grid) > 0
    fused = analysed(phantom, np.where(bridge, np.uint8(PORTAL), phantom.vein_labels.data))
    assert set(by_truth(fused, phantom).values()) == {"right"}


@pytest.mark.parametrize("name", MAJORS)
def test_a_missing_vessel_gets_no_stand_in_and_its_figures_are_null(phantom, name):
    analysis = analysed(phantom, without(phantom, name))
    assert by_truth(analysis, phantom) == dict.fromkeys(MAJORS, "right") | {name: "unnamed"}
    assert name in next(each.message for each in analysis.findings if each.code == "vessel_not_found")
    left, is_portal = analysis.resect("right hepatectomy"), MAJORS[name].vein == PORTAL
    assert (left.without_inflow_ml is None, left.remnant_by_territory_ml is None) == (is_portal, is_portal)
    assert (left.without_drainage_ml is None) != is_portal
    assert left.intact_ml is None
    assert left.remnant_ml > 300
    with pytest.raises(hepatree.HepatreeError, match=f"No {name} was found"):
        analysis.resect(divide=name)


def test_a_vena_cava_alone_drains_nothing_that_is_known(phantom):
    labels = phantom.vein_labels.data
    left = analysed(phantom, labels * (labels != HEPATIC)).resect("right hepatectomy")
    assert left.without_drainage_ml is None
    assert left.without_inflow_ml is not None
