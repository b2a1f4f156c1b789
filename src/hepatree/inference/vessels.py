"""The vessel stage: which of the network's findings belong to the liver."""

import numpy as np
from scipy import ndimage

from hepatree.geometry import Grid, Volume, resample, smooth

MARGIN_MM = 3.0
"""How far a vessel is followed past the liver's surface."""
HILUM_MM = 12.0
"""Clefts that a ball of this radius cannot enter, such as the hilum and the fissures, count as liver."""
MIN_PIECE_MM3 = 30.0
MIN_DEPTH_MM = 6.0
"""Some of a piece must lie this far below the liver's surface."""

_SMOOTHING_MM = 0.6
"""Rough walls give false spurs on the centreline."""
_REGION_SPACING_MM = 3.0


def depth_in_region(liver: Volume) -> Volume:
    """Millimetres inside the liver once its clefts are closed; negative outside. The grid is coarse."""
    low, high = liver.trim().grid.bounds_mm
    reach = HILUM_MM + 2 * _REGION_SPACING_MM
    grid = Grid.upright(low - reach, high + reach, _REGION_SPACING_MM)
    inner = grid.crop(grid.box_covering(liver.grid))
    share = resample(liver, inner)
    solid = share.with_data(share.data > 0.4).uncrop(grid).data
    grown = ndimage.distance_transform_edt(~solid, _REGION_SPACING_MM) <= HILUM_MM
    depth = ndimage.distance_transform_edt(grown, _REGION_SPACING_MM) - HILUM_MM
    return Volume(depth.astype(np.float32), grid)


def vessel_mask(probability: Volume, liver: Volume) -> Volume:
    """Vessels in and just round the liver, on the liver's grid.

    The liver mask bounds them loosely, so that a tight mask clips nothing. A piece stays only if enough of it
    lies in the liver itself, and not just under its surface. That removes specks and neighbours.
    """
    found = resample(smooth(probability, _SMOOTHING_MM), liver.grid, antialias=False).data > 0.5
    depth = resample(depth_in_region(liver), liver.grid).data
    found &= (depth > -MARGIN_MM) | (liver.data != 0)
    pieces, count = ndimage.label(found.T, np.ones((3, 3, 3)))
    labels = pieces[found.T]
    in_liver = np.bincount(labels, liver.data.T[found.T], minlength=count + 1)
    reaches_in = np.bincount(labels, depth.T[found.T] > MIN_DEPTH_MM, minlength=count + 1) > 0
    kept = np.zeros(pieces.shape, np.uint8)
    kept[found.T] = (reaches_in & (in_liver * liver.grid.voxel_mm3 >= MIN_PIECE_MM3))[labels]
    return liver.with_data(kept.T)
