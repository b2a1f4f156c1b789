"""Territories, resections and lesions, in a block of liver whose answers are known."""

import numpy as np
import pytest
from helpers import drawn, tube, world_points

import hepatree
from hepatree.anatomy.operations import parse_segments
from hepatree.errors import InputError
from hepatree.geometry import Grid, Volume

# The block is 100 x 60 x 60 mm. Portal branches rise at x = -30 and 10, so their territories meet at x = -10.
PORTAL = [
    tube([(-10, 0, -55), (-10, 0, -45)], 5),
    tube([(-10, 0, -45), (-30, 0, -40), (-30, 0, 25)], 3),
    tube([(-10, 0, -45), (10, 0, -40), (10, 0, 25)], 3),
]
# Hepatic veins run down at x = -8 and 42, and meet at x = 17.
HEPATIC = [
    tube([(17, 15, 55), (17, 15, 45)], 5),
    tube([(17, 15, 45), (-8, 15, 40), (-8, 15, -25)], 3),
    tube([(17, 15, 45), (42, 15, 40), (42, 15, -25)], 2),
]
SLAB_ML = 3.6
"""Of each millimetre along x."""


@pytest.fixture(scope="module")
def masks():
    portal, hepatic = drawn(PORTAL), drawn(HEPATIC)
    points = world_points(portal.grid)
    x, liver = points[..., 0], (np.abs(points) < (50, 30, 30)).all(axis=-1)
    tumour = sum(
        np.linalg.norm(points - at, axis=-1) < r for at, r in (((-30, -18, 0), 10), ((30, -15, 0), 5))
    )
    segments = liver * np.select([x < -20, x < 2, x < 30], [7, 8, 4], 2)
    arrays = {"liver": liver, "segments": segments, "tumour": tumour}
    return {"portal": portal, "hepatic": hepatic} | {
        name: portal.with_data(a.astype(np.uint8)) for name, a in arrays.items()
    }


@pytest.fixture(scope="module")
def block(masks):
    return hepatree.analyze(**masks, margin_mm=8)


def moved(mask, by_mm):
    return Volume(mask.data, Grid(mask.grid.shape, mask.grid.affine + by_mm * np.eye(4, k=3)))


def branch_at(analysis, vein, x):
    return min(analysis.graph.of(vein), key=lambda branch: abs(branch.points_mm[-1][0] - x))


def test_territories_part_midway_and_sum_to_the_liver(block):
    measures = block.measures
    assert measures.liver_ml == 360
    for vein, widths in (("portal", {-30: 40, 10: 60}), ("hepatic", {-8: 67, 42: 33})):
        expected = {branch_at(block, vein, x).id: width * SLAB_ML for x, width in widths.items()}
        assert getattr(measures, vein).territories_ml == pytest.approx(expected, abs=3)
        assert sum(getattr(measures, vein).territories_ml.values()) == pytest.approx(360, abs=0.05)
        assert block.graph.of(vein)[0].territory_ml == 360
    assert branch_at(block, "portal", -30).segment == 7
    assert measures.hemilivers_ml == pytest.approx({"left": 48 * SLAB_ML, "right": 52 * SLAB_ML})
    assert measures.sections_ml["left_lateral"] == pytest.approx(20 * SLAB_ML)


def test_lesions(block):
    large, small = block.measures.lesions
    assert [large.ml, small.ml] == pytest.approx([4.19, 0.52], abs=0.05)
    assert (list(large.segments_ml), list(small.segments_ml)) == ([7], [2, 4])
    assert large.centre_mm == pytest.approx((-30, -18, 0), abs=0.1)
    assert large.nearest_portal.branch == branch_at(block, "portal", -30).id
    assert large.nearest_portal.distance_mm == pytest.approx(18 - 10 - 3, abs=0.5)
    assert large.within_margin == [large.nearest_portal]
    assert small.within_margin == []
    # The nearer hepatic vein is too thin to be major.
    assert small.nearest_hepatic.distance_mm > np.hypot(12, 30) + 3


def test_a_vessel_inside_a_lesion_is_at_no_distance(masks):
    around = masks["liver"].with_data(
        np.linalg.norm(world_points(masks["liver"].grid) - (10, 0, 0), axis=-1) < 9
    )
    (lesion,) = hepatree.analyze(**masks | {"tumour": around}).measures.lesions
    assert lesion.nearest_portal.distance_mm == 0


def test_a_remnant_drains_by_the_veins_that_lie_in_it(block):
    left = block.resect("right hepatectomy")
    assert left.removed_ml == pytest.approx(52 * SLAB_ML, abs=0.1)
    assert left.tumour_left_ml == pytest.approx(0.5, abs=0.1)
    assert left.remnant_ml == pytest.approx(48 * SLAB_ML - 0.52, abs=0.1)
    assert left.remnant_percent == pytest.approx(100 * (48 * SLAB_ML - 0.52) / (360 - 4.71), abs=0.1)
    assert left.without_inflow_ml == 0
    assert (left.without_drainage_ml, left.intact_ml) == (0, left.remnant_ml)
    left = block.resect("right hepatectomy", divide=[branch_at(block, "hepatic", 42).id])
    assert (left.without_drainage_ml, left.intact_ml) == (left.remnant_ml, 0)


