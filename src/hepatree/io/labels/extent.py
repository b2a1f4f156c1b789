"""A grid that holds several masks, when there is no scan to give one."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from hepatree.geometry import Grid, Volume
from hepatree.io.labels.placing import place, reordered, spanning, start_in

_TIP_SHARE = 0.25
"""Of the liver's largest section. A whole liver's end shows less, and a smaller cut takes about 1% away."""
_MARGIN_MM = 10
"""Round a liver that its file was cropped to, so that its surface lies clear of the edge."""


def fills_its_grid(mask: Volume) -> bool:
    return bool(mask.data.any()) and mask.trim().grid.shape == mask.grid.shape


def grid_round(liver: Volume, is_cropped: bool, others: Sequence[Volume]) -> Grid:
    """The liver's grid, grown to hold the other masks. Where it cuts the liver, the edge stays to show it."""
    for mask in others:
        if _was_cropped_from(liver.grid, mask.grid) and not fills_its_grid(mask):
            liver, is_cropped = place(liver, mask.grid, "The liver", "liver")[0], False
    grid = liver.grid
    low, stop = np.zeros(3, int), np.array(grid.shape)
    sections = [np.count_nonzero(liver.data, axis=tuple({0, 1, 2} - {axis})) for axis in range(3)]
    ends = np.array([[each[end] / max(each.max(), 1) for each in sections] for end in (0, -1)])
    is_cut = ends > _TIP_SHARE
    is_cut &= not is_cut.all()  # No scan cuts a liver on all six sides.
    if is_cropped:
        margin = np.ceil(_MARGIN_MM / grid.spacing_mm).astype(int)
        low, stop = low - margin * (ends[0] > 0), stop + margin * (ends[1] > 0)
    for mask in others:
        if mask.data.any():
            own = mask.trim().grid
            corners = grid.world_to_index(own.index_to_world(list(product(*((0, n - 1) for n in own.shape)))))
            first, last = np.rint([corners.min(axis=0), corners.max(axis=0)]).astype(int)
            if (last >= 0).all() and (first < grid.shape).all():  # One that lies elsewhere is refused later.
                low, stop = np.minimum(low, first), np.maximum(stop, last + 1)
    return spanning(grid, np.where(is_cut[0], 0, low), np.where(is_cut[1], grid.shape, stop))


def _was_cropped_from(own: Grid, grid: Grid) -> bool:
    own = reordered(own, grid)
    start = start_in(own, grid)
    if start is None or own.shape == grid.shape:
        return False
    return bool((start >= 0).all() and (start + own.shape <= grid.shape).all())
