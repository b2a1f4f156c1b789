"""Following each vein on to where its large pieces meet, at the hilum or in the vena cava."""

import numpy as np
from scipy import ndimage

from hepatree.anatomy.bridges import Contrast, find_bridges
from hepatree.anatomy.lumen import Lumen
from hepatree.geometry import HALF, Grid, Volume, resample, sample, share_in
from hepatree.structures import HEPATIC, PORTAL

_TRUNK_MM, _SPACING_MM = 21.0, 1.5
_TRUNK_SHARE = 0.5
"""The portal trunk is followed while it shows this share of its contrast."""
_GAP_MM = 30.0
_LEAST_MM3 = 1000.0
_CAVA_HU = 55.0
"""The vena cava is often no brighter than the liver, so its contrast is measured from this far below."""
_RADIUS_MM = 2.5
_NEAR_ROOT_MM = 45.0
"""Farther from the trunk, two pieces that a bright line joins are as likely two different vessels."""


def join_trunks(veins: Volume, contrast: Contrast, depth: Volume | None = None) -> Volume:
    """The labels with the portal trunk, and with a tube wherever large pieces of one vein join."""
    data = veins.data.copy(order="K")
    for label in (PORTAL, HEPATIC):
        if not (mask := veins.data == label).any():
            continue
        lumen = Lumen.of(veins.with_data(mask), depth)
        root = lumen.points_mm[lumen.trunk_end(lumen.longest(lumen.pieces(lumen.pairs)), label)]
        if label == PORTAL and depth:
            _follow_portal_trunk(veins.with_data(data), lumen, root, contrast, depth)
        near = np.linalg.norm(lumen.points_mm - root, axis=1) < _NEAR_ROOT_MM
        support = contrast._replace(liver_hu=contrast.liver_hu - _CAVA_HU * (label == HEPATIC))
        for start, end in lumen.points_mm[find_bridges(lumen, support, _GAP_MM, _LEAST_MM3, near)]:
            if np.isin(sample(veins, np.linspace(start, end, 30), nearest=True), (0, label)).all():
                _draw(veins.with_data(data), start, end, label)
    return veins.with_data(data)


def _follow_portal_trunk(
    labels: Volume, lumen: Lumen, root: np.ndarray, contrast: Contrast, depth: Volume
) -> None:
    """Add, in place, the bright vessel that continues the tree outside the liver."""
    grid = Grid.upright(root - _NEAR_ROOT_MM, root + _NEAR_ROOT_MM, _SPACING_MM)
    part = labels.crop(labels.grid.box_covering(grid))
    portal, hepatic = (
        share_in(part.with_data(part.data == n), grid).data > 0.6 * HALF for n in (PORTAL, HEPATIC)
    )
    vein_hu = np.median(contrast.at(lumen.points_mm[lumen.radii_mm >= 0.5 * lumen.radii_mm.max()]))
    hu = resample(contrast.ct, grid).data - contrast.liver_hu
    # Bone, oral contrast and an artery in its own phase are brighter still.
    bright = (hu > _TRUNK_SHARE * vein_hu) & (hu < 2 * vein_hu) & (resample(depth, grid).data < 0)
    # Peeled, the trunk parts from the thin arteries on it and from the vena cava behind it.
    core = ndimage.binary_erosion(
        (bright | portal) & ~ndimage.binary_dilation(hepatic, iterations=2), iterations=2
    )
    grown = ndimage.binary_dilation(core & portal, iterations=round(_TRUNK_MM / _SPACING_MM), mask=core)
    trunk = ndimage.binary_dilation(grown, np.ones((3, 3, 3)), iterations=2, mask=bright | portal) & bright
    part.data[(share_in(Volume(trunk, grid), part.grid).data > HALF) & (part.data == 0)] = PORTAL


def _draw(labels: Volume, start: np.ndarray, end: np.ndarray, label: int) -> None:
    """A tube, in place and over no other label. It is wide enough to stay one piece in thick slices."""
    radius = max(_RADIUS_MM, 0.6 * labels.grid.spacing_mm.max())
    round_it = Grid.upright(np.minimum(start, end) - radius, np.maximum(start, end) + radius, 1)
    part = labels.crop(labels.grid.box_covering(round_it))
    offsets, chord = (
        part.grid.index_to_world(np.moveaxis(np.indices(part.grid.shape), 0, -1)) - start,
        end - start,
    )
    along = (offsets @ chord / (chord @ chord)).clip(0, 1)
    part.data[(np.linalg.norm(offsets - along[..., None] * chord, axis=-1) < radius) & (part.data == 0)] = (
        label
    )