def test_the_strip_beside_a_removed_segment_is_doubt_and_no_loss_of_inflow(block):
    left = block.resect([7])
    assert left.without_inflow_ml == 0
    assert left.remnant_ml - left.remnant_by_territory_ml == pytest.approx(10 * SLAB_ML, abs=4)
    assert "remnants_differ" in [finding.code for finding in left.findings]


def test_dividing_a_portal_branch_removes_its_territory_and_a_hepatic_one_congests_its_own(block):
    portal, hepatic = branch_at(block, "portal", -30), branch_at(block, "hepatic", 42)
    left = block.resect(divide=[portal.id, hepatic.id])
    assert left.removed_ml == pytest.approx(portal.territory_ml, abs=0.3)
    assert left.tumour_left_ml == pytest.approx(0.5, abs=0.1)
    assert left.without_drainage_ml == pytest.approx(hepatic.territory_ml - 0.5, abs=0.3)
    nothing = block.resect(divide=[1])
    assert (nothing.remnant_ml, nothing.removed_ml, nothing.tumour_left_ml) == (0, 360, 0)
    with pytest.raises(InputError, match="no branch 7"):
        block.resect(divide=[7])


def test_what_the_masks_cannot_tell_is_null(masks):
    one = hepatree.analyze(liver=masks["liver"], portal=masks["portal"])
    assert one.measures.hepatic is one.measures.segments_ml is one.measures.lesions is None
    assert [finding.code for finding in one.measures.findings] == ["no_hepatic_tree"]
    left = one.resect(divide=[2])
    assert left.without_drainage_ml is left.intact_ml is left.tumour_left_ml is None
    with pytest.raises(InputError, match="`segments`"):
        one.resect("5-8")

    empty = masks["liver"].with_data(0 * masks["liver"].data)
    none = hepatree.analyze(
        liver=masks["liver"], vessels=empty, segments=masks["segments"], tumour=masks["tumour"]
    )
    assert none.measures.portal is none.measures.lesions[0].nearest_portal is None
    assert none.resect("7").without_inflow_ml is None
    assert hepatree.analyze(**masks | {"tumour": empty}).measures.lesions == []

    cut = hepatree.analyze(**{name: mask.crop(np.s_[:, :, :70]) for name, mask in masks.items()})
    assert cut.measures.findings[0].code == "liver_cut_off"
    assert cut.resect("7").remnant_percent is None


def test_a_liver_without_its_vessels_and_tumours_gives_the_same_volumes(masks, block):
    holes = 1 - (masks["portal"].data | masks["hepatic"].data | masks["tumour"].data)
    other = hepatree.analyze(
        **masks | {name: masks[name].with_data(masks[name].data * holes) for name in ("liver", "segments")}
    )
    assert other.measures.segments_ml == pytest.approx(block.measures.segments_ml, abs=0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: {"liver": m["liver"].with_data(0 * m["liver"].data)}, "liver mask is empty"),
        (lambda m: {"tumour": moved(m["tumour"], 500)}, "another grid"),
        (lambda m: {"liver": m["portal"], "portal": m["liver"]}, "mixed up"),
        (lambda m: {"vessels": m["portal"]}, "in one form"),
        (lambda m: {"segments": m["tumour"]}, "plain mask"),
        (lambda m: {"segments": m["segments"].crop(np.s_[:, :, 55:])}, "under 80%"),
        (lambda m: {"segments": m["segments"].with_data(2 * m["segments"].data)}, "label 16"),
        (lambda m: {"portal": None, "hepatic": None, "veins": m["segments"]}, "label 8"),
        (lambda m: {"portal": m["liver"].with_data((np.indices((120,) * 3) % 5 == 0).all(axis=0))}, "pieces"),
        (lambda m: {"margin_mm": float("nan")}, "margin"),
    ],
)
def test_bad_masks_are_refused_by_cause(masks, change, message):
    with pytest.raises(InputError, match=message):
        hepatree.analyze(**masks | change(masks))


@pytest.mark.parametrize(
    "typed",
    [
        "5,6,7,8",
        "5-8",
        "V\u2013VIII",
        "5 6 7 - 8",
        "segments 5; 6; 7; 8",
        [5, 6, "7-8"],
        "Right_Hemihepatectomy",
    ],
)
def test_segments_as_people_type_them(typed):
    assert parse_segments(typed) == tuple("5678")


def test_operations_combine_and_nonsense_is_refused():
    assert parse_segments("right-trisectionectomy + 1") == tuple("145678")
    assert parse_segments("Mesohepatectomy with caudate lobectomy") == tuple("1458")
    assert parse_segments("bisegmentectomy IVb/V") == parse_segments("S4b and S5") == ("4b", "5")
    for side, meanings in (("Right", "5, 6, 7, 8.* 4, 5, 6, 7, 8"), ("left", "2, 3, 4.* 2, 3")):
        with pytest.raises(InputError, match=meanings.replace(".* ", ".*")):
            parse_segments(f"{side} lobectomy")
    for typed in ("9", "5a", "8-5", "hepatectomy", "58", "segment"):
        with pytest.raises(InputError, match="Cannot resect"):
            parse_segments(typed)
