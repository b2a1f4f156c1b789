"""The denoising U-Net of Improved DDPM, in two halves so that a condition can join at the bottom."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


def sinusoid(positions: Tensor, width: int) -> Tensor:
    """Cosines, then sines, of wavelengths from 2 pi to 20,000 pi."""
    rates = (-math.log(10_000) * torch.arange(width // 2) / (width // 2)).exp()
    angles = positions.float()[:, None] * rates
    return torch.cat([angles.cos(), angles.sin()], dim=1)


def _zeroed[M: nn.Module](module: M) -> M:
    for parameter in module.parameters():
        nn.init.zeros_(parameter)
    return module


class SelfAttention(nn.Module):
    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(groups, width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = _zeroed(nn.Linear(width, width))

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.norm(x).movedim(1, -1).flatten(1, 2)[:, None]
        mixed = self.out(functional.scaled_dot_product_attention(*self.qkv(tokens).chunk(3, dim=-1)))
        return x + mixed[:, 0].unflatten(1, x.shape[2:]).movedim(-1, 1)


class Block(nn.Module):
    """A residual block that hears the time, with self-attention after it if asked."""

    def __init__(self, inputs: int, outputs: int, attend: bool, time_width: int, groups: int) -> None:
        super().__init__()
        self.first = nn.Sequential(
            nn.GroupNorm(groups, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1)
        )
        self.time = nn.Linear(time_width, outputs)
        self.second = nn.Sequential(
            nn.GroupNorm(groups, outputs), nn.SiLU(), _zeroed(nn.Conv2d(outputs, outputs, 3, padding=1))
        )
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)
        self.attention = SelfAttention(outputs, groups) if attend else nn.Identity()

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        change = self.second(self.first(x).add_(self.time(time)[..., None, None]))
        return self.attention(change.add_(self.shortcut(x)))


class Encoding(NamedTuple):
    bottom: Tensor
    skips: list[Tensor]
    downsampled: list[Tensor]
    """The output of each downsampling."""
    time: Tensor


class DenoisingUNet(nn.Module):
    def __init__(self, inputs: int, outputs: int, widths: Sequence[int], blocks: int, groups: int) -> None:
        super().__init__()
        self.base, time_width, last = widths[0], 4 * widths[0], len(widths) - 1
        block = partial(Block, time_width=time_width, groups=groups)
        self.time = nn.Sequential(
            nn.Linear(self.base, time_width), nn.SiLU(), nn.Linear(time_width, time_width), nn.SiLU()
        )
        self.stem = nn.Conv2d(inputs, self.base, 3, padding=1)
        self.down, self.up = nn.ModuleList(), nn.ModuleList()
        skips = [self.base]
        for level, width in enumerate(widths):
            for _ in range(blocks):
                self.down.append(block(skips[-1], width, attend=level == last - 1))
                skips.append(width)
            if level < last:
                self.down.append(nn.Conv2d(width, width, 3, stride=2, padding=1))
                skips.append(width)
        current = widths[-1]
        self.middle = nn.ModuleList(block(current, current, attend) for attend in (True, False))
        for level, width in reversed(list(enumerate(widths))):
            for _ in range(blocks + 1):
                self.up.append(block(current + skips.pop(), width, attend=level == last - 1))
                current = width
            if level:
                self.up.append(nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(width, width, 3, 1, 1)))
        self.head = nn.Sequential(
            nn.GroupNorm(groups, current), nn.SiLU(), _zeroed(nn.Conv2d(current, outputs, 3, 1, 1))
        )

    def encode(self, x: Tensor, t: Tensor) -> Encoding:
        """`t` is on the CPU."""
        time = self.time(sinusoid(t, self.base).to(x.dtype).to(x.device, non_blocking=True))
        skips, downsampled = [self.stem(x)], []
        for layer in self.down:
            if isinstance(layer, Block):
                skips.append(layer(skips[-1], time))
            else:
                skips.append(layer(skips[-1]))
                downsampled.append(skips[-1])
        return Encoding(skips[-1], skips, downsampled, time)

    def decode(self, encoding: Encoding) -> Tensor:
        x, skips = encoding.bottom, list(encoding.skips)
        for block in self.middle:
            x = block(x, encoding.time)
        for layer in self.up:
            x = layer(torch.cat([x, skips.pop()], 1), encoding.time) if isinstance(layer, Block) else layer(x)
        return self.head(x)
