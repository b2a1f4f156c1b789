"""Smooth fields over a patch."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor


def on_device(values: np.ndarray, device: torch.device) -> Tensor:
    """Without waiting for the work that a GPU has queued."""
    return torch.from_numpy(np.ascontiguousarray(values)).to(device, non_blocking=True)


def smooth_field(controls: np.ndarray, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Interpolate (..., d, h, w) control values linearly to `shape`."""
    field = on_device(controls.astype(np.float32), device)
    for size in shape:
        field = field.movedim(-3, -1) @ _weights(field.shape[-3], int(size), device)
    return field


@lru_cache(4096)
def _weights(count: int, size: int, device: torch.device) -> Tensor:
    distances = (torch.linspace(0, count - 1, size) - torch.arange(count)[:, None]).abs()
    return (1 - distances).clamp(min=0).to(device, non_blocking=True)


def blur(values: Tensor, sigma_voxels: Iterable[float]) -> Tensor:
    """A Gaussian over a (d, h, w) patch. Three products of matrices are quicker than a convolution."""
    for sigma in sigma_voxels:
        values = values.movedim(0, -1) @ _gaussian(len(values), float(sigma), values.device)
    return values


@lru_cache(64)
def _gaussian(size: int, sigma: float, device: torch.device) -> Tensor:
    distances = (torch.arange(size) - torch.arange(size)[:, None]).abs() / sigma
    weights = (-0.5 * distances.square()).exp() * (distances < 4)  # Denormal numbers would be slow.
    return (weights / weights.sum(dim=0)).to(device, non_blocking=True)
