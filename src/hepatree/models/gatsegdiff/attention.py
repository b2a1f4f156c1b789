"""Component C: features sampled at the graph's nodes, mixed by graph attention at every scale."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hepatree.models.architectures import SLICES
from hepatree.models.gatsegdiff.graph import Graph, neighbours


class GATv2(nn.Module):
    """Eq. 6 as Brody et al. 2022 define it, with one head."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.source, self.target = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs)
        self.score = nn.Linear(outputs, 1, bias=False)
        self.bias = nn.Parameter(torch.zeros(outputs))
        for layer in (self.source, self.target, self.score):
            nn.init.xavier_uniform_(layer.weight)

    def forward(self, nodes: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        """The new (N, S, H, W, C) features, and the attention that each node pays along `edges`."""
        heard = neighbours(self.source(nodes))
        scores = self.score(functional.leaky_relu_(heard + self.target(nodes), 0.2))[..., 0]
        attention = scores.masked_fill(~edges, -torch.inf).softmax(dim=0).to(heard.dtype)
        return (attention[..., None] * heard).sum(dim=0) + self.bias.to(heard.dtype), attention


class LIIF3D(nn.Module):
    """Eq. 5. Its function g is one linear layer, so it equals a convolution followed by interpolation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.g = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, features: Tensor, positions: Tensor, size: int) -> Tensor:
        """From (N, S * C, h, w) features of an image `size` pixels wide to (N, S, H, W, C) at the nodes."""
        planes = self.g(features.unflatten(1, (SLICES, -1)).flatten(0, 1))
        where = (2 * positions.flatten(0, 1) + 1) / size - 1
        nodes = functional.grid_sample(planes.float(), where, padding_mode="border", align_corners=False)
        return nodes.to(planes.dtype).movedim(1, -1).unflatten(0, (-1, SLICES))


class GraphFeatures(NamedTuple):
    condition: Tensor
    """f_v, which joins the denoiser."""
    nodes: Tensor
    attention: list[Tensor]


class GraphBranch(nn.Module):
    def __init__(self, widths: list[int], bottom: int, size: int) -> None:
        super().__init__()
        self.size, total = size, sum(widths)
        self.sample = nn.ModuleList(LIIF3D(width) for width in widths)
        self.attend = nn.ModuleList(GATv2(width, width) for width in widths)
        self.classify = GATv2(total, 1)
        self.merge = nn.Sequential(
            nn.Conv2d(SLICES * total, total, 1),
            nn.Conv2d(total, bottom, 1),
            nn.Conv2d(bottom, bottom, 3, padding=1),  # With the interpolation below, the 2D LIIF.
        )

    def forward(self, scales: list[Tensor], graph: Graph, bottom_size: int) -> GraphFeatures:
        mixed = [
            attend(sample(features, graph.positions, self.size), graph.edges)
            for sample, attend, features in zip(self.sample, self.attend, scales, strict=True)
        ]
        nodes = torch.cat([features for features, _ in mixed], dim=-1)
        merged = self.merge(nodes.movedim(1, 3).flatten(3).movedim(3, 1))
        condition = functional.interpolate(merged, bottom_size, mode="bilinear")
        return GraphFeatures(condition, nodes, [attention for _, attention in mixed])
