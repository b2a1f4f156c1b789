"""Any method in PyTorch, on any device."""

from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from hepatree.inference.device import enough_memory
from hepatree.inference.tiling import TILE_VOXELS, predict_tiled
from hepatree.inference.windows import predict_windows
from hepatree.models.method import Method
from hepatree.models.spec import ModelSpec

# A CPU is fastest while a batch's features stay in its cache.
_CPU_BATCH_VOXELS, _GPU_BATCH_VOXELS = 2**17, 2**21
_SMALLEST_SHARE = 8
"""While a GPU runs out of memory, tiles and batches are halved, down to this part of their size."""


@enough_memory()
def predict(
    method: Method, spec: ModelSpec, image: np.ndarray, wanted: np.ndarray, tile_voxels: int = TILE_VOXELS
) -> list[np.ndarray]:
    """The method's (C, D, H, W) maps of a whole such image. Voxels that are not `wanted` may be skipped."""
    share = 1
    while share < _SMALLEST_SHARE:
        with suppress(torch.OutOfMemoryError):
            return _in_parts(method, spec, image, wanted, tile_voxels, share)
        share *= 2
    return _in_parts(method, spec, image, wanted, tile_voxels, share)


@torch.inference_mode()
def _in_parts(
    method: Method, spec: ModelSpec, image: np.ndarray, wanted: np.ndarray, tile_voxels: int, share: int
) -> list[np.ndarray]:
    like = next(method.parameters(), torch.empty(0))
    generator = torch.Generator().manual_seed(spec.sampling.seed if spec.sampling else 0)

    def run(part: Tensor) -> list[Tensor]:
        return [values.cpu() for values in method.probabilities(part.to(like), generator)]

    def run_tile(tile: np.ndarray, wanted: np.ndarray) -> list[np.ndarray]:
        return [values[0].numpy() for values in run(torch.from_numpy(tile)[None])]

    if (windows := spec.architecture.windows) is None:
        return predict_tiled(run_tile, image, wanted, spec.architecture.stride, tile_voxels // share)
    batch_voxels = (_CPU_BATCH_VOXELS if like.is_cpu else _GPU_BATCH_VOXELS) // share
    maps = predict_windows(
        run, torch.from_numpy(image)[None], windows, torch.from_numpy(wanted), batch_voxels
    )
    return [values[0].numpy() for values in maps]
