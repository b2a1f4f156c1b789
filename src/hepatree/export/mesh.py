"""Surfaces, as STL in LPS millimetres and as coloured GLB."""

from collections.abc import Iterator

import numpy as np

from hepatree.anatomy.territories import Anatomy
from hepatree.case import Case
from hepatree.export.mesh_formats import glb, stl
from hepatree.export.surfaces import Mesh, cut_surface, surface
from hepatree.results.analysis import AnalysisResult
from hepatree.structures import STRUCTURES
from hepatree.threads import in_threads

_LIVER_MM, _FINE_MM = 2.0, 0.8  # The grids that the liver and all else are meshed on.


def mesh_files(case: Case, analysis: AnalysisResult | None = None) -> dict[str, bytes]:
    """An empty mask gets no file."""
    masks = {structure.key: mask for structure, mask in case.masks() if structure.has_mesh}
    made = in_threads(lambda key: surface(masks[key], _LIVER_MM if key == "liver" else _FINE_MM), list(masks))
    meshes = dict(zip(masks, made, strict=True))
    if analysis and (outcome := analysis.outcome) and (cut := cut_surface(outcome)):
        meshes["cut"] = cut
    # 3D Slicer reads the coordinates from the header.
    files = {f"{name}.stl": stl(mesh, f"hepatree {name}. SPACE=LPS") for name, mesh in meshes.items()}
    files["anatomy.glb"] = _glb(
        {name: (mesh, "removed" if name == "cut" else name) for name, mesh in meshes.items()}
    )
    if analysis and (named := dict(_named_parts(meshes, analysis.anatomy))):
        files["vessels.glb"] = _glb(named)
    return files


def _glb(parts: dict[str, tuple[Mesh, str]]) -> bytes:
    """Each node's mesh, and the structure whose colour it has."""
    return glb({name: (mesh, _material(name, key)) for name, (mesh, key) in parts.items()})


def _material(name: str, key: str) -> dict[str, object]:
    colour = [value / 255 for value in (*STRUCTURES[key].colour, 70 if key == "liver" else 255)]
    return {
        "pbrMetallicRoughness": {"baseColorFactor": colour, "metallicFactor": 0, "roughnessFactor": 0.6},
        "alphaMode": "BLEND" if key == "liver" else "OPAQUE",
        "doubleSided": name == "cut",
    }


def _named_parts(meshes: dict[str, Mesh], anatomy: Anatomy) -> Iterator[tuple[str, tuple[Mesh, str]]]:
    """Each named vessel with its nameless twigs. What hangs on none goes by its vein's key."""
    tree, names = anatomy.tree, anatomy.naming.names.tolist()
    for branch, parent in enumerate(tree.parents.tolist()):
        names[branch] = names[branch] or (names[parent] if parent >= 0 else "")
    for key in ("portal", "hepatic") if any(names) else ():
        if key in meshes and (vein := STRUCTURES[key].label) in tree.veins:
            mesh = meshes[key]
            owners = np.array(names)[tree.owners(vein, mesh.vertices)][mesh.faces[:, 0]]
            owners[(owners == "IVC") & ("cava" in meshes)] = ""
            for name in np.unique(owners).tolist():
                yield name or key, (mesh.with_faces(owners == name), key)
    if "cava" in meshes and any(names):
        yield "IVC", (meshes["cava"], "cava")
