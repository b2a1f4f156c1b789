"""Component B: a CT encoder whose features are gated by the denoiser's, and so by the time."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hepatree.models.architectures import SLICES, GATSegDiffConfig


def _stage(inputs: int, outputs: int, groups: int = 1, dropout: float = 0) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in (inputs, outputs):
        conv = nn.Conv2d(width, outputs, 3, padding=1, groups=groups)
        nn.init.kaiming_normal_(conv.weight, a=0.01)
        layers += [conv, nn.Dropout2d(dropout), nn.BatchNorm2d(outputs), nn.LeakyReLU(0.01, inplace=True)]
    return nn.Sequential(*layers)


class FourierGate(nn.Module):
    """MedSegDiff's gate: a learned filter in frequency, read as one gate over space and one over channels."""

    def __init__(self, noisy_width: int, width: int, groups: int, size: int) -> None:
        super().__init__()
        self.groups = groups
        self.project = nn.Conv2d(noisy_width, width, 1)
        self.filter = nn.Parameter(0.02 * torch.randn(2, groups * width, size, size // 2 + 1))
        self.spatial = nn.Conv2d(groups * width, 1, 1)

    def forward(self, features: Tensor, noisy: Tensor) -> Tensor:
        spectrum = torch.fft.rfft2(self.project(noisy).float(), norm="ortho").repeat(1, self.groups, 1, 1)
        spectrum = spectrum * torch.complex(*self.filter.float())
        filtered = torch.fft.irfft2(spectrum, noisy.shape[2:], norm="ortho").to(features.dtype)
        # The gates start near zero. Without the 1 they would erase the features that the graph reads.
        return features * (1 + self.spatial(filtered) * filtered.mean((2, 3), keepdim=True))


class Features(NamedTuple):
    bottom: Tensor
    """f_c, which joins the denoiser."""
    gated: list[Tensor]
    """Each scale, with the slices' channels one after another."""
    unpooled: list[Tensor]


class CTEncoder(nn.Module):
    """With one group for each slice, the slices stay apart until the last two stages."""

    def __init__(self, config: GATSegDiffConfig) -> None:
        super().__init__()
        groups, bottom = SLICES if config.encoder == "grouped" else 1, config.widths[-1]
        self.widths = [config.encoder_width * 2**i for i in range(len(config.widths) - 2)]
        channels = [SLICES, *(groups * width for width in self.widths)]
        self.stages = nn.ModuleList(_stage(a, b, groups, config.dropout) for a, b in pairwise(channels))
        self.gates = nn.ModuleList(
            FourierGate(config.widths[i], width, groups, config.size >> i + 1)
            for i, width in enumerate(self.widths)
        )
        self.mix = _stage(channels[-1], bottom, dropout=config.dropout)
        self.last = _stage(bottom, bottom, dropout=config.dropout)
        self.out = nn.Conv2d(bottom, bottom, 1)

    def begin(self, ct: Tensor) -> tuple[Tensor, Tensor]:
        """The first stage, before and after pooling. It comes before any gate, so sampling runs it once."""
        first = self.stages[0](ct)
        return first, functional.max_pool2d(first, 2)

    def forward(self, begun: tuple[Tensor, Tensor], noisy: list[Tensor]) -> Features:
        unpooled, gated = [begun[0]], [self.gates[0](begun[1], noisy[0])]
        for i in range(1, len(self.stages)):
            unpooled.append(self.stages[i](gated[-1]))
            gated.append(self.gates[i](functional.max_pool2d(unpooled[-1], 2), noisy[i]))
        unpooled.append(self.mix(gated[-1]))
        return Features(self.out(self.last(functional.max_pool2d(unpooled[-1], 2))), gated, unpooled)


class MaskDecoder(nn.Module):
    """MedSegDiff's second output: a mask straight from the encoder."""

    def __init__(self, widths: list[int], bottom: int) -> None:
        super().__init__()
        pairs = list(pairwise([bottom, bottom, *reversed(widths)]))
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, 2) for coarse, fine in pairs)
        self.stages = nn.ModuleList(_stage(2 * fine, fine) for _, fine in pairs)
        self.head = nn.Conv2d(widths[0], 1, 1)

    def forward(self, features: Features) -> Tensor:
        x = features.bottom
        for up, stage, skip in zip(self.up, self.stages, reversed(features.unpooled), strict=True):
            x = stage(torch.cat([up(x), skip], 1))
        return self.head(x).float().sigmoid()
