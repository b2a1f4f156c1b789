"""The liver stage: the organ, and how far it can be trusted."""

import numpy as np
from scipy import ndimage

from hepatree.errors import NoLiverError
from hepatree.geometry import MIRRORS, Grid, Volume, bounding_box, resample, sample, smooth
from hepatree.inference.predictor import Predictor
from hepatree.inference.prepare import inside

MIN_LIVER_ML = 100.0  # Less is a speck of something else, even in a short scan.
_POSSIBLE, CERTAIN = 0.1, 0.9  # The probabilities whose counts of voxels give the certainty.
MIN_CERTAINTY, SURE = 0.5, 0.68  # Other organs stay below the first, and sound livers above the second.
_LIKELY_MIRRORS = 4  # Each costs a pass of the network, and headers seldom hold the others.
_UNMIRRORED, _PLAIN = 0.82, 0.77  # Mirrored livers stay below the first, and true ones above the second.
_SURER = 0.03  # By this much, a mirror image must be more certain than the scan.
_EDGE_MM = 8.0  # The probability falls to nothing within this of the outline.
_FAR_MM = 40.0  # Doubt is looked for this far past the liver.
_THICK = np.ones((3, 3, 3), bool)
_SMOOTHING_MM = 1.8  # Where the network is unsure, its answer is chequered. This much blur evens that out.
_OUTLINE = 0.55  # Cut at one half, livers come out 2 to 3% too large.
_TISSUE_HU = (-70, 500)  # Fat and air lie below, and bone above. Even a very fatty liver lies within.
_MOST_FOREIGN_SHARE = 0.5  # Of a liver that may be any of those.
_MOST_BONE_SHARE = 0.3  # Of the layer round a liver. The ribs are a small part of it, and a skull is all.
_JUDGED_VOXELS = 2000


def foreign_share(hu: np.ndarray) -> float:
    """The share that is fat, air or bone."""
    return float(np.mean((hu < _TISSUE_HU[0]) | (hu > _TISSUE_HU[1])))


def certainty(probability: Volume) -> float:
    """Of the voxels that the network takes for possibly liver, the share that it is sure of."""
    sure, possible = (int(np.count_nonzero(probability.data > level)) for level in (CERTAIN, _POSSIBLE))
    return sure / max(possible, 1)


def largest_doubt(probability: Volume, liver: Volume) -> Volume:
    """The largest region against the liver that is undecided, and thicker than the blur of any outline."""
    probability = probability.crop(probability.grid.grow(probability.grid.box_covering(liver.grid), _FAR_MM))
    values = smooth(probability, _SMOOTHING_MM).data.T
    pieces, _ = ndimage.label(ndimage.binary_opening((values > _POSSIBLE) & (values < CERTAIN), _THICK))
    touching = pieces[inside(liver, probability.grid).T]
    sizes = np.bincount(pieces.ravel()) * np.isin(np.arange(pieces.max() + 1), touching[touching > 0])
    return probability.with_data(((pieces == sizes.argmax()) & (pieces > 0)).T)


def mirror_seen(predictor: Predictor, ct: Volume, probability: Volume) -> str | None:
    """The way to mirror a scan whose liver is doubtful as it lies, and plain in that mirror."""
    if (own := certainty(probability)) >= _UNMIRRORED:
        return None
    (image,), mirrored = predictor.prepare(ct), {}
    for way, axes in list(MIRRORS.items())[:_LIKELY_MIRRORS]:
        mirrored[way] = certainty(
            predictor([image.with_data(np.flip(image.data, axes).copy(order="F"))]).mask
        )
    best = max(mirrored, key=mirrored.__getitem__)
    return best if mirrored[best] >= max(_PLAIN, own + _SURER) else None


def liver_mask(probability: Volume, ct: Volume, grid: Grid) -> Volume:
    """The one solid piece that the network believes in most, on the part of `grid` round it."""
    is_vague = certainty(probability) < MIN_CERTAINTY
    if (likely := probability.data > 0.5).any():
        probability = probability.crop(probability.grid.grow(bounding_box(likely), 2 * _EDGE_MM))
    probability = smooth(probability, _SMOOTHING_MM)
    pieces, count = ndimage.label(probability.data.T > 0.5)
    belief = np.bincount(pieces[pieces > 0], probability.data.T[pieces > 0], minlength=count + 2)
    piece = probability.with_data((pieces == belief[1:].argmax() + 1).T)
    if piece.ml < MIN_LIVER_ML:
        raise NoLiverError(
            f"No liver found: the best candidate has {piece.ml:.0f} ml, and {MIN_LIVER_ML:.0f} ml are "
            "needed. Check that this is a contrast CT of the abdomen, or give a mask with `liver`."
        )
    piece = piece.trim(_EDGE_MM)
    if is_vague or not _is_soft_tissue_in_the_open(piece, ct):
        raise NoLiverError(
            "No liver found: something in the scan resembles one only vaguely. Check that this is a contrast "
            "CT of the abdomen whose header gives the true orientation, or give a mask with `liver`."
        )
    values = probability.data[probability.grid.box_covering(piece.grid)]
    # What the liver encloses is liver: a tumour, a cyst, or a vessel that the network doubted.
    holes = ndimage.binary_fill_holes(piece.data) & ~piece.data
    values = np.where(holes, 1, values * ndimage.maximum_filter(piece.data, 3))
    fine = resample(piece.with_data(values), grid.crop(grid.box_covering(piece.grid)), antialias=False)
    return fine.with_data((fine.data > _OUTLINE).view(np.uint8))


def _is_soft_tissue_in_the_open(piece: Volume, ct: Volume) -> bool:
    """The network sees a narrow window, in which a brain or a jumble of air and bone passes for a tumour."""
    layer = piece.with_data(ndimage.maximum_filter(piece.data, 5) & ~piece.data)
    own, around = (
        sample(ct, points_mm[:: len(points_mm) // _JUDGED_VOXELS + 1], nearest=True)
        for points_mm in (piece.points_mm(), layer.points_mm())
    )
    is_in_bone = np.count_nonzero(around > _TISSUE_HU[1]) > _MOST_BONE_SHARE * len(around)
    return foreign_share(own) <= _MOST_FOREIGN_SHARE and not is_in_bone
