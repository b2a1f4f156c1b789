"""Telling portal from hepatic veins, where the two trees touch.

Each vein takes the nodes to which its shortest path is the cheaper. A step costs more where the vein model
gives that vein a low probability, where the vessel widens, as it does beyond a mere contact, and where it
leads back towards the root. Costs are in millimetres of vessel that the model rules out.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from hepatree.anatomy.bridges import Contrast, find_bridges
from hepatree.anatomy.lumen import Lumen
from hepatree.anatomy.roots import trunk_end
from hepatree.geometry import Volume, sample
from hepatree.structures import HEPATIC, PORTAL, UNDETERMINED

_PORTAL_ODDS = (
    3.5  # The model learns from more hepatic than portal voxels, and leans that way by this factor.
)
_SURE = 0.9  # The probability above which a vein may begin.
_DOUBT_POWER = 3  # A step's cost goes with this power of the doubt, so that slight doubt is nearly free.
_WIDENING_MM, _RETURNING_MM = 15.0, 3.0  # The costs of widening by a factor of e, and of a millimetre back.
_CAUTION = 0.5  # The share of those two costs that is due even where the model has no doubt.
_FRESH_START_MM = 35.0  # The cost of beginning apart from the root, at a node of which the model is sure.
_ROOT_MM3 = 500.0  # A sure stretch this large begins for nothing: masks often lack the trunk that joins them.
_TIE_MM = 0.3  # Where the two costs differ by less, the vessel is undetermined.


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
    probability = (_PORTAL_ODDS * chance / (_PORTAL_ODDS * chance + 1 - chance)).round(3)
    steps = _Steps.of(lumen, pairs)
    portal = _cost_from_root(lumen, steps, probability, PORTAL)
    hepatic = _cost_from_root(lumen, steps, 1 - probability, HEPATIC)
    labels = np.select(
        [portal + _TIE_MM < hepatic, hepatic + _TIE_MM < portal], [PORTAL, HEPATIC], UNDETERMINED
    )
    return lumen.paint(labels, vessels)


def _cost_from_root(lumen: Lumen, steps: _Steps, probability: np.ndarray, vein: int) -> np.ndarray:
    count, sure = len(probability), probability > _SURE
    if not sure.any():
        return np.full(count, np.inf)
    stretches = lumen.pieces(lumen.pairs[sure[lumen.pairs].all(axis=1)])
    volumes = np.bincount(stretches, lumen.volumes_mm3 * sure)
    root = trunk_end(lumen, stretches, vein, sure)
    distance = np.linalg.norm(lumen.points_mm - lumen.points_mm[root], axis=1)

    doubt = 1.001 - probability
    returning = np.maximum(distance[steps.start] - distance[steps.end], 0)
    costs = steps.length_mm * (doubt**_DOUBT_POWER)[steps.end]
    costs += (_CAUTION + doubt)[steps.end] * (_WIDENING_MM * steps.widening + _RETURNING_MM * returning)

    # One further node leads to every place where the tree may begin.
    seeds = np.flatnonzero(sure)
    fees = _FRESH_START_MM * (1 - volumes[stretches[seeds]] / _ROOT_MM3).clip(1e-6)
    edges = np.r_[steps.start, np.full(len(seeds), count)], np.r_[steps.end, seeds]
    ways = sparse.csr_matrix((np.r_[costs, fees], edges), (count + 1,) * 2)
    return csgraph.dijkstra(ways, indices=count)[:-1]
