"""Whether masks lie as a liver's structures do. The figures come from 191 masks of about 140 adults."""

from itertools import product

import numpy as np

from hepatree.anatomy.lumen import Lumen
from hepatree.geometry import MIRRORS, Volume

_SAMPLE_MM = 5.0  # Between the points that stand for a mask: thousands in a liver, and dozens in a segment.
# fmt: off
_MOMENTS = {  # By their powers of L, P and S: the mean and SD of a liver's standardised moments.
    (3, 0, 0): (0.63, 0.16), (0, 3, 0): (0.14, 0.15), (0, 0, 3): (-0.44, 0.17), (1, 1, 0): (-0.40, 0.13),
    (1, 0, 1): (0.35, 0.13), (0, 1, 1): (-0.13, 0.17), (2, 1, 0): (-0.29, 0.11), (2, 0, 1): (0.14, 0.15),
    (1, 2, 0): (0.08, 0.11), (1, 0, 2): (-0.26, 0.12),
}
# fmt: on
_LIVER_LIKE = 45.0  # In squared SDs. Real livers fit within this, and so must a mirror image.
_MORE_LIKE = 25.0  # And it must fit better by this much, which no real liver's does.
_ORDER = (  # An axis, and the segments whose centres lie 10 mm or more beyond others' in every liver.
    (0, "left of", (1, 2, 3, 4), (5, 6, 8)),
    (0, "left of", (1, 2, 3), (7,)),
    (0, "left of", (2, 3), (4,)),
    (1, "behind", (6, 7), (1, 2, 3, 4, 5, 8)),
    (1, "behind", (1, 5, 8), (4,)),
    (2, "above", (1, 2, 7, 8), (5, 6)),
    (2, "above", (2,), (3,)),
)
_OUT_OF_ORDER_MM = 5.0  # So this far the other way is no variant.


def mirrored(liver: Volume) -> str | None:
    """The way in which the mask must be mirrored to have a liver's shape, if it plainly must."""
    points = _sampled(liver)[0]
    if len(points) < 2 or not points.std(axis=0).all():
        return None
    points = (points - points.mean(axis=0)) / points.std(axis=0)
    powers, (means, sds) = np.array(list(_MOMENTS)), np.transpose(list(_MOMENTS.values()))
    moments = (points[:, None] ** powers).prod(axis=2).mean(axis=0)

    def misfit(axes: tuple[int, ...]) -> float:
        signs = (-1) ** powers[:, list(axes)].sum(axis=1)
        return float(np.square((signs * moments - means) / sds).sum())

    way = min(MIRRORS, key=lambda way: misfit(MIRRORS[way]))
    return way if misfit(MIRRORS[way]) < min(_LIVER_LIKE, misfit(()) - _MORE_LIKE) else None


def misplaced_segment(segments: Volume) -> str | None:
    """In words, the pair of segments that is farthest out of order."""
    points, labels = _sampled(segments)
    centres = {n: points[labels == n].mean(axis=0) for n in np.unique(labels).tolist()}
    faults = [
        (centres[b][axis] - centres[a][axis], f"segment {b} lies {direction} segment {a}")
        for axis, direction, beyond, others in _ORDER
        for a, b in product(beyond, others)
        if a in centres and b in centres
    ]
    by_mm, fault = max(faults, default=(0, None))
    return fault if by_mm > _OUT_OF_ORDER_MM else None


def towards_the_cava(vein: Volume, liver: Volume) -> float:
    """How far back plus how far up its wide vessels lie, each from 0 to 1 across the liver's box."""
    lumen, (low, high) = Lumen.of(vein), liver.trim().grid.bounds_mm
    centre = np.average(lumen.points_mm, axis=0, weights=lumen.volumes_mm3 * lumen.radii_mm**2)
    return float(((centre - low) / (high - low))[1:].sum())


def _sampled(labels: Volume) -> tuple[np.ndarray, np.ndarray]:
    """Points in the mask, and their labels."""
    steps = np.maximum(_SAMPLE_MM / labels.grid.spacing_mm, 1).astype(int).tolist()
    coarse = labels.crop(tuple(slice(None, None, step) for step in steps))
    return coarse.grid.index_to_world(np.argwhere(coarse.data)), coarse.data[coarse.data != 0]
