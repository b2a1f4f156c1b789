"""SEG and RTSTRUCT, read back by software that is not ours."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest
from helpers import AXIS_ORDERS, reoriented, world_points, write_enhanced, write_series
from PIL import Image, ImageCms
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid
from rt_utils import RTStructBuilder
from scipy import ndimage
from skimage.draw import polygon2mask

import hepatree
from hepatree.export.contours import outlines
from hepatree.export.dicom_seg import segmentation
from hepatree.export.dicom_source import SourceSlices
from hepatree.export.rtstruct import structure_set
from hepatree.geometry import Grid, Volume, resample_labels
from hepatree.io.volumes import read_volume
from hepatree.pipeline.series import open_scan
from hepatree.structures import STRUCTURES

PORTAL, LIVER = STRUCTURES["portal"], STRUCTURES["liver"]
OBLONG = Grid((90, 75, 12), np.array([[1 / 3, 0, 0, -30], [0, 1, 0, 12], [0, 0, 2.5, 100], [0, 0, 0, 1]]))
SQUARE = Grid((90, 90, 12), OBLONG.affine @ np.diag([2.5, 2.5 / 3, 1, 1]))
"""rt-utils confuses rows with columns, so it needs square slices of square pixels."""


def program(name):
    path = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    return path or pytest.skip(f"{name} is not installed")


def shapes(grid):
    """Off centre: a ball with an island in its hollow, and lines one voxel wide."""
    radius = np.linalg.norm(world_points(grid) - grid.index_to_world([35, 33, 6]), axis=-1)
    lines = np.zeros(grid.shape, bool)
    lines[70, 60, 1:11] = lines[40:80, 66, 3] = lines[np.arange(50, 70), np.arange(40, 60), 4] = True
    return {LIVER: Volume((radius < 10) & ((radius > 6) | (radius < 3)), grid), PORTAL: Volume(lines, grid)}


def in_a_study():
    study = {
        "StudyInstanceUID": generate_uid(),
        "FrameOfReferenceUID": generate_uid(),
        "PatientName": "Secret",
    }
    return lambda dataset, k: dataset.update(study | {"InstanceNumber": k + 1})


def export(source, masks, folder):
    slices = SourceSlices(open_scan(source).series)
    planes = {structure: slices.planes(mask) for structure, mask in masks.items()}
    (folder / "seg.dcm").write_bytes(segmentation(planes, slices, set(masks)))
    (folder / "rt.dcm").write_bytes(structure_set(planes, slices, set(masks)))
    return folder / "seg.dcm", folder / "rt.dcm"


def blank(grid):
    return Volume(np.random.default_rng(0).integers(-1000, 400, grid.shape), grid)


def read_by_dcmqi(path, grid):
    """Each segment's mask, by its name."""
    (folder := path.with_name("dcmqi")).mkdir()
    command = [program("segimage2itkimage"), "--inputDICOM", path, "--outputDirectory", folder, "-t", "nrrd"]
    subprocess.run(command, check=True, capture_output=True)
    found = {}
    for (segment,) in json.loads((folder / "meta.json").read_text())["segmentAttributes"]:
        mask = read_volume(folder / f"{segment['labelID']}.nrrd")[0]
        voxels = (resample_labels(mask, grid).data != 0) & mask.grid.contains(grid)
        assert voxels.sum() == np.count_nonzero(mask.data)
        found[segment["SegmentLabel"]] = voxels
    return found


def read_by_rt_utils(series, path, name):
    return RTStructBuilder.create_from(str(series), str(path)).get_roi_mask_by_name(name).transpose(1, 0, 2)


def errors(path):
    return re.findall(
        "^Error.*", subprocess.run([program("dciodvfy"), path], capture_output=True, text=True).stderr, re.M
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "order", [AXIS_ORDERS[0], AXIS_ORDERS[2], AXIS_ORDERS[21]], ids=["plain", "mirrored", "turned"]
)
def test_both_come_back_voxel_for_voxel_and_valid(tmp_path, order):
    write_series(reoriented(blank(SQUARE), *order), tmp_path / "ct", in_a_study())
    masks, grid = shapes(SQUARE), open_scan(tmp_path / "ct").ct.grid
    seg, rt = export(tmp_path / "ct", masks, tmp_path)
    segments = read_by_dcmqi(seg, SQUARE)
    for structure, mask in masks.items():
        np.testing.assert_array_equal(segments[structure.name], mask.data)
        np.testing.assert_array_equal(
            read_by_rt_utils(tmp_path / "ct", rt, structure.name), mask.reorder_like(grid).data
        )
    assert errors(seg) == errors(rt) == []
    for element in (element for path in (seg, rt) for element in pydicom.dcmread(path).iterall()):
        if element.VR == "DS" and element.VM:
            assert (
                max(len(str(value)) for value in (element.value if element.VM > 1 else [element.value])) <= 16
            )


