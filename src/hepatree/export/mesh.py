"""Surfaces, as STL in LPS millimetres and as coloured GLB."""

from collections.abc import Iterator

import numpy as np
import trimesh
from trimesh.visual.material import PBRMaterial

from hepatree.anatomy.territories import Anatomy
from hepatree.case import Case
from hepatree.export.surfaces import Mesh, cut_surface, surface
from hepatree.results.analysis import AnalysisResult
from hepatree.structures import STRUCTURES

_LIVER_MM, _FINE_MM = 2.0, 0.8  # The grids that the liver and all else are meshed on.
_LPS_MM_TO_GLTF = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]) / 1000  # Metres; y is up, and z is the front.


def mesh_files(case: Case, analysis: AnalysisResult | None = None) -> dict[str, bytes]:
    """An empty mask gets no file."""
    meshes = {
        structure.key: surface(mask, _LIVER_MM if structure.key == "liver" else _FINE_MM)
        for structure, mask in case.masks()
        if structure.has_mesh
    }
    if analysis and (outcome := analysis.outcome) and (cut := cut_surface(outcome)):
        meshes["cut"] = cut
    files = {}
    for name, mesh in meshes.items():
        header = f"hepatree {name}. SPACE=LPS".encode().ljust(80)  # 3D Slicer reads the coordinates from it.
        files[f"{name}.stl"] = (
            header + trimesh.exchange.stl.export_stl(trimesh.Trimesh(*mesh, process=False))[80:]
        )
    files["anatomy.glb"] = _glb(
        {name: (mesh, "removed" if name == "cut" else name) for name, mesh in meshes.items()}
    )
    if analysis and (named := dict(_named_parts(meshes, analysis.anatomy))):
        files["vessels.glb"] = _glb(named)
    return files


def _glb(parts: dict[str, tuple[Mesh, str]]) -> bytes:
    """Each node's mesh, and the structure whose colour it has."""
    scene = trimesh.Scene()
    for name, (mesh, key) in parts.items():
        material = PBRMaterial(
            name=name,
            baseColorFactor=[*STRUCTURES[key].colour, 70 if key == "liver" else 255],
            alphaMode="BLEND" if key == "liver" else "OPAQUE",
            doubleSided=name == "cut",
            metallicFactor=0,
            roughnessFactor=0.6,
        )
        visual = trimesh.visual.TextureVisuals(material=material)
        turned = trimesh.Trimesh(mesh.vertices @ _LPS_MM_TO_GLTF.T, mesh.faces, visual=visual, process=False)
        scene.add_geometry(turned, node_name=name, geom_name=name)
    return trimesh.exchange.gltf.export_glb(scene, include_normals=True)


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
