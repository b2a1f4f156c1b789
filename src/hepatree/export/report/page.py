"""Filling the report's template. Every value is escaped as it goes in."""

from base64 import b64encode
from collections import Counter
from io import BytesIO

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image
from plotly.offline import get_plotlyjs
from trimesh import Trimesh

from hepatree.anatomy.operations import OPERATIONS
from hepatree.anatomy.plan import Plan
from hepatree.anatomy.resection import resect
from hepatree.case import Case
from hepatree.export.mesh import cut_surface, surface
from hepatree.export.overlays import AXIAL, Layer, View
from hepatree.geometry import Grid, Volume
from hepatree.inference.prepare import liver_median_hu
from hepatree.results.analysis import AnalysisResult
from hepatree.results.tree import Branch
from hepatree.structures import STRUCTURES, Structure

_LIVER_MM, _FINE_MM, _MOST_FACES = 3.5, 1.1, 120_000  # These bound the page's size, whatever the scan's.
_SLICES, _SLICE_MM, _PIXELS = 60, 2.5, 400  # So do these.
_MAIN_SHARE = 0.07  # Of the liver. A main branch serves about a segment or more.


def report_files(case: Case, analysis: AnalysisResult) -> dict[str, bytes]:
    templates = Environment(
        loader=PackageLoader("hepatree.export.report", "."), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["figure"] = lambda value, digits=0: (
        "\u2013" if value is None else f"{value:,.{digits}f}"
    )
    operations = OPERATIONS if case.get("segments") else {}
    page = templates.get_template("report.html").render(
        **vars(analysis),
        operations={
            name: resect(analysis.anatomy, Plan.of(segments=name), analysis.measures.body)
            for name in operations
        },
        findings=analysis.findings,
        main_branches=_main_branches(analysis.graph.branches, analysis.measures.liver_ml),
        meshes=_meshes(case, analysis),
        slices=_slices(case),
        plotly=get_plotlyjs(),
        structures=STRUCTURES,
    )
    return {"report.html": page.encode()}


def _main_branches(branches: list[Branch], liver_ml: float) -> list[Branch]:
    """The roots, and the branches at forks where two or more each serve a good part of the liver."""
    large = [branch for branch in branches if (branch.territory_ml or 0) >= _MAIN_SHARE * liver_ml]
    siblings = Counter(branch.parent for branch in large)
    return [branch for branch in large if branch.parent is None or siblings[branch.parent] > 1]


def _slices(case: Case) -> list[dict[str, object]]:
    """Axial pictures from the liver's top to its tip, each as its layers."""
    low, high = case["liver"].trim().grid.bounds_mm
    liver_hu = liver_median_hu(case.ct, case["liver"]) if case.scan else 0
    pixel_mm = ((high - low)[:2].max() + 40) / _PIXELS
    count = min(_SLICES, int((high - low)[2] / _SLICE_MM) + 1)
    slices: list[dict[str, object]] = []
    for height in np.linspace(high[2], low[2], count + 2)[1:-1]:
        view = View(Grid.upright([*low[:2] - 20, height], [*high[:2] + 20, height], pixel_mm), AXIAL)
        grey = view.grey(case.ct, liver_hu) if case.scan else np.zeros(view.plane.shape[1::-1])
        pictures = {
            name: _layer_uri(layer)
            for name, layer in view.layers(case, "segments", *filter(case.get, ["resection"])).items()
        }
        scan = _uri(Image.fromarray(grey.astype(np.uint8)), "jpeg", quality=80)
        slices.append({"height": round(float(height), 1), "scan": scan, **pictures})
    return slices


def _meshes(case: Case, analysis: AnalysisResult) -> list[dict[str, object]]:
    meshes = [_trace(s.key, _bounded(s.key, mask), s) for s, mask in case.masks() if s.has_mesh]
    cut = (outcome := analysis.outcome) and cut_surface(outcome)
    return [*meshes, _trace("cut", cut, STRUCTURES["removed"])] if cut else meshes


def _bounded(name: str, mask: Volume) -> Trimesh:
    spacing_mm = _LIVER_MM if name == "liver" else _FINE_MM
    most = _MOST_FACES if name in ("portal", "hepatic") else _MOST_FACES // 3
    while len((mesh := surface(mask, spacing_mm)).faces) > most:
        spacing_mm *= 1.05 * (len(mesh.faces) / most) ** 0.5
    return mesh


def _trace(name: str, mesh: Trimesh, structure: Structure) -> dict[str, object]:
    # Fewer faces than this have fewer corners than 16 bits can count, but for a mask of specks.
    index = "u2" if len(mesh.vertices) < 2**16 else "u4"
    columns = [*((axis, "f4") for axis in mesh.vertices.T), *((corner, index) for corner in mesh.faces.T)]
    arrays = {
        key: {"dtype": dtype, "bdata": b64encode(values.astype(f"<{dtype}").tobytes()).decode()}
        for key, (values, dtype) in zip("xyzijk", columns, strict=True)
    }
    return {"name": name, "color": f"rgb{structure.colour}", **arrays}


def _layer_uri(layer: Layer) -> str:
    """A palette holds each colour twice: faint for the inside, and strong for the outline."""
    is_edge = layer.opacity > 0.5
    picture = Image.fromarray((2 * layer.labels + is_edge).astype(np.uint8))
    opacities = [layer.opacity[where].max(initial=0) for where in (~is_edge, is_edge)]
    picture.putpalette(layer.colours.repeat(2, axis=0).ravel().tolist())
    alphas = bytes([0, 0, *[round(255 * opacity) for opacity in opacities] * (len(layer.colours) - 1)])
    return _uri(picture, "png", transparency=alphas, compress_level=3)


def _uri(picture: Image.Image, kind: str, **options: object) -> str:
    picture.save(content := BytesIO(), kind, **options)
    return f"data:image/{kind};base64,{b64encode(content.getvalue()).decode()}"
