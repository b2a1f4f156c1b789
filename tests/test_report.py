"""The report, in headless Chromium with no network."""

import shutil
import subprocess
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import hepatree
from hepatree.findings import Finding
from hepatree.results.summary import ModelUsed

MARKUP = "</script><img src=x onerror=document.title='run'>"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")) or not shutil.which("pdftoppm"):
        pytest.skip("chromium or pdftoppm is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])


def opened(browser, analysis, folder):
    """The page, and what went wrong in it or left it."""
    analysis.save(folder, export="report")
    page, faults = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:", "blob:")) or faults.append(request.url),
    )
    page.goto((folder / "report.html").as_uri())
    page.wait_for_selector("body[data-ready]", timeout=120_000)
    return page, faults


def picture(page, selector):
    return np.asarray(Image.open(BytesIO(page.locator(selector).screenshot())).convert("RGB"), int)


def blue(pixels):
    return np.count_nonzero(pixels[..., 2] - pixels[..., 0] > 80)


def test_it_turns_toggles_scrolls_prints_and_keeps_text_as_text(browser, phantom, result, tmp_path):
    analysis = result.analyze(tumour=phantom.tumours)
    left = analysis.measures.resection = analysis.resect("right hepatectomy")
    analysis.measures.findings = [Finding(code="thick_slices", message=MARKUP)]
    changes = {"models": {"a": ModelUsed(name=MARKUP, sha256="0")}}
    analysis = replace(analysis, summary=result.summary.model_copy(update=changes))
    page, faults = opened(browser, analysis, tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 15e6
    assert MARKUP in page.inner_text("body > section:first-of-type")
    assert MARKUP in page.inner_text("footer")
    assert f"{left.remnant_ml:,.0f}" in page.inner_text("#remnant .planned")
    assert page.locator("#lesions tbody tr").count() == len(analysis.measures.lesions)

    front = picture(page, "#anatomy")
    assert blue(front) > 2000
    box = page.locator("#anatomy").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 250, box["y"] + 100, steps=3)
    page.mouse.up()
    page.wait_for_function("document.getElementById('anatomy').layout.scene.camera.eye.x != 0")
    assert np.abs(picture(page, "#anatomy") - front).mean() > 3
    page.pdf(path=tmp_path / "printed.pdf")
    subprocess.run(
        ["pdftoppm", "-png", "-r", "60", "-singlefile", "printed.pdf", "page"], cwd=tmp_path, check=True
    )
    paper = np.asarray(Image.open(tmp_path / "page.png"), int)
    assert blue(paper[:, : paper.shape[1] // 2]) > 500
    page.uncheck("#surfaces [value=hepatic]")
    page.uncheck("#surfaces [value=cava]")
    assert blue(picture(page, "#anatomy")) == 0

    page.uncheck("#layers [value=segments]")
    first = picture(page, "#slice")
    assert blue(first) > 100
    page.locator("#level").fill("40")
    assert np.abs(picture(page, "#slice") - first).mean() > 3
    page.uncheck("#layers [value=veins]")
    assert blue(picture(page, "#slice")) == 0
    assert (faults, page.title()) == ([], "Liver report")


def test_masks_alone_give_a_report_without_invented_numbers(browser, phantom, tmp_path):
    portal = phantom.vein_labels.with_data(phantom.vein_labels.data == 1)
    page, faults = opened(browser, hepatree.analyze(liver=phantom.case.liver, portal=portal), tmp_path)
    assert "no hepatic tree" in page.inner_text("#findings")
    assert page.locator("#lesions").count() == 0
    assert set(page.locator("#remnant tbody td:last-child").all_inner_texts()) == {"\u2013"}
    assert faults == []
