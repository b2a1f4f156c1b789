"""Filling the report's template. Every value is escaped as it goes in."""

from base64 import b64encode
from collections.abc import Mapping
from io import BytesIO

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image
from plotly.offline import get_plotlyjs

from hepatree.export.colours import COLOURS, SEGMENT_COLOURS
from hepatree.export.mesh import surface
from hepatree.export.overlays import AXIAL, SEGMENT_PALETTE, TUMOUR_PALETTE, Layer, View
from hepatree.geometry import Grid, Volume

_LIVER_MM, _FINE_MM = 3.5, 1.1
_MOST_FACES = 120_000
_SLICES, _SLICE_MM, _PIXELS = 60, 2.5, 400
"""With the faces, these bound the page's size whatever the scan's."""


def render(
    facts: Mapping[str, object], surfaces: Mapping[str, Volume], slices: list[dict[str, object]]
) -> bytes:
    templates = Environment(
        loader=PackageLoader("hepatree.export.report", "."), autoescape=True, undefined=StrictUndefined
    )
    templates.filters["figure"] = lambda value, digits=0: (
        "\u2013" if value is None else f"{value:,.{digits}f}"
    )
    templates.filters["rgb"] = lambda colour: f"rgb{colour}"
    meshes = [_mesh(name, mask) for name, mask in surfaces.items() if mask.data.any()]
    page = templates.get_template("report.html").render(
        **facts, meshes=meshes, slices=slices, plotly=get_plotlyjs(), colours=COLOURS | SEGMENT_COLOURS
    )
    return page.encode()


def draw_slices(
    ct: Volume | None, liver_hu: float, segments: Volume, veins: Volume, tumour: Volume | None
) -> list[dict[str, object]]:
    """Axial pictures from the liver's top to its tip, each as its layers."""
    low, high = segments.trim().grid.bounds_mm
    pixel_mm = ((high - low)[:2].max() + 40) / _PIXELS
    count = min(_SLICES, int((high - low)[2] / _SLICE_MM) + 1)
    slices: list[dict[str, object]] = []
    for height in np.linspace(high[2], low[2], count + 2)[1:-1]:
        view = View(Grid.upright([*low[:2] - 20, height], [*high[:2] + 20, height], pixel_mm), AXIAL)
        grey = view.grey(ct, liver_hu) if ct else np.zeros(view.plane.shape[1::-1])
        layers = {"segments": view.regions(segments, SEGMENT_PALETTE), "veins": view.veins(veins)}
        layers |= {"tumours": view.regions(tumour, TUMOUR_PALETTE)} if tumour else {}
        pictures = {name: _layer_uri(layer) for name, layer in layers.items()}
        scan = _uri(Image.fromarray(grey.astype(np.uint8)), "jpeg", quality=80)
        slices.append({"height": round(float(height), 1), "scan": scan, **pictures})
    return slices


def _mesh(name: str, mask: Volume) -> dict[str, object]:
    spacing_mm = _LIVER_MM if name == "liver" else _FINE_MM
    most = _MOST_FACES if name in ("portal", "hepatic") else _MOST_FACES // 3
    while len((mesh := surface(mask, spacing_mm)).faces) > most:
        spacing_mm *= 1.05 * (len(mesh.faces) / most) ** 0.5
    # Fewer faces than this have fewer corners than 16 bits can count, but for a mask of specks.
    index = "u2" if len(mesh.vertices) < 2**16 else "u4"
    columns = [*((axis, "f4") for axis in mesh.vertices.T), *((corner, index) for corner in mesh.faces.T)]
    arrays = {
        key: {"dtype": dtype, "bdata": b64encode(values.astype(f"<{dtype}").tobytes()).decode()}
        for key, (values, dtype) in zip("xyzijk", columns, strict=True)
    }
    return {"name": name, "color": f"rgb{COLOURS[name]}", **arrays}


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
