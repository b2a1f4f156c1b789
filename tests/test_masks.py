"""The mask reader, on files that other software wrote."""

import json
import subprocess
import sys
from pathlib import Path

import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK
from helpers import AXIS_ORDERS, on_grid, reoriented, world_points, write_series
from pydicom.sr.codedict import codes
from rt_utils import RTStructBuilder
from scipy import ndimage
from test_dicom_exports import OBLONG, SQUARE, blank, export, in_a_study, program, shapes

from hepatree.errors import InputError
from hepatree.geometry import Grid, Volume, bounding_box, resample_labels
from hepatree.io.masks import common_grid, holds, path_of, read_label_map, read_labels
from hepatree.io.nifti import write_nifti
from hepatree.pipeline.series import open_scan
from hepatree.structures import key_of

equal = np.testing.assert_array_equal


class Abdomen:
    """The phantom's masks, with room round them."""

    def __init__(self, phantom):
        case = phantom.case
        grid = self.grid = Grid.upright(*case.liver.trim().pad((30, 30, 20)).grid.bounds_mm, (2, 2, 2.5))
        masks = case.liver, phantom.tumours, phantom.vein_labels, case.segments
        liver, tumours, self.veins, self.segments = (resample_labels(m.pad(1), grid).data for m in masks)
        self.veins = np.where(self.veins == 4, np.uint8(2), self.veins)  # As most tools label the vena cava.
        self.liver = liver != 0
        self.tumours = (tumours != 0) | (self.ball((-1, 0, 0), 12, -30) & self.liver)

    def volume(self, data):
        return Volume(data.astype(np.uint8) if data.dtype.kind in "bi" else data, self.grid)

    def read(self, source, name, *codes):
        mask, findings = read_label_map(
            self.volume(source) if hasattr(source, "dtype") else source, name, self.grid
        )
        assert [finding.code for finding in findings] == list(codes)
        assert (mask.data.dtype, mask.grid) == (np.uint8, self.grid)
        assert not any("/" in finding.message for finding in findings)
        return mask.data

    def ball(self, towards, radius_mm, out_mm=0):
        """Round the point where the liver ends in that direction."""
        points, way = world_points(self.grid), np.divide(towards, np.linalg.norm(towards))
        centre = points[self.liver][(points[self.liver] @ way).argmax()] + out_mm * way
        return np.linalg.norm(points - centre, axis=-1) < radius_mm


@pytest.fixture(scope="module")
def body(phantom):
    return Abdomen(phantom)


def write_itk(path, *layers, fields=None):
    grid = layers[0].grid
    data = np.stack([layer.data.T.astype(np.uint8) for layer in layers], axis=-1)
    image = SimpleITK.GetImageFromArray(data if layers[1:] else data[..., 0], isVector=bool(layers[1:]))
    image.SetSpacing(grid.spacing_mm.tolist())
    image.SetOrigin(grid.affine[:3, 3].tolist())
    image.SetDirection((grid.affine[:3, :3] / grid.spacing_mm).ravel().tolist())
    for key, value in (fields or {}).items():
        image.SetMetaData(key, str(value))
    SimpleITK.WriteImage(image, path, True)
    return path


def write_slicer(path, layers, segments):
    """Cropped, with each segment as its name, layer and value."""
    box = bounding_box(sum(layer.data != 0 for layer in layers))
    fields = {
        f"Segment{index}_{key}": value
        for index, segment in enumerate(segments)
        for key, value in zip(("Name", "Layer", "LabelValue", "Tags"), segment, strict=False)
    }
    write_itk(path, *(layer.crop(box) for layer in layers), fields=fields)
    path.write_bytes(path.read_bytes().replace(b"kinds: vector", b"kinds: list", 1))
    return path


@pytest.mark.parametrize(
    ("key", "names"),
    [
        ("liver", ["LIVER", "Liver_1", "liver mask", "10200004"]),
        ("tumours", ["Tumor", "tumours", "liver_lesions", "livertumor03", "Mass", "Metastases", "GTV-1"]),
        ("portal", ["PortalVein", "portal_vein_and_splenic_vein", "Portal veins"]),
        ("hepatic", ["hepatic-veins", "venoussystem", "RHV"]),
        ("cava", ["inferior_vena_cava", "IVC", "Vena cava"]),
        ("segment_4", ["Segment IVa", "4b", "liver_segment_4", "S4", "IV", "Couinaud IV b", "277958008"]),
        ("segment_8", ["seg VIII", "SegmentVIII", "Couinaud hepatic segment VIII"]),
        ("vessels", ["liver_vessels", "Hepatic vessel"]),
        (None, ["Liver-GTV", "superior_vena_cava", "vertebrae_S1", "hepatic artery", "Segment 12", "", "1"]),
    ],
)
def test_names_as_tools_and_people_write_them(key, names):
    assert [key_of(name) for name in names] == [key] * len(names)


