"""One picture from which to judge a result or a plan: overlays on slices, and the tree from two sides."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from hepatree.anatomy.resection import Resection
from hepatree.anatomy.tumours import LesionSize
from hepatree.case import Case
from hepatree.export.overlays import AXIAL, CORONAL, PALETTES, View, facing
from hepatree.findings import Finding
from hepatree.geometry import Grid, resample_labels, share_in
from hepatree.inference.prepare import liver_median_hu
from hepatree.results.analysis import Measures
from hepatree.results.summary import Summary
from hepatree.structures import LABEL_MAPS, STRUCTURES

_PANEL = 440
_FOOTER = 80


def draw_preview(case: Case, summary: Summary) -> Image.Image:
    lines = [
        f"Liver {summary.liver_ml:.0f} ml    Vessels {summary.vessels_ml:.0f} ml",
        f"Tumours: {summary.tumours_in_words()}",
    ]
    return _sheet(case, "segments", lines, summary.findings, summary.lesions or [], summary.liver_median_hu)


def draw_analysis(case: Case, measures: Measures) -> Image.Image:
    """Its plan, or else its segments. The case must have its scan."""
    if measures.resection and case.get("resection"):
        return draw_plan(case, measures.resection, measures.lesions or [])
    return _sheet(case, "segments", [], [], measures.lesions or [], liver_median_hu(case.ct, case["liver"]))


def draw_plan(case: Case, left: Resection, lesions: Sequence[LesionSize]) -> Image.Image:
    def ml(value: float | None) -> str:
        return "unknown" if value is None else f"{value:.0f} ml"

    share = "" if left.remnant_percent is None else f" ({left.remnant_percent:.0f}%)"
    losses = f"without inflow {ml(left.without_inflow_ml)}, without drainage {ml(left.without_drainage_ml)}"
    lines = [str(left.plan), f"Remnant {ml(left.remnant_ml)}{share}; {losses}"]
    liver_hu = liver_median_hu(case.ct, case["liver"]) if case.scan else 0
    return _sheet(case, "resection", lines, left.findings, lesions, liver_hu)


def _sheet(
    case: Case,
    regions: str,
    lines: list[str],
    findings: Sequence[Finding],
    lesions: Sequence[LesionSize],
    liver_hu: float,
) -> Image.Image:
    """Views follow radiological convention: the patient's right is on the left."""
    parts = case[regions].trim(2)
    low, high = parts.grid.bounds_mm
    centre, side = (low + high) / 2, 1.12 * float((high - low).max())
    cube = Grid.upright(centre - side / 2, centre + side / 2, 2 * side / _PANEL)

    def overlay(axis: int, share: float) -> np.ndarray:
        reach, at = np.full(3, side / 2), centre.copy()
        reach[axis], at[axis] = 0, low[axis] + share * (high - low)[axis]
        view = View(Grid.upright(at - reach, at + reach, side / _PANEL), axis)
        pixels = view.grey(case.ct, liver_hu)[..., None] if case.scan else np.zeros(3)
        for layer in view.layers(case, regions).values():
            pixels = layer.over(pixels)
        return pixels

    def projections() -> list[np.ndarray]:
        veins = case["veins"].trim(2) if case["veins"].data.any() else case["veins"]
        tree, classes = share_in(veins, cube).data, resample_labels(veins, cube).data
        liver = resample_labels(parts.pad(1), cube.coarsen(2)).data
        shadows = {"tumours": resample_labels(case["tumours"].trim().pad(1), cube).data} if lesions else {}
        shadows = (
            {"removed": liver == STRUCTURES["removed"].label} if regions == "resection" else {}
        ) | shadows
        return [
            _projection(tree, classes * (tree > 0), liver > 0, shadows, axis) for axis in (CORONAL, AXIAL)
        ]

    heights, depth = {"upper": 0.8, "middle": 0.6, "lower": 0.4}, 0.5
    for lesion in reversed(lesions[:3]):  # The nearest slice moves to each of the largest.
        _, depth, height = (lesion.centre_mm - low) / (high - low)
        heights["upper" if height > 0.7 else "middle" if height > 0.5 else "lower"] = height
    with ThreadPoolExecutor(1) as pool:
        seen_through = pool.submit(projections)
        panels = {f"Axial, {name}": overlay(AXIAL, height) for name, height in heights.items()}
        panels["Coronal"] = overlay(CORONAL, depth)
        panels |= zip(("Vessels from the front", "Vessels from below"), seen_through.result(), strict=True)
    sheet = Image.new("RGB", (3 * _PANEL, 2 * _PANEL + _FOOTER))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for i, (title, pixels) in enumerate(panels.items()):
        x, y = i % 3 * _PANEL, i // 3 * _PANEL
        sheet.paste(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), (x, y))
        pen.rectangle((x, y, x + _PANEL, y + _PANEL), outline="black", width=2)
        for text, place in ((title, (x + 10, y + 8)), ("R", (x + 8, y + _PANEL // 2))):
            pen.text(place, text, "white", font, stroke_width=2, stroke_fill="black")
    codes = "    ".join(f"({finding.code.replace('_', ' ')})" for finding in findings)
    pen.text((10, 2 * _PANEL + 10), "\n".join([*lines, codes]), "white", font)
    keys = ([STRUCTURES[key] for key in ("portal", "hepatic", "cava", "tumours")], LABEL_MAPS[regions])
    for row, structures in enumerate(keys):
        right, y = 3 * _PANEL + 6, 2 * _PANEL + 10 + 21 * row
        for structure in reversed(structures):
            text = re.sub(r"^(Segment(?= [2-8])|Remnant) ", "", structure.name)
            right -= round(pen.textlength(text, font)) + 35
            pen.rectangle((right, y + 3, right + 14, y + 17), structure.colour)
            pen.text((right + 19, y), text, "white", font)
    return sheet


def _spread(labels: np.ndarray) -> np.ndarray:
    """Labels reach a little past their vessels, whose smooth outlines are wider than the nearest voxels'."""
    return np.where(labels, labels, ndimage.maximum_filter(labels, 5))


def _projection(
    tree: np.ndarray, classes: np.ndarray, liver: np.ndarray, shadows: dict[str, np.ndarray], axis: int
) -> np.ndarray:
    """The tree in a translucent liver: thick vessels are pale, far ones dim, and near ones cast shadows."""

    def picture(values: np.ndarray) -> np.ndarray:
        small = Image.fromarray(facing(values, axis).astype(np.float32))
        return np.asarray(small.resize((_PANEL, _PANEL), Image.Resampling.BICUBIC))[..., None].clip(0)

    thickness = picture(tree.sum(axis, keepdims=True))
    size = tree.shape[axis]
    front = (tree > 0.3).argmax(axis, keepdims=True)
    nearest = np.sum([np.take_along_axis(tree, (front + i).clip(0, size - 1), axis) for i in range(-1, 5)], 0)
    distance = np.where(front > 0, front, size)
    shadow = ndimage.gaussian_filter((distance - ndimage.minimum_filter(distance, 3)).clip(0, 12) / 12, 0.5)
    light = picture((1.35 - distance / size).clip(0.5, 1) * (1 - 0.6 * shadow))
    glow = (picture(nearest) / 5).clip(0, 1)
    seen = _spread(np.take_along_axis(classes, (classes != 0).argmax(axis, keepdims=True), axis))
    hue = np.concatenate(
        [picture(channel) for channel in np.moveaxis(PALETTES["veins"][seen], -1, 0)], axis=-1
    )
    colour = (0.8 * hue + glow * (0.2 * hue + 0.3 * (255 - hue))) * light
    organ = (1 - np.exp(-picture(liver.sum(axis, keepdims=True)) / 12)) * [44, 50, 66]
    pixels = organ + ((thickness - 0.25) / 0.7).clip(0, 1) * (colour - organ)
    for key, mask in shadows.items():
        shadow = picture(mask.any(axis, keepdims=True))[..., 0] > 0.5
        opacity = np.where(ndimage.binary_erosion(shadow), 0.2, 0.9) * shadow
        pixels += opacity[..., None] * (STRUCTURES[key].colour - pixels)
    return pixels
