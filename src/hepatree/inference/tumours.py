"""The tumour stage: the lesions inside the liver, and how sure the network is of each."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import ndimage

from hepatree.geometry import Volume, bounding_box, smooth
from hepatree.models.spec import CleanUp

if TYPE_CHECKING:
    from hepatree.inference.predictor import Predictor


class Tumours(NamedTuple):
    mask: Volume
    """0 or 1 in uint8, inside the liver."""
    confidences: tuple[float, ...]
    """Each lesion's mean probability, largest lesion first. It is not a chance of malignancy."""


def find_tumours(predictor: Predictor, ct: Volume, liver: Volume) -> Tumours:
    """On the grid of `liver`, which may be cropped."""
    rules, channels = predictor.spec.clean_up, predictor.prepare(ct, liver)
    probability = smooth(predictor(channels).mask, rules.smoothing_mm)
    likely = probability.data > rules.threshold
    if "liver" in predictor.spec.inputs:  # Outside the liver, the network has learned nothing.
        likely &= channels[predictor.spec.inputs.index("liver")].data > 0
    if not likely.any():
        return Tumours(liver.with_data(np.zeros(liver.grid.shape, np.uint8, order="F")), ())
    # The scan's grid is much the finer, so only the box round the candidates is taken there.
    box = probability.grid.grow(bounding_box(likely), probability.grid.spacing_mm.max())
    part = liver.crop(liver.grid.box_covering(probability.grid.crop(box)))
    mask, confidences = pick_lesions(predictor.resample(probability, part.grid), part, rules)
    return Tumours(mask.uncrop(liver.grid), confidences)


def pick_lesions(probability: Volume, liver: Volume, rules: CleanUp) -> Tumours:
    """The pieces above the threshold that are large enough, from two volumes on one grid."""
    found = ((probability.data > rules.threshold) & (liver.data != 0)).T
    pieces, _ = ndimage.label(
        found, ndimage.generate_binary_structure(3, 1 if rules.connectivity == 6 else 3)
    )
    labels = pieces[found]
    sizes, sums = np.bincount(labels), np.bincount(labels, probability.data.T[found])
    stays = (sizes * liver.grid.voxel_mm3 >= rules.min_mm3) & (sizes > rules.min_share * sizes.max(initial=0))
    kept = np.zeros(found.shape, np.uint8)
    kept[found] = stays[labels]
    order = np.argsort(-sizes, kind="stable")
    return Tumours(liver.with_data(kept.T), tuple(float(sums[n] / sizes[n]) for n in order if stays[n]))
