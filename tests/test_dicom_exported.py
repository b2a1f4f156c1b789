"""Studies as scanners, archives and anonymisers hand them out."""

import base64
import pickle
import shutil
import zipfile
from io import BytesIO

import numpy as np
import pydicom
import pytest
from helpers import compress, item, small_ct, world_points, write_series
from pydicom import uid
from pydicom.encaps import encapsulate
from test_dicom import CT, assert_reads_as

from hepatree.errors import InputError
from hepatree.export.dicom_seg import segmentation
from hepatree.export.dicom_source import SourceSlices
from hepatree.export.rtstruct import structure_set
from hepatree.geometry import Volume
from hepatree.io.dicom_kinds import kind_named
from hepatree.io.scan import open_study
from hepatree.pipeline.series import open_scan
from hepatree.structures import STRUCTURES

LONG = small_ct(shape=(23, 19, 30))


def tagged(**attributes):
    return lambda dataset, k: dataset.update(attributes)


def ids(path):
    with open_study(path) as found:
        return [series.id for series in found]


NAMES = {
    "projection": "CT_SOM5 MIP|CSA MIP THIN|MinIP|MIN_IP|MAX_IP|ThinMIP 10/5|MIPcor|ax_mip|VRT Range",
    "material map": "Iodine map|Iodine(Water)|Iodine no Water [mg/ml]|IodineMap|DE Jod 3.0|MAT_SPECIFIC"
    "|Z Effective|Zeff|EFF_ATOMIC_NUM|ELECTRON_DENSITY|MGML|100ug/cm3|DE Rho/Z|IODINE",
    "virtual unenhanced": "VNC|DE_VNC 70keV|VUE|Virtual non-contrast|Virtuell nativ|MAT_REMOVED|LiverVNC",
    "subtraction": "SUBTRACTION|Portal SUB|subtracted|Subtraktion",
    "monoenergetic": "VMI|MonoE 70keV[HU]|Mono+ 55|ME40KEV|GSI MONO|monochromatic|50 keV|Monoenergetic Plus",
    "conventional": "DERIVED|SECONDARY|PROCESSED|CT_SOM5 SPI|VOLUME|MPR|AVERAGE|Abdomen with iodine|HU|US"
    "|Iodine contrast PV|iodinated|Monophasic|mono-phase|Subphrenic abscess|sub-mm|non-subtracted|120 kV"
    "|DE Mixed 0.6|Oral water|Multiphase|Iodine 350 100ml|Conventional|Abdomen 3.0 Br40 3",
}


@pytest.mark.parametrize("kind", NAMES)
def test_vendors_spellings(kind):
    names = NAMES[kind].split("|")
    assert {name: kind_named(name) for name in names} == dict.fromkeys(names, kind)


@pytest.mark.parametrize(
    ("attributes", "kind"),
    [
        ({"ImageType": ["DERIVED", "SECONDARY", "AXIAL", "CSA MIP THIN"]}, "projection"),
        ({"ImageType": ["DERIVED", "SECONDARY", "PROCESSED"]}, "conventional"),
        ({"RescaleType": "Z_EFF"}, "material map"),
        ({"MultienergyCTAcquisition": "YES"}, "conventional"),
        ({"MultienergyCTCharacteristicsSequence": [item(MonoenergeticEnergyEquivalent=55)]}, "monoenergetic"),
        ({"MultienergyCTProcessingSequence": [item(DecompositionMethod="HYBRID")]}, "material map"),
    ],
)
def test_the_attributes_that_name_a_kind(tmp_path, attributes, kind):
    write_series(CT, tmp_path, tagged(**attributes))
    assert open_scan(tmp_path, "1").series.kind == kind


@pytest.mark.parametrize(
    "attributes",
    [
        {"SamplesPerPixel": 3, "PhotometricInterpretation": "RGB"},
        {"PhotometricInterpretation": "PALETTE COLOR"},
        {"ModalityLUTSequence": [item()]},
        {"SeriesDescription": "MIP", "PixelSpacing": [1, 1, 1]},
    ],
)
def test_what_cannot_be_the_scan_does_not_stand_in_its_way(tmp_path, attributes):
    write_series(CT, tmp_path / "a")
    write_series(CT, tmp_path / "b", tagged(**attributes), number=2)
    assert_reads_as(tmp_path, CT)


def write_passes(folder, passes, told_by="AcquisitionNumber"):
    series, count = uid.generate_uid(), iter(range(1, 999))
    for number, ct in enumerate(passes, start=1):

        def edit(dataset, k, number=number):
            dataset.InstanceNumber = next(count)
            setattr(dataset, told_by, number if told_by == "AcquisitionNumber" else dataset.InstanceNumber)

        write_series(ct, folder, edit, uid=series, prefix=f"{number}-")


