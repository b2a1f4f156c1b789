"""Masks that cannot be right are refused by name, and nothing that was found is lost on the way."""

import json
import shutil

import numpy as np
import pytest
from helpers import world_points, write_series
from scipy import ndimage

import hepatree
from hepatree.errors import InputError
from hepatree.findings import KINDS, Finding
from hepatree.geometry import MIRRORS, Grid, resample, resample_labels
from hepatree.io.nifti import write_nifti
from hepatree.io.volumes import read_volume
from hepatree.phantom.generate import Look, make_phantom


@pytest.fixture(scope="module")
def masks(phantom, small_scan):
    case = phantom.case
    volumes = {"liver": case.liver, "veins": phantom.vein_labels, "segments": case.segments}
    volumes |= {"tumour": phantom.tumours}
    return {name: resample_labels(volume, small_scan.grid) for name, volume in volumes.items()}


def changed(mask, change):
    return mask.with_data(np.asarray(change(mask.data), np.uint8))


def relabelled(mask, labels):
    return changed(mask, lambda data: np.take(labels, data))


def ball(mask, centre_mm, radius_mm):
    return changed(mask, lambda _: np.linalg.norm(world_points(mask.grid) - centre_mm, axis=-1) < radius_mm)


def codes(result):
    record = result.measures if isinstance(result, hepatree.Analysis) else result.summary
    return [finding.code for finding in record.findings]


def test_true_masks_pass_with_their_scan(masks, small_scan):
    assert codes(hepatree.analyze(**masks, ct=small_scan)) == []


@pytest.mark.parametrize("cut_to_the_liver", [False, True])
def test_swapped_veins_are_refused_together_and_alone(masks, cut_to_the_liver):
    veins = changed(masks["veins"], lambda data: data * (masks["liver"].data if cut_to_the_liver else 1))
    portal, hepatic = relabelled(veins, [0, 1, 0, 0, 0]), relabelled(veins, [0, 0, 1, 0, 1])
    for wrong in ({"veins": relabelled(veins, [0, 2, 1, 0, 1])}, {"portal": hepatic}, {"hepatic": portal}):
        with pytest.raises(InputError, match="swapped"):
            hepatree.analyze(liver=masks["liver"], **wrong)
    assert codes(hepatree.analyze(liver=masks["liver"], portal=portal))[0] == "no_hepatic_tree"
    assert "no_portal_tree" in codes(hepatree.analyze(liver=masks["liver"], hepatic=hepatic))


@pytest.mark.parametrize(
    "labels",
    [
        [0, 8, 1, 2, 3, 4, 5, 6, 7],
        [0, 0, 1, 2, 3, 4, 5, 6, 7],
        [0, 8, 7, 6, 5, 4, 3, 2, 1],
        [0, 1, 3, 2, 4, 5, 6, 7, 8],
        [0, 1, 2, 3, 4, 5, 6, 8, 7],
        [0, 1, 2, 3, 4, 8, 7, 6, 5],
    ],
)
def test_renumbered_segments_are_refused(masks, labels):
    with pytest.raises(InputError, match="not where those segments lie"):
        hepatree.analyze(**masks | {"segments": relabelled(masks["segments"], labels)})


@pytest.mark.parametrize(("missing", "code"), [(1, "no_caudate"), (3, "segments_missing")])
def test_a_missing_segment_is_a_finding(masks, missing, code):
    labels = [2 if label == missing else label for label in range(9)]
    assert codes(hepatree.analyze(**masks | {"segments": relabelled(masks["segments"], labels)})) == [code]


def test_a_plain_mask_is_no_segments(masks):
    with pytest.raises(InputError, match="plain mask"):
        hepatree.analyze(**masks | {"segments": masks["liver"]})


def test_a_liver_that_is_no_liver_is_refused_by_both_commands(phantom):
    case = phantom.case
    body = changed(case.liver, lambda _: ndimage.binary_fill_holes(case.ct.data > -500, axes=(0, 1)))
    for liver, cause in ((changed(case.liver, np.logical_not), "inverted"), (body, "whole body")):
        with pytest.raises(InputError, match=cause):
            hepatree.analyze(liver=liver, veins=phantom.vein_labels)
        with pytest.raises(InputError, match=cause):
            hepatree.segment(case.ct, liver=liver)


@pytest.mark.parametrize("axes", MIRRORS.values(), ids=MIRRORS)
def test_a_mirrored_case_is_refused(masks, axes):
    mirrored = {name: changed(masks[name], lambda data: np.flip(data, axes)) for name in ("liver", "veins")}
    with pytest.raises(InputError, match="mirrored"):
        hepatree.analyze(**mirrored)


