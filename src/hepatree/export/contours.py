"""The outlines of a mask's slice, as polygons that any way of filling gives back as the same pixels."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import find_contours

_LEVEL = 0.51
"""A little inside the pixels' edges, so that a reader that rounds each corner lands on the mask."""


def outlines(plane: np.ndarray) -> Iterator[np.ndarray]:
    """Rows and columns of one closed polygon for each piece. A slit of no width leads to each hole."""
    pieces, _ = ndimage.label(plane)
    for number, box in enumerate(ndimage.find_objects(pieces), start=1):
        own = np.zeros([part.stop - part.start + 2 for part in box])
        own[1:-1, 1:-1] = pieces[box] == number
        rings = sorted((ring[:-1] for ring in find_contours(own, _LEVEL)), key=lambda ring: ring[:, 0].min())
        polygon, *holes = rings
        for hole in holes:
            distances, nearest = KDTree(polygon).query(hole)
            start = int(distances.argmin())
            hole, at = np.roll(hole, -start, axis=0), nearest[start]
            polygon = np.vstack([polygon[: at + 1], hole, hole[:1], polygon[at:]])
        steps = np.diff(polygon, axis=0, prepend=polygon[-1:], append=polygon[:1])
        bends = np.abs(steps[1:] - steps[:-1]).max(axis=1) > 1e-6
        yield polygon[bends] + [part.start - 1 for part in box]
