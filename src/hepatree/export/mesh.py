"""Surfaces, as STL in LPS millimetres and as coloured GLB."""

from collections.abc import Iterator

import numpy as np
import trimesh
from skimage.measure import marching_cubes
from trimesh.visual.material import PBRMaterial

from hepatree.anatomy.resection import Outcome
from hepatree.anatomy.territories import Anatomy
from hepatree.case import Case
from hepatree.geometry import HALF, Grid, Volume, sample, share_in
from hepatree.results.analysis import AnalysisResult
from hepatree.structures import STRUCTURES

_LIVER_MM, _FINE_MM = 2.0, 0.8  # The grids that the liver and all else are meshed on.
_LEVEL = (
    0.4371  # A little under one half meets no voxel's value exactly, and keeps thin vessels in one piece.
)
_TAUBIN = {"lamb": 0.6, "nu": 0.63, "iterations": 24}  # Every second pass undoes the first one's shrinking.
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
        files[f"{name}.stl"] = header + trimesh.exchange.stl.export_stl(mesh)[80:]
    files["anatomy.glb"] = _glb(
        {name: (mesh, "removed" if name == "cut" else name) for name, mesh in meshes.items()}
    )
    if analysis and (named := dict(_named_parts(meshes, analysis.anatomy))):
        files["vessels.glb"] = _glb(named)
    return files


def _glb(parts: dict[str, tuple[trimesh.Trimesh, str]]) -> bytes:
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


def _named_parts(
    meshes: dict[str, trimesh.Trimesh], anatomy: Anatomy
) -> Iterator[tuple[str, tuple[trimesh.Trimesh, str]]]:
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
                yield name or key, (_with_faces(mesh, owners == name), key)
    if "cava" in meshes and any(names):
        yield "IVC", (meshes["cava"], "cava")


def _with_faces(mesh: trimesh.Trimesh, chosen: np.ndarray) -> trimesh.Trimesh:
    corners, faces = np.unique(mesh.faces[chosen], return_inverse=True)
    return trimesh.Trimesh(mesh.vertices[corners], faces.reshape(-1, 3), process=False)


def cut_surface(outcome: Outcome) -> trimesh.Trimesh | None:
    """Where the parenchyma is divided: an open surface. None if all of the liver stays, or all goes."""
    side = outcome.side
    if not side.data.min() < HALF < side.data.max():
        return None
    corners, faces, _, _ = marching_cubes(np.pad(side.data, 1, "edge").T, HALF)
    mesh = trimesh.Trimesh(side.grid.index_to_world(corners[:, ::-1] - 1), faces, process=False)
    inside = sample(outcome.anatomy.parenchyma.lattice.pad(1), mesh.triangles_center) > HALF
    return _with_faces(mesh, inside) if inside.any() else None


def surface(mask: Volume, spacing_mm: float) -> trimesh.Trimesh:
    """With outward faces. It is closed also where the mask meets its grid's edge."""
    mask = mask.trim()
    low, high = mask.grid.bounds_mm
    margin = spacing_mm + mask.grid.spacing_mm.max()
    share = share_in(mask, Grid.upright(low - margin, high + margin, spacing_mm)).pad(1)
    corners, faces, _, _ = marching_cubes(share.data.T, _LEVEL * float(share.data.max()), method="lorensen")
    mesh = trimesh.Trimesh(share.grid.index_to_world(corners[:, ::-1]), faces, process=False)
    laplacian = trimesh.smoothing.laplacian_calculation(mesh).tocsr()  # Far quicker to multiply by.
    return trimesh.smoothing.filter_taubin(mesh, laplacian_operator=laplacian, **_TAUBIN)
