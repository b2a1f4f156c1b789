"""A network made ready on a device: volumes in, volumes out."""

from typing import NamedTuple

import torch
from torch import Tensor

from hepatree.geometry import Volume
from hepatree.inference.tiling import TILE_VOXELS, predict_tiled
from hepatree.models.method import Method
from hepatree.models.spec import ModelSpec


class Probabilities(NamedTuple):
    mask: Volume
    parts: list[Volume]


class Predictor:
    """Takes over `method`, which cannot be trained afterwards."""

    def __init__(self, method: Method, spec: ModelSpec, device: torch.device, dtype: torch.dtype) -> None:
        method.eval().fuse()
        self.method = method.to(device, dtype)
        self.spec, self.device, self.dtype = spec, device, dtype

    @torch.inference_mode()
    def __call__(self, image: Volume, tile_voxels: int = TILE_VOXELS) -> Probabilities:
        """`image` comes from `prepare`."""
        tensor = torch.from_numpy(image.data.T)[None, None]
        mask, *rest = predict_tiled(self._predict_tile, tensor, self.spec.architecture.stride, tile_voxels)
        parts = []
        if rest:
            grid = image.grid.coarsen(round(mask.shape[-1] / rest[0].shape[-1]))
            parts = [Volume(part.numpy().T, grid) for part in rest[0][0]]
        return Probabilities(image.with_data(mask[0, 0].numpy().T), parts)

    def _predict_tile(self, tile: Tensor) -> list[Tensor]:
        return [values.cpu() for values in self.method.probabilities(tile.to(self.device, self.dtype))]
