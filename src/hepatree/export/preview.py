"""One picture from which to judge a result: overlays on slices, and the tree from two sides."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from hepatree.case import Case
from hepatree.export.overlays import AXIAL, CORONAL, PALETTES, Layer, View, facing
from hepatree.geometry import Grid, resample_labels, share_in
from hepatree.results.summary import Summary
from hepatree.structures import STRUCTURES

_PANEL = 440
_FOOTER = 80


def draw_preview(case: Case, summary: Summary) -> Image.Image:
    """Views follow radiological convention: the patient's right is on the left."""
    segments, veins = case["segments"].trim(2), case["veins"].trim(2)
    caption = f"Liver {summary.liver_ml:.0f} ml    Vessels {summary.vessels_ml:.0f} ml\n"
    caption += f"Tumours: {summary.tumours_in_words()}\n"
    caption += "    ".join(f"({finding.code.replace('_', ' ')})" for finding in summary.findings)
    low, high = segments.grid.bounds_mm
    centre, side = (low + high) / 2, 1.12 * float((high - low).max())

    def overlay(axis: int, share: float) -> np.ndarray:
        reach, at = np.full(3, side / 2), centre.copy()
        reach[axis], at[axis] = 0, low[axis] + share * (high - low)[axis]
        view = View(Grid.upright(at - reach, at + reach, side / _PANEL), axis)
        pixels = view.grey(case.ct, summary.liver_median_hu)[..., None]
        for layer in view.layers(case).values():
            pixels = layer.over(pixels)
        return pixels

    cube = Grid.upright(centre - side / 2, centre + side / 2, 2 * side / _PANEL)
    tree = share_in(veins, cube).data
    classes = resample_labels(veins, cube).data * (tree > 0)
    liver = share_in(segments, cube.coarsen(2)).data
    tumours = share_in(case["tumours"].trim(), cube).data if summary.lesions else None
    heights, depth = {"upper": 0.8, "middle": 0.6, "lower": 0.4}, 0.5
    for lesion in reversed((summary.lesions or [])[:3]):  # The nearest slice moves to each of the largest.
        _, depth, height = (lesion.centre_mm - low) / (high - low)
        heights["upper" if height > 0.7 else "middle" if height > 0.5 else "lower"] = height
    panels = {f"Axial, {name}": overlay(AXIAL, height) for name, height in heights.items()} | {
        "Coronal": overlay(CORONAL, depth),
        "Vessels from the front": _projection(tree, classes, liver, tumours, CORONAL),
        "Vessels from below": _projection(tree, classes, liver, tumours, AXIAL),
    }
    sheet = Image.new("RGB", (3 * _PANEL, 2 * _PANEL + _FOOTER))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    for i, (title, pixels) in enumerate(panels.items()):
        x, y = i % 3 * _PANEL, i // 3 * _PANEL
        sheet.paste(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), (x, y))
        pen.rectangle((x, y, x + _PANEL, y + _PANEL), outline="black", width=2)
        for text, place in ((title, (x + 10, y + 8)), ("R", (x + 8, y + _PANEL // 2))):
            pen.text(place, text, "white", font, stroke_width=2, stroke_fill="black")
    y = 2 * _PANEL + 13
    pen.text((10, y), caption, "white", font)
    pen.text((3 * _PANEL - 480, y), "Segments", "white", font)
    for i, name in enumerate(("portal", "hepatic", "cava", "tumours")):
        pen.text((3 * _PANEL - 800 + 70 * i, y), name.title(), STRUCTURES[name].colour, font)
    for label in range(1, 9):
        x = 3 * _PANEL - 440 + 48 * label
        pen.rectangle((x, y + 3, x + 14, y + 17), tuple(PALETTES["segments"][label]))
        pen.text((x + 19, y), str(label), "white", font)
    return sheet


def _spread(labels: np.ndarray) -> np.ndarray:
    """Labels reach a little past their vessels, whose smooth outlines are wider than the nearest voxels'."""
    return np.where(labels, labels, ndimage.maximum_filter(labels, 5))


def _projection(
    tree: np.ndarray, classes: np.ndarray, liver: np.ndarray, tumours: np.ndarray | None, axis: int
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
    if tumours is not None:
        shadow = picture(tumours.sum(axis, keepdims=True))[..., 0] > 0.7
        outline = Layer(
            PALETTES["tumours"], shadow * 1, np.where(ndimage.binary_erosion(shadow), 0.2, 0.9) * shadow
        )
        pixels = outline.over(pixels)
    return pixels
