"""One picture from which to judge a result: overlays on slices, and the tree from two sides."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from hepatree.geometry import Grid, Volume, resample, resample_labels

_PANEL = 440
_FOOTER = 44
_WINDOW_HU = 330
_VESSEL = np.array([255, 64, 48])
_SEGMENTS = np.array([
    [0, 0, 0], [240, 228, 66], [86, 180, 233], [0, 190, 140], [230, 159, 0],
    [204, 121, 200], [150, 220, 90], [110, 130, 255], [90, 230, 230],
])  # fmt: skip
_P, _S = 1, 2


def draw_preview(ct: Volume, segments: Volume, vessels: Volume, liver_hu: float, caption: str) -> Image.Image:
    """Views follow radiological convention: the patient's right is on the left."""
    segments = segments.trim(2)
    low, high = segments.grid.bounds_mm
    centre, side = (low + high) / 2, 1.12 * float((high - low).max())

    def overlay(axis: int, share: float) -> np.ndarray:
        reach, at = np.full(3, side / 2), centre.copy()
        reach[axis], at[axis] = 0, low[axis] + share * (high - low)[axis]
        plane = Grid.upright(at - reach, at + reach, side / _PANEL)
        grey = (resample(ct, plane).data - liver_hu + 0.58 * _WINDOW_HU) / _WINDOW_HU
        pixels = 255 * _facing(grey.clip(0, 1) * ct.grid.contains(plane), axis)[..., None] * np.ones(3)
        labels = _facing(resample_labels(segments, plane).data * segments.grid.contains(plane), axis)
        tint = np.where(ndimage.morphological_gradient(labels, 3), 0.75, 0.1) * (labels > 0)
        pixels += tint[..., None] * (_SEGMENTS[labels] - pixels)
        lumen = _facing(resample(vessels, plane).data * vessels.grid.contains(plane), axis) > 0.5
        tint = np.where(ndimage.binary_erosion(lumen), 0.3, 0.95) * lumen
        return pixels + tint[..., None] * (_VESSEL - pixels)

    cube = Grid.upright(centre - side / 2, centre + side / 2, 2 * side / _PANEL)
    tree = _in_cube(vessels, cube)
    liver = _in_cube(segments.with_data(segments.data > 0), cube.coarsen(2))
    panels = {
        "Axial, upper": overlay(_S, 0.8),
        "Axial, middle": overlay(_S, 0.6),
        "Axial, lower": overlay(_S, 0.4),
        "Coronal": overlay(_P, 0.5),
        "Vessels from the front": _projection(tree, liver, _P),
        "Vessels from below": _projection(tree, liver, _S),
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
    for label in range(1, 9):
        x = 3 * _PANEL - 440 + 48 * label
        pen.rectangle((x, y + 3, x + 14, y + 17), tuple(_SEGMENTS[label]))
        pen.text((x + 19, y), str(label), "white", font)
    return sheet


def _facing(data: np.ndarray, axis: int) -> np.ndarray:
    """An upright array that is flat along `axis`, as rows and columns of a picture."""
    picture = data.squeeze(axis).T
    return picture[::-1] if axis == _P else picture


def _in_cube(mask: Volume, cube: Grid) -> np.ndarray:
    return resample(mask, cube.crop(cube.box_covering(mask.grid))).uncrop(cube).data


def _projection(tree: np.ndarray, liver: np.ndarray, axis: int) -> np.ndarray:
    """The tree in a translucent liver: thick vessels are pale, far ones dim, and near ones cast shadows."""

    def picture(values: np.ndarray) -> np.ndarray:
        small = Image.fromarray(_facing(values, axis).astype(np.float32))
        return np.asarray(small.resize((_PANEL, _PANEL), Image.Resampling.BICUBIC))[..., None].clip(0)

    thickness = picture(tree.sum(axis, keepdims=True))
    size = tree.shape[axis]
    front = (tree > 0.3).argmax(axis, keepdims=True)
    nearest = np.sum([np.take_along_axis(tree, (front + i).clip(0, size - 1), axis) for i in range(-1, 5)], 0)
    distance = np.where(front > 0, front, size)
    shadow = ndimage.gaussian_filter((distance - ndimage.minimum_filter(distance, 3)).clip(0, 12) / 12, 0.5)
    light = picture((1.35 - distance / size).clip(0.5, 1) * (1 - 0.6 * shadow))
    glow = (picture(nearest) / 5).clip(0, 1)
    colour = (_VESSEL * (0.8 + 0.2 * glow) + glow * [0, 110, 85]) * light
    organ = (1 - np.exp(-picture(liver.sum(axis, keepdims=True)) / 12)) * [44, 50, 66]
    return organ + ((thickness - 0.25) / 0.7).clip(0, 1) * (colour - organ)
