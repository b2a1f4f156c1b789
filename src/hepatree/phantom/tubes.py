"""Drawing trees into voxels."""

from collections.abc import Iterable

import numpy as np

from hepatree.geometry import Grid
from hepatree.phantom.tree import Tree

_EDGE_MM = 0.6
_CHUNK_VOXELS = 500_000


def tube_depth(trees: Iterable[Tree], grid: Grid) -> np.ndarray:
    """Millimetres inside the trees' wall at each voxel of an upright grid; negative outside.

    It is exact inside and for 0.6 mm outside. Each link is a cone with rounded ends.
    """
    depth = np.full(grid.shape[::-1], -9, np.float32)
    spacing = grid.spacing_mm.astype(np.float32)
    for tree in trees:
        above = tree.parents[1:]
        points = (tree.points_mm - grid.affine[:3, 3]).astype(np.float32)
        starts, chords = points[above], points[1:] - points[above]
        ends_radii = tree.radii_mm[1:].astype(np.float32)
        # A twig starts inside its trunk at about its own calibre, not at the trunk's.
        starts_radii = np.minimum(tree.radii_mm[above].astype(np.float32), 1.3 * ends_radii)
        reach = starts_radii[:, None] + _EDGE_MM
        corners = np.ceil((np.minimum(starts, points[1:]) - reach) / spacing).astype(int)
        sides = np.ceil((np.abs(chords).max(axis=1, initial=0) + 2 * reach[:, 0]) / spacing.min()).astype(int)
        for side in np.unique(sides):
            counts = np.ceil(side * spacing.min() / spacing).astype(int)
            group = np.flatnonzero(sides == side)
            for links in np.array_split(group, len(group) * counts.prod() // _CHUNK_VOXELS + 1):
                at = [
                    corners[links, i, None, None, None] + o
                    for i, o in enumerate(np.indices(counts, sparse=True))
                ]
                chord = chords[links].T[..., None, None, None]
                offsets = [
                    (at[i] * spacing[i] - starts[links, i, None, None, None]).astype(np.float32)
                    for i in range(3)
                ]
                along = sum(o * c for o, c in zip(offsets, chord, strict=True)) / (
                    (chord**2).sum(axis=0) + 1e-9
                )
                t = np.clip(along, 0, 1)
                distance = np.sqrt(sum((o - t * c) ** 2 for o, c in zip(offsets, chord, strict=True)))
                first, last = (radii[links, None, None, None] for radii in (starts_radii, ends_radii))
                inside = first + t * (last - first) - distance
                near = inside > -_EDGE_MM
                for index, size in zip(at, grid.shape, strict=True):
                    near &= (index >= 0) & (index < size)
                flat = (at[2] * grid.shape[1] + at[1]) * grid.shape[0] + at[0]
                np.maximum.at(depth.reshape(-1), flat[near], inside[near])
    return depth.T
