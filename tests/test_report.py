"""The report, in headless Chromium with no network."""

import subprocess
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from pages import MARKUP, blue, coloured, drag, go_to, open_page, picture, pixel_of, rest
from PIL import Image
from skimage.color import deltaE_ciede2000, rgb2lab

import hepatree
from hepatree.findings import Finding
from hepatree.results.summary import ModelUsed
from hepatree.structures import LABEL_MAPS, STRUCTURES


@pytest.fixture(scope="module")
def planned(phantom, result, tmp_path_factory):
    analysis = result.analyze(tumour=phantom.tumours, label=MARKUP)
    # An operation that leaves a lesion behind.
    plans = (analysis.resect(name) for name in ("right hepatectomy", "left hepatectomy"))
    analysis.measures.resection = next(left for left in plans if left.tumour_left_ml)
    analysis.measures.findings = [Finding(code="thick_slices", message=MARKUP)]
    changes = {"models": {"a": ModelUsed(name=MARKUP, sha256="0")}}
    analysis = replace(analysis, summary=result.summary.model_copy(update=changes))
    analysis.save(folder := tmp_path_factory.mktemp("report"), export="report")
    return analysis, folder / "report.html"


def test_it_shows_the_plan_first_and_turns_picks_and_prints(browser, planned, tmp_path):
    analysis, path = planned
    left, lesion = analysis.measures.resection, analysis.measures.lesions[0]
    page, faults = open_page(browser, path.as_uri(), offline=True)
    assert path.stat().st_size < 12e6
    assert page.inner_text("#operation") == str(left.plan)
    assert page.inner_text("#remnant") == f"{left.remnant_ml:,.0f} ml"
    assert "tumour stay in the remnant" in page.inner_text("#findings .serious")
    assert page.locator("#findings .serious").bounding_box()["y"] < 300
    assert (page.inner_text("h1"), page.title()) == (MARKUP, f"{MARKUP} · hepatree")
    assert MARKUP in page.text_content("#findings") and MARKUP in page.inner_text("footer")

    # A pick finds the vessel, under which the scan is bright.
    assert coloured(picture(page, "coronal"), "tumours").any()
    page.click("#lesions [data-pick] >> nth=0")
    assert f"{lesion.ml:.1f} ml" in page.inner_text("#selection")
    vessel = next(each for each in analysis.measures.vessels if each.name == "LPV")
    point = analysis.graph.branches[vessel.branch - 1].points_mm[-1]
    go_to(page, point)
    page.mouse.click(*pixel_of(page, "axial", point))
    assert page.inner_text("#selection h2").startswith("LPV")
    assert f"{vessel.territory_ml:,.0f} ml" in page.inner_text("#selection")
    page.check("#bare")
    x, y = np.subtract(
        pixel_of(page, "axial", point), [page.locator("#axial").bounding_box()[n] for n in "xy"]
    )
    assert picture(page, "axial")[int(y), int(x)].min() > 180
    page.select_option("#window", "bone")
    assert 85 < picture(page, "axial")[int(y), int(x)].min() < 110

    page.click("#reset")
    front = picture(page, "model")
    assert blue(front).sum() > 300
    page.pdf(path=tmp_path / "printed.pdf")
    subprocess.run(
        ["pdftoppm", "-png", "-r", "70", "-singlefile", "printed.pdf", "page"], cwd=tmp_path, check=True
    )
    paper = np.asarray(Image.open(tmp_path / "page.png"), int)
    assert blue(paper[paper.shape[0] // 4 :, : paper.shape[1] // 2]).sum() > 100
    assert (picture(page, "model") == front).all()
    drag(page, (100, 200), (250, 200))
    assert np.abs(picture(page, "model") - front).mean() > 2

    page.check("[name=regions][value=liver]")
    for key in ("hepatic", "cava"):
        page.uncheck(f"[data-layer={key}] input")
    assert not blue(picture(page, "model")).any()
    page.goto("about:blank")
    page.go_back()
    rest(page)
    assert page.is_checked("[data-layer=hepatic] input") == blue(picture(page, "model")).any()
    assert faults == []


def test_it_fits_a_phone_pinches_and_needs_no_webgl(browser, planned):
    context = browser.new_context(viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
    context.add_init_script(
        """const real = HTMLCanvasElement.prototype.getContext;
        HTMLCanvasElement.prototype.getContext = function (kind, ...rest) {
            return kind.startsWith("webgl") ? null : real.call(this, kind, ...rest);
        };"""
    )
    (page := context.new_page()).goto(planned[1].as_uri())
    rest(page)
    assert "no WebGL" in page.inner_text("#model")
    assert page.evaluate("[innerWidth, document.documentElement.scrollWidth]") == [360, 360]
    assert page.locator("#remnant").bounding_box()["y"] < 300

    def outline_width():
        return np.ptp(np.flatnonzero(coloured(picture(page, "axial"), "tumours").any(axis=0)))

    page.locator("#axial").scroll_into_view_if_needed()
    before, (x, y) = outline_width(), pixel_of(page, "axial", planned[0].measures.lesions[0].centre_mm)
    screen = context.new_cdp_session(page)
    for kind, apart in (("touchStart", 10), ("touchMove", 15), ("touchMove", 20)):
        fingers = [{"x": x + way * apart, "y": y, "id": way + 1} for way in (-1, 1)]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert outline_width() == pytest.approx(2 * before, abs=4)


def test_masks_alone_give_a_report_without_invented_numbers(browser, phantom, tmp_path):
    portal = phantom.vein_labels.with_data(phantom.vein_labels.data == 1)
    hepatree.analyze(liver=phantom.case.liver, portal=portal).save(tmp_path, export="report")
    page, faults = open_page(browser, (tmp_path / "report.html").as_uri(), offline=True)
    assert "no hepatic tree" in page.text_content("#findings")
    assert "not looked for" in page.inner_text("#headline")
    assert page.locator("#lesions").count() == 0
    assert set(page.locator("#remnants tbody td:last-child").all_inner_texts()) == {"unknown"}
    assert coloured(picture(page, "coronal"), "portal").any()
    assert faults == []


@pytest.mark.parametrize("label_map", ["veins", "resection", "segments"])
def test_colours_that_are_shown_together_differ_for_the_colour_blind(label_map):
    """Protanopia and deuteranopia as Machado et al. (2009) simulate them. A difference of 10 is plain."""
    protan = [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]]
    deutan = [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]]
    colours = np.array([each.colour for each in (*LABEL_MAPS[label_map], STRUCTURES["tumours"])]) / 255
    for eye in (np.eye(3), protan, deutan):
        seen = rgb2lab((colours**2.2 @ np.transpose(eye)).clip(0, 1) ** (1 / 2.2))
        assert min(deltaE_ciede2000(*pair) for pair in combinations(seen, 2)) > 10
