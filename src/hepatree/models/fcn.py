"""Long et al.'s fully convolutional network in 3D: a VGG encoder whose scores are upsampled and summed."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from hepatree.models.unet import ConvUnit

_CONVOLUTIONS = (2, 2, 3, 3)
"""In each of VGG-16's first four stages."""


class FCN(nn.Module):
    """It scores at strides 8, 4 and 2, since vessels are too thin for the published 32, 16 and 8."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [width << level for level in range(len(_CONVOLUTIONS))]
        self.stages = nn.ModuleList(
            nn.Sequential(ConvUnit(inputs, outputs), *(ConvUnit(outputs, outputs) for _ in range(count - 1)))
            for (inputs, outputs), count in zip(pairwise([1, *widths]), _CONVOLUTIONS, strict=True)
        )
        self.heads = nn.ModuleList(nn.Conv3d(each, 1, 1) for each in widths[1:])

    def forward(self, image: Tensor) -> Tensor:
        x, scores = self.stages[0](image), []
        for stage, head in zip(self.stages[1:], self.heads, strict=True):
            x = stage(functional.max_pool3d(x, 2))
            scores.append(head(x))
        total = _doubled(scores.pop())
        for finer in reversed(scores):
            total = _doubled(total + finer)
        return total


def _doubled(scores: Tensor) -> Tensor:
    return functional.interpolate(scores, scale_factor=2, mode="trilinear")
