"""`hepatree view`, as the command starts it and as Chromium shows it."""

import json
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest
from pages import MARKUP, coloured, drag, go_to, open_page, picture, pixel_of, rest

import hepatree
from hepatree.errors import InputError
from hepatree.io.nifti import write_nifti
from hepatree.viewer.cases import find_entries


@contextmanager
def planner(*arguments):
    command = [sys.executable, "-m", "hepatree", "view", *map(str, arguments), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip(), process
        finally:
            process.kill()


def status(url, path=None, method="GET", body=None, **headers):
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc)
    connection.request(method, parts.path if path is None else path, body, headers)
    return connection.getresponse().status


def remnant(page):
    rest(page)
    return page.inner_text("#remnant")


def as_shown(left):
    return f"{left.remnant_ml:,.0f} ml"


@pytest.fixture(scope="module")
def served(analysis_folder, phantom_folder, tmp_path_factory):
    folder = shutil.copytree(analysis_folder, tmp_path_factory.mktemp("planner") / "case")
    with planner(folder, "--ct", phantom_folder / "ct.nii.gz") as (url, _):
        yield url, folder


@pytest.fixture
def page(browser, served):
    page, faults = open_page(browser, served[0])
    yield page
    while page.is_enabled("#undo"):
        page.click("#undo")
        rest(page)
    page.context.close()
    assert [fault for fault in faults if "status of 4" not in str(fault)] == []


def test_only_its_own_page_with_the_token_is_answered(served):
    url, own = served[0], urlsplit(served[0])
    assert (own.hostname, status(url)) == ("127.0.0.1", 200)
    assert status(url, Origin=f"http://{own.netloc}") == 200
    for path in ("/", "/state", own.path[:-2] + "/", "/%ff/"):
        assert status(url, path) == 403
    assert status(url, Host="example.org") == status(url, Origin="http://example.org") == 403
    assert status(url, Origin="null") == 403
    for name in ("liver.nii.gz", "../liver.nii.gz", "%2e%2e/%2e%2e/etc/passwd", "cases/..%2f/"):
        assert status(url, own.path + name) == 404
    assert status(url, own.path + "change", "POST", "{") == 422
    assert status(url, own.path + "change", "POST", " " * 20_000) == 413


def test_slices_show_the_scan_where_it_lies_and_a_pick_selects_everywhere(page, phantom, analysis):
    lesion = analysis.measures.lesions[0]
    centre = np.array(lesion.centre_mm)
    # The patient's left and back lie right and down; the head is up.
    for view, right, down in (("axial", 0, 1), ("coronal", 0, 2), ("sagittal", 1, 2)):
        origin, corner = pixel_of(page, view, centre), page.locator(f"#{view}").bounding_box()
        steps = np.subtract([pixel_of(page, view, centre + np.eye(3)[n]) for n in (right, down)], origin)
        assert steps / steps[0, 0] == pytest.approx(np.diag([1, -1 if down == 2 else 1]), abs=1e-6)
        assert steps[0, 0] > 0
        outline = np.argwhere(coloured(picture(page, view), "tumours"))[:, ::-1] + [corner["x"], corner["y"]]
        own = outline[np.linalg.norm(outline - origin, axis=1) < steps[0, 0] * lesion.axial_diameter_mm * 0.7]
        assert np.linalg.norm(own.mean(axis=0) - origin) / steps[0, 0] < 2.5

    plain = picture(page, "axial")
    page.mouse.click(*pixel_of(page, "model", centre))
    assert page.inner_text("#selection h2") == "Lesion 1"
    assert coloured(picture(page, "axial"), "tumours").sum() < coloured(plain, "tumours").sum() / 2

    ct = phantom.case.ct
    index = np.rint(ct.grid.world_to_index(centre)).astype(int)
    go_to(page, ct.grid.index_to_world(index))
    page.locator("#axial").press("ArrowUp")
    rest(page)
    shown = page.evaluate("async () => [...(await import('hepatree/planner.js')).views.slices[0].slice.hu]")
    assert shown == ct.data[..., index[2] + 1].T.ravel().tolist()

    page.check("[name=tool][value=ruler]")
    drag(page, pixel_of(page, "axial", centre), pixel_of(page, "axial", np.add(centre, [30, 40, 0])))
    script = "async () => (await import('hepatree/planner.js')).views.slices[0].ruler.ends"
    ends = [[end[n] for n in "xyz"] for end in page.evaluate(script)]
    assert np.linalg.norm(np.subtract(*ends)) == pytest.approx(50, abs=0.1)


