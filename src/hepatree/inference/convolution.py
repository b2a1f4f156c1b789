"""3D convolutions in NumPy, block by block, and only where their result is wanted.

Features are (D, H, W, C) in float32, within a border of zeros. A layer gathers the windows of a few blocks,
multiplies them while they are in the cache, and scatters the results.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from hepatree.threads import in_threads

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
_LARGE, _SMALL = 6, 4
"""The sides of Winograd's blocks. Large ones save more, but a wide layer's weights outgrow the cache."""
_NARROW = 32
_GROUP_VALUES, _GROUP_BLOCKS = 2**18, 64


def blank(shape: tuple[int, ...], channels: int) -> np.ndarray:
    """Its far border has room for a block that starts on the last voxel."""
    return np.zeros((*(1 + n + _LARGE for n in shape), channels), np.float32)


def inner(features: np.ndarray) -> np.ndarray:
    return features[1:-_LARGE, 1:-_LARGE, 1:-_LARGE]


@dataclass(frozen=True)
class Layer:
    weights: np.ndarray
    """(side, side, side, inputs, outputs). A side of 3 keeps the size, and one of 2 halves or doubles it."""
    bias: np.ndarray
    activate: Callable[[np.ndarray], object] | None
    """It works in place, on (..., outputs)."""
    doubles: bool = False

    def needs(self, wanted: np.ndarray) -> np.ndarray:
        """The voxels of the input on which these of the output depend."""
        if self.doubles:
            return _any_in_blocks(wanted, 2)
        for axis in range(3):
            if len(self.weights) == 3:
                before, wanted = np.moveaxis(wanted, axis, 0), wanted.copy()
                after = np.moveaxis(wanted, axis, 0)
                after[1:] |= before[:-1]
                after[:-1] |= before[1:]
            else:
                wanted = wanted.repeat(len(self.weights), axis)
        return wanted

    def __call__(self, features: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Voxels that are not `wanted` come out finite, and mean nothing."""
        side, *_, inputs, outputs = self.weights.shape
        if side == 3:
            block = step = _LARGE if outputs <= _NARROW else _SMALL
            window, lead, multiply = block + 2, 0, _winograd(self.weights, block)
        else:
            block, window = (2, 1) if self.doubles else (1, side)
            step, lead, multiply = window, 1, _direct(self.weights, window)
        result = blank(wanted.shape, outputs)
        corners = np.array(_any_in_blocks(wanted, block).nonzero())
        sources, source_offsets = _rows(features, corners * step + lead, window)
        targets, target_offsets = _rows(result, corners * block + 1, block)
        source_rows = features.reshape(-1, inputs)
        voxel = np.dtype((np.void, outputs * result.itemsize))  # So that its channels are copied as one.
        count = max(_GROUP_VALUES // (max(window, block) ** 3 * outputs), _GROUP_BLOCKS)
        bias = np.tile(self.bias, (count, 1))  # NumPy is slow over rows as short as the channels.

        def group(start: int) -> None:
            chosen = slice(start, start + count)
            values = multiply(source_rows.take(source_offsets + sources[chosen], axis=0))
            values += bias[: values.shape[1]]
            if self.activate:
                self.activate(values)
            result.view(voxel).put(target_offsets + targets[chosen], values.view(voxel))

        in_threads(group, range(0, len(sources), count))
        for axis, size in enumerate(wanted.shape):  # The last blocks have run into the border.
            np.moveaxis(result, axis, 0)[1 + size : 1 + size + -size % block] = 0
        return result


def _any_in_blocks(mask: np.ndarray, side: int) -> np.ndarray:
    mask = np.pad(mask, [(0, -n % side) for n in mask.shape])
    for _ in range(3):
        mask = np.moveaxis(mask.reshape(-1, side, *mask.shape[1:]).any(axis=1), 0, -1)
    return mask


def _rows(features: np.ndarray, corners: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The row of each corner, and a column of the rows of a cube, counted from its corner."""
    cube = np.indices((side,) * 3).reshape(3, -1, 1)
    return tuple(np.ravel_multi_index(voxels, features.shape[:3]) for voxels in (corners, cube))


def _direct(weights: np.ndarray, window: int) -> Callable[[np.ndarray], np.ndarray]:
    matrices = weights.reshape(-1, *weights.shape[3:])
    return lambda windows: (windows @ matrices).sum(0, keepdims=True) if window > 1 else windows @ matrices


def _winograd(weights: np.ndarray, block: int) -> Callable[[np.ndarray], np.ndarray]:
    """From (window voxels, blocks, inputs) to (block voxels, blocks, outputs).

    This is the minimal filtering of Lavin and Gray, 2016. A block of 6 takes 8 x 8 x 8 products for each pair
    of channels, where the definition takes 27 x 6 x 6 x 6: 11 times as many.
    """
    of_window, of_kernel, back = _transforms(block)
    matrices = _along_axes(of_kernel, weights)
    return lambda windows: _along_axes(back, _along_axes(of_window, windows) @ matrices)


@cache
def _transforms(block: int) -> list[np.ndarray]:
    """Toom and Cook's: polynomials are evaluated at some points and at infinity, and interpolated there."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[: block + 1], terms, increasing=True), np.eye(terms)[-1]])

    matrices = np.linalg.inv(evaluation(block + 2)).T, evaluation(3), evaluation(block).T
    return [np.ascontiguousarray(matrix, np.float32) for matrix in matrices]


def _along_axes(matrix: np.ndarray, cubes: np.ndarray) -> np.ndarray:
    """Multiply along each of the three axes of the voxels, which come before two others."""
    (after, before), rest = matrix.shape, cubes.shape[-2:]
    for done in range(3):
        cubes = matrix @ cubes.reshape(after**done, before, -1)
    return cubes.reshape(-1, *rest)
