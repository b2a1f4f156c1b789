import shutil
import zipfile
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from helpers import AXIS_ORDERS, compress, reoriented, small_ct, world_points, write_enhanced, write_series
from pydicom.uid import generate_uid

from hepatree.errors import InputError
from hepatree.geometry import Volume
from hepatree.io.nifti import write_nifti
from hepatree.pipeline.series import open_scan

CT = small_ct()


def assert_reads_as(path, expected, series=None):
    ct = open_scan(path, series).ct.reorder_like(expected.grid)
    assert ct.grid.same_as(expected.grid)
    np.testing.assert_array_equal(ct.data, expected.data)


@pytest.mark.parametrize("order", AXIS_ORDERS[::5])
def test_any_orientation_agrees_with_the_source_and_with_simpleitk(tmp_path, order):
    write_series(reoriented(CT, *order), tmp_path)
    assert_reads_as(tmp_path, CT)
    ours = open_scan(tmp_path).ct
    theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(theirs).T, ours.data)
    np.testing.assert_allclose(
        theirs.TransformIndexToPhysicalPoint((2, 3, 4)), ours.grid.index_to_world([2, 3, 4])
    )


def test_a_zip_with_stray_files_a_scout_and_a_second_copy(tmp_path):
    paths = write_series(CT, tmp_path / "study" / "a")
    shutil.copy(paths[3], paths[3].with_name("copy"))
    write_series(
        CT,
        tmp_path / "study" / "b",
        lambda d, k: setattr(d, "ImageType", ["ORIGINAL", "PRIMARY", "LOCALIZER"]),
    )
    (tmp_path / "study" / "notes.txt").write_text("hello")
    (tmp_path / "study" / "empty").touch()
    assert_reads_as(shutil.make_archive(tmp_path / "study", "zip", tmp_path / "study"), CT)


def test_one_slice_stands_for_its_series_and_is_no_scan_alone(tmp_path):
    write_series(CT.with_data(CT.data + 9), tmp_path, number=2, prefix="other")
    path = write_series(CT, tmp_path)[3]
    assert_reads_as(path, CT)
    (tmp_path / "alone").mkdir()
    with pytest.raises(InputError, match="under 4 slices"):
        open_scan(path.rename(tmp_path / "alone" / "slice"))


@pytest.mark.parametrize("shared", [True, False])
def test_enhanced_multiframe_is_read_as_its_classic_slices(tmp_path, shared):
    ct = reoriented(CT, *AXIS_ORDERS[3])
    assert_reads_as(write_enhanced([ct], tmp_path / "ct.dcm", shared), CT)


def test_two_phases_in_one_multiframe_file(tmp_path):
    later = CT.with_data(CT.data + 9)
    assert_reads_as(write_enhanced([CT, later], tmp_path / "ct.dcm"), later, "1.2")


def at_heights(folder, heights, numbers=None):
    """Slices whose values rise by 4 HU a millimetre."""
    ct = small_ct(shape=(23, 19, len(heights)))
    ct = ct.with_data(ct.data[..., :1] + 4 * np.array(heights))

    def edit(dataset, k):
        dataset.ImagePositionPatient[2] = heights[k]
        dataset.InstanceNumber = numbers[k] if numbers else None

    write_series(ct, folder, edit)
    return ct.data[..., 0]


@pytest.mark.parametrize(
    "heights",
    [
        [0, 5, 10, 15, 20, 22.5, 25, 27.5, 30, 32.5, 37.5, 42.5, 47.5, 52.5],
        [0, 2, 5, 6.5, 9, 13, 15, 18.5, 20],
    ],
)
def test_uneven_slices_keep_their_true_places(tmp_path, heights):
    first = at_heights(tmp_path, heights)
    ct = open_scan(tmp_path).ct
    true = ct.grid.index_to_world([[0, 0, k] for k in range(ct.grid.shape[2])])[:, 2]
    assert (true[0], true[-1]) == pytest.approx((heights[0], heights[-1]))
    assert ct.grid.spacing_mm[2] <= 1.1 * np.diff(heights).min()
    np.testing.assert_allclose(ct.data, first[..., None] + 4 * true, atol=0.6)


