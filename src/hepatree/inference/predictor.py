"""A network made ready on a device: volumes in, volumes out."""

from typing import NamedTuple

import torch
from torch import Tensor

from hepatree.geometry import Grid, Volume, resample
from hepatree.inference.prepare import prepare
from hepatree.inference.tiling import TILE_VOXELS, predict_tiled
from hepatree.inference.windows import predict_windows
from hepatree.models.method import Method
from hepatree.models.spec import ModelSpec

# A CPU is fastest while a batch's features stay in its cache.
_CPU_BATCH_VOXELS, _GPU_BATCH_VOXELS = 2**17, 2**21


class Probabilities(NamedTuple):
    mask: Volume
    divisions: list[Volume]
    """Of each label that the model divides its structure into."""
    variance: Volume | None = None
    """Among the samples of an ensemble."""


@torch.inference_mode()
def predict(
    method: Method, spec: ModelSpec, image: Tensor, wanted: Tensor | None, tile_voxels: int = TILE_VOXELS
) -> list[Tensor]:
    """The method's maps of a whole (1, C, D, H, W) image. Voxels that are not `wanted` may be skipped."""
    like = next(method.parameters(), torch.empty(0))
    generator = torch.Generator().manual_seed(spec.sampling.seed if spec.sampling else 0)

    def run(part: Tensor) -> list[Tensor]:
        return [values.cpu() for values in method.probabilities(part.to(like), generator)]

    if (windows := spec.architecture.windows) is None:
        return predict_tiled(run, image, spec.architecture.stride, tile_voxels)
    wanted = torch.ones(image.shape[2:], dtype=torch.bool) if wanted is None else wanted
    return predict_windows(
        run, image, windows, wanted, _CPU_BATCH_VOXELS if like.is_cpu else _GPU_BATCH_VOXELS
    )


class Predictor:
    """Takes over `method`, which cannot be trained afterwards."""

    def __init__(self, method: Method, spec: ModelSpec, device: torch.device, dtype: torch.dtype) -> None:
        method.eval().fuse()
        self.method = method.to(device, dtype)
        self.spec, self.device, self.dtype = spec, device, dtype
        self._gpu = device if device.type == "cuda" else None

    def prepare(
        self,
        ct: Volume | None = None,
        liver: Volume | None = None,
        vessels: Volume | None = None,
        liver_hu: float | None = None,
    ) -> list[Volume]:
        return prepare(self.spec, ct, liver, vessels, self._gpu, liver_hu)

    def resample(self, values: Volume, grid: Grid) -> Volume:
        """Take a map to the scan's grid, on the network's device."""
        return resample(values, grid, antialias=False, gpu=self._gpu)

    def on_scan(self, ct: Volume) -> Probabilities:
        """For a model that needs nothing but the scan."""
        return self(self.prepare(ct))

    def __call__(
        self, channels: list[Volume], wanted: Volume | None = None, tile_voxels: int = TILE_VOXELS
    ) -> Probabilities:
        """`channels` come from `prepare`, and `wanted` is a boolean mask on their grid."""
        image, where = channels[0], torch.from_numpy(wanted.data.T) if wanted else None
        tensor = torch.stack([torch.from_numpy(channel.data.T) for channel in channels])
        first, *rest = predict(self.method, self.spec, tensor[None], where, tile_voxels)
        mask = image.with_data(first[0, 0].numpy().T)
        if not self.spec.divisions:
            return Probabilities(mask, [], image.with_data(rest[0][0, 0].numpy().T) if rest else None)
        grid = image.grid.coarsen(round(first.shape[-1] / rest[0].shape[-1]))
        return Probabilities(mask, [Volume(part.numpy().T, grid) for part in rest[0][0]])
