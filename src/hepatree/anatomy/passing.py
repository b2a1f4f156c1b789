"""Of all that is bright inside a tumour, only a vein that runs through it is a vein."""

import numpy as np
from scipy.sparse import csgraph

from hepatree.anatomy.lumen import Lumen, groups
from hepatree.geometry import Volume, bounding_box, sample

_BESIDE_MM = 12.0  # A vessel is judged this far round the tumours.
_LEAST_MM3 = 60.0  # Less outside a tumour is the tip of something in it, and no vein that arrives.
_WALL_MM = 1.5  # Added to the radius of a vein that passes, whose axis is known only to a voxel.


def without_tumour_vessels(vessels: Volume, tumours: Volume) -> Volume:
    """Both masks on one grid. What stays in a tumour is the way between vessels that would else be apart."""
    if not (inside := vessels.data & tumours.data).any():
        return vessels
    box = vessels.grid.grow(bounding_box(inside), _BESIDE_MM)
    lumen = Lumen.of(part := vessels.crop(box))
    is_in = sample(tumours, lumen.points_mm, nearest=True) > 0
    ends = is_in[lumen.pairs]
    pieces = lumen.pieces(lumen.pairs[ends[:, 0] == ends[:, 1]])
    sizes = np.bincount(pieces, lumen.volumes_mm3)
    contacts = lumen.pairs[ends[:, 0] != ends[:, 1]]
    contacts = np.where(is_in[contacts[:, :1]], contacts, contacts[:, ::-1])  # From inside to outside.
    is_tip = np.isin(pieces, pieces[contacts[:, 1]]) & (sizes[pieces] < _LEAST_MM3)
    stays = ~is_in & ~is_tip
    contacts = contacts[stays[contacts[:, 1]]]

    pairs = np.vstack([lumen.pairs[ends.all(axis=1)], contacts])
    costs = lumen.matrix(pairs, lumen.lengths_mm(pairs) / lumen.room_mm[pairs].mean(axis=1) ** 2)
    for own in groups(np.unique(pieces[contacts[:, 0]], return_inverse=True)[1]) if len(contacts) else ():
        doors = contacts[own, 1]
        # A vein passes each door by its middle.
        middles = {
            pieces[door]: door for door in doors[np.argsort(lumen.room_mm[doors], kind="stable")].tolist()
        }
        largest, *others = sorted(middles, key=lambda piece: -sizes[piece])
        if others:
            before = csgraph.dijkstra(costs, False, middles[largest], return_predecessors=True)[1]
        for other in others:
            way = [middles[other]]
            while before[way[-1]] >= 0:
                way.append(before[way[-1]])
            # A vein is no wider in the tumour than it is beside it.
            widest_mm = lumen.radii_mm[pieces == other].max()
            stays[lumen.within(way, lumen.radii_mm[way].clip(max=widest_mm) + _WALL_MM)] = True
    data = vessels.data.copy(order="K")
    data[box] = lumen.paint(stays, part).data
    return vessels.with_data(data)