def test_a_remnant_or_a_cut_liver_is_not_taken_for_a_mirrored_one(masks):
    left = np.isin(masks["segments"].data, (2, 3, 4))
    remnant = {name: changed(masks[name], left.__mul__) for name in ("liver", "veins", "segments")}
    assert "segments_missing" in codes(hepatree.analyze(**remnant))
    lowest = int(np.percentile(np.argwhere(masks["liver"].data)[:, 2], 40))
    upper = {name: masks[name].crop(np.s_[:, :, lowest:]) for name in ("liver", "veins")}
    assert "liver_cut_off" in codes(hepatree.analyze(**upper))


def test_segment_refuses_a_liver_that_lies_beside_the_scans(phantom):
    with pytest.raises(InputError, match="not the liver mask's own"):
        hepatree.segment(phantom.case.ct, liver=changed(phantom.case.liver, lambda d: np.roll(d, 10, axis=2)))


def test_a_scan_that_is_not_the_masks_own_is_refused(masks, small_scan):
    other = make_phantom(8, look=Look(2, 3, 80, 10, 0)).case.ct
    for ct in (resample(other, small_scan.grid), small_scan.with_data(small_scan.data[::-1])):
        with pytest.raises(InputError, match="not the masks' own"):
            hepatree.analyze(**masks, ct=ct)


def test_a_tumour_apart_from_the_liver_is_refused_and_one_that_bulges_is_added(masks, small_scan):
    liver = masks["liver"]
    points = world_points(liver.grid)
    far = points[np.unravel_index(ndimage.distance_transform_edt(liver.data == 0).argmax(), liver.grid.shape)]
    with pytest.raises(InputError, match="do not touch it"):
        hepatree.analyze(**masks | {"tumour": ball(liver, far, 15)})
    with pytest.raises(InputError, match="whole liver"):
        hepatree.analyze(**masks | {"tumour": liver})

    dome = ball(liver, max(points[liver.data > 0], key=lambda point: point[2]), 14)
    bulging = hepatree.analyze(**masks | {"tumour": dome})
    assert codes(bulging) == ["tumour_outside_liver"]
    assert bulging.measures.liver_ml == pytest.approx(changed(liver, dome.data.__or__).ml, abs=0.1)
    with pytest.raises(InputError, match="on fat, air or bone"):  # The scan shows lung there.
        hepatree.analyze(**masks | {"tumour": dome}, ct=small_scan)


@pytest.mark.parametrize("way", ["front to back", "head to foot"])
def test_a_tumour_that_is_flipped_within_the_liver_is_refused_by_its_scan(masks, small_scan, way):
    plain = (masks["liver"].data > 0) & (masks["veins"].data == 0) & (masks["tumour"].data == 0)
    depth = ndimage.distance_transform_edt(plain & np.flip(plain, MIRRORS[way]), small_scan.grid.spacing_mm)
    depth[:, :, depth.shape[2] // 2 - 4 :] = depth[:, depth.shape[1] // 2 - 6 :] = (
        0  # Clear of its own mirror.
    )
    true = ball(masks["liver"], world_points(small_scan.grid).reshape(-1, 3)[depth.argmax()], 9)
    ct = small_scan.with_data(small_scan.data - 30 * true.data.astype(np.int16))
    with pytest.raises(InputError, match=f"but mirrored {way}\\."):
        hepatree.analyze(**masks | {"tumour": changed(true, lambda data: np.flip(data, MIRRORS[way]))}, ct=ct)
    for scan in (
        ct,
        small_scan,
    ):  # A tumour that the scan does not show, as one drawn from an MRI, passes too.
        assert len(hepatree.analyze(**masks | {"tumour": true}, ct=scan).measures.lesions) == 1


@pytest.fixture(scope="module")
def thick(small_scan, tmp_path_factory):
    """A folder with a scan of 5 mm slices as DICOM, and its results."""
    folder = tmp_path_factory.mktemp("thick")
    ct = resample(small_scan, Grid.upright(*small_scan.grid.bounds_mm, (2, 2, 5)))
    write_series(ct.with_data(np.rint(ct.data).astype(np.int16)), folder / "scan")
    hepatree.segment(folder / "scan").save(folder / "out", export="tree,dicom-seg")
    return folder


