"""Each published layout, written from a phantom and read back."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import write_series
from pydantic import TypeAdapter

from hepatree.datasets.catalogue import list_cases
from hepatree.datasets.livs import _is_turned
from hepatree.datasets.sources import DataSource
from hepatree.datasets.splits import Split
from hepatree.errors import InputError
from hepatree.evaluation.metrics import dice
from hepatree.geometry import Grid, Volume, bounding_box, resample_labels
from hepatree.io.cases import read_case
from hepatree.io.nifti import write_nifti
from hepatree.io.volumes import read_volume


def entries(root, **source):
    return list_cases(TypeAdapter(DataSource).validate_python(source), root)


def zipped(folder, with_folder=True):
    where = (folder.parent, folder.name) if with_folder else (folder, ".")
    shutil.make_archive(folder, "zip", *where)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def small(phantom):
    case, box = phantom.case, np.s_[::4, ::4, ::12]
    ct = case.ct.with_data(case.ct.data.round().clip(-1024).astype(np.int16))
    return replace(case, ct=ct.crop(box), liver=case.liver.crop(box), vessels=case.vessels.crop(box))


def write_ircad(folder, case, venous):
    write_series(case.ct, folder / "PATIENT_DICOM")
    left = np.arange(case.ct.grid.shape[0])[:, None, None] > np.argwhere(case.vessels.data)[:, 0].mean()
    masks = {"liver": case.liver.data, "portalvein": 255 * (case.vessels.data & left)}
    masks |= {venous: case.vessels.data & ~left, "artery": 1 - case.liver.data}
    for name, mask in masks.items():
        write_series(case.ct.with_data(mask.astype(np.int16) - 1024), folder / "MASKS_DICOM" / name)


@pytest.mark.parametrize("packing", ["unpacked", "inner zips", "patient zips", "one zip"])
def test_ircad(small, tmp_path, packing):
    for number, venous in ((1, "venoussystem"), (12, "venacava")):
        folder = tmp_path / "3Dircadb1" / f"3Dircadb1.{number}"
        write_ircad(folder, small, venous)
        if packing != "unpacked":
            zipped(folder / "PATIENT_DICOM")
            zipped(folder / "MASKS_DICOM", with_folder=number == 1)
        if packing == "patient zips":
            zipped(folder)
    if packing == "one zip":
        zipped(tmp_path / "3Dircadb1")
    found = entries(tmp_path, kind="ircad", scope="box")
    assert [entry.name for entry in found] == ["1", "12"]
    for case in (entry.read() for entry in found):
        for name in ("ct", "liver", "vessels"):
            np.testing.assert_array_equal(getattr(case, name).data, getattr(small, name).data)
        assert case.labelled.data.sum() == small.liver.data[bounding_box(small.liver.data)].size


def test_ircad_names_what_is_missing(small, tmp_path):
    with pytest.raises(InputError, match="no IRCAD patient"):
        entries(tmp_path, kind="ircad")
    write_ircad(tmp_path / "3Dircadb1.3", small, "venacava")
    (tmp_path / "3Dircadb1.3/MASKS_DICOM/venacava/image2").unlink()
    with pytest.raises(InputError, match=r"venacava mask of 3Dircadb1\.3 has no slice like .*image2"):
        entries(tmp_path, kind="ircad")[0].read()
    shutil.rmtree(tmp_path / "3Dircadb1.3/MASKS_DICOM/venacava")
    with pytest.raises(InputError, match="no venoussystem or venacava"):
        entries(tmp_path, kind="ircad")[0].read()


@pytest.mark.realdata
def test_the_publishers_ircad_patient_has_the_known_labels(real_data):
    (entry,) = entries(real_data / "dicom", kind="ircad")
    case, known = entry.read(), read_case(real_data / "ircad" / "01")
    assert case.ct.grid.shape == (512, 512, 129)
    assert case.liver.ml == pytest.approx(known.liver.ml, rel=0.02)
    in_liver = case.vessels.with_data(case.vessels.data & case.liver.data)
    assert in_liver.ml == pytest.approx(known.vessels.ml, rel=0.03)
    assert np.median(case.ct.data[in_liver.data > 0]) > np.median(case.ct.data[case.liver.data > 0]) + 20


def write_label_maps(folder, ct, values, labels, image="case_1"):
    for name, volume in (
        (f"imagesTr/{image}", ct),
        ("labelsTr/case_1", ct.with_data(values.astype(np.uint8))),
    ):
        (folder / name).parent.mkdir(exist_ok=True)
        write_nifti(volume, folder / f"{name}.nii.gz")
    (folder / "labelsTr/._case_1.nii.gz").write_bytes(b"left by macOS")
    (folder / "dataset.json").write_text(json.dumps({"labels": labels}), encoding="utf-8-sig")


def test_task08_takes_no_tumour_for_vessel_and_finds_the_liver(phantom, tmp_path):
    case, tumours = phantom.case, phantom.tumours.data > 0
    labels = {"0": "background", "1": "Vessel", "2": "Tumour"}
    write_label_maps(tmp_path, case.ct, np.where(tumours, 2, case.vessels.data), labels)
    (entry,) = entries(tmp_path, kind="task08")
    found = entry.read()
    assert tumours.any()
    np.testing.assert_array_equal(found.vessels.data, case.vessels.data & ~tumours)
    assert dice(found.liver.data, case.liver.data) > 0.85


def test_nnunet_raw(small, tmp_path):
    values = small.liver.data * (1 + small.vessels.data)
    values[::2] += values[::2] == 2
    values[..., 3] = 4
    labels = {"background": 0, "liver": [1, 2, 3], "portal vein": 2, "hepatic_veins": 3, "ignore": 4}
    write_label_maps(tmp_path, small.ct, values, labels, image="case_1_0000")
    case = entries(tmp_path, kind="nnunet")[0].read()
    np.testing.assert_array_equal(case.vessels.data, np.isin(values, [2, 3]))
    np.testing.assert_array_equal(case.labelled.data, np.isin(values, [1, 2, 3]))

    (tmp_path / "dataset.json").write_text(json.dumps({"labels": labels | {"renal vein": 5}}))
    for unclear in ((), ("portal",)):
        with pytest.raises(InputError, match=r"Say which labels .* renal vein"):
            entries(tmp_path, kind="nnunet", vessels=unclear)
    chosen = entries(tmp_path, kind="nnunet", vessels=["Portal vein"])[0].read()
    np.testing.assert_array_equal(chosen.vessels.data, values == 2)


def test_livs_knows_its_labelled_slices_and_fills_those_between(livs, phantom):
    (entry,) = entries(livs, kind="livs", min_slices=10)
    case, truth = entry.read(), phantom.case
    true_liver, true_vessels = (
        resample_labels(mask, case.ct.grid).data for mask in (truth.liver, truth.vessels)
    )
    assert entry.name == "7"
    assert dice(case.liver.data, true_liver) > 0.99
    assert case.labelled.data[..., ::2].any()
    assert not case.labelled.data[..., 1::2].any()
    np.testing.assert_array_equal(case.vessels.data[..., ::2], (true_vessels & true_liver)[..., ::2])
    assert dice(case.vessels.data[..., 1::2], (true_vessels & true_liver)[..., 1::2]) > 0.6
    for left_out in ({"min_slices": 200}, {"thinner_than_mm": 2}):
        with pytest.raises(InputError, match="No case"):
            entries(livs, kind="livs", **{"min_slices": 10} | left_out)
    with pytest.raises(InputError, match="hu_per_unit"):
        entries(livs, kind="livs", min_slices=10, hu_per_unit=1 / 400)[0].read()


def relaid(livs, folder, signs):
    """In the published folders, with the headers' axes negated."""
    for old, new in (("images", "Exp_image_nii"), ("labels", "Exp_vessel_mask_nii")):
        (folder / new).mkdir()
        (path,) = (livs / old).iterdir()
        volume = read_volume(path)[0]
        grid = Grid(volume.grid.shape, np.diag([*signs, 1, 1]) @ volume.grid.affine)
        write_nifti(Volume(volume.data, grid), folder / new / path.name)
    return folder


