"""Running a network over a volume of any size in bounded memory."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

TILE_VOXELS = 12_000_000
"""The most voxels in a tile. Most livers fit in one."""

OVERLAP = 64


def predict_tiled(
    predict: Callable[[Tensor], list[Tensor]],
    image: Tensor,
    stride: int,
    tile_voxels: int = TILE_VOXELS,
    overlap: int = OVERLAP,
) -> list[Tensor]:
    """Apply `predict` to a (1, C, D, H, W) image. Its maps may be coarser by a whole factor.

    Tiles start on multiples of `stride`, so every voxel meets the network's pooling as it would untiled.
    Where they overlap, one fades into the next, and a tile's own edge has no weight.
    """
    shape = image.shape[2:]
    padded = [_round_up(n, stride) for n in shape]
    image = functional.pad(
        image, [x for n, p in zip(shape[::-1], padded[::-1], strict=True) for x in (0, p - n)]
    )
    overlap = _round_up(overlap, stride)
    totals: list[Tensor] = []
    factors: list[int] = []
    for spans in product(*_plan(padded, stride, tile_voxels, overlap)):
        tile = image[_box(spans)]
        maps = predict(tile)
        if not totals:
            factors = [tile.shape[-1] // values.shape[-1] for values in maps]
            totals = [
                values.new_zeros((*values.shape[:2], *(n // factor for n in padded)))
                for values, factor in zip(maps, factors, strict=True)
            ]
        for values, total, factor in zip(maps, totals, factors, strict=True):
            fade = _fade(overlap // factor)
            for axis, ((start, stop), size) in enumerate(zip(spans, padded, strict=True), start=2):
                along = values.movedim(axis, -1)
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


def _box(spans: Sequence[tuple[int, int]], factor: int = 1) -> tuple[slice, ...]:
    return (slice(None), slice(None), *(slice(a // factor, math.ceil(b / factor)) for a, b in spans))


def _fade(length: int) -> Tensor:
    """Zero for the first quarter, one for the last, and linear between."""
    return ((torch.arange(length) + 0.5) / length * 2 - 0.5).clamp(0, 1)


def _round_up(n: int, multiple: int) -> int:
    return math.ceil(n / multiple) * multiple
