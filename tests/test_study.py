"""Choosing a series, and judging a scan."""

import json
import pickle
import shutil

import numpy as np
import pytest
from helpers import faded, reoriented, small_ct, world_points, write_series
from pydicom.fileset import FileSet
from pydicom.uid import generate_uid

import hepatree
from hepatree.anatomy.phase import Enhancement, measure_enhancement
from hepatree.errors import InputError, NotALiverScanError
from hepatree.geometry import Grid, Volume, resample
from hepatree.io.scan import read_scan
from hepatree.pipeline.choice import Candidate, choose
from hepatree.pipeline.series import open_scan


def rescanned(ct, spacing_mm):
    coarse = resample(ct, Grid.upright(*ct.grid.bounds_mm, spacing_mm))
    return coarse.with_data(np.rint(coarse.data).astype(np.int16))


@pytest.fixture(scope="module")
def phases(phantom):
    portal = rescanned(phantom.case.ct, (2, 2, 3))
    arterial = faded(portal, 0.4)
    x, y, _ = np.moveaxis(world_points(portal.grid), -1, 0)
    arterial.data[(np.hypot(x - 14, y - 20) < 16) & (portal.data > 130) & (portal.data < 230)] = 330
    return {
        "plain": faded(portal, 0.1),
        "arterial": arterial,
        "portal": portal,
        "delayed": faded(portal, 0.7),
    }


def tagged(**attributes):
    return lambda dataset, k: dataset.update(attributes)


@pytest.mark.slow
def test_a_whole_study_without_helpful_tags(phases, tmp_path, cli):
    portal = phases["portal"]
    series = {
        2: phases["plain"],
        3: phases["arterial"],
        4: rescanned(portal, (2, 2, 6)),
        5: portal,
        6: phases["delayed"],
        7: reoriented(portal, (0, 2, 1), (1, 1, 1)),
        8: portal.crop(np.s_[:, :, -18:]),
    }
    for number, ct in series.items():
        write_series(ct, tmp_path / "a study" / str(number), number=number)
    write_series(small_ct(), tmp_path / "scout", tagged(ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]))
    write_series(small_ct(), tmp_path / "tracking", tagged(ImagePositionPatient=[0, 0, 0]), number=99)
    write_series(small_ct(), tmp_path / "dose", tagged(Modality="SR"), number=999)
    FileSet().write(tmp_path)
    (tmp_path / "README.TXT").write_text("Insert the disc")

    study = json.loads(cli("inspect", tmp_path, "--json").stdout)
    found = {each["id"]: each["enhancement"] and each["enhancement"]["phase"] for each in study["candidates"]}
    assert list(found) == list(map(str, series))
    assert [found[number] for number in "2356"] == ["unenhanced", "arterial", "venous", "venous"]
    assert study["chosen"]["id"] == "5"
    summary = hepatree.segment(tmp_path).summary
    assert (summary.scan.series, summary.series_reason) == ("5", study["reason"])
    assert "brightest liver" in summary.series_reason


def test_the_portal_phase_of_a_mixed_series_despite_its_name(phases, tmp_path, cli):
    uid = generate_uid()
    for number, name in ((1, "portal"), (2, "arterial")):
        edit = tagged(AcquisitionNumber=number, SeriesDescription="ARTERIAL \x1b[2J[bold]")
        write_series(phases[name], tmp_path, edit, uid=uid, prefix=name)
    np.testing.assert_array_equal(open_scan(tmp_path).ct.data, phases["portal"].data)
    printed = cli("inspect", tmp_path).stdout
    assert "* 1.1 ARTERIAL [2J[bold]" in printed
    assert "would take series 1.1. Of 2 series, it is past the arterial phase." in printed


