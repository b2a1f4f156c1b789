import csv
import json

import numpy as np
import pytest
from helpers import on_grid, write_series
from test_dicom_exports import SQUARE, blank, export, in_a_study, shapes
from test_masks import write_itk, write_slicer

import hepatree
from hepatree.errors import InputError
from hepatree.io.masks import read_labels
from hepatree.io.nifti import write_nifti


def slab(path, stop, value=1, more=None):
    data = np.zeros((20, 9, 9), np.uint8)
    data[:stop] = value
    if more:
        data[stop:more] = 2
    path.parent.mkdir(parents=True, exist_ok=True)
    write_nifti(on_grid(data), path)
    return path


def test_two_folders_as_table_csv_and_json(tmp_path, cli):
    for case, stop in (("=1+1", 10), ("[red]b", 5)):
        slab(tmp_path / "found" / f"{case}.nii.gz", stop, value=255)
        slab(tmp_path / "true" / case / "vessels.nii.gz", 10)
    done = cli("evaluate", "found", "true", "--csv", "s.csv", "--json", "s.json", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "[red]b" in done.stdout
    assert "83.3" in done.stdout
    rows = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    assert [row["case"] for row in rows] == ["'=1+1", "[red]b", "mean", "sd"]
    assert [float(row["dice"]) for row in rows] == pytest.approx([1, 2 / 3, 5 / 6, 18**-0.5])
    assert json.loads((tmp_path / "s.json").read_text())["summary"][0]["mean"]["dice"] == pytest.approx(5 / 6)
    assert "--overwrite" in cli("evaluate", "found", "true", "--csv", "s.csv", cwd=tmp_path).stderr


def test_a_missing_prediction_is_not_left_out_of_the_mean(tmp_path):
    for path in ("found/a.nii", "true/a.nii", "true/b.nii"):
        slab(tmp_path / path, 5)
    with pytest.raises(InputError, match="no prediction for b"):
        hepatree.evaluate(tmp_path / "found", tmp_path / "true")


def test_regions_by_name_and_by_file_intersect(tmp_path):
    slab(tmp_path / "true" / "liver.nii.gz", 12)
    pair = slab(tmp_path / "found.nii", 20), slab(tmp_path / "true" / "vessels.nii", 4)
    assert hepatree.evaluate(*pair, within=["liver"]).rows[0].scores.dice == 0.5
    both = ["liver", slab(tmp_path / "other.nii", 6)]
    assert hepatree.evaluate(*pair, within=both).rows[0].scores.dice == 0.8


def test_several_labels_are_scored_apart_unless_merged(tmp_path):
    pair = slab(tmp_path / "found.nii", 4, more=16), slab(tmp_path / "true.nii", 12, more=16)
    assert [(row.label, row.scores.dice) for row in hepatree.evaluate(*pair).rows] == [(1, 0.5), (2, 0.5)]
    assert [row.scores.dice for row in hepatree.evaluate(*pair, labels=[1, 2]).rows] == [1]


def test_different_labels_do_not_match_just_because_each_is_alone(tmp_path):
    pair = slab(tmp_path / "found.nii", 8, value=2), slab(tmp_path / "true.nii", 8, value=3)
    assert [(row.label, row.scores.dice) for row in hepatree.evaluate(*pair).rows] == [(2, 0), (3, 0)]


def test_masks_on_different_grids(tmp_path):
    write_nifti(on_grid(np.ones((20, 9, 9), np.uint8), (1, 1, 2)), tmp_path / "found.nii")
    with pytest.raises(InputError, match="another grid"):
        hepatree.evaluate(tmp_path / "found.nii", slab(tmp_path / "true.nii", 5))


def dice(*pair, **options):
    return [(row.label, row.scores.dice) for row in hepatree.evaluate(*pair, **options).rows]


def test_nrrd_cases_count_and_a_cropped_reference_hides_no_false_voxels(tmp_path):
    for case in ("a", "b"):
        slab(tmp_path / "found" / f"{case}.nii.gz", 12)
    true = read_labels(slab(tmp_path / "true" / "a.nii.gz", 4))
    write_itk(tmp_path / "true" / "b.nrrd", true.trim())
    assert dice(tmp_path / "found", tmp_path / "true") == [(None, 0.5), (None, 0.5)]


def test_a_label_after_a_colon_on_either_side_and_for_the_region(tmp_path, cli):
    found, true = slab(tmp_path / "found.nii", 4, more=16), slab(tmp_path / "true.nii", 12, more=16)
    assert dice(f"{found}:2", f"{true}:2") == [(None, 0.5)]
    assert dice(f"{found}:1,2", slab(tmp_path / "plain.nii", 16, value=255)) == [(None, 1)]
    assert dice(f"{found}:1", f"{true}:1", within=["found:1"]) == [(None, 1)]
    with pytest.raises(InputError, match="several labels"):
        dice(f"{found}:2", true)
    assert "50.0" in cli("evaluate", f"{found}:2", f"{true}:2").stdout


def test_names_win_over_numbers(tmp_path):
    true = slab(tmp_path / "true.nii", 12, more=16)
    swapped = on_grid((3 - read_labels(true).data) % 3)

    def named(file, volume, *names):
        return write_slicer(
            tmp_path / file, [volume], [(name, 0, n) for n, name in enumerate(names, start=1)]
        )

    assert dice(named("a.seg.nrrd", swapped, "Hepatic veins", "Portal vein"), true) == [(1, 1), (2, 1)]
    pair = (
        named("b.seg.nrrd", swapped, "Tumor", "Liver"),
        named("c.seg.nrrd", read_labels(true), "Liver", "Mass"),
    )
    assert dice(*pair, name="tumours") == [(None, 1)]
    with pytest.raises(InputError, match="number their structures differently"):
        dice(*pair)


def test_totalsegmentator_folders_and_decathlon_names(tmp_path):
    for case in ("hepaticvessel_001", "hepaticvessel_002"):
        slab(tmp_path / "found" / case / "liver_vessels.nii.gz", 12)
        slab(tmp_path / "true" / f"{case}.nii.gz", 4)
    assert dice(tmp_path / "found", tmp_path / "true") == [(None, 0.5), (None, 0.5)]


def test_dicom_exports_are_scored_by_name(tmp_path):
    write_series(blank(SQUARE), tmp_path / "ct", in_a_study())
    seg, rt = export(tmp_path / "ct", shapes(SQUARE), tmp_path)
    assert dice(rt, seg, name="liver") == dice(f"{seg}:Portal vein", f"{rt}:2") == [(None, 1)]
    with pytest.raises(InputError, match="both RTSTRUCTs"):
        dice(rt, rt, name="liver")


def test_a_soft_prediction_is_not_cut_silently(tmp_path):
    write_nifti(on_grid(np.full((20, 9, 9), 0.7, np.float32)), tmp_path / "found.nii")
    with pytest.raises(InputError, match="Threshold it"):
        dice(tmp_path / "found.nii", slab(tmp_path / "true.nii", 5))
