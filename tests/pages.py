"""Driving the viewer, and reading its pixels."""

from io import BytesIO
from urllib.request import urlopen

import numpy as np
from PIL import Image

from hepatree.structures import STRUCTURES

MARKUP = "</script><img src=x onerror=document.title='run'>"
AT_REST = (
    "() => document.querySelectorAll('.view[aria-busy=false]').length == 4 && !document.body.matches('.busy')"
)


def open_page(browser, url, **options):
    """The page, and what went wrong in it or left it."""
    page, faults = (
        browser.new_context(**{"viewport": {"width": 1100, "height": 760}} | options).new_page(),
        [],
    )
    page.set_default_timeout(120_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda sent: sent.url.startswith((url, "data:", "blob:")) or faults.append(sent.url))
    page.goto(url)
    rest(page)
    return page, faults


def rest(page):
    page.wait_for_function(AT_REST)
    page.evaluate("() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def picture(page, view):
    """Without its marks."""
    rest(page)
    url = page.evaluate("(view) => document.querySelector(`#${view} .picture`).toDataURL()", view)
    return np.asarray(Image.open(BytesIO(urlopen(url).read())).convert("RGB"), int)


def coloured(pixels, key):
    """Where an outline has exactly this structure's colour."""
    return (pixels == STRUCTURES[key].colour).all(axis=-1)


def blue(pixels):
    return pixels[..., 2] - pixels[..., 0] > 60


def go_to(page, point_mm):
    page.evaluate(
        """async (point) => {
            const { state, update } = await import("hepatree/state.js");
            update({ cursor: state.cursor.clone().fromArray(point) });
        }""",
        list(map(float, point_mm)),
    )
    rest(page)


def pixel_of(page, view, point_mm):
    """Where on the page a view shows this point."""
    script = "planner" if page.url.startswith("http") else "report"
    return page.evaluate(
        """async ([script, id, point]) => {
            const { views } = await import(`hepatree/${script}.js`);
            const { state } = await import("hepatree/state.js");
            const view = [views.model, ...views.slices].find(({ element }) => element.id === id);
            const [x, y] = view.project(state.cursor.clone().fromArray(point));
            const box = view.element.getBoundingClientRect();
            return [box.left + x, box.top + y];
        }""",
        [script, view, list(map(float, point_mm))],
    )


def drag(page, start, end, **options):
    page.mouse.move(*start)
    page.mouse.down(**options)
    page.mouse.move(*end, steps=2)
    page.mouse.up(**options)
    rest(page)
