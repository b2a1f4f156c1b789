"""Large loose pieces, and the vessel that each plainly continues."""

import numpy as np

from hepatree.anatomy.lumen import Lumen
from hepatree.anatomy.roots import find_roots

_LARGE_SHARE, _LARGE_MM2 = 0.03, 400.0  # Of the tree's wall, and a vessel of 4 by 30 mm.
_GAP_MM, _SHORT_GAP_MM = 25.0, 6.0  # Across the first it must point at the vessel. The second needs no aim.
_AIM = 0.87  # The cosine of the angle by which it may point past it.
_HEADING_MM = 12.0  # Its direction is taken over this length.
_WIDTH_SHARE = 0.6  # A vessel that is much thinner than the piece cannot be its stem.


def find_continuations(lumen: Lumen, bridges: np.ndarray, vein: int) -> np.ndarray:
    """Pairs of nodes, each from a piece's stem to the tree that hangs on the root."""
    points, pieces = lumen.points_mm, lumen.pieces(np.vstack([lumen.pairs, bridges]))
    walls_mm2 = np.bincount(pieces, 2 * lumen.volumes_mm3 / (lumen.radii_mm + 1))
    is_large = walls_mm2 >= max(_LARGE_SHARE * walls_mm2.sum(), _LARGE_MM2)
    if is_large.sum() < 2:
        return bridges[:0]
    main, *loose = find_roots(lumen, pieces, vein)
    on_root, pairs = pieces == pieces[main], []
    from_root_mm = np.linalg.norm(points - points[main], axis=1)
    for end in sorted((end for end in loose if is_large[pieces[end]]), key=from_root_mm.__getitem__):
        near = lumen.within([end], _GAP_MM + lumen.radii_mm[end])
        ways = points[near] - points[end]
        gaps_mm = np.linalg.norm(ways, axis=1)
        is_own = (pieces[near] == pieces[end]) & (gaps_mm < _HEADING_MM)
        heading = -ways[is_own].mean(axis=0)
        aim = ways @ heading / (gaps_mm * np.linalg.norm(heading) + 1e-9)
        fits = on_root[near] & (lumen.room_mm[near] >= _WIDTH_SHARE * np.median(lumen.room_mm[near[is_own]]))
        fits &= (aim >= _AIM) | (gaps_mm <= _SHORT_GAP_MM + lumen.radii_mm[end])
        if fits.any():
            costs = (gaps_mm * (2 - aim)).round(3)[fits]
            pairs.append((end, near[fits][np.lexsort((near[fits], costs))[0]]))
            on_root |= pieces == pieces[end]
    return np.array(pairs, int).reshape(-1, 2)
