import shutil
from pathlib import Path

import gdcm
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from helpers import AXIS_ORDERS, reoriented, small_ct, write_series
from pydicom.uid import generate_uid

from hepatree.errors import InputError
from hepatree.io.scan import read_scan

CT = small_ct()


def assert_reads_as(path, expected, series=None):
    ct = read_scan(path, series).ct.reorder_like(expected.grid)
    assert ct.grid.same_as(expected.grid)
    np.testing.assert_array_equal(ct.data, expected.data)


@pytest.mark.parametrize("order", AXIS_ORDERS[::5])
def test_any_orientation_agrees_with_the_source_and_with_simpleitk(tmp_path, order):
    write_series(reoriented(CT, *order), tmp_path)
    assert_reads_as(tmp_path, CT)
    ours = read_scan(tmp_path).ct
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


def test_one_slice_of_a_series_is_not_a_scan(tmp_path):
    with pytest.raises(InputError, match="under 4 slices"):
        read_scan(write_series(CT, tmp_path)[0])


def test_gantry_tilt_gives_a_sheared_grid(tmp_path):
    affine = CT.grid.affine.copy()
    affine[:3, 1] = 4 * np.array([0, np.cos(0.26), np.sin(0.26)])
    write_series(small_ct(affine), tmp_path)
    assert_reads_as(tmp_path, small_ct(affine))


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
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed
    assert_reads_as(tmp_path, ct)


def test_a_missing_slice_names_its_neighbours(tmp_path):
    paths = write_series(CT, tmp_path)
    paths[4].unlink()
    with pytest.raises(InputError, match=rf"missing.* 5 mm .*{paths[3].name} and .*{paths[5].name}"):
        read_scan(tmp_path)


@pytest.mark.parametrize("keep", [140, 300, 600, -100])
@pytest.mark.parametrize("which", [0, 5])
def test_a_slice_cut_short_is_named_even_at_the_end(tmp_path, which, keep):
    path = write_series(CT, tmp_path)[which]
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match=path.name):
        read_scan(tmp_path)


def test_several_series_are_listed_not_guessed(tmp_path):
    other = CT.with_data(CT.data + 9)
    write_series(CT, tmp_path / "a", number=2)
    write_series(other, tmp_path / "b", number=3)
    with pytest.raises(InputError, match=r"--series: 2 \(10 slices\); 3 \(10 slices\)"):
        read_scan(tmp_path)
    assert_reads_as(tmp_path, other, "3")
    with pytest.raises(InputError, match="no series 4"):
        read_scan(tmp_path, "4")


@pytest.mark.parametrize("numbered", [True, False])
def test_two_phases_in_one_series_are_never_mixed(tmp_path, numbered):
    uid, later = generate_uid(), CT.with_data(CT.data + 9)
    for acquisition, ct in enumerate((CT, later), start=1):

        def edit(dataset, k, acquisition=acquisition):
            dataset.AcquisitionNumber = acquisition if numbered else 1

        write_series(ct, tmp_path, edit, uid=uid, prefix=f"phase{acquisition}-")
    with pytest.raises(InputError, match=r"1\.1 .*1\.2" if numbered else "Two scans are mixed"):
        read_scan(tmp_path)
    if numbered:
        assert_reads_as(tmp_path, later, "1.2")


def test_one_stack_in_several_acquisitions_stays_whole(tmp_path):
    write_series(CT, tmp_path, lambda dataset, k: setattr(dataset, "AcquisitionNumber", 1 + k // 5))
    assert_reads_as(tmp_path, CT)


@pytest.mark.parametrize(
    ("tag", "value", "message"),
    [
        ("Modality", "MR", "MR images"),
        ("NumberOfFrames", 2, "multi-frame"),
        ("PixelSpacing", None, "no position"),
    ],
)
def test_what_is_not_a_classic_ct_series_says_why(tmp_path, tag, value, message):
    write_series(CT, tmp_path, lambda dataset, k: setattr(dataset, tag, value))
    with pytest.raises(InputError, match=message):
        read_scan(tmp_path)


def test_a_slice_of_another_pixel_size_is_named(tmp_path):
    paths = write_series(CT, tmp_path, lambda dataset, k: k == 6 and setattr(dataset, "PixelSpacing", [1, 1]))
    with pytest.raises(InputError, match=paths[6].name):
        read_scan(tmp_path)


def test_a_damaged_zip(tmp_path):
    write_series(CT, tmp_path / "a")
    archive = Path(shutil.make_archive(tmp_path / "a", "zip", tmp_path / "a"))
    archive.write_bytes(archive.read_bytes()[:-200])
    with pytest.raises(InputError, match=r"Cannot read .*a\.zip"):
        read_scan(archive)