def test_plans_give_the_commands_figures_and_are_drawn(page, served, phantom, tmp_path):
    analysis = hepatree.analyze(served[1], ct=phantom.case.ct)
    page.select_option("#choose-operation", "right hepatectomy")
    assert remnant(page) == as_shown(analysis.resect("right hepatectomy"))
    model = picture(page, "model")
    red, green = (np.argwhere(way * (model[..., 0] - model[..., 1]) > 20)[:, 1].mean() for way in (1, -1))
    assert red < green - 20  # The patient's right is on the left.

    page.click("#copy-plan")
    rest(page)
    tree, middle = analysis.anatomy.tree, analysis.anatomy.naming.names == "MHV"
    point = np.array_split(tree.points_mm[middle[tree.branch_of]], 3)[1][0]
    go_to(page, point)
    page.mouse.click(*pixel_of(page, "axial", point))
    page.click("[data-can=divide]")
    rest(page)
    left = analysis.resect("right hepatectomy", "MHV")
    assert left.without_drainage_ml > 30
    assert f"Without drainage\n{left.without_drainage_ml:,.0f} ml" in page.inner_text("#headline")
    assert page.is_visible("[data-layer=without_drainage]")
    assert page.locator("#plan .comparison thead th").all_inner_texts() == ["Plan 1", "Plan 2"]

    page.click("#new-plan")
    rest(page)
    page.click("#add-plane")
    rest(page)
    first = json.loads((served[1] / "review.json").read_text())["plans"][2]["plan"]["planes"][0]
    centre = np.mean(first["points_mm"], axis=0)
    drag(page, pixel_of(page, "axial", centre), pixel_of(page, "axial", np.add(centre, [-20, 0, 0])))
    moved = np.add(first["points_mm"], [-20, 0, 0])
    assert remnant(page) == as_shown(analysis.resect(plane=moved, side=first["side"]))

    page.fill("#weight_kg", "70")
    page.fill("#height_cm", "170")
    page.fill("#label", MARKUP)
    page.press("#label", "Enter")
    page.wait_for_function("(label) => document.querySelector('h1').textContent == label", arg=MARKUP)
    saved = hepatree.analyze(served[1]).measures
    assert remnant(page) == as_shown(saved.resection)
    assert f"{saved.resection.standardised_remnant_percent:.0f}%" in page.inner_text("#headline")
    with page.expect_download() as download:
        page.click("#export-masks")
    with zipfile.ZipFile(download.value.path()) as archive:
        assert json.loads(archive.read("analysis.json"))["resection"] == saved.resection.model_dump(
            mode="json"
        )


def test_corrections_undo_and_a_second_tab(page, served, analysis):
    parenchyma = analysis.anatomy.parenchyma
    centre = parenchyma.points_mm[parenchyma.segments == 8].mean(axis=0)
    go_to(page, centre)
    before = coloured(picture(page, "axial"), "tumours").sum()
    page.check("[name=tool][value=lesion]")
    drag(page, pixel_of(page, "axial", centre), pixel_of(page, "axial", np.add(centre, [10, 0, 0])))
    assert "Added a lesion of 20 mm in segment 8" in page.inner_text("#corrections")
    assert coloured(picture(page, "axial"), "tumours").sum() > before + 30
    page.keyboard.press("Control+z")
    assert coloured(picture(page, "axial"), "tumours").sum() == before

    page.click("#headline [data-pick] >> nth=0")
    page.click("[data-can=delete_lesion]")
    rest(page)
    assert page.locator("#headline [data-pick]").count() == 1

    revision = page.request.get(served[0] + "revision").json()
    change = {"kind": "operation", "value": "left hepatectomy"}
    assert page.request.post(f"{served[0]}change?revision={revision}", data=change).ok
    assert page.request.post(f"{served[0]}change?revision={revision}", data=change).status == 409
    page.wait_for_selector("#message:has-text('Another tab')")
    assert page.inner_text("#operation") == "Left hepatectomy"


def test_a_case_that_cannot_be_opened_ends_the_command_with_the_reason(cli, tmp_path):
    (tmp_path / "liver.nii.gz").write_text("no mask")
    (tmp_path / "veins.nii.gz").write_text("no mask")
    done = cli("view", tmp_path, "--no-browser")
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "liver.nii.gz" in done.stderr


@pytest.mark.slow
def test_a_scan_is_segmented_first_a_cohort_is_listed_and_a_stop_is_told(browser, small_scan, tmp_path):
    write_nifti(small_scan, scan := tmp_path / "scan.nii.gz")
    folder = tmp_path / "cohort" / "a & #1"
    with planner(scan, "-o", folder) as (url, process):
        page, _ = open_page(browser, url)
        summary = json.loads((folder / "summary.json").read_text())
        assert f"{summary['liver_ml']:,.0f} ml" in page.inner_text("#headline")
        process.kill()
        page.wait_for_selector("#message:has-text('The planner has stopped')")
    with pytest.raises(InputError, match="holds results"):
        find_entries(scan, None, None, folder)

    with planner(folder.parent) as (url, _):
        page.goto(url)
        assert page.locator("#cases .finding").count() == len(summary["findings"])
        page.click("text=a & #1")
        rest(page)
        assert f"{summary['liver_ml']:,.0f} ml" in page.inner_text("#headline")
