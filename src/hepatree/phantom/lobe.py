"""A long left lobe for a real liver. Few training scans have one, and it is easily taken for the spleen."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from hepatree.errors import InputError
from hepatree.geometry import Grid, Volume, resample, resample_labels
from hepatree.io.cases import LabelledScan

_SPACING_MM = 2.5


def with_long_left_lobe(case: LabelledScan, rng: np.random.Generator) -> LabelledScan:
    """Draw segment 2 out to the left flank, in front of the stomach or behind it."""
    if case.segments is None or not (case.segments.data == 2).any():
        raise InputError(f"Case {case.name} needs segments.nii.gz, with segment 2, for a long left lobe.")
    grid = Grid.upright(*case.ct.grid.bounds_mm, _SPACING_MM)
    ct = resample(case.ct, grid).data
    segments = resample_labels(case.segments, grid).data
    liver = resample_labels(case.liver, grid).data != 0
    places = np.argwhere(liver)
    start = np.argwhere(segments == 2).mean(axis=0)

    # The room under the left diaphragm is taken to be the liver's mirror image in the body's midline.
    level = int(start[2])
    body = np.flatnonzero((ct[:, places[:, 1].min() : places[:, 1].max(), level] > 0).sum(axis=1) > 3)
    room = np.zeros_like(liver)
    mirrored = np.clip(body[0] + body[-1] - places[:, 0], 0, grid.shape[0] - 1)
    room[mirrored, places[:, 1], places[:, 2]] = True
    room = ndimage.gaussian_filter((room | liver).astype(np.float32), 2) > 0.55

    flank = np.argwhere(room[:, :, level])
    tip = flank[flank[:, 0].argmax()]
    end = np.array([tip[0] - rng.uniform(0, 12), tip[1] + rng.uniform(-16, 16), level + rng.uniform(-6, 6)])
    bend = (start + end) / 2 + [rng.uniform(-4, 12), rng.uniform(-22, 10), rng.uniform(0, 8)]
    half_width, half_height = rng.uniform(5, 12), rng.uniform(8, 20)
    x, y, z = np.ogrid[: grid.shape[0], : grid.shape[1], : grid.shape[2]]
    lobe = np.zeros_like(liver)
    taper = rng.uniform(-0.3, 0.6)
    for t in np.linspace(0, 1, 14):
        at = (1 - t) ** 2 * start + 2 * t * (1 - t) * bend + t**2 * end
        across = ((x - at[0]) ** 2 + (y - at[1]) ** 2) / half_width**2
        lobe |= across < (1 - taper * t) ** 2 - ((z - at[2]) / half_height) ** 2
    whole = liver | (ndimage.gaussian_filter(((lobe & room) | liver).astype(np.float32), 1.5) > 0.5)
    added = whole & ~liver

    inner = ndimage.binary_erosion(liver, iterations=2)
    left = ct[inner & (segments >= 2) & (segments <= 4)]
    # Real parenchyma, borrowed from the right lobe, keeps the new tissue from looking painted.
    parenchyma = np.median(left) + rng.normal(0, 0.5 * np.subtract(*np.percentile(left, [75, 25])), ct.shape)
    borrowed = np.zeros_like(ct)
    deep = inner[tuple(places.T)]
    borrowed[mirrored[deep], places[deep, 1], places[deep, 2]] = ct[inner] - np.median(ct[inner])
    parenchyma = np.where(borrowed != 0, np.median(left) + borrowed, parenchyma)
    near = ndimage.binary_dilation(added, iterations=2)
    share = ndimage.gaussian_filter(whole.astype(np.float32), 0.5) * near
    cleft = ndimage.binary_dilation(whole) & ~whole & near
    ct = np.where(cleft, ct + rng.uniform(0, 0.8) * (np.minimum(ct, -40) - ct), ct)
    ct += share * (parenchyma - ct)
    return replace(
        case,
        name=f"{case.name} with a long left lobe",
        ct=Volume(ct, grid),
        liver=Volume(whole.view(np.uint8), grid),
        segments=Volume(np.where(added, np.uint8(2), segments), grid),
        vessels=None,
    )
