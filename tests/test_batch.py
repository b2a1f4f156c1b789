import csv
import os
import shutil
import signal
import time

import pytest
import SimpleITK as sitk
from distributed import Client, LocalCluster
from helpers import write_series
from pydantic import TypeAdapter

import hepatree
from hepatree.cohort.cases import Entry, list_cases
from hepatree.errors import InputError, OutputError
from hepatree.evaluation.metrics import dice
from hepatree.geometry import resample_labels
from hepatree.io.nifti import write_nifti
from hepatree.io.volumes import read_volume
from hepatree.viewer.changes import Change
from hepatree.viewer.session import Session


def table(folder):
    with (folder / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def statuses(*arguments, **options):
    return {outcome.case: outcome.status for outcome in hepatree.batch(*arguments, **options)}


def test_a_bad_case_stops_nothing_and_every_form_gives_the_same_masks(small_scan, tmp_path, cli):
    cohort, out = tmp_path / "cohort", tmp_path / "cohort" / "results"
    write_series(small_scan, cohort / "dicom")
    shutil.make_archive(cohort / "zipped é", "zip", cohort / "dicom")
    write_nifti(small_scan, cohort / "=1+1.nii.gz")
    write_nifti(small_scan.with_data(small_scan.data > 0), cohort / "dicom" / "mask.nii")
    (cohort / "bad.nii").write_text("hello")
    (cohort / "notes.txt").write_text("hello")
    done = cli("batch", cohort, "-o", out, "--export", "labels")
    assert done.returncode == 1
    assert "3 done, 1 failed" in done.stdout
    rows = table(out)
    assert list(rows) == ["'=1+1", "bad", "dicom", "zipped é"]
    assert "Cannot read" in rows["bad"]["error"]
    assert (rows["bad"]["status"], rows["bad"]["liver_ml"]) == ("failed", "")
    alone = hepatree.segment(small_scan)
    # The command multiplies matrices on one thread, so its sums may round otherwise.
    assert float(rows["dicom"]["segment_8_ml"]) == pytest.approx(alone.summary.segments_ml[8], rel=2e-3)
    for name in ("=1+1", "dicom", "zipped é"):
        veins = read_volume(out / name / "veins.nii.gz")[0].data
        assert min(dice(veins == label, alone.veins.data == label) for label in (1, 2)) > 0.99

    (cohort / "bad.nii").unlink()
    again = cli("batch", cohort, "-o", out, "--export", "labels")
    assert (again.returncode, again.stdout.count("3 unchanged")) == (0, 1)
    assert table(out)["dicom"] == rows["dicom"] | {"status": "unchanged"}


def test_a_plan_with_each_cases_tumours_height_and_weight(phantom, small_scan, tmp_path):
    write_nifti(small_scan, tmp_path / "ct.nii")
    write_nifti(resample_labels(phantom.tumours, small_scan.grid), tmp_path / "own.nii")
    listed = "Case;Scan;Tumor mask;Height (m);Weight, kg\n"
    listed += "a;ct.nii;own.nii;1,80;80\nb;ct.nii;NA;;\nc;ct.nii;;1,8;lots\n"
    (cases := tmp_path / "cases.csv").write_text(listed)
    plan, out = hepatree.Plan(segments="right hepatectomy"), tmp_path / "out"
    assert statuses(cases, out, plan=plan) == {"a": "done", "b": "done", "c": "failed"}
    first, second, third = table(out).values()
    alone = hepatree.analyze(out / "a", ct=small_scan, tumour=tmp_path / "own.nii").resect("5-8")
    assert (first["plan"], float(first["remnant_ml"])) == ("Right hepatectomy", alone.remnant_ml)
    assert float(first["standardised_remnant_percent"]) == pytest.approx(alone.remnant_ml / 17.4, abs=0.1)
    assert (first["tumour_source"], second["tumour_source"]) == ("given", "model")
    assert (second["standardised_remnant_percent"], third["remnant_ml"]) == ("", "")
    assert "The weight 'lots" in third["error"]
    assert (out / "a" / "resection.nii.gz").exists()

    cases.write_text(listed.replace("NA;;", "NA;1,7;60"))
    assert statuses(cases, out, plan=plan) == {"a": "unchanged", "b": "done", "c": "failed"}
    assert table(out)["a"] == first | {"status": "unchanged"}
    with pytest.raises(InputError, match="by names"):
        hepatree.batch(cases, out, plan=hepatree.Plan(divide=3))


def test_the_table_follows_a_review(small_scan, tmp_path):
    (cohort := tmp_path / "cohort").mkdir()
    write_nifti(small_scan, cohort / "a.nii")
    plan, out = hepatree.Plan(segments="right hepatectomy"), tmp_path / "out"
    hepatree.batch(cohort, out, plan=plan)
    before, session = table(out)["a"], Session(out / "a", None)
    parenchyma = session.shown.standing.analysis.anatomy.parenchyma
    centre = parenchyma.points_mm[parenchyma.segments == 3].mean(axis=0).tolist()
    change = {"kind": "add_lesion", "centre_mm": centre, "radius_mm": 12.5}
    session.change(session.shown.revision, TypeAdapter(Change).validate_python(change))
    assert statuses(cohort, out, plan=plan) == {"a": "done"}
    assert 4 < float(before["remnant_ml"]) - float(table(out)["a"]["remnant_ml"]) < 9
    assert statuses(cohort, out, plan=plan) == {"a": "unchanged"}


@pytest.mark.slow
def test_only_what_changed_is_done_again_and_no_correction_is_lost(small_scan, tmp_path):
    cohort, out = tmp_path / "cohort", tmp_path / "out"
    cohort.mkdir()
    for name in "ab":
        write_nifti(small_scan, cohort / f"{name}.nii")
    assert statuses(cohort, out) == {"a": "done", "b": "done"}
    (cohort / "a.nii").touch()
    write_nifti(small_scan.with_data(small_scan.data + 1), cohort / "b.nii")
    assert statuses(cohort, out) == {"a": "unchanged", "b": "done"}

    (out / "a" / "liver.nii.gz").write_text("corrected")
    (out / "b" / "preview.png").unlink()
    assert statuses(cohort, out) == {"a": "unchanged", "b": "done"}
    assert statuses(cohort, out, precision="float32") == {"a": "failed", "b": "done"}
    assert (out / "a" / "liver.nii.gz").read_text() == "corrected"
    (out / "summary.csv").write_text("mine")
    with pytest.raises(OutputError, match="`overwrite`"):
        hepatree.batch(cohort, out)


@pytest.mark.slow
def test_an_edited_table_is_kept_no_uid_is_stored_and_ignored_columns_are_named(small_scan, tmp_path, cli):
    uid, out = "1.2.826.0.1.3680043.8.498.77", tmp_path / "out"
    write_series(small_scan, tmp_path / "scan", uid=uid)
    (tmp_path / "list.csv").write_text(
        f"name,scan,series,Diagnosis\n山田,scan,{uid},x.nii\n", encoding="utf-8"
    )
    done = cli(
        "batch",
        tmp_path / "list.csv",
        "-o",
        tmp_path / "結果",
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert (done.returncode, "ignored: 'Diagnosis'" in done.stderr) == (0, True)
    (tmp_path / "結果").rename(out)
    assert not [path for path in out.rglob("*.*") if uid.encode() in path.read_bytes()]

    edited = (out / "summary.csv").read_bytes().replace(b"done,", b"done,checked")
    (out / "summary.csv").write_bytes(edited)
    with pytest.warns(match="ignored"), pytest.raises(OutputError, match="not as batch left it"):
        hepatree.batch(tmp_path / "list.csv", out)
    with pytest.warns(match="ignored"), pytest.warns(match="kept as"):
        assert statuses(tmp_path / "list.csv", out, overwrite=True) == {"山田": "done"}
    assert (out / "summary-kept-1.csv").read_bytes() == edited


@pytest.mark.parametrize("name", ["a.mhd", "a.nhdr"])
def test_a_change_in_a_headers_own_data_file_counts(small_scan, tmp_path, name):
    (cohort := tmp_path / "cohort").mkdir()
    write_nifti(small_scan, tmp_path / "a.nii")
    sitk.WriteImage(sitk.ReadImage(tmp_path / "a.nii"), cohort / name)
    (cohort / name).write_text((cohort / name).read_text().replace("a.raw", "voxels 1.bin"))
    voxels = (cohort / "a.raw").rename(cohort / "voxels 1.bin")
    assert statuses(cohort, tmp_path / "out") == {"a": "done"}
    (cohort / "a.txt").write_text("a note")
    assert statuses(cohort, tmp_path / "out") == {"a": "unchanged"}
    voxels.write_bytes((small_scan.data.T + 1).tobytes())
    assert statuses(cohort, tmp_path / "out") == {"a": "done"}


@pytest.mark.parametrize(
    "content",
    [
        "name,scan,series\nZoë,a b/1.zip,4\n007,2.nii,\n".encode(),
        'Title;;\r\n;\r\nCase ID; Path ;Series;Age\r\nZoë;"a b\\1.zip";4;61\r\n;;;\r\n007;2.nii\r\n'.encode(
            "utf-8-sig"
        ),
        "sep=;\nseries;file;case\n4;a b/1.zip;Zoë\n;2.nii;007".encode("cp1252"),
        "case\tscan\tseries\r\nZoë\ta b/1.zip\t4\r\n007\t2.nii\t\r\n".encode("utf-16"),
    ],
)
def test_lists_as_spreadsheets_save_them(tmp_path, content):
    (tmp_path / "list.csv").write_bytes(content)
    expected = [Entry("Zoë", tmp_path / "a b" / "1.zip", None, "4"), Entry("007", tmp_path / "2.nii")]
    assert list_cases(tmp_path / "list.csv", tmp_path / "out") == expected


def test_names_stay_inside_the_results_and_apart(tmp_path):
    path = tmp_path / "list.csv"
    for text, names in (
        ("name,scan\n../up,a.nii\n..,b.nii", ["_._up", "__"]),
        ("scan\np1/ct.nii\np2/ct.nii", ["p1-ct", "p2-ct"]),
    ):
        path.write_text(text)
        assert [case.name for case in list_cases(path, tmp_path / "out")] == names
    for text, message in (
        ("name,scan\nA,a.nii\na,b.nii", "named 'a'"),
        ("a.nii\nb.nii", "column 'scan'"),
        ("path,file\na,b", "several columns"),
    ):
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            list_cases(path, tmp_path / "out")


@pytest.mark.slow
def test_a_cluster_finishes_although_a_worker_is_killed(small_scan, tmp_path):
    (cohort := tmp_path / "cohort").mkdir()
    for number in range(6):
        write_nifti(small_scan, cohort / f"{number}.nii")
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        pids, killed = client.run(os.getpid), []

        def kill_a_busy_worker(outcome, done, count):
            while not killed and done < count:
                killed.extend(worker for worker, tasks in client.processing().items() if tasks)
                time.sleep(0.05)
                if killed:
                    os.kill(pids[killed[0]], signal.SIGKILL)

        outcomes = hepatree.batch(
            cohort, tmp_path / "out", scheduler=cluster.scheduler_address, report=kill_a_busy_worker
        )
        assert killed[0] not in client.nthreads()
    assert [outcome.error for outcome in outcomes] == [None] * 6
    assert len({row["liver_ml"] for row in table(tmp_path / "out").values()}) == 1
