"""The U-Net on a CPU. It takes fewer products than PyTorch does, and spares its import."""

import threading
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from hepatree.inference.convolution import Layer, blank, inner
from hepatree.models.architectures import UNetConfig
from hepatree.models.spec import ModelSpec
from hepatree.models.unet_layers import FOLDED, layer_names, through_layers

_NORM_EPSILON = 1e-5
_TURN = threading.Lock()
"""A network takes every core, and sets the threads of BLAS for the whole process. So they take turns."""


class NumpyUNet:
    def __init__(self, spec: ModelSpec, weights: dict[str, np.ndarray]) -> None:
        assert isinstance(spec.architecture, UNetConfig)
        widths = spec.architecture.widths
        self._levels = len(widths)
        self._layers = {name: _layer(name, weights) for name in layer_names(self._levels)}
        taken, given = zip(*(layer.weights.shape[3:] for layer in self._layers.values()), strict=True)
        channels = (FOLDED * len(spec.inputs), *given[:-1], FOLDED + spec.divisions)
        if (*taken, given[-1]) != channels or set(taken[1:]) != set(widths):
            raise ValueError("they do not fit the model's description")

    def __call__(self, image: np.ndarray, wanted: np.ndarray) -> list[np.ndarray]:
        """`UNet.probabilities` of a (C, D, H, W) image. Away from the `wanted` voxels they are zero."""
        channels, d, h, w = len(image), *(n // 2 for n in image.shape[1:])
        features = blank((d, h, w), FOLDED * channels)
        for channel, values in enumerate(voxels for plane in image for voxels in _of_blocks(plane)):
            inner(features)[..., channel] = values
        needed, wanted = {}, np.logical_or.reduce(_of_blocks(wanted))
        for name, layer in reversed(self._layers.items()):
            needed[name], wanted = wanted, layer.needs(wanted)
        with _TURN, _blas().limit(limits=1):
            features = through_layers(
                self._levels, lambda name, x: self._layers[name](x, needed[name]), features
            )
        found, mask = np.moveaxis(inner(features), -1, 0), np.empty((1, *image.shape[1:]), np.float32)
        for voxels, values in zip(_of_blocks(mask[0]), found, strict=False):
            voxels[:] = values
        return [mask, found[FOLDED:].copy()] if len(found) > FOLDED else [mask]


def _of_blocks(volume: np.ndarray) -> list[np.ndarray]:
    """For each voxel of a 2 x 2 x 2 block, the view that has it from every block."""
    return [volume[z::2, y::2, x::2] for z, y, x in np.ndindex(2, 2, 2)]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _layer(name: str, weights: dict[str, np.ndarray]) -> Layer:
    def read(key: str, *axes: int) -> np.ndarray:
        return weights[f"{name}.{key}"].transpose(axes or None).astype(np.float32, order="C")

    if name == "head":
        return Layer(read("weight", 2, 3, 4, 1, 0), read("bias"), _to_probabilities)
    if name.startswith("up"):
        return Layer(read("weight", 2, 3, 4, 0, 1), read("bias"), None, doubles=True)
    scale = read("norm.weight") / np.sqrt(read("norm.running_var") + _NORM_EPSILON)
    bias = read("norm.bias") - scale * read("norm.running_mean")
    return Layer(scale * read("conv.weight", 2, 3, 4, 1, 0), bias, lambda x: x.clip(0, np.inf, out=x))


def _to_probabilities(logits: np.ndarray) -> None:
    mask, parts = logits[..., :FOLDED], logits[..., FOLDED:]
    mask[:] = 0.5 + 0.5 * np.tanh(0.5 * mask)
    if parts.size:
        np.exp(parts - parts.max(axis=-1, keepdims=True), out=parts)
        parts /= parts.sum(axis=-1, keepdims=True)
