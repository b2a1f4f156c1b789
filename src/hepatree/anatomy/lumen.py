"""A vessel mask as a graph of touching voxels. Its cost follows the vessels, not the box round them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from hepatree.geometry import Volume, sample

_NODE_MM = 1.25  # Finer voxels are pooled into nodes of up to this size, which still resolve a twig.
_LEAST_ROOM_MM = 0.3  # Added to every radius, so that no step's cost is infinite.
_FORWARD = [step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)]


@dataclass(frozen=True)
class Lumen:
    mask: Volume
    """Trimmed, and with its axes in the order L, P, S, so that nothing depends on how it was stored."""
    voxels: np.ndarray
    node_of_voxel: np.ndarray
    points_mm: np.ndarray
    radii_mm: np.ndarray
    """From each node to the nearest wall."""
    pairs: np.ndarray
    """The nodes that touch, each pair once."""
    depths_mm: np.ndarray
    """How far each node lies inside the liver, or zeros where that is unknown."""

    @classmethod
    def of(cls, mask: Volume, depth: Volume | None = None) -> Lumen:
        """The mask must not be empty."""
        mask = mask.trim().in_lps_order()
        mask = mask.with_data(mask.data != 0).pad(1)
        grid, voxels = mask.grid, mask.indices()
        cells = voxels // np.maximum(_NODE_MM / grid.spacing_mm + 1e-3, 1).astype(int) + 1
        shape = cells.max(axis=0) + 2
        strides = np.array([1, shape[0], shape[0] * shape[1]])
        keys, node_of_voxel, counts = np.unique(cells @ strides, return_inverse=True, return_counts=True)
        centres = np.stack([np.bincount(node_of_voxel, axis) for axis in voxels.T], axis=1) / counts[:, None]

        pairs = []
        for step in _FORWARD:
            other = np.searchsorted(keys, keys + step @ strides).clip(max=len(keys) - 1)
            touching = np.flatnonzero(keys[other] == keys + step @ strides)
            pairs.append(np.stack([touching, other[touching]], axis=1))
        # Rounding keeps the last bits of an affine from settling ties.
        points, wall = grid.index_to_world(centres).round(4), wall_points(mask, voxels).round(4)
        radii = KDTree(wall, balanced_tree=False, compact_nodes=False).query(points, workers=-1)[0]
        depths = sample(depth, points).round(2) if depth else np.zeros(len(points))
        return cls(mask, voxels, node_of_voxel, points, radii.round(3), np.vstack(pairs), depths)

    @cached_property
    def volumes_mm3(self) -> np.ndarray:
        return np.bincount(self.node_of_voxel) * self.mask.grid.voxel_mm3

    @cached_property
    def room_mm(self) -> np.ndarray:
        """A smoother radius. Across a flat vessel many nodes are as near the wall, but one is the middle."""
        around = np.bincount(
            self.pairs.ravel(), self.radii_mm[self.pairs[:, ::-1]].ravel(), len(self.radii_mm)
        )
        return (self.radii_mm + around / (2 * len(_FORWARD))) / 2 + _LEAST_ROOM_MM

    @cached_property
    def search(self) -> KDTree:
        return KDTree(self.points_mm)

    def lengths_mm(self, pairs: np.ndarray) -> np.ndarray:
        first, second = pairs.T
        return np.sqrt(np.sum([(axis[first] - axis[second]) ** 2 for axis in self.points_mm.T], axis=0))

    def matrix(self, pairs: np.ndarray, weights: np.ndarray) -> sparse.csr_matrix:
        return sparse.csr_matrix((weights, pairs.T), shape=(len(self.points_mm),) * 2)

    def pieces(self, pairs: np.ndarray) -> np.ndarray:
        """For each node, the number of the piece that `pairs` joins it to."""
        return csgraph.connected_components(self.matrix(pairs, np.ones(len(pairs))), directed=False)[1]

    def within(self, nodes: ArrayLike, reach_mm: ArrayLike) -> np.ndarray:
        """The nodes that near to any of these, some more than once."""
        points = self.points_mm[np.asarray(nodes)]
        return np.concatenate(self.search.query_ball_point(points, reach_mm, return_sorted=False))

    def paint(self, labels: np.ndarray, like: Volume) -> Volume:
        """A label for each node, on the grid of the mask that this came from."""
        data = np.zeros(like.grid.shape, np.uint8, order="F")
        voxels = like.grid.world_to_index(self.mask.grid.index_to_world(self.voxels)).round().astype(int)
        data[tuple(voxels.T)] = labels[self.node_of_voxel]
        return like.with_data(data)


def wall_points(mask: Volume, voxels: np.ndarray) -> np.ndarray:
    """The centres of the outer faces of a padded, boolean mask's `voxels`."""
    steps = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    faces = [voxels[~mask.data[tuple((voxels + step).T)]] + step / 2 for step in steps]
    return mask.grid.index_to_world(np.vstack(faces))


def groups(labels: np.ndarray) -> list[np.ndarray]:
    """The indices that carry each label from 0 up."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
