"""Keeping shallow 3D convolutions out of bfloat16 on the CPU.

Where a feature map has fewer slices than the kernel, oneDNN's bfloat16 weight gradient now and then holds
garbage (seen with torch 2.13). Such maps are tiny, so float32 costs nothing.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn


def guard_shallow_convolutions(network: nn.Module) -> None:
    """In place. Copy the network first, since a copy would share the guarded layers."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv3d):
            layer.forward = partial(_convolve, layer.forward, layer.kernel_size[0])  # type: ignore[method-assign]


def _convolve(forward: Callable[[Tensor], Tensor], kernel: int, x: Tensor) -> Tensor:
    if not x.is_cpu or x.shape[2] > kernel:
        return forward(x)
    with torch.autocast("cpu", enabled=False):
        return forward(x.float()).to(x.dtype)
