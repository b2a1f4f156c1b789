"""Smooth fields over a patch."""

import numpy as np
import torch
from torch import Tensor


def smooth_field(controls: np.ndarray, shape: tuple[int, ...]) -> Tensor:
    """Interpolate (..., d, h, w) control values linearly to `shape`."""
    field = torch.from_numpy(controls.astype(np.float32))
    for size in shape:
        count = field.shape[-3]
        weights = (1 - (torch.linspace(0, count - 1, size) - torch.arange(count)[:, None]).abs()).clamp(min=0)
        field = field.movedim(-3, -1) @ weights
    return field
