"""The surface of a mask, and that of a cut."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from skimage.measure import marching_cubes

from hepatree.anatomy.resection import Outcome
from hepatree.geometry import HALF, Grid, Volume, sample, share_in

_LEVEL = 0.4371
"""A little under one half meets no voxel's value exactly, and keeps thin vessels in one piece."""
_TAUBIN = (0.6, -0.63) * 12
"""Each pass's pull towards the neighbours. Every second one undoes the first one's shrinking."""


class Mesh(NamedTuple):
    """Triangles in LPS millimetres."""

    vertices: np.ndarray
    faces: np.ndarray

    @classmethod
    def at_level(cls, field: Volume, level: float, method: str = "lorensen") -> Mesh:
        near = level < field.data.T  # Cells with no corner above the level are passed over.
        for along in (np.moveaxis(near, axis, 0) for axis in range(3)):
            along[1:] |= along[:-1]
        corners, faces, _, _ = marching_cubes(field.data.T, level, method=method, mask=near)
        return cls(field.grid.index_to_world(corners[:, ::-1]), faces)

    def with_faces(self, chosen: np.ndarray) -> Mesh:
        corners, faces = np.unique(self.faces[chosen], return_inverse=True)
        return Mesh(self.vertices[corners], faces.reshape(-1, 3))


def cut_surface(outcome: Outcome) -> Mesh | None:
    """Where the parenchyma is divided: an open surface. None if all of the liver stays, or all goes."""
    side = outcome.side
    if not side.data.min() < HALF < side.data.max():
        return None
    mesh = Mesh.at_level(side.pad(1).with_data(np.pad(side.data, 1, "edge")), HALF, "lewiner")
    inside = sample(outcome.anatomy.parenchyma.lattice.pad(1), mesh.vertices[mesh.faces].mean(axis=1)) > HALF
    return mesh.with_faces(inside) if inside.any() else None


def surface(mask: Volume, spacing_mm: float) -> Mesh:
    """With outward faces. It is closed also where the mask meets its grid's edge."""
    mask = mask.trim()
    low, high = mask.grid.bounds_mm
    margin = 2 * spacing_mm + mask.grid.spacing_mm.max()
    share = share_in(mask, Grid.upright(low - margin, high + margin, spacing_mm))
    vertices, faces = Mesh.at_level(share, _LEVEL * float(share.data.max()))
    starts, ends = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    means = sparse.csr_array((1 / np.bincount(starts)[starts], (starts, ends)), (len(vertices),) * 2)
    for pull in _TAUBIN:
        vertices += pull * (means @ vertices - vertices)
    return Mesh(vertices, faces)
