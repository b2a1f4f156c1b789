"""The outlines of a mask's slice, as polygons that any way of filling gives back as the same pixels."""

from collections.abc import Iterator

import numpy as np
from contourpy import contour_generator
from scipy.spatial import KDTree

_LEVEL = 0.51
"""A little inside the pixels' edges, so that a reader that rounds each corner lands on the mask."""


def outlines(plane: np.ndarray) -> Iterator[np.ndarray]:
    """Rows and columns of one closed polygon for each piece. A slit of no width leads to each hole."""
    if not plane.any():
        return
    rows, columns = (np.flatnonzero(plane.any(axis)) for axis in (1, 0))
    tight = np.pad(plane[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], 1)
    pieces = contour_generator(z=tight, fill_type="OuterOffset").filled(_LEVEL, np.inf)
    for points, starts in zip(*pieces, strict=True):
        polygon, *holes = (ring[:-1, ::-1] - 1 for ring in np.split(points, starts[1:-1]))
        for hole in holes:
            distances, nearest = KDTree(polygon).query(hole)
            start = int(distances.argmin())
            hole, at = np.roll(hole, -start, axis=0), nearest[start]
            polygon = np.vstack([polygon[: at + 1], hole, hole[:1], polygon[at:]])
        steps = np.diff(polygon, axis=0, prepend=polygon[-1:], append=polygon[:1])
        yield polygon[np.abs(steps[1:] - steps[:-1]).max(axis=1) > 1e-6] + (rows[0], columns[0])
