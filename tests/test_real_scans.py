import numpy as np
import pytest

import hepatree
from hepatree.errors import NoLiverError
from hepatree.evaluation.metrics import dice
from hepatree.geometry import resample_labels
from hepatree.io.cases import read_case

pytestmark = pytest.mark.realdata


def test_ircad_01_from_dicom(real_data):
    result = hepatree.segment(real_data / "dicom" / "3Dircadb1.1" / "PATIENT_DICOM.zip")
    case = read_case(real_data / "ircad" / "01")
    np.testing.assert_array_equal(resample_labels(result.scan.ct, case.ct.grid).data, case.ct.data)
    liver, vessels = (resample_labels(mask, case.ct.grid).data for mask in (result.liver, result.vessels))
    assert dice(liver, case.liver.data) > 0.94
    assert dice(vessels & case.liver.data, case.vessels.data) > 0.55


def test_five_millimetre_slices(real_data):
    summary = hepatree.segment(real_data / "dicom" / "CRLM-CT-1004.zip").summary
    assert 1000 < summary.liver_ml < 2500
    assert 0.015 < summary.vessels_in_liver_ml / summary.liver_ml < 0.09


def test_a_real_series_of_two_phases(real_data):
    path = real_data / "dicom" / "HCC_007-two-phases-6-slices.zip"
    study = hepatree.inspect(path)
    assert {each.id: each.enhancement.phase for each in study.candidates} == {
        "4.2": "arterial",
        "4.3": "venous",
    }
    summary = hepatree.segment(path).summary
    assert (summary.scan.series, summary.liver_complete) == ("4.3", False)
    assert "arterial_phase" in [
        finding.code for finding in hepatree.segment(path, series="4.2").summary.findings
    ]


def test_a_low_contrast_scan_runs_and_its_spine_is_no_aorta(real_data):
    summary = hepatree.segment(real_data / "lits" / "09" / "ct.nii.gz").summary
    assert summary.enhancement.phase == "venous"
    assert summary.enhancement.aorta_hu == pytest.approx(112, abs=8)
    assert summary.vessels_in_liver_ml > 25


@pytest.mark.parametrize("part", ["chest", "pelvis"])
def test_a_scan_that_misses_the_liver(real_data, part):
    case = read_case(real_data / "coarse" / "ircad-19")
    present = np.flatnonzero(case.liver.data.any(axis=(0, 1)))
    slices = slice(present[-1] + 3, None) if part == "chest" else slice(0, present[0] - 3)
    with pytest.raises(NoLiverError):
        hepatree.segment(case.ct.crop((slice(None), slice(None), slices)))


@pytest.mark.parametrize("name", ["07", "19"])
@pytest.mark.parametrize(
    ("axis", "way"), [(0, "left to right"), (1, "front to back"), (2, "head to foot"), ((0, 1), "both ways")]
)
def test_a_header_that_mirrors_the_patient_gives_no_result(real_data, name, axis, way):
    ct = read_case(real_data / "coarse" / f"ircad-{name}").ct.in_lps_order()
    with pytest.raises(NoLiverError, match=f"mirrored {way}"):
        hepatree.segment(ct.with_data(np.flip(ct.data, axis)))
