"""Where each vein begins. Splitting, joining and tracing all take their roots from here."""

import numpy as np

from hepatree.anatomy.lumen import Lumen, groups
from hepatree.structures import PORTAL

_UP, _DOWN_AND_LEFT = np.array([0, 0, 1.0]), np.array([0.7, 0, -0.7])  # How the two trunks leave the liver.
_THICK_SHARE = 0.5  # Of a piece's greatest radius. A root lies in its trunk, and never in a twig.
_DEPTH_COST = 1.5  # In mm for each mm inside the liver, where a branch may be as thick and as far out.
_OUTSIDE_MM = 5.0  # Lying farther outside the liver than this says no more.
_OFF_CENTRE_COST = 0.8  # In mm for each mm from the tree's middle, where a trunkless portal vein's hilum is.
_AT_THE_SURFACE_MM = 3.0  # A mask that reaches no farther outside the liver has no trunk.
_AXIS_SHARE = 0.85  # Of the greatest radius nearby: such a node is on the vessel's axis.


def trunk_end(lumen: Lumen, pieces: np.ndarray, vein: int, among: np.ndarray | bool = True) -> int:
    """The node at which the thickest part of the longest piece leaves the liver."""
    # Longest is by the area of its wall: a stump of vena cava has volume, but is no tree.
    walls = np.bincount(pieces, among * lumen.volumes_mm3 / (lumen.radii_mm + 1))
    thick = _thick(lumen, np.flatnonzero(pieces == walls.argmax()))
    points, depths_mm = lumen.points_mm[thick], lumen.depths_mm[thick]
    outwards_mm = points @ (_DOWN_AND_LEFT if vein == PORTAL else _UP)
    outwards_mm -= _DEPTH_COST * depths_mm.clip(-_OUTSIDE_MM)
    if vein == PORTAL and lumen.depths_mm.any():
        off_centre_mm = _distances(points, np.average(lumen.points_mm, axis=0, weights=lumen.volumes_mm3))
        outwards_mm -= _OFF_CENTRE_COST * off_centre_mm * (depths_mm > -_AT_THE_SURFACE_MM)
    # A trunk that runs across that way has no outermost point, so its two ends get a head start.
    end = _distances(points, points.mean(axis=0)).argmax()
    outwards_mm[[end, _distances(points, points[end]).argmax()]] += lumen.radii_mm[thick].max()
    return int(thick[outwards_mm.argmax()])


def find_roots(lumen: Lumen, pieces: np.ndarray, vein: int) -> list[int]:
    """A node on each piece's axis: first by the trunk's end, then at each loose piece's end nearest to it."""
    ends = [main := trunk_end(lumen, pieces, vein)]
    for thick in (_thick(lumen, nodes) for nodes in groups(pieces) if pieces[nodes[0]] != pieces[main]):
        ends.append(thick[_distances(lumen.points_mm[thick], lumen.points_mm[main]).argmin()])
    roots = []
    for end in ends:
        near = lumen.within([end], lumen.radii_mm[end] / _THICK_SHARE)
        near = np.sort(near[pieces[near] == pieces[end]])
        axis = near[lumen.room_mm[near] >= _AXIS_SHARE * lumen.room_mm[near].max()]
        roots.append(int(axis[_distances(lumen.points_mm[axis], lumen.points_mm[end]).argmin()]))
    return roots


def _thick(lumen: Lumen, nodes: np.ndarray) -> np.ndarray:
    return nodes[lumen.radii_mm[nodes] >= _THICK_SHARE * lumen.radii_mm[nodes].max()]


def _distances(points_mm: np.ndarray, point_mm: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points_mm - point_mm, axis=1)
