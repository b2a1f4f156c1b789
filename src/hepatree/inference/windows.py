"""Sliding a network that sees a fixed size over a volume."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional

from hepatree.models.architectures import Windows

_TAPER = 8
"""A window's weight rises over this many voxels from its edge."""


def predict_windows(
    predict: Callable[[Tensor], list[Tensor]],
    image: Tensor,
    windows: Windows,
    wanted: Tensor,
    batch_voxels: int,
) -> list[Tensor]:
    """Average `predict` over the windows that cover the `wanted` voxels of a (1, 1, D, H, W) image.

    Where no window reaches, the maps are zero. Past the image's edge, a window sees zeros.
    """
    size, step, context = windows.size[::-1], windows.step[::-1], windows.context
    shape = image.shape[2:]
    padding = [
        n for side, least in zip(shape[::-1], size[::-1], strict=True) for n in (0, max(least - side, 0))
    ]
    wanted = functional.pad(wanted, padding)
    image = functional.pad(functional.pad(image[0, 0], padding), (0, 0, 0, 0, context, context))
    z, y, x = (torch.arange(1, n + 1).minimum(torch.arange(n, 0, -1)).clamp(max=_TAPER).float() for n in size)
    taper = z[:, None, None] * y[:, None] * x

    boxes = list(place_windows(wanted, size, step))
    count = max(batch_voxels // math.prod(size), 1)
    weight = torch.zeros(wanted.shape)
    totals: list[Tensor] = []
    for at in range(0, len(boxes), count):
        batch = boxes[at : at + count]
        seen = [image[box[0].start : box[0].stop + 2 * context, *box[1:]] for box in batch]
        maps = predict(torch.stack(seen)[:, None])
        totals = totals or [torch.zeros(wanted.shape) for _ in maps]
        for i, box in enumerate(batch):
            weight[box] += taper
            for total, values in zip(totals, maps, strict=True):
                total[box].addcmul_(values[i, 0], taper)
    weight.clamp_(min=1)
    return [
        total.div_(weight)[None, None, : shape[0], : shape[1], : shape[2]] for total in totals or [weight * 0]
    ]


def place_windows(
    wanted: Tensor, size: tuple[int, ...], step: tuple[int, ...]
) -> Iterator[tuple[slice, ...]]:
    """Along each axis in turn, windows start at the first wanted voxel and end flush with the last."""
    if not size:
        yield ()
        return
    present = wanted.reshape(len(wanted), -1).any(dim=1).nonzero()
    if not len(present):
        return
    first, last = int(present[0]), int(present[-1]) + 1 - size[0]
    centred = min(max((first + last) // 2, 0), len(wanted) - size[0])
    for start in [*range(first, last, step[0]), last] if last > first else [centred]:
        span = slice(start, start + size[0])
        if (slab := wanted[span].any(dim=0)).any():
            yield from ((span, *rest) for rest in place_windows(slab, size[1:], step[1:]))
