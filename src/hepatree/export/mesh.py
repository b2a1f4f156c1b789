"""Closed surfaces, as STL in LPS millimetres and as one coloured GLB."""

import numpy as np
import trimesh
from skimage.measure import marching_cubes
from trimesh.visual.material import PBRMaterial

from hepatree.case import Case
from hepatree.geometry import Grid, Volume, share_in
from hepatree.results.analysis import AnalysisResult

_LIVER_MM, _FINE_MM = 2.0, 0.8  # The grids that the liver and all else are meshed on.
_LEVEL = (
    0.4371  # A little under one half meets no voxel's value exactly, and keeps thin vessels in one piece.
)
_TAUBIN = {"lamb": 0.6, "nu": 0.63, "iterations": 24}  # Every second pass undoes the first one's shrinking.
_LPS_MM_TO_GLTF = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]) / 1000  # Metres; y is up, and z is the front.


def mesh_files(case: Case, analysis: AnalysisResult | None = None) -> dict[str, bytes]:
    """An empty mask gets no file."""
    files, scene = {}, trimesh.Scene()
    for structure, mask in case.masks():
        if not structure.has_mesh:
            continue
        name, is_clear = structure.key, structure.key == "liver"
        mesh = surface(mask, _LIVER_MM if is_clear else _FINE_MM)
        header = f"hepatree {name}. SPACE=LPS".encode().ljust(80)  # 3D Slicer reads the coordinates from it.
        files[f"{name}.stl"] = header + trimesh.exchange.stl.export_stl(mesh)[80:]
        material = PBRMaterial(
            name=name,
            baseColorFactor=[*structure.colour, 70 if is_clear else 255],
            alphaMode="BLEND" if is_clear else "OPAQUE",
            metallicFactor=0,
            roughnessFactor=0.6,
        )
        visual = trimesh.visual.TextureVisuals(material=material)
        turned = trimesh.Trimesh(mesh.vertices @ _LPS_MM_TO_GLTF.T, mesh.faces, visual=visual, process=False)
        scene.add_geometry(turned, node_name=name, geom_name=name)
    return files | {"anatomy.glb": trimesh.exchange.gltf.export_glb(scene, include_normals=True)}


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
