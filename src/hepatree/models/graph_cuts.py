"""Graph cuts on intensity and vesselness: an approximation of Sangsefidi et al.'s baseline."""

import numpy as np
import torch
from scipy import ndimage, sparse
from scipy.sparse import csgraph
from torch import Generator, Tensor

from hepatree.models.architectures import GraphCutsConfig
from hepatree.models.vesselness import Vesselness

_SURE_TUBE = 0.4
"""Voxels of more vesselness show how bright the vessels are."""
_DENOISING_VOXELS = 0.7
_UNITS = 100
"""SciPy's capacities are whole numbers."""


def minimum_cut(evidence: np.ndarray, borders: list[np.ndarray]) -> np.ndarray:
    """The smallest mask whose evidence, less the cost of its border, is greatest.

    `borders` holds, for each axis, the cost of parting each voxel from the next along it.
    """
    gains, costs = np.rint(_UNITS * evidence).astype(np.int32), [np.rint(_UNITS * each) for each in borders]
    sides = [[(slice(None),) * axis + (part,) for part in np.s_[:-1, 1:]] for axis in range(evidence.ndim)]
    # A voxel that would not join even if all its open neighbours did is settled, and most are.
    is_open = np.ones(evidence.shape, bool)
    for _ in range(3):
        most = gains.astype(np.float32)
        for cost, (first, second) in zip(costs, sides, strict=True):
            most[first] += np.where(is_open[second], cost, -cost)
            most[second] += np.where(is_open[first], cost, -cost)
        is_open &= most > 0
    count = np.count_nonzero(is_open)
    nodes, source, sink = np.cumsum(is_open).reshape(is_open.shape) - 1, count, count + 1
    edges = []
    for cost, pair in zip(costs, sides, strict=True):
        for own, other in (pair, pair[::-1]):
            gains[own] -= (cost * ~is_open[other]).astype(np.int32)
            both = is_open[own] & is_open[other]
            edges.append((nodes[own][both], nodes[other][both], cost[both]))
    left, numbers = gains[is_open], np.arange(count)
    edges.append((np.where(left > 0, source, numbers), np.where(left > 0, numbers, sink), np.abs(left)))
    starts, ends, capacities = map(np.concatenate, zip(*edges, strict=True))
    graph = sparse.csr_array((capacities.astype(np.int32), (starts, ends)), (count + 2, count + 2))
    room = graph - csgraph.maximum_flow(graph, source, sink).flow
    reached = csgraph.breadth_first_order(room > 0, source, return_predecessors=False)
    is_open[is_open] = np.isin(numbers, reached)
    return is_open


class GraphCuts(Vesselness):
    config: GraphCutsConfig

    def probabilities(self, image: Tensor, generator: Generator | None = None) -> list[Tensor]:
        tubes = super().probabilities(image)[0]
        masks = [self._cut(*pair) for pair in zip(image[:, 0].numpy(), tubes[:, 0].numpy(), strict=True)]
        return [torch.from_numpy(np.stack(masks)[:, None]).float()]

    def _cut(self, image: np.ndarray, tubes: np.ndarray) -> np.ndarray:
        """The parenchyma is zero in `image`."""
        image = ndimage.gaussian_filter(image, _DENOISING_VOXELS)
        if not (is_sure := tubes > _SURE_TUBE).any() or (vessel := np.median(image[is_sure])) <= 0:
            return np.zeros_like(is_sure)
        # The log-likelihood ratio of two Gaussians is linear. The cap keeps bright organs out.
        evidence = (2 * image / vessel - 1.5).clip(-1.5, 0.1) + self.config.tube_weight * tubes
        steps = (np.diff(image, axis=axis) / vessel for axis in range(image.ndim))
        return minimum_cut(evidence, [self.config.smoothness * np.exp(-8 * step**2) for step in steps])
