"""Gaps in a mask that the scan shows to be vessel."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from hepatree.anatomy.lumen import Lumen, groups
from hepatree.errors import InputError
from hepatree.geometry import Volume, sample

GAP_MM = 8.0  # A longer gap is as likely to lie between two different vessels.
MAX_PIECES = 5000  # Each is searched for bridges, so this bounds the time.
_SUPPORT_SHARE = 0.3  # All of a gap must show this much of the contrast that the smaller piece has beside it.
_LEAST_HU = 8.0  # And this much, which noise alone seldom reaches.
_DASH_SLICES = 1.7  # A thin twig that passes from one thick slice to the next shows as dashes so far apart.
_BESIDE_NODES = 20  # That contrast is the median of so many nodes, a few millimetres of a twig.
_TRIES = 24  # The shortest line may leave the vessel where it bends, so this many lengths are tried.
_CROSS_MM = 0.6 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])  # Averaging over these calms the noise.
_VEIN_VOXELS, _VEIN_PERCENTILE = 3000, 75  # Enough voxels to judge by; walls and twigs are dimmer than this.


class Contrast(NamedTuple):
    ct: Volume
    liver_hu: float
    unseen_mm: float = 0
    """A gap this short needs no support."""

    @classmethod
    def of_mask(cls, vessels: Volume) -> Contrast:
        """In place of a scan: vessels of 100 HU, where a fifth of that is no contrast."""
        unseen_mm = _DASH_SLICES * vessels.grid.spacing_mm.max()
        return cls(vessels.with_data(np.uint8(100) * (vessels.data != 0)), 20, unseen_mm)

    def at(self, points_mm: np.ndarray) -> np.ndarray:
        """HU above the parenchyma."""
        return sample(self.ct, points_mm[..., None, :] + _CROSS_MM).mean(axis=-1) - self.liver_hu

    def of_veins(self, vessels: Volume) -> float:
        """That of the larger veins' middles: thin ones and walls are dimmed by their surroundings."""
        if not vessels.data.any():
            return 0.0
        places = np.unravel_index(np.flatnonzero(vessels.data.T), vessels.grid.shape[::-1])
        some = np.transpose(places[::-1])[:: len(places[0]) // _VEIN_VOXELS + 1]
        return float(np.percentile(self.at(vessels.grid.index_to_world(some)), _VEIN_PERCENTILE))


def find_bridges(
    lumen: Lumen,
    contrast: Contrast,
    gap_mm: float = GAP_MM,
    least_mm3: float = 0,
    where: np.ndarray | bool = True,
) -> np.ndarray:
    """Pairs of nodes that join pieces, shortest first and without making loops. Each starts in `where`."""
    pieces = lumen.pieces(lumen.pairs)
    sizes = np.bincount(pieces, lumen.volumes_mm3)
    if len(sizes) > MAX_PIECES:
        raise InputError(
            f"The vessels lie in {len(sizes):,} pieces; the limit is {MAX_PIECES:,}. Remove the specks."
        )
    rank = np.argsort(np.argsort(sizes, kind="stable"))[pieces]
    offers = []
    for nodes, size in zip(groups(pieces), sizes, strict=True):
        starts = nodes[np.broadcast_to(where, pieces.shape)[nodes]]
        if size >= least_mm3 and len(starts) and rank[nodes[0]] < len(sizes) - 1:
            offers += _offers(lumen, starts, pieces, rank, contrast, gap_mm)
    joined = DisjointSet(range(len(sizes)))
    bridges = [(a, b) for _, a, b in sorted(offers) if joined.merge(int(pieces[a]), int(pieces[b]))]
    return np.array(bridges, int).reshape(-1, 2)


def _offers(
    lumen: Lumen, nodes: np.ndarray, pieces: np.ndarray, rank: np.ndarray, contrast: Contrast, gap_mm: float
) -> list[tuple[float, int, int]]:
    """The supported straight lines from a piece to each larger one nearby, with their lengths."""
    own = lumen.points_mm[nodes]
    low, high = own.min(axis=0), own.max(axis=0)
    near = np.array(
        lumen.search.query_ball_point((low + high) / 2, (high - low).max() / 2 + gap_mm, p=np.inf)
    )
    near = np.sort(near[rank[near] > rank[nodes[0]]])
    search = KDTree(own)
    gaps, nearest = search.query(lumen.points_mm[near], distance_upper_bound=gap_mm)
    offers = []
    for other in np.unique(pieces[near[np.isfinite(gaps)]]):
        found = np.flatnonzero(np.isfinite(gaps) & (pieces[near] == other))
        found = found[np.argsort(gaps[found], kind="stable")]
        found = found[np.unique(np.geomspace(1, len(found), _TRIES).astype(int) - 1)]
        starts, ends = own[nearest[found]], lumen.points_mm[near[found]]
        lines = starts[:, None] + np.linspace(0, 1, round(gap_mm) + 2)[:, None] * (ends - starts)[:, None]
        beside_nodes = search.query(starts[0], range(1, min(len(own), _BESIDE_NODES) + 1))[1]
        beside = np.median(contrast.at(own[beside_nodes]))
        is_shown = contrast.at(lines).min(axis=1) >= max(_SUPPORT_SHARE * beside, _LEAST_HU)
        supported = found[is_shown | (gaps[found] <= contrast.unseen_mm)]
        offers += [(round(gaps[i], 3), int(nodes[nearest[i]]), int(near[i])) for i in supported[:1]]
    return offers
