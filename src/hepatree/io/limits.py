"""Sizes beyond any real scan. They are checked from headers, before voxels are read."""

import math
from collections.abc import Sequence

from hepatree.errors import InputError

MAX_VOXELS = 1024 * 1024 * 1500
MAX_EXTENT_MM = 2500
MAX_FILES = 50_000
MAX_UNPACKED_BYTES = 16 * 2**30


def check_shape(shape: Sequence[int], source: object) -> None:
    if len(shape) < 3 or any(n != 1 for n in shape[3:]):
        raise InputError(f"{source} has shape {tuple(shape)}. Give one three-dimensional volume.")
    if math.prod(int(n) for n in shape) > MAX_VOXELS:
        size = " x ".join(map(str, shape))
        raise InputError(f"{source} has {size} voxels; the limit is {MAX_VOXELS:,}. Crop it to the abdomen.")


def check_stored(stored_bytes: int, claimed_bytes: int, source: object) -> None:
    """Readers set memory aside for all that a header claims, before they find that it is not there."""
    if stored_bytes < claimed_bytes:
        raise InputError(
            f"Cannot read {source}: it is cut short, with {stored_bytes:,} of the {claimed_bytes:,} bytes "
            "that its header states. Copy or export it again."
        )