def test_a_tie_two_patients_and_a_damaged_series_are_never_settled_silently(phases, tmp_path):
    write_series(phases["portal"], tmp_path / "a", number=1)
    paths = write_series(phases["portal"], tmp_path / "b", number=2)
    with pytest.raises(InputError, match=r"equally good.*`series`: 1 .*; 2 "):
        open_scan(tmp_path)
    paths[30].unlink()
    with pytest.raises(InputError, match=r"slice is missing in series 2.*`series`: 1 "):
        open_scan(tmp_path)
    shutil.rmtree(tmp_path / "b")
    write_series(phases["delayed"], tmp_path / "b", tagged(PatientID="OTHER"), number=2)
    with pytest.raises(InputError, match="several patients"):
        open_scan(tmp_path)


def described(description):
    return tagged(SeriesDescription=description)


def test_brighter_series_that_are_not_conventional_are_passed_over(phases, tmp_path):
    names = {2: "Abdomen", 3: "Portal MIP", 4: "Portal Iodine(Water)", 5: "Portal 50keV"}
    for number, name in names.items():
        ct = phases["delayed" if number == 2 else "portal"]
        paths = write_series(ct, tmp_path / str(number), described(name), number=number)
        if number in (3, 4):
            paths[20].unlink()
    scan = open_scan(tmp_path)
    assert (scan.series.id, scan.findings) == ("2", ())
    assert scan.reason == "Of 4 series, it holds CT slices and is conventional."


def test_a_monoenergetic_series_runs_where_no_conventional_one_will_do(phases, tmp_path):
    write_series(phases["plain"], tmp_path / "2", number=2)
    write_series(phases["portal"], tmp_path / "3", described("MonoE 40keV"), number=3)
    write_series(phases["delayed"], tmp_path / "4", described("MonoE 70keV"), number=4)
    scan = pickle.loads(pickle.dumps(open_scan(tmp_path)))
    assert (scan.series.id, [finding.code for finding in scan.findings]) == ("4", ["monoenergetic"])


def test_a_lone_map_is_refused_unless_it_is_asked_for(tmp_path):
    write_series(small_ct(), tmp_path, described("Iodine map"))
    with pytest.raises(InputError, match=r"material map.*`series`"):
        open_scan(tmp_path)
    finding = open_scan(tmp_path, "1").findings[0]
    assert (finding.code, finding.severity) == ("not_conventional", "serious")


def test_damage_blocks_only_in_a_series_that_may_be_the_scan(phases, tmp_path):
    write_series(phases["delayed"], tmp_path / "1", number=1)
    write_series(small_ct(shape=(90, 70, 30)), tmp_path / "2", number=2)[9].unlink()
    cut = write_series(phases["plain"], tmp_path / "3", number=3)[30]
    cut.write_bytes(cut.read_bytes()[:-100])
    write_series(phases["portal"].crop(np.s_[:, :, ::12]), tmp_path / "key images", number=4)[1].unlink()
    assert open_scan(tmp_path).series.id == "1"
    write_series(phases["portal"], tmp_path / "5", number=5)[30].unlink()
    with pytest.raises(InputError, match="slice is missing in series 5"):
        open_scan(tmp_path)


@pytest.mark.parametrize(("deposit_hu", "share"), [(900, 1), (160, 1), (400, 0.03)])
def test_oil_or_calcium_is_not_contrast_agent(phases, phantom, deposit_hu, share):
    liver, grid = phantom.case.liver, phases["plain"].grid
    centre = liver.grid.index_to_world(np.argwhere(liver.data).mean(axis=0))
    deposit = np.linalg.norm(world_points(grid) - centre, axis=-1) < 25 / share ** (1 / 3)
    deposit &= (np.random.default_rng(0).random(grid.shape) < share) & (resample(liver, grid).data > 0.5)
    found = {
        name: measure_enhancement(ct.with_data(np.where(deposit, deposit_hu, ct.data)), liver).phase
        for name, ct in phases.items()
    }
    assert (found["plain"], found["portal"], found["delayed"]) == ("unenhanced", "venous", "venous")
    assert found["arterial"] == "arterial"


def test_a_bright_aorta_beside_filled_veins_is_not_the_arterial_phase(phases, phantom):
    early = faded(phases["portal"], 0.7)
    early.data[phases["arterial"].data == 330] = 240
    seen = measure_enhancement(early, phantom.case.liver)
    assert (seen.phase, seen.aorta_hu) == ("venous", 240)
    assert seen.aorta_hu > seen.veins_hu + 70


