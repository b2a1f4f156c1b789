"""The held-out cases side by side: each method's vessels from the front, against the reference."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hepatree.comparison.run import Outcome, mask_path
from hepatree.datasets.sources import Entry
from hepatree.export.overlays import CORONAL, facing
from hepatree.geometry import Grid, Volume, resample_labels
from hepatree.io.masks import read_mask

_PANEL, _BAR, _MOST_CASES = 300, 30, 6
KEY = {"Missed": (70, 150, 255), "Not in the reference": (255, 150, 40), "Found": (235, 235, 235)}
"""In the order of their labels: 1 for the reference plus 2 for the method."""


def draw_cases(outcomes: Sequence[Outcome], entries: Sequence[Entry], folder: Path) -> Image.Image:
    """Cases run evenly from the best mean Dice to the worst. A method shows its first seed."""
    runs = [run for run in outcomes if run is next(each for each in outcomes if each.method == run.method)]
    order = np.argsort([-sum(run.scores.rows[at].scores.dice for run in runs) for at in range(len(entries))])
    shown = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_CASES)).round().astype(int)].tolist()
    sheet = Image.new("RGB", (_PANEL * (len(runs) + 1), _PANEL * len(shown) + _BAR))
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for row, at in enumerate(shown):
        case = entries[at].read()
        assert case.vessels
        scored = (case.labelled or case.liver).data
        low, high = case.liver.trim().grid.bounds_mm
        reach = 0.52 * (high - low).max()
        cube = Grid.upright((low + high) / 2 - reach, (low + high) / 2 + reach, 2 * reach / _PANEL)
        panels = {f"Case {entries[at].name}: reference": case.vessels}
        for run in runs:
            title = f"{run.method}: Dice {100 * run.scores.rows[at].scores.dice:.1f}"
            panels[title] = read_mask(mask_path(folder, run.name, entries[at]), case.ct.grid)
        for column, (title, found) in enumerate(panels.items()):
            labels = found.with_data((case.vessels.data + 2 * found.data) * scored)
            x, y = column * _PANEL, row * _PANEL
            sheet.paste(_from_the_front(labels, cube), (x, y))
            pen.text((x + 8, y + 6), title, "white", font, stroke_width=2, stroke_fill="black")
        pen.text((6, row * _PANEL + _PANEL // 2), "R", "white", font)
    left = 8.0
    for name, colour in KEY.items():
        pen.text((left, sheet.height - _BAR + 6), name, colour, font)
        left += pen.textlength(name, font) + 24
    return sheet


def _from_the_front(labels: Volume, cube: Grid) -> Image.Image:
    """A ray that meets an agreed voxel counts as found, or a thin coat of error would hide it."""
    data = resample_labels(labels.pad(1), cube).data
    seen = data.max(CORONAL, keepdims=True)
    light = (1.3 - (data == seen).argmax(CORONAL, keepdims=True) / _PANEL).clip(0.4, 1)
    colours = np.array([(0, 0, 0), *KEY.values()])[facing(seen, CORONAL)]
    return Image.fromarray((colours * facing(light, CORONAL)[..., None]).astype(np.uint8))
