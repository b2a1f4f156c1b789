"""Telling portal from hepatic veins, where the two trees touch.

Each tree grows from its root and pays for every step: for the vein model's doubt, for a vessel that widens,
as it does beyond a mere contact, and for leading back towards the root. A vessel goes to the tree that
reaches it more cheaply.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hepatree.anatomy.bridges import Contrast, find_bridges
from hepatree.anatomy.lumen import Lumen
from hepatree.geometry import Volume, sample
from hepatree.structures import HEPATIC, PORTAL, UNDETERMINED

_PORTAL_ODDS = 3.5
"""The model learns from more hepatic than portal voxels, and so leans that way when in doubt."""
_SURE = 0.9
_WIDENING, _RETURNING = 15.0, 3.0
"""Widening by a factor of e, and a millimetre back, cost this many millimetres that the model rules out."""
_CAUTION = 0.5
"""The share of those two costs that is due even where the model has no doubt."""
_FRESH_START = 35.0
"""What it costs to begin apart from the root, at a node of which the model is sure."""
_ROOT_MM3 = 500.0
"""That cost falls to nothing for a sure stretch this large: masks often lack the trunk that joins them."""
_TIE = 0.3


class _Steps(NamedTuple):
    """Every pair of nodes, in both directions."""

    start: np.ndarray
    end: np.ndarray
    length_mm: np.ndarray
    widening: np.ndarray

    @classmethod
    def of(cls, lumen: Lumen, pairs: np.ndarray) -> _Steps:
        start, end = np.hstack([pairs.T, pairs.T[::-1]])
        width = np.log(lumen.room_mm)
        return cls(start, end, np.tile(lumen.lengths_mm(pairs), 2), np.maximum(width[end] - width[start], 0))


def split_veins(
    vessels: Volume, portal_probability: Volume, contrast: Contrast | None, depth: Volume | None = None
) -> Volume:
    """The vessel mask, which must not be empty, as 1 portal, 2 hepatic and 3 undetermined."""
    lumen = Lumen.of(vessels, depth)
    pairs = np.vstack([lumen.pairs, find_bridges(lumen, contrast)]) if contrast else lumen.pairs
    chance = sample(portal_probability, lumen.points_mm).astype(float)
    belief = (_PORTAL_ODDS * chance / (_PORTAL_ODDS * chance + 1 - chance)).round(3)
    steps = _Steps.of(lumen, pairs)
    portal = _cost_from_root(lumen, steps, belief, PORTAL)
    hepatic = _cost_from_root(lumen, steps, 1 - belief, HEPATIC)
    labels = np.select([portal + _TIE < hepatic, hepatic + _TIE < portal], [PORTAL, HEPATIC], UNDETERMINED)
    return lumen.paint(labels, vessels)


def _cost_from_root(lumen: Lumen, steps: _Steps, belief: np.ndarray, vein: int) -> np.ndarray:
    count, sure = len(belief), belief > _SURE
    if not sure.any():
        return np.full(count, np.inf)
    stretches = lumen.pieces(lumen.pairs[sure[lumen.pairs].all(axis=1)])
    volumes = np.bincount(stretches, lumen.volumes_mm3 * sure)
    root = lumen.trunk_end(lumen.longest(stretches, sure), vein)
    distance = np.linalg.norm(lumen.points_mm - lumen.points_mm[root], axis=1)

    doubt = 1.001 - belief
    returning = np.maximum(distance[steps.start] - distance[steps.end], 0)
    costs = steps.length_mm * (doubt**3)[steps.end]
    costs += (_CAUTION + doubt)[steps.end] * (_WIDENING * steps.widening + _RETURNING * returning)

    # One further node leads to every place where the tree may begin.
    seeds = np.flatnonzero(sure)
    fees = _FRESH_START * (1 - volumes[stretches[seeds]] / _ROOT_MM3).clip(1e-6)
    edges = np.r_[steps.start, np.full(len(seeds), count)], np.r_[steps.end, seeds]
    ways = sparse.csr_matrix((np.r_[costs, fees], edges), (count + 1,) * 2)
    return csgraph.dijkstra(ways, indices=count)[:-1]
