"""The order of the U-Net's layers, for PyTorch and for NumPy alike."""

from collections.abc import Callable
from operator import iadd

FOLDED = 8
"""The voxels of a 2 x 2 x 2 block, which enter as channels and leave as logits."""


def layer_names(levels: int) -> list[str]:
    """As the model file has them, in the order in which they run."""
    down = [f"down.{level}.{unit}" for level in range(levels - 1) for unit in range(3)]
    up = [f"{kind}.{level}" for level in reversed(range(levels - 1)) for kind in ("up", "merge")]
    return ["stem.0", "stem.1", *down, *up, "head"]


def through_layers[T](levels: int, apply: Callable[[str, T], T], x: T) -> T:
    """What a level had before it was halved is added to what comes back up."""
    skips = []
    for name in layer_names(levels):
        if name.startswith("down") and name.endswith(".0"):
            skips.append(x)
        x = apply(name, x)
        if name.startswith("up"):
            x = iadd(x, skips.pop())
    return x