@pytest.mark.parametrize(("slice_index", "overlap"), [(8, "NO"), (9, "YES")])
def test_a_seg_says_whether_its_segments_overlap(tmp_path, slice_index, overlap):
    write_series(blank(SQUARE), tmp_path / "ct", in_a_study())
    liver, portal = np.zeros((2, *SQUARE.shape), bool)
    liver[5:9, 5:9, [2, 9]] = portal[8, 8, slice_index] = True
    seg, _ = export(tmp_path / "ct", {LIVER: Volume(liver, SQUARE), PORTAL: Volume(portal, SQUARE)}, tmp_path)
    assert pydicom.dcmread(seg).SegmentsOverlap == overlap


def test_colours_are_in_the_standards_colour_space(tmp_path):
    write_series(blank(SQUARE), tmp_path / "ct", in_a_study())
    seg, _ = export(tmp_path / "ct", masks := shapes(SQUARE), tmp_path)
    # LittleCMS gives CIELab for the white of D50, as DICOM asks.
    to_lab = ImageCms.buildTransform(*map(ImageCms.createProfile, ("sRGB", "LAB")), "RGB", "LAB")
    for structure, segment in zip(masks, pydicom.dcmread(seg).SegmentSequence, strict=True):
        expected = to_lab.apply(Image.new("RGB", (1, 1), structure.colour)).getpixel((0, 0))
        np.testing.assert_allclose(np.divide(segment.RecommendedDisplayCIELabValue, 257), expected, atol=1)


def test_an_export_leaves_no_database_open(tmp_path, monkeypatch):
    opened, connect = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *given: opened.append(connect(*given)) or opened[-1])
    write_series(blank(SQUARE), tmp_path / "ct", in_a_study())
    export(tmp_path / "ct", shapes(SQUARE), tmp_path)
    assert opened
    for connection in opened:
        with pytest.raises(sqlite3.ProgrammingError, match="closed"):
            connection.execute("SELECT 1")


def test_plastimatch_fills_the_contours_as_they_were(tmp_path):
    write_series(blank(OBLONG), tmp_path / "ct", in_a_study())
    masks = shapes(OBLONG)
    _, rt = export(tmp_path / "ct", masks, tmp_path)
    options = ["--input", rt, "--referenced-ct", tmp_path / "ct", "--output-prefix", tmp_path / "filled"]
    subprocess.run([program("plastimatch"), "convert", *options], check=True, capture_output=True)
    for structure, mask in masks.items():
        filled = read_volume(tmp_path / "filled" / f"{structure.name}.mha")[0]
        np.testing.assert_array_equal(filled.data != 0, mask.data)


@pytest.mark.parametrize("seed", range(6))
def test_outlines_enclose_exactly_their_pixels(seed):
    plane = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(40, 50)), seed / 3) > -0.1
    filled = sum(polygon2mask(plane.shape, polygon).astype(int) for polygon in outlines(plane))
    np.testing.assert_array_equal(filled, plane)


def frame_centroid(path, number):
    """Of one segment, from the SEG's own positions."""
    seg, points = pydicom.dcmread(path), []
    shared = seg.SharedFunctionalGroupsSequence[0]
    axes = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))[::-1]
    for frame, pixels in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        if frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber == number:
            offsets = np.argwhere(pixels) * shared.PixelMeasuresSequence[0].PixelSpacing @ axes
            points += list(offsets + frame.PlanePositionSequence[0].ImagePositionPatient)
    return np.mean(points, axis=0)


@pytest.mark.parametrize("kind", ["tilted", "uneven", "enhanced", "lax"])
def test_awkward_sources_keep_the_anatomy_in_its_place(tmp_path, kind):
    affine = OBLONG.affine.copy()
    affine[1, 2] = 0.67 * (kind == "tilted")
    grid, source = Grid((90, 75, 20), affine), tmp_path / "ct"
    if kind == "enhanced":
        write_enhanced([blank(grid)], source)
    else:
        paths = write_series(blank(grid), source, None if kind == "lax" else in_a_study())
        for path in paths[12:-1:2] if kind == "uneven" else ():
            path.unlink()
        for path in source.iterdir() if kind == "uneven" else ():
            (dataset := pydicom.dcmread(path)).InstanceNumber = None
            dataset.save_as(path)
    masks = shapes(grid)
    seg, rt = export(source, masks, tmp_path)
    centre = grid.index_to_world(np.argwhere(masks[LIVER].data).mean(axis=0))
    np.testing.assert_allclose(frame_centroid(seg, 1), centre, atol=0.01)
    contours = pydicom.dcmread(rt).ROIContourSequence[0].ContourSequence
    points = np.concatenate([contour.ContourData for contour in contours]).reshape(-1, 3)
    np.testing.assert_allclose((points.min(axis=0) + points.max(axis=0)) / 2, centre, atol=0.6)
    assert errors(seg) == errors(rt) == []


