"""Closed surfaces, as STL in LPS millimetres and as one coloured GLB."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from hepatree.export.colours import COLOURS
from hepatree.geometry import Grid, Volume, share_in

if TYPE_CHECKING:
    from trimesh import Trimesh

SCENE = "anatomy.glb"
FILES = (*(f"{name}.stl" for name in COLOURS), SCENE)

_LIVER_MM, _FINE_MM = 2.0, 0.8
_SMOOTHING_PASSES = 12
_LPS_MM_TO_GLTF = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]) / 1000
"""Metres, with y towards the head and z towards the front."""


def mesh_files(masks: Mapping[str, Volume]) -> dict[str, bytes]:
    """An empty mask gets no file."""
    import trimesh
    from trimesh.visual.material import PBRMaterial

    files, scene = {}, trimesh.Scene()
    for name, mask in masks.items():
        if not mask.data.any():
            continue
        mesh = surface(mask, _LIVER_MM if name == "liver" else _FINE_MM)
        # 3D Slicer reads the coordinate system from the header.
        files[f"{name}.stl"] = (
            f"hepatree {name}. SPACE=LPS".encode().ljust(80) + trimesh.exchange.stl.export_stl(mesh)[80:]
        )
        is_clear = name == "liver"
        material = PBRMaterial(
            name=name,
            baseColorFactor=[*COLOURS[name], 70 if is_clear else 255],
            alphaMode="BLEND" if is_clear else "OPAQUE",
            metallicFactor=0,
            roughnessFactor=0.6,
        )
        visual = trimesh.visual.TextureVisuals(material=material)
        turned = trimesh.Trimesh(mesh.vertices @ _LPS_MM_TO_GLTF.T, mesh.faces, visual=visual, process=False)
        scene.add_geometry(turned, node_name=name, geom_name=name)
    return files | {SCENE: trimesh.exchange.gltf.export_glb(scene, include_normals=True)}


def surface(mask: Volume, spacing_mm: float) -> Trimesh:
    """With outward faces. It is closed also where the mask meets its grid's edge."""
    from skimage.measure import marching_cubes
    from trimesh import Trimesh

    mask = mask.trim()
    low, high = mask.grid.bounds_mm
    margin = spacing_mm + mask.grid.spacing_mm.max()
    share = share_in(mask, Grid.upright(low - margin, high + margin, spacing_mm)).pad(1)
    # A level a little under one half meets no voxel's value exactly, and keeps thin vessels in one piece.
    level = 0.4371 * float(share.data.max())
    corners, faces, _, _ = marching_cubes(share.data.T, level, method="lorensen")
    points = share.grid.index_to_world(corners[:, ::-1])

    # Taubin's smoothing, in which every second pass undoes the first one's shrinking.
    links = sparse.csr_array((np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, axis=1).ravel())))
    degrees = links.sum(axis=1)[:, None]
    for factor in (0.6, -0.63) * _SMOOTHING_PASSES:
        points += factor * (links @ points / degrees - points)
    return Trimesh(points, faces, process=False)
