"""A model made ready on a device: volumes in, volumes out."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hepatree.errors import reading
from hepatree.geometry import Grid, Volume, resample
from hepatree.inference.device import choose_device, choose_precision, enough_memory, is_cpu
from hepatree.inference.numpy_unet import NumpyUNet
from hepatree.inference.prepare import prepare
from hepatree.inference.tiling import TILE_VOXELS, predict_tiled
from hepatree.models.architectures import UNetConfig
from hepatree.models.file import ModelFile

if TYPE_CHECKING:
    import torch


class Probabilities(NamedTuple):
    mask: Volume
    divisions: list[Volume]
    """Of each label that the model divides its structure into."""
    variance: Volume | None = None
    """Among the samples of an ensemble."""


class Predictor:
    """A U-Net on a CPU runs in NumPy, unless bfloat16 is asked for. All else runs in PyTorch."""

    @enough_memory()
    def __init__(self, file: ModelFile, device: str = "auto", precision: str = "auto") -> None:
        self.spec, self.device, self.precision = file.info.spec, "cpu", "float32"
        self._gpu: torch.device | None = None
        self._predict: Callable[..., list[np.ndarray]]
        architecture = self.spec.architecture
        if isinstance(architecture, UNetConfig) and precision in ("auto", "float32") and is_cpu(device):
            with reading(f"the weights in {file.path}"):
                network = NumpyUNet(self.spec, file.weights())
            self._predict = partial(predict_tiled, network, stride=architecture.stride)
            return
        from hepatree.inference.torch_network import predict

        where = choose_device(device)
        dtype, method = choose_precision(where, precision), file.load().eval()
        method.fuse()
        self._predict = partial(predict, method.to(where, dtype), self.spec)
        self.device, self.precision = where.type, str(dtype).removeprefix("torch.")
        self._gpu = where if where.type == "cuda" else None

    @enough_memory()
    def prepare(
        self,
        ct: Volume | None = None,
        liver: Volume | None = None,
        vessels: Volume | None = None,
        liver_hu: float | None = None,
    ) -> list[Volume]:
        return prepare(self.spec, ct, liver, vessels, self._gpu, liver_hu)

    @enough_memory()
    def resample(self, values: Volume, grid: Grid) -> Volume:
        """Take a map to the scan's grid, on the network's device."""
        return resample(values, grid, antialias=False, gpu=self._gpu)

    def on_scan(self, ct: Volume) -> Probabilities:
        """For a model that needs nothing but the scan."""
        return self(self.prepare(ct))

    def __call__(
        self, channels: list[Volume], wanted: Volume | None = None, tile_voxels: int = TILE_VOXELS
    ) -> Probabilities:
        """`channels` come from `prepare`. Outside `wanted`, a mask on their grid, maps may be zero."""
        image, stacked = channels[0], np.stack([channel.data.T for channel in channels])
        where = wanted.data.T if wanted else np.ones(stacked.shape[1:], bool)
        first, *rest = self._predict(stacked, where, tile_voxels=tile_voxels)
        mask = image.with_data(first[0].T)
        if not self.spec.divisions:
            return Probabilities(mask, [], image.with_data(rest[0][0].T) if rest else None)
        grid = image.grid.coarsen(round(first.shape[-1] / rest[0].shape[-1]))
        return Probabilities(mask, [Volume(part.T, grid) for part in rest[0]])
