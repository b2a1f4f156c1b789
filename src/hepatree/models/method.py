"""The one interface behind which every method stands.

Tensors are (batch, channel, S, P, L), normalised as the model's `Preprocessing` says.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Generator, Tensor, nn


class Batch(NamedTuple):
    image: Tensor
    target: Tensor
    """The share of each voxel that lies in the structure."""
    weight: Tensor
    """How much each voxel counts: about 1 where the target is known, 0 where it is not."""
    parts: Tensor
    """The part that each voxel belongs to, from 1; 0 where there is none."""


class Method(nn.Module, ABC):
    def forward(self, batch: Batch) -> Tensor:
        """The loss. Distributed training and mixed precision wrap this call alone."""
        return self.loss(batch)

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """One number to minimise."""

    @abstractmethod
    def probabilities(self, image: Tensor, generator: Generator | None = None) -> list[Tensor]:
        """The structure's probability on the image's grid, less any slices of context.

        A second map holds its parts' probabilities, on a grid that may be coarser by a whole factor,
        or else an ensemble's variance. Random numbers come from `generator`, which is on the CPU.
        """

    def fuse(self) -> None:
        """Simplify the network for inference. It cannot be trained afterwards."""
