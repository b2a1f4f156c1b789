import gzip
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from helpers import AXIS_ORDERS, reoriented, small_ct

from hepatree.errors import InputError
from hepatree.io.masks import read_mask
from hepatree.io.nifti import write_nifti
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


@pytest.mark.parametrize("name", ["ct.nrrd", "CT.NRRD", "foie é 1.mha", "CT.MHA", "ct.mhd", "ct.nhdr"])
@pytest.mark.parametrize("order", [AXIS_ORDERS[0], AXIS_ORDERS[29]])
def test_nrrd_and_metaimage(tmp_path, name, order):
    write_nifti(reoriented(CT, *order), tmp_path / "source.nii")
    written = tmp_path / name.lower()
    sitk.WriteImage(sitk.Cast(sitk.ReadImage(tmp_path / "source.nii"), sitk.sitkFloat64), written, True)
    ct = read_scan(written.rename(tmp_path / name)).ct.reorder_like(CT.grid)
    assert ct.grid.same_as(CT.grid)
    np.testing.assert_array_equal(ct.data, CT.data)


def nrrd(path, geometry, dimension="3", sizes="23 19 10"):
    header = f"NRRD0004\ntype: short\ndimension: {dimension}\nsizes: {sizes}\nendian: little\nencoding: raw\n"
    path.write_bytes(f"{header}{geometry}\n\n".encode() + CT.data.T.tobytes())
    return path


def test_a_nrrd_in_ras_with_a_fourth_axis_of_one(tmp_path):
    geometry = (
        "space: right-anterior-superior\nspace directions: (-3,0,0) (0,-4,0) (0,0,2.5) none\n"
        "kinds: domain domain domain list\nspace origin: (30,-12,100)"
    )
    ct = read_scan(nrrd(tmp_path / "ct.nrrd", geometry, "4", "23 19 10 1")).ct
    assert ct.grid.same_as(CT.grid)
    np.testing.assert_array_equal(ct.data, CT.data)


def test_a_nrrd_without_a_space_or_of_a_huge_size_is_refused(tmp_path):
    with pytest.raises(InputError, match="left and right"):
        read_scan(nrrd(tmp_path / "ct.nrrd", "spacings: 3 4 2.5"))
    with pytest.raises(InputError, match="the limit is"):
        read_scan(nrrd(tmp_path / "ct.nrrd", "spacings: 3 4 2.5", sizes="30000 30000 30000"))


def metaimage(path, geometry, sizes="23 19 10"):
    header = f"NDims = 3\nDimSize = {sizes}\nElementType = MET_SHORT\nBinaryData = True\n{geometry}\n"
    path.write_bytes(f"{header}ElementDataFile = LOCAL\n".encode() + CT.data.T.tobytes())
    return path


def in_units(folder, unit, mm):
    """CT as a NRRD and as a MetaImage."""
    (x, y, z), origin = CT.grid.spacing_mm / mm, [str(at / mm) for at in CT.grid.affine[:3, 3]]
    space = f"space: LPS\nspace directions: ({x},0,0) (0,{y},0) (0,0,{z})\nspace origin: ({','.join(origin)})"
    meta = f"TransformMatrix = 1 0 0 0 1 0 0 0 1\nElementSpacing = {x} {y} {z}\nOffset = {' '.join(origin)}"
    return (
        nrrd(folder / "ct.nrrd", f'{space}\nspace units: "{unit}" "{unit}" "{unit}"'),
        metaimage(folder / "ct.mha", f"{meta}\nDistanceUnits = {unit}"),
    )


@pytest.mark.parametrize(("unit", "mm"), [("mm", 1), ("cm", 10), ("m", 1000), ("um", 1e-3), ("Meters", 1000)])
def test_units_become_millimetres(tmp_path, unit, mm):
    for path in in_units(tmp_path, unit, mm):
        assert read_scan(path).ct.grid.same_as(CT.grid)


def test_an_unknown_unit_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"unknown unit.*pixel"):
        read_scan(in_units(tmp_path, "pixel", 1)[0])