@pytest.mark.parametrize("told_by", ["AcquisitionNumber", "InstanceNumber"])
@pytest.mark.parametrize("shared", [0, 1, 2, 6])
@pytest.mark.parametrize("way", [1, -1])
def test_passes_that_meet_or_overlap_are_one_volume(tmp_path, told_by, shared, way):
    upper = LONG.with_data(LONG.data + 9 * (np.arange(30) < 16)).crop(np.s_[:, :, 16 - shared :])
    passes = [part.crop(np.s_[:, :, ::way]) for part in (LONG.crop(np.s_[:, :, :16]), upper)]
    write_passes(tmp_path, passes[::way], told_by)
    assert_reads_as(tmp_path, LONG)


def test_passes_whose_slices_interleave_keep_their_places(tmp_path):
    grid = small_ct(np.diag([3, 4, 0.5, 1]), (23, 19, 150)).grid
    ramp = Volume(np.rint(world_points(grid) @ [0, -4, 6]), grid)
    write_passes(tmp_path, [ramp.crop(np.s_[:, :, :80:5]), ramp.crop(np.s_[:, :, 67::5])])
    ct = open_scan(tmp_path).ct
    assert ct.grid.bounds_mm[1][2] > 73
    np.testing.assert_allclose(ct.data, world_points(ct.grid) @ [0, -4, 6], atol=1)


def test_two_phases_of_two_passes_each(tmp_path):
    later = LONG.with_data(LONG.data + 9)
    write_passes(tmp_path, [ct.crop(np.s_[:, :, z]) for ct in (LONG, later) for z in np.s_[:16, 14:]])
    assert ids(tmp_path) == ["1.1", "1.3"]
    assert_reads_as(tmp_path, later, "1.3")


@pytest.mark.parametrize("second", [np.s_[5:], np.s_[18:22]])
def test_a_phase_of_another_length_is_not_a_pass(tmp_path, second):
    write_passes(tmp_path, [LONG.crop(np.s_[:, :, :24]), LONG.crop(np.s_[:, :, second])])
    assert ids(tmp_path) == ["1.1", "1.2"]


@pytest.mark.parametrize("series_uid", [None, uid.generate_uid(entropy_srcs=["again"])])
@pytest.mark.parametrize("slices", [10, 7])
def test_a_study_exported_twice_with_new_uids(tmp_path, series_uid, slices):
    for name, ct in (("a", CT.crop(np.s_[:, :, :slices])), ("b", CT)):
        paths = write_series(
            ct, tmp_path, tagged(StudyInstanceUID=uid.generate_uid()), uid=series_uid, prefix=name
        )
    for path in paths:
        compress(path, "RLELossless")
    assert ids(tmp_path) == ["1"]
    for source in (tmp_path, paths[2]):
        assert_reads_as(source, CT)


def test_series_of_one_number_and_other_pixels_are_not_copies(tmp_path):
    write_series(CT, tmp_path / "a")
    write_series(CT.with_data(CT.data + 9), tmp_path / "b")
    assert ids(tmp_path) == ["1-1", "1-2"]


def test_a_series_uid_for_each_slice(tmp_path):
    later = CT.with_data(CT.data + 9)
    for number, ct in ((1, CT), (2, later)):
        write_series(
            ct,
            tmp_path / str(number),
            lambda d, k: d.update({"SeriesInstanceUID": uid.generate_uid()}),
            number,
        )
    assert_reads_as(tmp_path, later, "2")
    assert open_scan(tmp_path, "2").findings[0].code == "series_uid_per_slice"
    write_series(CT, tmp_path / "worse", lambda d, k: d.update({"SeriesNumber": k}))
    with pytest.raises(InputError, match="anonymiser"):
        open_scan(tmp_path / "worse")


def zipped(tmp_path, kind="zip"):
    write_series(CT, tmp_path / "slices")
    return tmp_path / shutil.make_archive(tmp_path / "folder" / "study", kind, tmp_path / "slices")


def test_a_zip_in_a_folder_is_read_and_one_in_a_zip_is_named(tmp_path):
    folder = zipped(tmp_path).parent
    (folder / "broken.zip").write_text("no zip")
    assert_reads_as(folder, CT)
    assert len(pickle.loads(pickle.dumps(open_scan(folder))).series.slices) == 10
    with pytest.raises(InputError, match=r"\.zip in .*unpack"):
        open_scan(shutil.make_archive(tmp_path / "outer", "zip", folder))


@pytest.mark.parametrize("kind", ["tar", "gztar", "Deflate64"])
def test_an_archive_that_is_not_read_says_to_unpack_it(tmp_path, kind):
    archive = zipped(tmp_path, "zip" if kind == "Deflate64" else kind)
    if kind == "Deflate64":
        with zipfile.ZipFile(archive, "a") as opened:
            opened.infolist()[0].compress_type = 9
            opened.comment = b"rewritten"
    for source in (archive, archive.parent):
        with pytest.raises(
            InputError, match=f"{'Deflate64' if kind == 'Deflate64' else archive.name}.*unpack"
        ):
            open_scan(source)
    assert_reads_as(tmp_path, CT)  # As it is once they are unpacked beside it.