@pytest.mark.realdata
def test_the_phases_of_real_scans(real_data):
    expected = {f"tumour/HCC_005-{phase}": phase for phase in ("arterial", "unenhanced")}
    expected |= dict.fromkeys(
        ["tumour/HCC_005", "coarse/btcv-07", "coarse/btcv-26", "coarse/btcv-37"], "venous"
    )
    for name, phase in expected.items():
        assert hepatree.inspect(real_data / name / "ct.nii.gz").chosen.enhancement.phase == phase, name


def test_a_volume_of_thick_slices_says_so():
    thin, thick = (read_scan(small_ct(np.diag([3, 3, mm, 1]))).findings for mm in (3.5, 5))
    assert (thin, [finding.code for finding in thick]) == ((), ["thick_slices"])


def candidate(name, description="", step_mm=2.0, noise_hu=12, liver_ml=1500):
    seen = Enhancement(phase="venous", liver_hu=110, veins_hu=160, aorta_hu=170, noise_hu=noise_hu)
    sizes = {"shape": (512, 512, 100), "spacing_mm": (0.7, 0.7, step_mm)}
    return Candidate(
        id=name, description=description, plane="axial", liver_ml=liver_ml, enhancement=seen, **sizes
    )


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        ({"description": "Abdomen PV 2.0"}, {"description": "Abdomen 2.0"}),
        ({"step_mm": 3}, {"step_mm": 1, "noise_hu": 70}),
        ({"step_mm": 1, "noise_hu": 24}, {"step_mm": 5, "noise_hu": 10}),
        ({"step_mm": 5}, {"step_mm": 1, "liver_ml": 1000}),
        ({"noise_hu": 10}, {"noise_hu": 15}),
    ],
)
def test_among_reconstructions_of_one_phase(better, worse):
    best, _ = choose([candidate("worse", **worse), candidate("better", **better)])
    assert [each.id for each in best] == ["better"]


def codes(ct, **options):
    return [finding.code for finding in hepatree.segment(ct, **options).summary.findings]


def test_findings_name_what_is_poor_about_a_scan(phases, phantom):
    assert "arterial_phase" not in codes(phases["portal"])
    assert codes(phases["arterial"])[:2] == ["arterial_phase", "weak_vein_contrast"]
    ct = phantom.case.ct
    assert codes(rescanned(ct, (1.25, 1.25, 5))) == ["thick_slices"]
    noise = np.random.default_rng(0).normal(0, 35, ct.grid.shape)
    assert codes(ct.with_data(ct.data + noise)) == ["weak_vein_contrast"]


def test_an_implausible_volume(phantom):
    grid = Grid(phantom.case.ct.grid.shape, np.diag([0.72, 0.72, 0.72, 1]) @ phantom.case.ct.grid.affine)
    assert "implausible_volume" in codes(
        Volume(phantom.case.ct.data, grid), liver=Volume(phantom.case.liver.data, grid)
    )


def test_a_scan_without_contrast_agent_is_refused(phases):
    with pytest.raises(NotALiverScanError, match="no contrast agent"):
        hepatree.segment(phases["plain"])


@pytest.mark.parametrize("part", ["head", "legs"])
def test_another_part_of_the_body_is_refused(part):
    grid = Grid.upright([-170, -120, -100], [170, 120, 100], 2.5)
    x, y, z = np.moveaxis(world_points(grid), -1, 0)
    if part == "head":
        radius, layers = np.sqrt((x / 0.8) ** 2 + y**2 + (z / 0.9) ** 2), {88: 38, 95: 1100, 100: 20}
    else:
        radius, layers = np.hypot(np.abs(x) - 85, y), {8: -60, 15: 1300, 62: 65, 78: -100}
    hu = np.select([radius < mm for mm in layers], list(layers.values()), -1000)
    with pytest.raises(NotALiverScanError, match="No liver found"):
        hepatree.segment(Volume(hu + np.random.default_rng(0).normal(0, 6, grid.shape), grid))
