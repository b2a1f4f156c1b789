import subprocess
import sys

import corruption
import interruption
import pytest
import SimpleITK as sitk
from helpers import small_ct, write_series

from hepatree.errors import InputError
from hepatree.io.nifti import write_nifti
from hepatree.pipeline.series import open_scan


@pytest.mark.parametrize("name", ["flat.nii", "flat.mha", "flat.nrrd", "series 1"])
def test_voxels_without_size_are_refused_by_their_files_name(name, tmp_path):
    path = tmp_path / name.replace("series 1", "flat")
    if path.suffix:
        write_nifti(small_ct(), tmp_path / "ct.nii")
        (image := sitk.ReadImage(tmp_path / "ct.nii")).SetSpacing([1e-4] * 3)
        sitk.WriteImage(image, path)
    else:
        write_series(
            small_ct(), path, lambda dataset, k: dataset.update({"PixelSpacing": [1e-6] * 2}), number=1
        )
    with pytest.raises(InputError, match=f"{name}.*no valid size"):
        open_scan(path)


def test_corrupted_files_give_a_result_or_a_clear_message_and_leave_nothing_behind():
    found = corruption.outcomes(range(120))
    assert list(found.values()).count("message") > 60
    assert {key: outcome for key, outcome in found.items() if outcome not in ("result", "message")} == {}


@pytest.mark.parametrize("name", ["segment", "batch", "train"])
@pytest.mark.slow
def test_a_full_disk_and_a_kill_leave_no_partial_file_and_a_rerun_completes(small_scan, tmp_path, name):
    command = interruption.commands(small_scan, tmp_path)[name]
    done = interruption.run_out_of_room(command, 6000)
    assert done.returncode == 1
    assert "Cannot write" in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(tmp_path.rglob("*.partial"))
    interruption.check_whole(tmp_path / "out")
    (tmp_path / "out" / "summary.csv").unlink(missing_ok=True)
    assert interruption.kill(command, 0.01, once_writing=True)
    interruption.check_rerun(command)


def test_it_needs_no_main_guard_and_runs_in_a_daemon_process(small_scan, tmp_path):
    write_nifti(small_scan, tmp_path / "ct.nii")
    (tmp_path / "script.py").write_text(
        "import multiprocessing, hepatree\n"
        "multiprocessing.set_start_method('spawn', force=True)\n"
        "hepatree.segment('ct.nii').save(__name__)\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.Pool(1) as pool:\n"
        "        print(pool.apply(hepatree.segment, ['ct.nii']).summary.liver_ml)\n"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, timeout=300)
    assert 1000 < float(done.stdout) < 2200


def test_a_damaged_scan_is_named_and_costs_no_earlier_result(result, small_scan, tmp_path, cli):
    result.save(out := tmp_path / "out")
    before = {path: path.read_bytes() for path in out.iterdir()}
    write_nifti(small_scan, scan := tmp_path / "ct.nii.gz")
    scan.write_bytes(scan.read_bytes()[:5000])
    done = cli("segment", scan, "-o", out, "--overwrite")
    (line,) = done.stderr.splitlines()
    assert (done.returncode, str(scan) in line) == (1, True)
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    assert set(tmp_path.iterdir()) == {out, scan}
