"""The vessel stage: which of the network's findings belong to the liver."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hepatree.geometry import HALF, Grid, Volume, bounding_box, resample, smooth
from hepatree.inference.predictor import Predictor
from hepatree.models.spec import CleanUp

MARGIN_MM = 3.0
"""How far a vessel is followed past the liver's surface."""
HILUM_MM = 12.0
"""Clefts that a ball of this radius cannot enter, such as the hilum and the fissures, count as liver."""
MIN_DEPTH_MM = 6.0
"""Some of a piece must lie this far below the liver's surface."""

_REGION_SPACING_MM = 3.0


class Vessels(NamedTuple):
    mask: Volume
    uncertainty: Volume | None
    """The variance among an ensemble's samples."""
    depth: Volume
    """From `depth_in_region`."""


def find_vessels(predictor: Predictor, ct: Volume, liver: Volume, liver_hu: float | None = None) -> Vessels:
    """On the grid of `liver`, which may be cropped."""
    spec = predictor.spec
    channels, depth = predictor.prepare(ct, liver, liver_hu=liver_hu), depth_in_region(liver)
    wanted = None
    if spec.clean_up.region != "box":
        # A window reaches well past what it is placed for. Else the blur and the resampling need some room.
        room_mm = (
            0
            if spec.architecture.windows
            else 3 * spec.clean_up.smoothing_mm + channels[0].grid.spacing_mm.max()
        )
        wanted = channels[0].with_data(resample(depth, channels[0].grid).data > -MARGIN_MM - room_mm)
    found = predictor(channels, wanted)
    probability = predictor.resample(smooth(found.mask, spec.clean_up.smoothing_mm), liver.grid)
    fine = predictor.resample(depth, liver.grid)
    uncertainty = None
    if found.variance:
        variance = predictor.resample(found.variance, liver.grid).data
        uncertainty = liver.with_data(variance * _region(liver, fine, spec.clean_up))
    return Vessels(vessel_mask(probability, liver, fine, spec.clean_up), uncertainty, depth)


def depth_in_region(liver: Volume) -> Volume:
    """Millimetres inside the liver once its clefts are closed; negative outside. The grid is coarse."""
    low, high = liver.trim().grid.bounds_mm
    reach = HILUM_MM + 2 * _REGION_SPACING_MM
    grid = Grid.upright(low - reach, high + reach, _REGION_SPACING_MM)
    inner = grid.crop(grid.box_covering(liver.grid))
    share = resample(liver, inner)
    solid = share.with_data(share.data > 0.8 * HALF).uncrop(grid).data
    grown = ndimage.distance_transform_edt(~solid, _REGION_SPACING_MM) <= HILUM_MM
    depth = ndimage.distance_transform_edt(grown, _REGION_SPACING_MM) - HILUM_MM
    return Volume(depth.astype(np.float32), grid)


def vessel_mask(probability: Volume, liver: Volume, depth: Volume, rules: CleanUp) -> Volume:
    """The vessels, from three volumes on one grid.

    By default the liver mask bounds them loosely, so that a tight mask clips nothing. A piece then stays only
    if enough of it lies in the liver itself, and not just under its surface. That removes specks and
    neighbours.
    """
    found = (probability.data > rules.threshold) & _region(liver, depth, rules)
    touching = ndimage.generate_binary_structure(3, rules.touching_axes)
    pieces, count = ndimage.label(found.T, touching)
    labels = pieces[found.T]
    is_loose = rules.region == "near_liver"
    sizes = np.bincount(labels, liver.data.T[found.T] if is_loose else None, minlength=count + 1)
    stays = (sizes * liver.grid.voxel_mm3 >= rules.min_mm3) & (sizes > rules.min_share * sizes.max())
    if is_loose:
        stays &= np.bincount(labels, depth.data.T[found.T] > MIN_DEPTH_MM, minlength=count + 1) > 0
    kept = np.zeros(pieces.shape, np.uint8)
    kept[found.T] = stays[labels]
    return liver.with_data(kept.T)


def _region(liver: Volume, depth: Volume, rules: CleanUp) -> np.ndarray:
    region = liver.data != 0
    if rules.region == "box":
        region[bounding_box(region)] = True
    elif rules.region == "near_liver":
        region |= depth.data > -MARGIN_MM
    return region
