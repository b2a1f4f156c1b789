"""The report: the viewer with all that it would ask a server for, in one file."""

from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import numpy as np
from PIL import Image

from hepatree.case import Case
from hepatree.export.page.arrays import Json, pack_runs
from hepatree.export.page.pages import Pages, case_title, standard_operations
from hepatree.export.page.scene import describe_plan, describe_scene
from hepatree.export.page.slices import Slices
from hepatree.geometry import Grid, Volume, resample
from hepatree.results.analysis import AnalysisResult

_AROUND_MM = 20.0  # The slices reach so far past the liver, so that a reader sees what the mask left out.
_MOST_VOXELS, _MOST_BYTES = 16e6, 4.2e6  # Of the scan's pictures. With the rest, the file stays under 12 MB.
_QUALITIES = (85, 72, 55, 35, 15)
_SHEET_ROWS = 8192  # Browsers decode no taller picture everywhere.
_LEVELS, _HU = (0, 15, 240, 255), (-1000, -140, 310, 1500)  # Soft tissue and veins get steps of 2 HU.


def report_files(case: Case, analysis: AnalysisResult) -> dict[str, bytes]:
    slices, outcome = Slices(analysis.anatomy), analysis.outcome
    grid = _slices_grid(slices.ct.grid, case["liver"].trim().grid)
    with ThreadPoolExecutor(1) as pool:
        sheets = pool.submit(_sheets, slices.ct, grid) if case.scan else None
        content: Json = {
            "scene": describe_scene(analysis, grid),
            "plan": outcome and describe_plan(outcome),
            "things": pack_runs(slices.things(grid)),
            "regions": pack_runs(slices.regions(grid, outcome)),
            "hu": np.interp(range(256), _LEVELS, _HU).round().tolist(),
            "sheets": sheets.result() if sheets else [],
        }
    page = Pages().page(
        "report.html",
        "report.js",
        analysis,
        title=case_title(analysis),
        content=content,
        operations=standard_operations(analysis),
    )
    return {"report.html": page.encode(errors="replace")}


def _slices_grid(scan: Grid, liver: Grid) -> Grid:
    """The scan's own voxels round the liver, or larger ones along its finest axes."""
    box = scan.crop(scan.grow(scan.box_covering(liver), _AROUND_MM))
    steps = np.ones(3)
    while np.prod(box.shape / steps) > _MOST_VOXELS:
        steps = np.maximum(1.02 * (steps * box.spacing_mm).min() / box.spacing_mm, steps)
    scale = np.diag([*steps, 1.0])
    scale[:3, 3] = (steps - 1) / 2
    return Grid(tuple(np.maximum(box.shape // steps, 1)), box.affine @ scale)


def _sheets(ct: Volume, grid: Grid) -> list[str]:
    """JPEG pictures that each hold many axial slices, one below the other."""
    hu = resample(ct, grid, clip=(_HU[0], _HU[-1])).data.T.reshape(-1, grid.shape[0])
    levels = np.interp(range(_HU[0], _HU[-1] + 1), _HU, _LEVELS).round().astype(np.uint8)
    rows = levels.take((hu - (_HU[0] - 0.5)).astype(np.int16), mode="clip")
    pictures = [
        Image.fromarray(rows[start : start + _SHEET_ROWS]) for start in range(0, len(rows), _SHEET_ROWS)
    ]
    for quality in _QUALITIES:
        sheets = [BytesIO() for _ in pictures]
        for picture, sheet in zip(pictures, sheets, strict=True):
            picture.save(sheet, "jpeg", quality=quality, optimize=True)
        if sum(sheet.tell() for sheet in sheets) <= _MOST_BYTES:
            break
    return [b64encode(sheet.getvalue()).decode() for sheet in sheets]
