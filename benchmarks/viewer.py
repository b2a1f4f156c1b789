"""The planner and the report, in headless Chromium. It draws the model on the CPU."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from pages import AT_REST
from playwright.sync_api import Page, sync_playwright
from speed import IRCAD_01, enlarged
from tables import heading, row, target

import hepatree
from hepatree.anatomy.operations import OPERATIONS
from hepatree.io.nifti import write_nifti

_STEPS = """async () => {
    const { views } = await import("hepatree/planner.js");
    const medians = [];
    for (const view of views.slices) {
        const times = [];
        for (let i = 0; i < 15; i++) {
            const started = performance.now();
            view.step(1);
            while (view.element.ariaBusy === "true") await new Promise((done) => setTimeout(done, 1));
            times.push(performance.now() - started);
        }
        medians.push(times.sort((a, b) => a - b)[7]);
    }
    return medians;
}"""
_DRAWN = """async () => {
    const { renderer } = (await import(`hepatree/${location.port ? "planner" : "report"}.js`)).views.model;
    const gl = renderer.getContext();
    gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(4));
}"""


def _seconds_until_drawn(page: Page, started: float) -> float:
    page.wait_for_function(AT_REST, polling=10)
    page.evaluate(_DRAWN)  # Reading a pixel waits for the frame.
    return time.perf_counter() - started


def _measure(page: Page, scan: Path, folder: Path) -> list[float]:
    hepatree.segment(scan).save(folder)
    started = time.perf_counter()
    command = [sys.executable, "-m", "hepatree", "view", folder, "--ct", scan, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            page.goto(url := process.stdout.readline().strip())
            cold, plans = _seconds_until_drawn(page, started), []
            page.wait_for_selector("#summary[aria-busy=false]")
            started = time.perf_counter()
            page.goto(url)
            warm = _seconds_until_drawn(page, started)
            for name in list(OPERATIONS)[:5]:
                page.wait_for_selector("#summary[aria-busy=false]")
                started = time.perf_counter()
                page.select_option("#choose-operation", name)
                plans.append(_seconds_until_drawn(page, started))
            page.wait_for_selector("#summary[aria-busy=false]")
            slices_ms = page.evaluate(_STEPS)
            with page.expect_download() as download:
                page.click("#export-report")
            download.value.save_as(report := folder / "report.html")
        finally:
            process.kill()
    started = time.perf_counter()
    page.goto(report.as_uri())
    opened = _seconds_until_drawn(page, started)
    return [cold, warm, max(slices_ms), np.median(plans), report.stat().st_size / 1e6, opened]


def times(data: Path) -> None:
    heading(
        "The planner and the report",
        *(
            "Scan",
            "From the command, s",
            "Page alone, s",
            "A slice, ms",
            "A plan, s",
            "Report, MB",
            "It opens, s",
        ),
    )
    rows = []
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        write_nifti(enlarged(data, 750), large := Path(scratch) / "large.nii.gz")
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        for name, scan in (("IRCAD 01, DICOM", data / IRCAD_01), ("512 x 512 x 750", large)):
            page = browser.new_page(viewport={"width": 1440, "height": 860})
            page.set_default_timeout(180_000)
            rows.append(_measure(page, scan, Path(scratch) / str(len(rows))))
            row(name, *(f"{value:.2f}" for value in rows[-1]))
            page.close()
    usable, _, slice_ms, plan, size, _ = np.max(rows, axis=0)
    print()
    target("usable in 3 s", usable <= 3)
    target("a slice in 50 ms", slice_ms <= 50)
    target("a changed plan in 0.5 s", plan <= 0.5)
    target("a report under 12 MB", size < 12)