@pytest.mark.parametrize(
    ("name", "geometry", "message"),
    [
        ("ct.nrrd", "space: scanner-xyz\nspace directions: (3,0,0) (0,4,0) (0,0,2.5)", "left and right"),
        ("ct.nrrd", "space dimension: 3\nspace directions: (3,0,0) (0,4,0) (0,0,2.5)", "left and right"),
        ("ct.mha", "ElementSpacing = 3 4 2.5", "left and right"),
        ("ct.mha", "ElementSpacing = 3 4 2.5\nAnatomicalOrientation = LPI", "left and right"),
        ("ct.mha", "TransformMatrix = 1 0 0 0 1 0 0 0 1", "no spacing"),
    ],
)
def test_geometry_that_a_header_lacks_is_not_guessed(tmp_path, name, geometry, message):
    with pytest.raises(InputError, match=message):
        read_scan((nrrd if name == "ct.nrrd" else metaimage)(tmp_path / name, geometry))


@pytest.mark.parametrize("name", ["ct.nii", "ct.nii.gz"])
def test_a_size_that_the_file_does_not_hold_takes_no_memory(tmp_path, name):
    header = image_of().header
    header.set_data_shape((1024, 1024, 1400))
    header["vox_offset"] = 352
    content = header.binaryblock + bytes(4) + CT.data.tobytes()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="cut short"):
            read_scan(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["ct.nrrd", "ct.nhdr", "ct.mha", "ct.mhd"])
@pytest.mark.parametrize("compressed", [False, True])
def test_itk_is_never_asked_for_voxels_that_are_not_there(tmp_path, monkeypatch, name, compressed):
    sitk.WriteImage(sitk.GetImageFromArray(CT.data.T), path := tmp_path / name, compressed)
    path.write_bytes(path.read_bytes().replace(b"23 19 10", b"1024 1024 1400"))
    monkeypatch.delattr(sitk.ImageFileReader, "Execute")
    with pytest.raises(InputError, match="cut short"):
        read_scan(path)


@pytest.mark.parametrize("name", ["ct.nrrd", "ct.mha"])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_nrrd_or_metaimage_cut_short_is_named(tmp_path, name, compressed):
    write_nifti(CT, tmp_path / "source.nii")
    sitk.WriteImage(sitk.ReadImage(tmp_path / "source.nii"), path := tmp_path / name, compressed)
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(InputError, match=name):
        read_scan(path)


@pytest.mark.parametrize("name", ["ct.nii.gz", "ct.nrrd", "ct.mha"])
def test_one_wrong_bit_in_compressed_voxels_is_noticed(tmp_path, name):
    write_nifti(CT, tmp_path / "source.nii")
    sitk.WriteImage(sitk.ReadImage(tmp_path / "source.nii"), path := tmp_path / name, useCompression=True)
    content = bytearray(path.read_bytes())
    content[3000] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_scan(path)


@pytest.mark.parametrize("padding", [np.nan, 32767, 3071, -3024])
def test_padding_outside_the_field_of_view_is_air(padding):
    x, y, _ = np.indices(CT.grid.shape)
    outside = np.hypot(x - 11, y - 9) > 9
    found = read_scan(image_of(np.where(outside, padding, CT.data).astype(np.float32))).ct.data
    np.testing.assert_array_equal(found[~outside], CT.data[~outside])
    assert found[outside].max() <= -1000


def test_a_sheared_sform_is_read_and_kept(tmp_path):
    affine = CT.grid.ras_affine
    affine[0, 2] = 2.5e-3
    image = nib.Nifti1Image(CT.data, affine)
    image.set_qform(None, code=0)
    scan = read_scan(image)
    write_nifti(scan.ct.with_data(CT.data > 0), tmp_path / "mask.nii", scan.header)
    mask = nib.load(tmp_path / "mask.nii")
    np.testing.assert_allclose(mask.affine, affine, atol=1e-6)
    assert mask.header["qform_code"] == 0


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
        read_scan(tmp_path / "ct.nii")


@pytest.mark.parametrize(
    "data",
    [
        np.zeros_like(CT.data),
        (CT.data + 1000) / 1400,
        (CT.data - CT.data.mean()) / CT.data.std(),
        (CT.data.clip(0, 255)).astype(np.uint8),
        np.where(CT.data < -900, -2000, CT.data + 1024).astype(np.int16),
        np.where(CT.data == CT.data[5, 5, 5], np.nan, CT.data),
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
