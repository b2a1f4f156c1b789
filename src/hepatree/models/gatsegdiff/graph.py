"""The graph of a block of slices: one node for each cell, with edges only between cells that share a face.

Every such graph is part of one lattice, so it is held as masks over the lattice and needs no graph library.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

OFFSETS = ((0, 0, 0), (-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1))
"""From a node to itself and to its neighbours, in slices, rows and columns."""


class Graph(NamedTuple):
    """Nodes are indexed (batch, slice, row, column)."""

    positions: Tensor
    """Each node's x and y in pixels, on a last axis."""
    edges: Tensor
    """Whether a node hears each of `OFFSETS`, on a first axis."""


def neighbours(nodes: Tensor) -> Tensor:
    """For (N, S, H, W, C) values, those at each of `OFFSETS` on a new first axis; zero past the border."""
    _, s, h, w, _ = nodes.shape
    padded = functional.pad(nodes, (0, 0, 1, 1, 1, 1, 1, 1))
    return torch.stack(
        [padded[:, 1 + i : 1 + i + s, 1 + j : 1 + j + h, 1 + k : 1 + k + w] for i, j, k in OFFSETS]
    )


def lattice(block: Tensor, cell: int, edges: bool = True) -> Graph:
    """Nodes at the centres of the cells of an (N, S, H, W) block, with every edge or with none."""
    n, s, h, w = block.shape
    y, x = (torch.arange(0, side, cell, device=block.device) + (cell - 1) / 2 for side in (h, w))
    positions = torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1).expand(n, s, -1, -1, -1)
    present = neighbours(torch.ones_like(positions[:1, ..., :1], dtype=torch.bool))[..., 0]
    if not edges:
        present[1:] = False
    return Graph(positions, present)


def estimated_graph(whole: Graph, is_vessel: Tensor) -> Graph:
    """The part of a lattice that joins the nodes which are taken for vessel."""
    edges = whole.edges & is_vessel & neighbours(is_vessel[..., None])[..., 0]
    edges[0] = True
    return Graph(whole.positions, edges)


def vessel_cells(vessel: Tensor, cell: int) -> Tensor:
    """The nodes' targets: 1 where a cell holds any vessel."""
    return functional.max_pool2d(vessel.float(), cell)


def label_graph(vessel: Tensor, cell: int) -> Graph:
    """The training graph of an (N, S, H, W) boolean label (section III-C of the paper).

    The authors join cells whose travel time by fast marching is below 1.2, which are the vessel cells that
    share a face. An edge stays only if the voxel midway between its nodes is vessel.
    """
    n, s = vessel.shape[:2]
    batch, plane, y, x = (torch.arange(side, device=vessel.device) for side in vessel.shape)
    count, sum_x, sum_y = (
        functional.avg_pool2d((vessel * factor).float(), cell, divisor_override=1)
        for factor in (1, x, y[:, None])
    )
    filled = count[..., None] > 0
    centroids = torch.stack([sum_x, sum_y], dim=-1) / count[..., None].clamp(min=1)
    positions = torch.where(filled, centroids, lattice(vessel, cell).positions)

    points = torch.cat([positions, plane.view(s, 1, 1, 1).expand(*count.shape, 1)], dim=-1)
    # Halves round to even, so an edge across slices is judged in the outer slice.
    at_x, at_y, at_plane = ((points + neighbours(points)) / 2).round().long().unbind(-1)
    edges = filled[..., 0] & neighbours(filled)[..., 0] & vessel[batch.view(n, 1, 1, 1), at_plane, at_y, at_x]
    edges[0] = True
    return Graph(positions, edges)
