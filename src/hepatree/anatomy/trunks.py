"""Following each vein on to where its large pieces meet, at the hilum or in the vena cava."""

import numpy as np
from scipy import ndimage

from hepatree.anatomy.bridges import Contrast, find_bridges
from hepatree.anatomy.lumen import Lumen
from hepatree.anatomy.roots import trunk_end
from hepatree.geometry import HALF, Grid, Volume, resample, sample, share_in
from hepatree.structures import HEPATIC, PORTAL

_TRUNK_MM = 21.0  # How far the portal trunk is followed out of the hilum: short of the pancreas.
_SPACING_MM = 1.5  # Of the grid that it is followed on.
_TRUNK_SHARES = (0.5, 2.0)  # Of the vein's contrast. Bone, oral contrast and arteries are brighter still.
_PEEL_VOXELS = 2  # Peeled by this, the trunk parts from the thin arteries on it and the vena cava behind it.
_THICK_SHARE = 0.5  # Of the greatest radius. Thinner vessels are dimmed by their surroundings.
_FOUND_SHARE = 0.6 * HALF  # Of a voxel of that grid. Less than half, so that the tree stays in one piece.
_WALL_SHARE = 0.2  # A voxel with this much of the trunk in it lies on its wall.
_GAP_MM, _LEAST_MM3 = 30.0, 1000.0  # A trunk may be missed over this length, between pieces this large.
_CAVA_HU = 55.0  # The vena cava is often no brighter than the liver, so its contrast counts from this below.
_RADIUS_MM, _RADIUS_SLICES = 2.5, 0.6  # Of a joining tube, which must stay one piece in thick slices.
_NEAR_ROOT_MM = 45.0  # Farther out, two pieces that a bright line joins are as likely two different vessels.


def join_trunks(veins: Volume, contrast: Contrast, depth: Volume | None = None) -> Volume:
    """The labels with the portal trunk, and with a tube wherever large pieces of one vein join."""
    data = veins.data.copy(order="K")
    for label in (PORTAL, HEPATIC):
        if not (mask := veins.data == label).any():
            continue
        lumen = Lumen.of(veins.with_data(mask), depth)
        root = lumen.points_mm[trunk_end(lumen, lumen.pieces(lumen.pairs), label)]
        if label == PORTAL and depth:
            _follow_portal_trunk(veins.with_data(data), lumen, root, contrast, depth)
        near = np.linalg.norm(lumen.points_mm - root, axis=1) < _NEAR_ROOT_MM
        support = contrast._replace(liver_hu=contrast.liver_hu - _CAVA_HU * (label == HEPATIC))
        for start, end in lumen.points_mm[find_bridges(lumen, support, _GAP_MM, _LEAST_MM3, near)]:
            if np.isin(
                sample(veins, np.linspace(start, end, round(_GAP_MM)), nearest=True), (0, label)
            ).all():
                _draw(veins.with_data(data), start, end, label)
    return veins.with_data(data)


def _follow_portal_trunk(
    labels: Volume, lumen: Lumen, root: np.ndarray, contrast: Contrast, depth: Volume
) -> None:
    """Add, in place, the bright vessel that continues the tree outside the liver."""
    grid = Grid.upright(root - _NEAR_ROOT_MM, root + _NEAR_ROOT_MM, _SPACING_MM)
    part = labels.crop(labels.grid.box_covering(grid))
    portal, hepatic = (
        share_in(part.with_data(part.data == n), grid).data > _FOUND_SHARE for n in (PORTAL, HEPATIC)
    )
    vein_hu = np.median(contrast.at(lumen.points_mm[lumen.radii_mm >= _THICK_SHARE * lumen.radii_mm.max()]))
    hu = resample(contrast.ct, grid).data - contrast.liver_hu
    bright = (
        (hu > _TRUNK_SHARES[0] * vein_hu)
        & (hu < _TRUNK_SHARES[1] * vein_hu)
        & (resample(depth, grid).data < 0)
    )
    clear = ~ndimage.binary_dilation(hepatic, iterations=_PEEL_VOXELS)
    core = ndimage.binary_erosion((bright | portal) & clear, iterations=_PEEL_VOXELS)
    grown = ndimage.binary_dilation(core & portal, iterations=round(_TRUNK_MM / _SPACING_MM), mask=core)
    trunk = ndimage.binary_dilation(grown, np.ones((3, 3, 3)), _PEEL_VOXELS, bright | portal) & bright
    # On the coarse grid the fat round the trunk dims its wall, so the scan's own voxels decide there.
    share, fine_hu = share_in(Volume(trunk, grid), part.grid).data, resample(contrast.ct, part.grid).data
    in_wall = (share > _WALL_SHARE) & (fine_hu - contrast.liver_hu > _TRUNK_SHARES[0] * vein_hu)
    part.data[((share > HALF) | in_wall) & (part.data == 0)] = PORTAL


def _draw(labels: Volume, start: np.ndarray, end: np.ndarray, label: int) -> None:
    """A tube, in place and over no other label."""
    radius = max(_RADIUS_MM, _RADIUS_SLICES * labels.grid.spacing_mm.max())
    round_it = Grid.upright(np.minimum(start, end) - radius, np.maximum(start, end) + radius, 1)
    part = labels.crop(labels.grid.box_covering(round_it))
    offsets = part.grid.index_to_world(np.moveaxis(np.indices(part.grid.shape), 0, -1)) - start
    along = (offsets @ (chord := end - start) / (chord @ chord)).clip(0, 1)
    inside = np.linalg.norm(offsets - along[..., None] * chord, axis=-1) < radius
    part.data[inside & (part.data == 0)] = label