@pytest.mark.parametrize(
    ("heights", "numbers"),
    [
        ([0, 4, 6, 8, 10, 12], None),
        ([0, 2, 4, 6, 8, 12, 16, 18, 20, 22], None),
        ([0, 2, 4, 6, 8, 10, 14, 18, 22, 26], [1, 2, 3, 4, 5, 6, 8, 10, 12, 14]),
        ([0, 3, 6, 9, 40, 43, 46], None),
    ],
)
def test_missing_slices_do_not_pass_for_uneven_spacing(tmp_path, heights, numbers):
    at_heights(tmp_path, heights, numbers)
    with pytest.raises(InputError, match="slice is missing"):
        open_scan(tmp_path)


def test_unsigned_padding_is_air(tmp_path):
    padded = CT.data.astype(int)
    padded[:3] = 63536 - 1024
    write_series(CT.with_data(padded), tmp_path)
    assert_reads_as(tmp_path, CT.with_data(np.where(padded > 5000, -1024, padded)))


def test_limits_are_checked_from_the_headers(tmp_path, monkeypatch):
    write_series(CT, tmp_path / "huge", lambda d, k: d.update({"Rows": 20000, "Columns": 20000}))
    with pytest.raises(InputError, match="the limit is"):
        open_scan(tmp_path / "huge")
    write_series(CT, tmp_path / "a")
    archive = shutil.make_archive(tmp_path / "a", "zip", tmp_path / "a")
    for limit, message in (("MAX_FILES", "over 5 files"), ("MAX_UNPACKED_BYTES", "unpacks to over")):
        with monkeypatch.context() as patch, pytest.raises(InputError, match=message):
            patch.setattr(f"hepatree.io.archive.{limit}", 5)
            open_scan(archive)


def test_zip_members_are_never_unpacked(tmp_path):
    (tmp_path / "a" / "b").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "a" / "b" / "CT.ZIP", "w") as archive:
        for path in write_series(CT, tmp_path / "slices"):
            archive.writestr(f"../{path.name}", path.read_bytes())
    assert_reads_as(tmp_path / "a" / "b" / "CT.ZIP", CT)
    assert [path.name for path in (tmp_path / "a").rglob("*")] == ["b", "CT.ZIP"]


@pytest.mark.parametrize("tilt", [0.26, -0.4])
def test_gantry_tilt_gives_an_orthogonal_grid(tmp_path, tilt):
    affine = CT.grid.affine.copy()
    affine[:3, 1] = 4 * np.array([0, np.cos(tilt), np.sin(tilt)])
    sheared, slope = small_ct(affine).grid, np.array([2, 5, -3])
    write_series(Volume(np.rint(world_points(sheared) @ slope), sheared), tmp_path / "ct")
    scan = open_scan(tmp_path / "ct")
    assert (scan.findings[0].code, scan.findings[0].severity) == ("tilted", "note")
    scanned = scan.ct.data != -1024
    assert scanned.sum() >= 23 * 18 * 10
    np.testing.assert_allclose(
        scan.ct.data[scanned], (world_points(scan.ct.grid) @ slope)[scanned], atol=1.01
    )
    assert scan.ct.grid.voxel_mm3 == pytest.approx(sheared.voxel_mm3)
    write_nifti(scan.ct, tmp_path / "ct.nii")
    np.testing.assert_allclose(
        sitk.ReadImage(tmp_path / "ct.nii").TransformIndexToPhysicalPoint((2, 3, 9)),
        scan.ct.grid.index_to_world([2, 3, 9]),
        atol=1e-3,
    )


def test_rounded_positions_are_even(tmp_path):
    ct = small_ct(np.diag([3, 4, 0.625, 1]), (23, 19, 41))

    def edit(dataset, k):
        dataset.ImagePositionPatient = [round(float(x), 1) for x in dataset.ImagePositionPatient]

    write_series(ct, tmp_path, edit)
    assert_reads_as(tmp_path, ct)


def test_each_slice_has_its_own_rescaling(tmp_path):
    def edit(dataset, k):
        dataset.RescaleSlope = 1 + k / 64

    write_series(CT, tmp_path, edit)
    assert_reads_as(tmp_path, CT.with_data((CT.data + 1024) * (1 + np.arange(10) / 64) - 1024))


