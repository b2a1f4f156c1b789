"""Arrays inside JSON, as `arrays.js` reads them."""

import zlib
from base64 import b64encode

import numpy as np

from hepatree.geometry import Grid

type Json = dict[str, object]


def pack(values: np.ndarray) -> Json:
    """Integers, in the smallest unsigned type that holds them. Negative ones must be int16."""
    dtype = values.dtype if values.dtype == np.int16 else np.min_scalar_type(int(values.max(initial=0)))
    content = zlib.compress(values.astype(dtype.newbyteorder("<")).tobytes(), 1)
    return {"type": dtype.name, "data": b64encode(content).decode()}


def pack_runs(labels: np.ndarray) -> Json:
    """A label map as runs of one value, with the first axis running fastest."""
    flat = labels.ravel("F")
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
    return {"values": pack(flat[starts]), "lengths": pack(np.diff(starts, append=len(flat)))}


def pack_grid(grid: Grid) -> Json:
    return {"shape": grid.shape, "affine": grid.affine.T.ravel().tolist()}