@pytest.mark.filterwarnings("ignore:Invalid value", "ignore:The value length")
def test_what_anonymisers_and_scanners_leave_in_a_header(tmp_path):
    def edit(dataset, k):
        dataset.SpecificCharacterSet, dataset.PatientName = "ISO_IR 100", "Müller^Zoë"
        dataset.update(
            {"PatientSex": "U", "PatientBirthDate": "00000000", "FrameOfReferenceUID": generate_uid()}
        )
        dataset.PixelSpacing = [1, "0.33333333333333331"]
        dataset.ImageOrientationPatient[1] = k * 1e-6
        dataset.ImagePositionPatient[2] = f"{100 + 2.5 * k:.15f}"
        dataset.SpacingBetweenSlices = -5

    with pydicom.config.disable_value_validation():
        write_series(blank(OBLONG), tmp_path / "ct", edit)
    masks = shapes(OBLONG)
    seg, rt = export(tmp_path / "ct", masks, tmp_path)
    np.testing.assert_array_equal(read_by_dcmqi(seg, OBLONG)["Liver"], masks[LIVER].data)
    for path in (seg, rt):
        assert (pydicom.dcmread(path).PatientName, pydicom.dcmread(path).PatientSex) == ("Müller^Zoë", "U")
        assert set(errors(path)) <= set(errors(next((tmp_path / "ct").iterdir())))
        assert not any(" DS " in error for error in errors(path))


def test_the_codes_are_those_of_the_standard():
    known = {code.value for name in codes.SCT.dir() if (code := getattr(codes.SCT, name))}
    for structure in STRUCTURES.values():
        assert structure.code[0] in known, structure


def test_the_command_refers_to_the_chosen_phase_alone_and_names_nobody_elsewhere(small_scan, tmp_path, cli):
    study, uid = in_a_study(), generate_uid()
    for number, ct in enumerate((small_scan.with_data(small_scan.data.clip(max=70)), small_scan), start=1):

        def edit(dataset, k, number=number):
            study(dataset, k)
            dataset.AcquisitionNumber, dataset.SeriesDescription = number, "Secret description"

        paths = write_series(ct, tmp_path / "Secret", edit, uid=uid, prefix=f"{number}-")
    out = tmp_path / "out"
    done = cli("segment", tmp_path / "Secret", "-o", out, "--export", "all")
    assert done.returncode == 0, done.stderr
    assert "secret" not in (done.stdout + done.stderr).lower()
    findings = [each["message"] for each in json.loads((out / "summary.json").read_text())["findings"]]
    assert [line for line in done.stderr.splitlines() if not any(each in line for each in findings)] == []
    named = {
        path.name for path in out.iterdir() if re.search(b"Secret|SECRET|" + uid.encode(), path.read_bytes())
    }
    assert named == {"segmentation.dcm", "rtstruct.dcm", "summary.dcm"}
    summary = pydicom.dcmread(out / "summary.dcm")
    assert errors(out / "summary.dcm") == []
    assert (summary.StudyInstanceUID, summary.PatientID) == (
        pydicom.dcmread(paths[0]).StudyInstanceUID,
        "SECRET123",
    )

    used = {pydicom.dcmread(path).SOPInstanceUID for path in paths}
    for name in named - {"summary.dcm"}:
        dataset = pydicom.dcmread(out / name)
        referred = {each.value for each in dataset.iterall() if each.keyword == "ReferencedSOPInstanceUID"}
        assert referred - {dataset.StudyInstanceUID} == used
        assert (dataset.PatientName, dataset.PatientID) == ("Secret", "SECRET123")
    segments = read_by_dcmqi(out / "segmentation.dcm", small_scan.grid)
    for name, file, label in (
        ("Liver", "liver", 1),
        ("Hepatic veins", "veins", 2),
        ("Segment 7", "segments", 7),
    ):
        np.testing.assert_array_equal(segments[name], read_volume(out / f"{file}.nii.gz")[0].data == label)

    before = (out / "segmentation.dcm").read_bytes()
    hepatree.analyze(out).save(out, overwrite=True)
    assert (out / "segmentation.dcm").read_bytes() == before
    tumour = small_scan.with_data(segments["Segment 1"])
    hepatree.analyze(out, ct=tmp_path / "Secret", tumour=tumour).save(out, overwrite=True)
    assert pydicom.dcmread(out / "segmentation.dcm").SegmentSequence[-1].SegmentLabel == "Tumour"

    planned = hepatree.analyze(out, ct=tmp_path / "Secret")
    planned.measures.resection = planned.resect("right hepatectomy")
    planned.save(plan := tmp_path / "plan", export="dicom-seg")
    parts, labels = (
        read_by_dcmqi(plan / "segmentation.dcm", small_scan.grid),
        read_volume(plan / "resection.nii.gz")[0].data,
    )
    for name, label in (("Intact remnant", 1), ("Removed liver", 2)):
        np.testing.assert_array_equal(parts[name], labels == label)


def test_label_tables_for_slicer_and_itk_snap(analysis):
    files = analysis.exports("labels")
    assert files["veins.ctbl"].decode().splitlines()[1] == "1 Portal_vein 235 70 115 255"
    assert files["segments.itksnap.txt"].decode().splitlines()[8] == '8 190 240 250 1 1 1 "Segment 8"'
