"""Measures taken along a mask's skeleton."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from hepatree.geometry import Volume

BRANCH_SHARE = 0.8
"""A branch is detected when this much of its centreline is."""


@dataclass(frozen=True)
class Skeleton:
    voxels: np.ndarray
    links: sparse.csr_array
    """The millimetres between voxels that touch, each pair once."""

    @classmethod
    def of(cls, mask: Volume) -> Skeleton:
        """By three-dimensional thinning on the voxel grid."""
        voxels = np.argwhere(skeletonize(np.ascontiguousarray(mask.data)))
        first, second = KDTree(voxels).query_pairs(1, p=np.inf, output_type="ndarray").T
        points = mask.grid.index_to_world(voxels)
        lengths = np.linalg.norm(points[first] - points[second], axis=1)
        return cls(voxels, sparse.csr_array((lengths, (first, second)), shape=(len(voxels), len(voxels))))

    def inside(self, mask: np.ndarray) -> np.ndarray:
        return mask[tuple(self.voxels.T)]

    def length_share_in(self, mask: np.ndarray) -> float | None:
        """A spanning tree gives the length, so that the triangles at forks count once."""
        if not self.links.nnz:
            return None
        links = sparse.coo_array(csgraph.minimum_spanning_tree(sparse.csr_matrix(self.links)))
        inside = self.inside(mask).astype(float)
        return float(np.average((inside[links.row] + inside[links.col]) / 2, weights=links.data))

    def branch_share_in(self, mask: np.ndarray) -> float | None:
        """A branch is a run of two or more voxels between forks and ends."""
        touching = (self.links + self.links.T) > 0
        runs = np.flatnonzero(touching.sum(axis=1) <= 2)
        _, branch = csgraph.connected_components(touching[runs][:, runs], directed=False)
        sizes = np.bincount(branch)
        if not (sizes >= 2).any():
            return None
        covered = np.bincount(branch, self.inside(mask)[runs]) / sizes
        return float(np.mean(covered[sizes >= 2] >= BRANCH_SHARE))