def test_findings_and_masks_pass_from_segment_through_any_number_of_analyses(thick, tmp_path):
    liver = read_volume(thick / "out" / "liver.nii.gz")[0]
    tumour = ball(liver, np.median(world_points(liver.grid)[liver.data > 0], axis=0), 12)
    first = hepatree.analyze(thick / "out", tumour=tumour)
    first.save(tmp_path / "first", export="tree")
    again = hepatree.analyze(tmp_path / "first")
    assert "thick_slices" in codes(first)
    assert again.measures == first.measures
    assert again.resect("right hepatectomy") == first.resect("right hepatectomy")


def test_a_finding_on_the_liver_goes_once_that_is_corrected(thick, tmp_path):
    folder = shutil.copytree(thick / "out", tmp_path / "out")
    summary = json.loads((folder / "summary.json").read_text())
    summary["findings"].append({"code": "liver_uncertain", "message": "As stored without a severity."})
    (folder / "summary.json").write_text(json.dumps(summary))
    assert "liver_uncertain" in codes(hepatree.analyze(folder))
    corrected = changed(read_volume(folder / "liver.nii.gz")[0], ndimage.binary_erosion)
    assert {"thick_slices", "liver_uncertain"} & set(codes(hepatree.analyze(folder, liver=corrected))) == {
        "thick_slices"
    }


def test_new_veins_in_place_can_be_analysed_again_and_outdate_the_dicom_export(thick, tmp_path):
    folder = shutil.copytree(thick / "out", tmp_path / "out")
    vessels = read_volume(folder / "vessels.nii.gz")[0]
    corrected = changed(vessels, lambda data: data * (np.indices(data.shape)[0] > 25))
    first = hepatree.analyze(folder, vessels=corrected)
    first.save(folder, overwrite=True)
    assert not (folder / "segmentation.dcm").exists()
    assert json.loads((folder / "analysis.json").read_text())["exports"] == ["tree"]
    assert hepatree.analyze(folder).graph == first.graph
    write_nifti(changed(vessels, ndimage.binary_dilation), folder / "vessels.nii.gz")
    with pytest.raises(InputError, match="Name the one that you corrected"):
        hepatree.analyze(folder)


def test_a_phantom_takes_the_exports_of_the_masks_that_it_replaces(thick, tmp_path, cli):
    folder = shutil.copytree(thick / "out", tmp_path / "out")
    assert cli("phantom", "-o", folder, "--overwrite", "--pixel-mm", 2, "--slice-mm", 5).returncode == 0
    assert {path.suffix for path in folder.iterdir() if path.name != "phantom.json"} == {".gz"}


def test_an_analysis_replaces_no_mask_of_the_users(masks, tmp_path):
    (tmp_path / "tumours.nii.gz").write_text("mine")
    analysis = hepatree.analyze(**masks)
    analysis.save(tmp_path)
    (tmp_path / "liver.nii.gz").write_text("corrected")
    analysis.save(tmp_path, overwrite=True)
    assert [(tmp_path / f"{name}.nii.gz").read_text() for name in ("tumours", "liver")] == [
        "mine",
        "corrected",
    ]


def test_segment_reports_the_broken_tree_that_analyze_does(phantom):
    case = phantom.case
    root = phantom.veins.portal.points_mm[phantom.veins.portal.radii_mm > 4].mean(axis=0)
    hilum = ndimage.binary_dilation(
        ball(case.liver, root, 45).data & (phantom.vein_labels.data == 1), iterations=2
    )
    result = hepatree.segment(case.ct.with_data(np.where(hilum, 90, case.ct.data)), liver=case.liver)
    assert "portal_tree_broken" in codes(result)
    assert result.summary.findings == [f for f in result.analyze().findings if f.code != "piece_joined"]


def test_a_stored_finding_gains_the_severity_of_its_kind():
    assert Finding.model_validate({"code": "liver_cut_off", "message": ""}).severity == "serious"
    assert all(Finding.of(code, "Seen.").message.count(". ") >= 2 for code in KINDS)


def test_a_totalsegmentator_folder_is_analysed_as_it_is(masks, tmp_path):
    plain = {"liver": masks["liver"], "liver_tumor": masks["tumour"], "spleen": ball(masks["liver"], 0, 5)}
    plain |= {"liver_vessels": relabelled(masks["veins"], [0, 1, 1, 1, 1])}
    plain |= {f"liver_segment_{n}": relabelled(masks["segments"], np.arange(9) == n) for n in range(1, 9)}
    for name, mask in plain.items():
        write_nifti(mask, tmp_path / f"{name}.nii.gz")
    found, expected = hepatree.analyze(tmp_path).measures, hepatree.analyze(**masks).measures
    assert (found.segments_ml, found.tumour_ml) == (expected.segments_ml, expected.tumour_ml)
    assert found.portal.ml == pytest.approx(expected.portal.ml, rel=0.25)