def test_a_label_after_a_colon(body, tmp_path):
    path = write_itk(tmp_path / "labels.nii.gz", body.volume(np.where(body.tumours, 2, body.liver)))
    equal(body.read(f"{path}:2", "tumours"), body.tumours)
    equal(body.read(Path(f"{path}:1, 2"), "liver"), body.liver | body.tumours)
    equal(body.read(path, "liver"), body.liver | body.tumours)
    with pytest.raises(InputError, match=rf"several labels.* 2 \({body.volume(body.tumours).ml:.1f} ml\)"):
        body.read(path, "tumours")
    for label in ("3", "Liver", ""):
        with pytest.raises(InputError, match=r"no label .* are: 1 \("):
            body.read(f"{path}:{label}", "tumours")
    assert path_of(f"{path}:2") == path
    assert path_of(body.volume(body.liver)) is None


def test_colons_that_belong_to_the_path(body, tmp_path):
    assert path_of(r"C:\masks\a.nii.gz") == path_of(r"C:\masks\a.nii.gz:2") == Path(r"C:\masks\a.nii.gz")
    if sys.platform != "win32":
        write_nifti(body.volume(body.veins), path := tmp_path / "at 10:30.nii.gz")
        equal(body.read(str(path), "veins"), body.veins)
        equal(body.read(f"{path}:2", "hepatic"), body.veins == 2)
    with pytest.raises(InputError, match=r"no file or folder .*gone\.nii\.$"):
        body.read(f"{tmp_path}/gone.nii:2", "liver")


def test_labels_that_together_are_the_liver(body):
    inner = body.veins * body.liver
    at_the_surface = body.ball((-1, 0, 0), 35) & body.liver
    for labels in (
        body.segments,
        np.where(body.segments > 4, 1, 2 * body.liver),
        np.where(inner, inner + 2, np.where(body.tumours, 2, body.liver)),
        np.where(at_the_surface, 100, 255 * body.liver),
    ):
        equal(body.read(labels, "liver"), labels != 0)


def test_trunks_outside_the_liver_are_not_counted_as_liver(body, tmp_path):
    labels = np.where(body.veins, body.veins + 1, body.liver)
    named = [("Liver", 0, 1), ("Portal vein", 0, 2), ("Hepatic veins", 0, 3)]
    outside = (body.veins != 0) & ~body.liver
    for source in (labels, write_slicer(tmp_path / "a.seg.nrrd", [body.volume(labels)], named)):
        liver = body.read(source, "liver")
        assert liver[outside].mean() < 0.2
        assert liver[body.liver].mean() > 0.995


@pytest.mark.parametrize(
    ("towards", "radius_mm", "out_mm"),
    [((0, -1, -1), 18, 4), ((0, 1, -1), 40, 25), ((1, 0, 0), 40, 10), ((1, 1, 0), 30, 40)],
    ids=["gallbladder", "kidney", "stomach", "spleen"],
)
def test_a_liver_with_another_organ_is_refused(body, towards, radius_mm, out_mm):
    organ = body.ball(towards, radius_mm, out_mm)
    for labels in (np.where(body.liver, 5, organ), np.where(body.liver, body.segments, 9 * organ)):
        for name in ("liver", "tumours", "vessels"):
            with pytest.raises(InputError, match="several labels"):
                body.read(labels, name)


def test_lesions_numbered_one_by_one_and_veins_as_vessels(body):
    numbered, count = ndimage.label(body.tumours)
    assert count > 1
    equal(body.read(numbered, "tumours"), body.tumours)
    equal(body.read(body.veins, "vessels"), body.veins != 0)
    with_tumour = np.where(body.tumours, 2, body.veins != 0)
    for labels, name in (
        (with_tumour, "vessels"),
        (with_tumour, "tumours"),
        (body.veins, "portal"),
        (body.segments, "tumours"),
        (numbered, "liver"),
    ):
        with pytest.raises(InputError, match="several labels"):
            body.read(labels, name)