def test_livs_as_published_is_turned_the_right_way_round(livs, tmp_path):
    right, case = (
        entries(folder, kind="livs", min_slices=10)[0].read()
        for folder in (livs, relaid(livs, tmp_path, (-1, -1)))
    )
    for name in ("ct", "liver", "vessels", "labelled"):
        assert getattr(case, name).grid.same_as(right.ct.grid)
        np.testing.assert_array_equal(getattr(case, name).data, getattr(right, name).data)
    assert right.ct.grid.same_as(read_volume(next((livs / "images").iterdir()))[0].grid)


@pytest.mark.parametrize("signs", [(1, -1), (-1, 1)])
def test_a_mirrored_livs_liver_is_refused_until_the_recipe_says_how_it_lies(signs, livs, tmp_path):
    folder = relaid(livs, tmp_path, signs)
    with pytest.raises(InputError, match="does not show which way"):
        entries(folder, kind="livs", min_slices=10)[0].read()
    assert entries(folder, kind="livs", min_slices=10, turned=False)[0].read().liver.data.any()


@pytest.mark.realdata
def test_the_shape_of_every_real_liver_shows_whether_it_is_turned(real_data):
    paths = sorted(real_data.glob("shapes/*/liver.nii.gz"))
    assert len(paths) > 100
    for path in paths:
        liver = read_volume(path)[0].crop(np.s_[::2, ::2, ::2])
        turned = Volume(liver.data, Grid(liver.grid.shape, np.diag([-1, -1, 1, 1]) @ liver.grid.affine))
        assert (_is_turned(liver, path), _is_turned(turned, path)) == (False, True)


CASES = [f"p{patient:02}_scan{scan}" for patient in range(1, 8) for scan in range(patient % 3 + 1)]


@pytest.mark.parametrize(
    ("settings", "sizes"), [({"kind": "k-fold", "folds": 3}, [3, 2, 2]), ({"kind": "leave-one-out"}, [1] * 7)]
)
def test_each_patient_is_held_out_whole_and_once(settings, sizes):
    split = Split(**settings, patient=r"p(\d+)")
    folds = split.held_out(CASES)
    assert sorted(case for fold in folds for case in fold) == CASES
    assert [len({case[:3] for case in fold}) for fold in folds] == sizes
    assert split.held_out(CASES[::-1]) == folds


def test_chosen_patients_match_however_their_numbers_are_written():
    cases = ["01", "02", "10", "100"]
    assert Split(kind="fixed", test=[1, "010"]).held_out(cases) == [{"01", "10"}]
    assert Split(kind="leave-one-out", test=["2", 100]).held_out(cases) == [{"02"}, {"100"}]
    with pytest.raises(InputError, match="names 3, but the patients are: 1, 2, 10, 100"):
        Split(kind="fixed", test=[3]).held_out(cases)
    with pytest.raises(InputError, match="no fold 5"):
        Split(kind="leave-one-out", fold=5).held_out(cases)