HTJ2K = (
    "/0//UQApQAAAAAAQAAAAEAAAAAAAAAAAAAAAEAAAABAAAAAAAAAAAAABjwEB/1AACAACAAAACv9SAAwAAgABAAUEBEAB/1wAEyCI"
    "kJCQkJCQkJCQkJCQiIiI/2QAFwABT3BlbkpQSCBWZXIgMC4zMy4wLv+QAAoAAAAAAHcAAf+TwAAljwEHdAAAwAASwAATAPYAB3QA"
    "Rv4DB3QAwAASwAATgKoAwnQAIAf5AKNUAMAAE8AAFWAk+aCnQnUAggsWLPjAQgHstgDAACpgABaQAADn6enp4ncAjh0dHR0dHR39"
    "jGB79jGB7LoA/9k="
)
"""From OpenJPH: 16 x 16 signed pixels of 200 * row + 3 * column - 1000."""


def write_encoded(folder, syntax):
    def edit(dataset, k):
        dataset.update({"PixelRepresentation": 1, "RescaleIntercept": -1200})
        dataset.PixelData = encapsulate([base64.b64decode(HTJ2K)])
        dataset.file_meta.TransferSyntaxUID = syntax

    write_series(ct := small_ct(shape=(16, 16, 4)), folder, edit)
    return ct


def test_high_throughput_jpeg_2000(tmp_path):
    ct = write_encoded(tmp_path, uid.HTJ2KLossless)
    column, row, _ = np.indices(ct.grid.shape)
    assert_reads_as(tmp_path, ct.with_data(200 * row + 3 * column - 2200))


def test_12_bit_jpeg_names_the_way_out(tmp_path):
    write_encoded(tmp_path, uid.JPEGExtended12Bit)
    with pytest.raises(InputError, match=r"12-bit JPEG.*uncompressed"):
        open_scan(tmp_path)


def exported(scan, mask):
    source = SourceSlices(scan.series)
    planes = {STRUCTURES["liver"]: source.planes(mask)}
    return [pydicom.dcmread(BytesIO(write(planes, source, set()))) for write in (segmentation, structure_set)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("", "Smith^Jo"),
        ("ISO_IR 101", "Dvořák^Łucja"),
        ("ISO_IR 126", "Διονυσιος^Α"),  # noqa: RUF001
        ("ISO_IR 127", "قباني^لنزار"),
        ("ISO_IR 138", "שרון^דבורה"),
        ("ISO_IR 144", "Люксембург^Ян"),
        ("ISO_IR 166", "นามสกุล^ชื่อ"),
        ("ISO_IR 13", "ﾔﾏﾀﾞ^ﾀﾛｳ"),
        ("ISO_IR 192", "Wang^XiaoDong=王^小東"),
        ("GB18030", "Wang^XiaoDong=王^小东"),
        ("GBK", "Wang^XiaoDong=王^小东"),
        ("ISO 2022 IR 100", "Müller^Zoë"),
        ("\\ISO 2022 IR 87", "Yamada^Tarou=山田^太郎=やまだ^たろう"),
        ("ISO 2022 IR 13\\ISO 2022 IR 87", "ﾔﾏﾀﾞ^ﾀﾛｳ=山田^太郎"),
        ("ISO 2022 IR 6\\ISO 2022 IR 87\\ISO 2022 IR 159", "Mori^Ogai=森^鷗外"),
        ("\\ISO 2022 IR 149", "Hong^Gildong=洪^吉洞=홍^길동"),
    ],
)
def test_exports_keep_the_character_set(tmp_path, character_set, name):
    text = name.split("^")[-1]
    path, *_ = write_series(
        CT, tmp_path, tagged(SpecificCharacterSet=character_set, PatientName=name, StudyDescription=text)
    )
    scan = open_scan(tmp_path)
    for dataset in exported(scan, CT.with_data(CT.data > 300)):
        assert dataset.SpecificCharacterSet == pydicom.dcmread(path).SpecificCharacterSet
        assert (dataset.PatientName, dataset.StudyDescription) == (name, text)


def test_exports_keep_chinese_with_code_extensions(tmp_path):
    name = b"Zhang^XiaoDong=\x1b$)A\xd5\xc5^\x1b$)A\xd0\xa1\xb6\xab"  # pydicom omits these escapes.
    write_series(CT, tmp_path, tagged(SpecificCharacterSet="\\ISO 2022 IR 58", PatientName=name))
    for dataset in exported(open_scan(tmp_path), CT.with_data(CT.data > 300)):
        assert dataset.get_item("PatientName").value == name


@pytest.mark.parametrize("drift_mm", [1.3, -2.9])
def test_exports_of_a_tilted_scan_lie_on_its_own_slices(tmp_path, drift_mm):
    affine = CT.grid.affine.copy()
    affine[1, 2] = drift_mm
    block = np.zeros(CT.grid.shape, bool)
    block[4:15, 5:12, 2:9] = True
    write_series(small_ct(affine).with_data(np.where(block, 300, -300)), tmp_path)
    scan = open_scan(tmp_path)
    mask = scan.ct.with_data(scan.ct.data > 0)
    planes, drawn = SourceSlices(scan.series).planes(mask), np.zeros_like(block.T)
    drawn[planes.slices, *planes.box] = planes.pixels
    np.testing.assert_array_equal(drawn, block.T)
    assert exported(scan, mask)[0].pixel_array.sum() == block.sum()
