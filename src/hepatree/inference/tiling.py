"""Running a network over a volume of any size in bounded memory."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from types import EllipsisType

import numpy as np

TILE_VOXELS = 12_000_000
"""The most voxels in a tile. Most livers fit in one."""

OVERLAP = 64


def predict_tiled(
    predict: Callable[[np.ndarray, np.ndarray], list[np.ndarray]],
    image: np.ndarray,
    wanted: np.ndarray,
    stride: int,
    tile_voxels: int = TILE_VOXELS,
    overlap: int = OVERLAP,
) -> list[np.ndarray]:
    """Apply `predict` to a (C, D, H, W) image and its `wanted` voxels. Maps may be coarser by a whole factor.

    Tiles start on multiples of `stride`, so every voxel meets the network's pooling as it would untiled.
    Where they overlap, one fades into the next, and a tile's own edge has no weight.
    """
    shape = wanted.shape
    padding = [(0, -n % stride) for n in shape]
    image, wanted = np.pad(image, [(0, 0), *padding]), np.pad(wanted, padding)
    overlap = _round_up(overlap, stride)
    totals: list[np.ndarray] = []
    factors: list[int] = []
    for spans in product(*_plan(list(wanted.shape), stride, tile_voxels, overlap)):
        tile = image[_box(spans)]
        maps = predict(tile, wanted[_box(spans)])
        factors = [tile.shape[-1] // values.shape[-1] for values in maps]
        if tile.shape == image.shape:
            totals = maps
            break
        totals = totals or [
            np.zeros((len(values), *(n // factor for n in wanted.shape)), np.float32)
            for values, factor in zip(maps, factors, strict=True)
        ]
        for values, total, factor in zip(maps, totals, factors, strict=True):
            fade = _fade(overlap // factor)
            for axis, ((start, stop), size) in enumerate(zip(spans, wanted.shape, strict=True), start=1):
                along = np.moveaxis(values, axis, -1)
                if start > 0:
                    along[..., : len(fade)] *= fade
                if stop < size:
                    along[..., -len(fade) :] *= 1 - fade
            total[_box(spans, factor)] += values
    return [
        total[_box([(0, n) for n in shape], factor)] for total, factor in zip(totals, factors, strict=True)
    ]


def _plan(shape: list[int], stride: int, tile_voxels: int, overlap: int) -> list[list[tuple[int, int]]]:
    """The (start, stop) of the tiles along each axis. The longest side is split until a tile fits."""
    sides = list(shape)
    counts = [1, 1, 1]
    while math.prod(sides) > tile_voxels and max(sides) > 2 * overlap:
        axis = sides.index(max(sides))
        counts[axis] += 1
        step = _round_up(math.ceil((shape[axis] - overlap) / counts[axis]), stride)
        sides[axis] = max(step, overlap) + overlap
    return [
        [(0, n)] if side >= n else [(at, min(at + side, n)) for at in range(0, n - overlap, side - overlap)]
        for n, side in zip(shape, sides, strict=True)
    ]


def _box(spans: Sequence[tuple[int, int]], factor: int = 1) -> tuple[EllipsisType | slice, ...]:
    return (..., *(slice(a // factor, math.ceil(b / factor)) for a, b in spans))


def _fade(length: int) -> np.ndarray:
    """Zero for the first quarter, one for the last, and linear between."""
    return ((np.arange(length, dtype=np.float32) + 0.5) / length * 2 - 0.5).clip(0, 1)


def _round_up(n: int, multiple: int) -> int:
    return math.ceil(n / multiple) * multiple