def test_files_without_preamble_or_meta_header(tmp_path):
    for path in write_series(CT, tmp_path):
        dataset = pydicom.Dataset(pydicom.dcmread(path))
        dataset.save_as(path, implicit_vr=True, little_endian=True)
        assert b"DICM" not in path.read_bytes()[:200]
    assert_reads_as(tmp_path, CT)


@pytest.mark.parametrize(
    "syntax", ["RLELossless", "JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless"]
)
def test_compressed_pixels(tmp_path, syntax):
    ct = small_ct(shape=(64, 64, 4))
    for path in write_series(ct, tmp_path):
        compress(path, syntax)
        assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed
    assert_reads_as(tmp_path, ct)


def test_a_missing_slice_names_its_neighbours(tmp_path):
    paths = write_series(CT, tmp_path)
    paths[4].unlink()
    with pytest.raises(InputError, match=rf"missing.* 5 mm .*{paths[3].name} and .*{paths[5].name}"):
        open_scan(tmp_path)


@pytest.mark.parametrize("keep", [140, 300, 600, -100])
@pytest.mark.parametrize("which", [0, 5])
def test_a_slice_cut_short_is_named_even_at_the_end(tmp_path, which, keep):
    path = write_series(CT, tmp_path)[which]
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match=path.name):
        open_scan(tmp_path)


def test_a_series_is_taken_by_its_number_or_uid(tmp_path):
    other, uid = CT.with_data(CT.data + 9), generate_uid()
    write_series(CT, tmp_path / "a", number=2)
    write_series(other, tmp_path / "b", number=3, uid=uid)
    assert_reads_as(tmp_path, other, "3")
    assert_reads_as(tmp_path, other, "3.0")
    assert_reads_as(tmp_path, other, uid)
    with pytest.raises(InputError, match=r"no series 4.*`series`: 2 \(10 slices\); 3 \(10 slices\)"):
        open_scan(tmp_path, "4")


@pytest.mark.parametrize("told_by", ["AcquisitionNumber", "InstanceNumber", None])
def test_two_phases_in_one_series_are_never_mixed(tmp_path, told_by):
    uid, later = generate_uid(), CT.with_data(CT.data + 9)
    for phase, ct in enumerate((CT, later), start=1):

        def edit(dataset, k, phase=phase):
            if told_by:  # The table runs down, and then up again.
                numbers = {"AcquisitionNumber": phase, "InstanceNumber": 10 - k if phase == 1 else 11 + k}
                setattr(dataset, told_by, numbers[told_by])

        write_series(ct, tmp_path, edit, uid=uid, prefix=f"phase{phase}-")
    if told_by:
        assert_reads_as(tmp_path, later, "1.2")
    else:
        with pytest.raises(InputError, match="Two scans are mixed"):
            open_scan(tmp_path)


def test_one_stack_in_several_acquisitions_stays_whole(tmp_path):
    write_series(CT, tmp_path, lambda dataset, k: setattr(dataset, "AcquisitionNumber", 1 + k // 5))
    assert_reads_as(tmp_path, CT)


@pytest.mark.parametrize(
    ("tag", "value", "message"),
    [
        ("Modality", "MR", "MR images"),
        ("NumberOfFrames", 2, "each frame's position"),
        ("PixelSpacing", None, "no position"),
    ],
)
def test_what_is_not_a_classic_ct_series_says_why(tmp_path, tag, value, message):
    write_series(CT, tmp_path, lambda dataset, k: setattr(dataset, tag, value))
    with pytest.raises(InputError, match=message):
        open_scan(tmp_path)


def test_a_slice_of_another_pixel_size_is_named(tmp_path):
    paths = write_series(CT, tmp_path, lambda dataset, k: k == 6 and setattr(dataset, "PixelSpacing", [1, 1]))
    with pytest.raises(InputError, match=paths[6].name):
        open_scan(tmp_path)


def test_a_damaged_zip(tmp_path):
    write_series(CT, tmp_path / "a")
    archive = Path(shutil.make_archive(tmp_path / "a", "zip", tmp_path / "a"))
    archive.write_bytes(archive.read_bytes()[:-200])
    with pytest.raises(InputError, match=r"Cannot read .*a\.zip"):
        open_scan(archive)
