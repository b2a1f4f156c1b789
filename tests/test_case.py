"""The values that the stages pass on."""

import pickle
import shutil
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from helpers import write_series

import hepatree
from hepatree.anatomy.plan import Plan
from hepatree.anatomy.resection import resect


def test_a_case_from_a_zip_is_immutable_and_exports_after_pickling(small_scan, tmp_path):
    write_series(small_scan, tmp_path / "scan")
    result = hepatree.segment(shutil.make_archive(tmp_path / "study", "zip", tmp_path / "scan"))
    copy = pickle.loads(pickle.dumps(result))
    for case in (result.case, copy.case):
        with pytest.raises(ValueError, match="read-only"):
            case["liver"].data[0] = 1
        with pytest.raises(FrozenInstanceError):
            case.findings = ()
    np.testing.assert_array_equal(copy.veins.data, result.veins.data)
    assert copy.analyze().exports("rtstruct")["rtstruct.dcm"][128:132] == b"DICM"


def test_resecting_changes_nothing(analysis):
    anatomy, plan = analysis.anatomy, Plan(segments=(5, 6, 7, 8))
    first = resect(anatomy, plan)
    resect(anatomy, Plan(segments=2, divide=3))
    assert resect(anatomy, plan) == first == analysis.resect("right hepatectomy")
    with pytest.raises(ValueError, match="read-only"):
        anatomy.tree.radii_mm[0] = 0


def test_a_plain_mask_has_its_trunk_followed_and_labelled_veins_are_never_redrawn(phantom):
    case = phantom.case
    inner = phantom.vein_labels.with_data(phantom.vein_labels.data * case.liver.data)
    plain, labelled = (
        hepatree.analyze(liver=case.liver, segments=case.segments, ct=case.ct, **{name: inner})
        .anatomy.case["veins"]
        .uncrop(inner.grid)
        for name in ("vessels", "veins")
    )
    np.testing.assert_array_equal(labelled.data, inner.data)
    added = (plain.data == 1) & (inner.data == 0)
    assert plain.with_data(added).ml > 1
    assert np.mean(phantom.vein_labels.data[added] == 1) > 0.7
