"""The image that a network sees, made the same way for training and for use."""

import numpy as np

from hepatree.geometry import Grid, Volume, resample
from hepatree.models.spec import ModelSpec

CONTEXT_MM = 12.0
"""How far past the liver's box a vessel model sees."""


def liver_median_hu(ct: Volume, liver: Volume) -> float:
    """`liver` may be cropped."""
    inside = ct.data[ct.grid.box_covering(liver.grid)].T[liver.data.T != 0]
    return float(np.median(inside))


def prepare(ct: Volume, spec: ModelSpec, liver: Volume | None = None) -> Volume:
    """The whole scan for a liver model; the box round `liver` for a vessel model."""
    settings = spec.preprocessing
    low, high = ct.grid.bounds_mm
    zero_hu = settings.zero_hu
    if spec.task == "vessels":
        assert liver is not None
        liver = liver.trim()
        if zero_hu == "liver":
            zero_hu = liver_median_hu(ct, liver)
        liver_low, liver_high = liver.grid.bounds_mm
        low, high = np.maximum(low, liver_low - CONTEXT_MM), np.minimum(high, liver_high + CONTEXT_MM)
    assert zero_hu != "liver"
    window = (zero_hu + settings.range_hu[0], zero_hu + settings.range_hu[1])
    image = resample(ct, Grid.upright(low, high, settings.spacing_mm), clip=window)
    np.subtract(image.data, zero_hu, out=image.data)
    np.divide(image.data, settings.scale_hu, out=image.data)
    return image
