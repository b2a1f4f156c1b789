"""Vein masks without a scan, flawed as real segmentations are. The vein and segment models learn them."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from hepatree.geometry import HALF, Grid, Volume, resample, resample_labels, smooth
from hepatree.io.cases import LabelledScan
from hepatree.phantom.abdomen import generate_abdomen
from hepatree.phantom.fields import random_field
from hepatree.phantom.generate import vein_of
from hepatree.phantom.layout import lay_out
from hepatree.phantom.lesions import lesion_cores, place_lesions
from hepatree.phantom.tree import Tree
from hepatree.phantom.tubes import tube_depth
from hepatree.phantom.veins import grow_veins

_SPACING_MM = 1.2


def make_vein_masks(seed: int, host: LabelledScan | None = None) -> LabelledScan:
    """The host with simulated `veins`, and with the `segments` that they follow."""
    rng = np.random.default_rng(seed)
    host = host or generate_abdomen(rng)
    layout = lay_out(host, rng)
    # The courses vary more than in a phantom, so that the model must read the trees and not only places.
    layout = replace(
        layout,
        centres={segment: centre + rng.normal(0, 5, 3) for segment, centre in layout.centres.items()},
        hilum=layout.hilum + rng.normal(0, 5, 3),
        confluence=layout.confluence + rng.normal(0, 4, 3),
    )
    lesions = place_lesions(layout, int(rng.integers(3)), rng)
    veins = grow_veins(layout, lesion_cores(lesions, layout.depth_mm.grid), rng)
    low, high = host.liver.trim().grid.bounds_mm
    grid = Grid.upright(low - 15, high + 15, _SPACING_MM)
    least_mm, swelling_mm = rng.uniform(0.9, 2.0), rng.uniform(-0.1, 0.9)

    def depth(trees: list[Tree]) -> np.ndarray:
        factor, least = rng.uniform(0.8, 1.25), least_mm * rng.uniform(0.85, 1.2)
        kept = (tree.wider_than(least) for tree in trees)
        return tube_depth(
            (replace(tree, radii_mm=tree.radii_mm * factor + swelling_mm) for tree in kept), grid
        )

    portal, hepatic = depth([veins.portal]), depth(list(veins.hepatic))
    # The vena cava is often faint, and found in part or not at all.
    whole = depth([veins.cava])
    cava = whole - rng.uniform(2, 9) * (rng.uniform(-3, 1.5) - random_field(grid, 35, rng)).clip(0)
    # Masks break where vessels are thin, and end somewhere near the liver's surface.
    breaks = (random_field(grid, 8, rng) - rng.uniform(0.8, 2.5)).clip(0) * 2.5
    found = np.maximum(np.maximum(portal, hepatic), cava) > breaks
    if rng.random() < 0.3:  # A tumour hides what runs through it.
        found &= ~lesion_cores(lesions, grid)
    if rng.random() < 0.6:  # Thick slices fuse vessels that lie one above the other.
        size = round(rng.uniform(2, 5) / _SPACING_MM) | 1
        found = ndimage.grey_closing(found.view(np.uint8).T, (size, 1, 1)).T != 0
        # What fills a gap goes to the nearer vessel, and a vessel keeps its own voxels.
        portal, hepatic, whole = (
            np.where(each > 0, each, ndimage.maximum_filter1d(each.T, size, 0).T / 20 - 1)
            for each in (portal, hepatic, whole)
        )
    inner = grid.crop(grid.box_covering(host.liver.grid))
    liver = resample(host.liver, inner).uncrop(grid)
    nearness = resample(smooth(resample(liver, grid.coarsen(3)), 9), grid).data
    found &= (liver.data > HALF) | (nearness > rng.uniform(0.15, 0.85) ** 2)
    return LabelledScan(
        name=f"vein masks {seed} in {host.name}",
        ct=Volume(np.broadcast_to(np.int16(0), grid.shape), grid),
        liver=liver.with_data(liver.data > HALF),
        segments=Volume(resample_labels(layout.segments, grid).data * (liver.data > HALF), grid),
        vessels=Volume(found, grid),
        veins=Volume(found * vein_of(portal, hepatic, whole), grid),
        labelled_past_liver=True,
        has_ct=False,
    )