def test_slicer_names_layers_and_crop(body, tmp_path):
    layers = [body.volume(data) for data in (body.liver, np.choose(body.veins, [0, 2, 1, 0]), body.tumours)]
    neoplasm = "TerminologyEntry:General~SCT^49755003^Altered^~SCT^108369006^Neoplasm~^^"
    segments = [
        ("Liver", 0, 1),
        ("hepatic veins", 1, 1),
        ("Portal vein", 1, 2),
        ("Segment_4", 2, 1, neoplasm),
    ]
    path = write_slicer(tmp_path / "all.seg.nrrd", layers, segments)
    equal(body.read(path, "liver"), body.liver)
    equal(body.read(path, "veins"), body.veins % 3)
    equal(body.read(path, "vessels"), body.veins % 3 != 0)
    for source in (path, f"{path}:4", f"{path}:tumor"):
        equal(body.read(source, "tumours"), body.tumours)
    assert [holds(path, name) for name in ("portal", "tumours", "segments")] == [True, True, False]
    with pytest.raises(InputError, match=r"no label named as the segments.* 3 Portal vein \("):
        body.read(path, "segments")
    damaged = bytearray(path.read_bytes())
    damaged[-6] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(InputError, match="Cannot read"):
        body.read(path, "liver")


def test_slicer_names_that_say_less(body, tmp_path):
    def saved(data, *names):
        segments = [(name, 0, value) for value, name in enumerate(names, start=1)]
        return write_slicer(tmp_path / "a.seg.nrrd", [body.volume(data)], segments)

    both, whole = np.where(body.tumours, 2, body.liver), body.liver | body.tumours
    equal(body.read(saved(both, "Liver", "Tumor"), "liver"), whole)
    equal(body.read(saved(both, "Segment_1", "Segment_2"), "liver"), whole)
    equal(body.read(saved(body.tumours, "Segment_1"), "tumours"), body.tumours)
    equal(body.read(saved(body.liver, "Leber"), "liver", "label_names_unknown"), body.liver)
    numbered = ndimage.label(body.tumours)[0].clip(max=2)
    equal(body.read(saved(numbered, "Tumor 1", "new one"), "tumours", "labels_not_read"), numbered == 1)
    backwards = (9 - body.segments) % 9
    numerals = ("VIII", "VII", "VI", "V", "IVa", "III", "II", "I")
    path = saved(backwards, *(f"Segment {numeral}" for numeral in numerals))
    equal(body.read(path, "segments"), body.segments)
    equal(body.read(path, "liver"), body.segments != 0)
    for names, name in ((["Spleen"], "liver"), (["Liver"], "tumours")):
        with pytest.raises(InputError, match="no label named as"):
            body.read(saved(body.liver, *names), name)


def test_totalsegmentator_as_a_folder_and_as_one_file(body, tmp_path):
    spleen = body.ball((1, 1, 0), 30, 40)
    masks = {"spleen": spleen, "liver": body.liver, "liver_tumor": body.tumours}
    masks |= {"portal_vein_and_splenic_vein": body.veins == 1, "liver_vessels": body.veins == 2}
    for name, data in (masks | {f"liver_segment_{n}": body.segments == n for n in range(1, 9)}).items():
        write_itk(tmp_path / f"{name}.nii.gz", body.volume(data))
    equal(body.read(tmp_path, "liver"), body.liver)
    equal(body.read(tmp_path, "segments"), body.segments)
    equal(body.read(tmp_path, "tumours"), body.tumours)
    equal(body.read(tmp_path, "vessels"), body.veins % 3 != 0)
    equal(body.read(f"{tmp_path}:spleen", "liver"), spleen)
    assert [holds(tmp_path, name) for name in ("vessels", "veins", "hepatic")] == [True, False, False]

    image = nib.Nifti1Image(np.where(body.liver, 5, spleen).astype(np.uint8), body.grid.ras_affine)
    table = "".join(
        f'<Label Key="{n}"><![CDATA[{name}]]></Label>' for n, name in ((1, "spleen"), (5, "liver"))
    )
    xml = f'<?xml version="1.0"?> <CaretExtension><LabelTable>{table}</LabelTable></CaretExtension>\n   '
    image.header.extensions.append(nib.nifti1.Nifti1Extension(0, xml.encode()))
    image.to_filename(path := tmp_path / "all.nii")
    equal(body.read(path, "liver"), body.liver)
    equal(body.read(f"{path}:Spleen", "liver"), spleen)


def read_back(path, name, grid, *codes):
    mask, findings = read_label_map(path, name, grid)
    assert [finding.code for finding in findings] == list(codes)
    return mask.data


