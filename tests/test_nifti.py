import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import AXIS_ORDERS, reoriented, small_ct

from hepatree.errors import InputError
from hepatree.io.masks import read_mask
from hepatree.io.nifti import read_nifti, write_nifti
from hepatree.io.scan import read_scan

CT = small_ct()


def image_of(data=CT.data):
    return nib.Nifti1Image(data, CT.grid.ras_affine)


def test_simpleitk_places_our_voxels_where_we_do(tmp_path):
    ct = reoriented(CT, *AXIS_ORDERS[29])
    write_nifti(ct, tmp_path / "ct.nii.gz")
    image = sitk.ReadImage(tmp_path / "ct.nii.gz")
    np.testing.assert_allclose(
        image.TransformIndexToPhysicalPoint((3, 5, 7)), ct.grid.index_to_world([3, 5, 7])
    )
    assert image[3, 5, 7] == ct.data[3, 5, 7]


@pytest.mark.parametrize("name", ["ct.nii", "CT.NII.GZ", "foie é 1.nii.gz"])
def test_scaled_voxels_with_a_fourth_axis_of_one(tmp_path, name):
    image = image_of(CT.data[..., None].astype(np.float32))
    image.set_data_dtype(np.uint16)
    image.to_filename(tmp_path / name)
    np.testing.assert_allclose(read_scan(tmp_path / name).ct.data, CT.data, atol=0.05)


def test_metres_become_millimetres():
    image = nib.Nifti1Image(CT.data, np.diag([1e-3, 1e-3, 1e-3, 1]) @ CT.grid.ras_affine)
    image.header.set_xyzt_units("meter")
    assert read_scan(image).ct.grid.same_as(CT.grid)


def test_the_sform_wins_and_masks_carry_both_forms_but_no_text(tmp_path):
    image = image_of()
    image.set_qform(CT.grid.ras_affine + np.outer([20, 0, 0, 0], [0, 0, 0, 1]), code=1, update_affine=False)
    image.header["descrip"] = b"Secret Name"
    image.to_filename(tmp_path / "ct.nii")
    scan = read_scan(tmp_path / "ct.nii")
    assert scan.ct.grid.same_as(CT.grid)
    write_nifti(scan.ct.with_data(CT.data > 0), tmp_path / "mask.nii", scan.header)
    mask = nib.load(tmp_path / "mask.nii")
    for form in ("get_qform", "get_sform"):
        np.testing.assert_equal(getattr(mask, form)(coded=True), getattr(image, form)(coded=True))
    assert mask.get_data_dtype() == np.uint8
    assert b"Secret" not in (tmp_path / "mask.nii").read_bytes()


def test_a_header_without_orientation_is_not_guessed(tmp_path):
    nib.Nifti1Image(CT.data, None).to_filename(tmp_path / "ct.nii")
    with pytest.raises(InputError, match="no orientation"):
        read_nifti(tmp_path / "ct.nii")


@pytest.mark.parametrize(
    "data",
    [
        np.zeros_like(CT.data),
        (CT.data + 1000) / 1400,
        (CT.data - CT.data.mean()) / CT.data.std(),
        (CT.data.clip(0, 255)).astype(np.uint8),
        np.where(CT.data < -900, -2000, CT.data + 1024).astype(np.int16),
        np.where(CT.data < -990, np.nan, CT.data),
    ],
    ids=["zeros", "unit range", "z-scores", "bytes", "intercept lost", "nan"],
)
def test_values_that_are_not_hounsfield_units(data):
    with pytest.raises(InputError, match="not Hounsfield units"):
        read_scan(image_of(data))


def test_several_volumes_are_refused():
    with pytest.raises(InputError, match="one three-dimensional volume"):
        read_scan(image_of(np.stack([CT.data] * 2, axis=-1)))


def test_a_huge_header_is_refused_before_its_voxels(tmp_path):
    header = image_of().header
    header.set_data_shape((30000, 30000, 30000))
    header["vox_offset"] = 352
    (tmp_path / "ct.nii").write_bytes(header.binaryblock + bytes(100))
    with pytest.raises(InputError, match="the limit is"):
        read_scan(tmp_path / "ct.nii")


@pytest.mark.parametrize("keep", [0, 20, 400, -40])
def test_a_file_cut_short_is_named(tmp_path, keep):
    path = tmp_path / "ct.nii.gz"
    write_nifti(CT, path)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match=r"Cannot read .*ct\.nii\.gz"):
        read_scan(path)


def test_masks_may_be_255_float_or_in_another_axis_order():
    truth = CT.data > 0
    for data in (truth.astype(np.uint8) * 255, truth.astype(np.float32)):
        mask = reoriented(CT.with_data(data), *AXIS_ORDERS[13])
        np.testing.assert_array_equal(read_mask(mask, CT.grid).data, truth)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (CT.with_data(CT.data > 0).crop((slice(1, None),) * 3), "another grid"),
        (CT.with_data(np.full(CT.grid.shape, 0.4)), "not whole numbers"),
        (CT, "negative values"),
    ],
)
def test_what_is_not_a_mask_of_this_scan(mask, message):
    with pytest.raises(InputError, match=message):
        read_mask(mask, CT.grid)
