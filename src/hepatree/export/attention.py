"""A picture of graph attention over a slice."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_PANEL = 720
_EVEN = 1 / 7
"""What a node pays each of its six neighbours and itself when it prefers none."""
_LEGEND = "attention from 1/7 (blue) to 3/7 (yellow). Lines: to a neighbour; dots: to itself"
_COLD, _HOT = np.array([40, 110, 255]), np.array([255, 225, 0])


def draw_attention(
    image: np.ndarray,
    mask: np.ndarray,
    scales: list[dict[tuple[int, int], np.ndarray]],
    cell: int,
    title: str,
) -> Image.Image:
    """The slice with its mask, then a panel for each scale.

    A scale maps a step in rows and columns to the attention that each node pays its neighbour there.
    """
    zoom = _PANEL / max(image.shape)
    size = (round(image.shape[1] * zoom), round(image.shape[0] * zoom))
    grey = np.interp(image, (image.min(), image.max()), (0, 255)).astype(np.uint8)
    slice_ = Image.fromarray(grey).resize(size, Image.Resampling.BICUBIC).convert("RGB")
    overlay = slice_.copy()
    panels = {f"{title}: the sampled mask, in the liver": overlay}
    overlay.paste((255, 40, 40), mask=Image.fromarray(mask.astype(np.uint8) * 130).resize(size))

    for level, scale in enumerate(scales, start=1):
        panel = slice_.point(lambda value: value * 0.7)
        draw = ImageDraw.Draw(panel)
        for (dy, dx), paid in scale.items():
            for row, column in np.argwhere(paid > _EVEN):
                heat = min((paid[row, column] - _EVEN) / (2 * _EVEN), 1)
                x, y = (column + 0.5) * cell * zoom, (row + 0.5) * cell * zoom
                colour = tuple((_COLD + heat * (_HOT - _COLD)).astype(int))
                end = (x + dx * cell * zoom * 0.7, y + dy * cell * zoom * 0.7)
                if dx or dy:
                    draw.line([(x, y), end], colour, 1 + round(2 * heat))
                else:
                    draw.circle((x, y), 1 + 2 * heat, colour)
        panels[f"Scale 1/{2**level}: {_LEGEND}"] = panel

    sheet = Image.new("RGB", (len(panels) * size[0], size[1] + 28))
    for i, (caption, panel) in enumerate(panels.items()):
        sheet.paste(panel, (i * size[0], 28))
        ImageDraw.Draw(sheet).text((i * size[0] + 8, 6), caption, "white", ImageFont.load_default(14))
    return sheet