@pytest.mark.parametrize("grid", [OBLONG, SQUARE], ids=["oblong", "square"])
@pytest.mark.parametrize("order", [AXIS_ORDERS[0], AXIS_ORDERS[21]], ids=["plain", "turned"])
def test_our_own_dicom_exports(tmp_path, grid, order):
    write_series(reoriented(blank(grid), *order), tmp_path / "ct", in_a_study())
    liver, portal = (masks := shapes(grid)).values()
    for path in export(tmp_path / "ct", masks, tmp_path):
        equal(read_back(path, "liver", grid), liver.data)
        equal(read_back(path, "veins", grid), portal.data)
        equal(read_back(f"{path}:Portal vein", "vessels", grid), portal.data)


def test_dicom_exports_of_uneven_slices_have_no_stripes(tmp_path):
    grid = Grid((90, 90, 21), SQUARE.affine)
    paths = write_series(blank(grid), tmp_path / "ct", lambda dataset, k: None)
    for path in paths[9::2]:
        path.unlink()
    rod = np.zeros(grid.shape, bool)
    rod[20:40, 30:50, 2:19] = True
    grid = open_scan(tmp_path / "ct").ct.grid
    for path in export(tmp_path / "ct", {next(iter(shapes(SQUARE))): Volume(rod, grid)}, tmp_path):
        equal(read_back(path, "liver", grid), rod)


@pytest.fixture
def series(tmp_path):
    """Slices complete enough for other tools, with a hollow ball and some lines on them."""
    study = in_a_study()

    def edit(dataset, k):
        study(dataset, k)
        dataset.update({"PatientBirthDate": "", "PatientSex": "", "AccessionNumber": "", "StudyID": "1"})
        dataset.update({"StudyDate": "20200101", "StudyTime": "120000", "ReferringPhysicianName": ""})

    paths = write_series(blank(SQUARE), tmp_path / "ct", edit)
    return paths, *(mask.data for mask in shapes(SQUARE).values())


@pytest.mark.parametrize("kind", ["binary", "labelmap"])
def test_a_seg_from_dcmqi(series, tmp_path, kind):
    _, ball, lines = series
    ball[:, :, 6] = lines[:, :, 6] = False  # A slice that the file leaves out.
    write_itk(tmp_path / "labels.nrrd", Volume(np.where(lines, 2, ball), SQUARE))

    def segment(number, value, meaning):
        code = {"CodeValue": value, "CodingSchemeDesignator": "SCT", "CodeMeaning": meaning}
        described = dict.fromkeys(
            ("SegmentedPropertyCategoryCodeSequence", "SegmentedPropertyTypeCodeSequence"), code
        )
        return described | {
            "labelID": number,
            "SegmentLabel": f"Segment_{number}",
            "SegmentAlgorithmType": "MANUAL",
        }

    segments = [segment(1, "10200004", "Liver"), segment(2, "8993003", "Hepatic vein")]
    meta = {"SeriesNumber": "3", "InstanceNumber": "1", "segmentAttributes": [segments]}
    (tmp_path / "meta.json").write_text(json.dumps(meta))
    options = [
        "--inputImageList",
        "labels.nrrd",
        "--inputDICOMDirectory",
        "ct",
        "--inputMetadata",
        "meta.json",
    ]
    options += ["--outputDICOM", "seg.dcm", "--segmentationType", kind]
    subprocess.run([program("itkimage2segimage"), *options], check=True, capture_output=True, cwd=tmp_path)
    equal(read_back(tmp_path / "seg.dcm", "liver", SQUARE), ball)
    equal(read_back(tmp_path / "seg.dcm", "veins", SQUARE), 2 * lines)


