"""The tumour stage: the lesions inside the liver."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hepatree.geometry import Volume, bounding_box, smooth
from hepatree.inference.predictor import Predictor
from hepatree.models.spec import CleanUp

MAX_LESIONS = 500
"""Each is measured against every branch, so this bounds the time."""


class Tumours(NamedTuple):
    mask: Volume
    """0 or 1 in uint8, inside the liver."""
    probability: Volume
    """On the network's grid."""


def find_tumours(predictor: Predictor, ct: Volume, liver: Volume, liver_hu: float | None = None) -> Tumours:
    """On the grid of `liver`, which may be cropped."""
    rules, channels = predictor.spec.clean_up, predictor.prepare(ct, liver, liver_hu=liver_hu)
    probability = smooth(predictor(channels).mask, rules.smoothing_mm)
    likely = probability.data > rules.threshold
    if "liver" in predictor.spec.inputs:  # Outside the liver, the network has learned nothing.
        likely &= channels[predictor.spec.inputs.index("liver")].data > 0
    if not likely.any():
        return Tumours(liver.with_data(np.zeros(liver.grid.shape, np.uint8, order="F")), probability)
    # The scan's grid is much the finer, so only the box round the candidates is taken there.
    box = probability.grid.grow(bounding_box(likely), probability.grid.spacing_mm.max())
    part = liver.crop(liver.grid.box_covering(probability.grid.crop(box)))
    mask = pick_lesions(predictor.resample(probability, part.grid), part, rules)
    return Tumours(mask.uncrop(liver.grid), probability)


def pick_lesions(probability: Volume, liver: Volume, rules: CleanUp) -> Volume:
    """The pieces above the threshold that are large and sure enough, from two volumes on one grid."""
    found = ((probability.data > rules.threshold) & (liver.data != 0)).T
    pieces, _ = ndimage.label(found, ndimage.generate_binary_structure(3, rules.touching_axes))
    labels = pieces[found]
    sizes = np.bincount(labels)
    stays = (sizes * liver.grid.voxel_mm3 >= rules.min_mm3) & (sizes > rules.min_share * sizes.max(initial=0))
    stays &= np.bincount(labels, probability.data.T[found] > rules.min_peak) > 0
    stays[np.argsort(-sizes * stays, kind="stable")[MAX_LESIONS:]] = False
    kept = np.zeros(found.shape, np.uint8)
    kept[found] = stays[labels]
    return liver.with_data(kept.T)