@pytest.mark.parametrize("kind", ["FRACTIONAL", "LABELMAP"])
def test_a_seg_from_highdicom(series, tmp_path, kind):
    paths, ball, _ = series
    pixels = np.where(ball, 0.8, 0.2) if kind == "FRACTIONAL" else ball.astype(np.uint8)
    segment = hd.seg.SegmentDescription(1, "HCC", codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL")
    slices = [pydicom.dcmread(path) for path in paths]
    made_by = {"manufacturer": "a", "manufacturer_model_name": "b", "software_versions": "1"}
    seg = hd.seg.Segmentation(
        slices, pixels.T, kind, [segment], hd.UID(), 2, hd.UID(), 1, device_serial_number="0", **made_by
    )
    seg._db_con.close()
    seg.save_as(tmp_path / "seg")
    equal(read_back(tmp_path / "seg", "tumours", SQUARE, *["soft_mask"] * (kind == "FRACTIONAL")), ball)
    with pytest.raises(InputError, match="not a NIfTI, NRRD, MHA, DICOM SEG or RTSTRUCT"):
        read_back(paths[0], "liver", SQUARE)


def test_an_rtstruct_from_rt_utils(series, tmp_path):
    _, ball, lines = series
    made = RTStructBuilder.create_new(str(tmp_path / "ct"))
    for name, mask in (("Liver", ball), ("Portal_Vein", lines)):
        made.add_roi(mask.transpose(1, 0, 2), name=name)
    made.save(str(path := tmp_path / "rt.dcm"))
    equal(read_back(path, "liver", SQUARE), ball)
    equal(read_back(path, "portal", SQUARE), lines)
    with pytest.raises(InputError, match=r"no grid of its own.*`ct`"):
        common_grid({"liver": path, "veins": path})
    assert holds(path, "portal")


def test_an_rtstruct_from_plastimatch(series, tmp_path):
    _, ball, _ = series
    (tmp_path / "masks").mkdir()
    write_itk(tmp_path / "masks" / "Liver.mha", Volume(ball, SQUARE))
    options = ["--input-prefix", "masks", "--referenced-ct", "ct", "--output-dicom", "rt"]
    subprocess.run(
        [program("plastimatch"), "convert", *options], check=True, capture_output=True, cwd=tmp_path
    )
    equal(read_back(next((tmp_path / "rt").glob("rtss*")), "liver", SQUARE), ball)


def test_contours_on_other_slices_keep_their_volume(body, tmp_path):
    write_series(blank(body.grid), tmp_path / "ct", in_a_study())
    liver = body.volume(body.liver)
    tilt = np.eye(4)
    tilt[1:3, 1:3] = [[np.cos(0.1), -np.sin(0.1)], [np.sin(0.1), np.cos(0.1)]]
    finer = Grid.upright(*body.grid.bounds_mm, (1.7, 1.7, 1))
    for path in export(tmp_path / "ct", {next(iter(shapes(SQUARE))): liver}, tmp_path):
        for grid in (finer, Grid(finer.shape, finer.affine @ tilt)):
            mask, findings = read_label_map(path, "liver", grid)
            assert [finding.code for finding in findings] == ["mask_resampled"]
            assert mask.ml == pytest.approx(liver.ml, rel=0.01)


def test_a_smaller_or_larger_grid_is_placed(body, tmp_path):
    tumours = body.volume(body.tumours)
    for mask in (tumours.trim(), reoriented(tumours.trim(), *AXIS_ORDERS[21]), tumours.pad((3, 0, 7))):
        equal(body.read(write_itk(tmp_path / "a.mha", mask), "tumours"), body.tumours)
    box = np.s_[:, :, : body.grid.shape[2] * 2 // 3]
    equal(
        read_back(body.volume(body.liver), "liver", body.grid.crop(box), "mask_beyond_grid"), body.liver[box]
    )


def test_a_rounded_header_leaves_the_voxels_alone():
    data = np.random.default_rng(0).integers(0, 2, (512, 400, 4), np.uint8)
    affine = np.array(
        [[0.7422, 0.0004, 0, -180.44], [-0.0004, 0.7422, 0, 31.26], [0, 0, 2.5, 7], [0, 0, 0, 1]]
    )
    rounded = np.hstack([affine[:, :3].round(2), affine[:, 3:].round(1)])
    equal(read_back(Volume(data, Grid(data.shape, rounded)), "liver", Grid(data.shape, affine)), data)


def test_another_grid_is_resampled_and_another_place_refused(body):
    liver = body.volume(body.liver)
    other = resample_labels(liver, Grid.upright(*body.grid.bounds_mm, (1.5, 1.5, 2)))
    assert np.mean(body.read(other, "liver", "mask_resampled")[body.liver]) > 0.99
    for affine, cause in (
        (
            np.diag([-1, -1, 1, 1]) @ body.grid.affine + np.outer([400, 0, 0, 0], [0, 0, 0, 1]),
            "lies elsewhere",
        ),
        (np.eye(4), "lost the voxel size"),
    ):
        with pytest.raises(InputError, match=cause):
            body.read(Volume(liver.data, Grid(liver.data.shape, affine)), "liver")


@pytest.mark.parametrize("stored", [np.uint8, np.int16])
def test_labels_with_a_scale_factor_are_whole_again(body, tmp_path, stored):
    image = nib.Nifti1Image(body.segments.astype(np.float32), body.grid.ras_affine, dtype=stored)
    image.to_filename(path := tmp_path / "a.nii")
    assert nib.load(path).dataobj.slope != 1
    equal(body.read(path, "segments"), body.segments)


@pytest.mark.parametrize("full", [1, 100, 255])
def test_a_soft_mask_is_cut_at_half(body, full):
    liver = body.liver.astype(np.float32)
    for soft in (ndimage.gaussian_filter(liver, 1.5), ndimage.shift(liver, (0, 0, 0.3), order=1)):
        stored = soft if full == 1 else np.rint(soft * full).astype(int)
        equal(body.read(stored, "liver", "soft_mask"), stored >= full / 2)
    equal(body.read(liver * full, "liver"), body.liver)


def test_what_is_no_label_map(body):
    for name, labels in (("segments", body.segments), ("veins", body.veins)):
        interpolated = ndimage.shift(labels.astype(np.float32), 0.4, order=1)
        for data in (interpolated, np.rint(interpolated)):
            with pytest.raises(InputError, match="interpolated"):
                body.read(data, name)
    for data, name, message in (
        (body.liver, "segments", "plain mask"),
        (255 * body.liver, "segments", "plain mask"),
        (2 * body.segments, "segments", "label 16"),
        (body.segments, "veins", "label 8"),
        (body.liver - 1000.0, "liver", "Is it the scan"),
    ):
        with pytest.raises(InputError, match=message):
            body.read(data, name)


def test_the_common_grid_holds_every_mask(body, tmp_path):
    liver, veins = body.volume(body.liver), body.volume(body.veins)
    assert veins.crop(bounding_box(body.liver)).ml < veins.ml
    paths = {"liver": write_itk(tmp_path / "l.nii", liver), "veins": write_itk(tmp_path / "v.nii", veins)}
    for sources in (paths, paths | {"liver": liver.trim()}, paths | {"veins": veins.trim()}):
        assert common_grid(sources).same_as(body.grid)
    sources = {"liver": liver.trim(), "veins": veins.trim()}
    grid = common_grid(sources)
    for name, source in sources.items():
        assert np.count_nonzero(read_back(source, name, grid)) == np.count_nonzero(source.data)
    box = bounding_box(read_back(liver.trim(), "liver", grid))
    assert all(part.start > 0 and part.stop < n for part, n in zip(box, grid.shape, strict=True))


def test_the_common_grid_keeps_the_edge_that_cuts_a_liver(body):
    cut = body.volume(body.liver).crop(np.s_[:, :, : body.grid.shape[2] // 2]).trim()
    assert read_back(cut, "liver", common_grid({"liver": cut}))[:, :, -1].any()


def test_sizes_are_refused_from_the_header(series, tmp_path):
    for path in export(tmp_path / "ct", shapes(SQUARE), tmp_path)[:1]:
        (seg := pydicom.dcmread(path)).update({"Rows": 60_000, "Columns": 60_000})
        seg.save_as(path)
    layered = write_slicer(tmp_path / "a.seg.nrrd", [on_grid(np.ones((9, 9, 9)))] * 2, [("Liver", 0, 1)])
    layered.write_bytes(layered.read_bytes().replace(b"sizes: 2 9 9 9", b"sizes: 2 1000 1000 1000"))
    for source in (path, layered):
        with pytest.raises(InputError, match="the limit is"):
            read_back(source, "liver", SQUARE)


def test_a_plain_nifti_loads_nothing_heavy(body, tmp_path):
    write_nifti(body.volume(body.liver), path := tmp_path / "liver.nii.gz")
    code = (
        "import sys; from hepatree.io.masks import *; path = sys.argv[1];"
        "read_label_map(path, 'liver', common_grid({'liver': path}));"
        "assert not {'SimpleITK', 'highdicom', 'scipy.ndimage', 'skimage', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)


@pytest.mark.realdata
@pytest.mark.parametrize("case", ["ircad/01", "ircad/02"])
def test_real_labels_that_are_one_structure(real_data, case):
    liver, tumours, segments = (
        read_labels(real_data / case / f"{name}.nii.gz") for name in ("liver", "tumours", "segments")
    )
    both = liver.with_data(np.where(tumours.data, 2, liver.data).astype(np.uint8))
    for labels in (both, segments):
        equal(read_back(labels, "liver", liver.grid), labels.data != 0)
        with pytest.raises(InputError, match="several labels"):
            read_back(labels, "tumours", liver.grid)
