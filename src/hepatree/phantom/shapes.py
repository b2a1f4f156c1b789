"""Other livers in a real scan's surroundings, since the training scans show few shapes."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from skimage.registration import optical_flow_ilk

from hepatree.errors import InputError
from hepatree.geometry import HALF, Grid, Volume, resample, resample_labels, sample, share_in
from hepatree.io.cases import LabelledScan

_SPACING_MM, _FLOW_MM = 2.5, 7.5
_SURROUNDINGS_MM = 110.0
"""How much of the body above and below the liver is kept."""


def with_shape_of(case: LabelledScan, shape: LabelledScan, rng: np.random.Generator) -> LabelledScan:
    """Bend the scan until its liver lies as the shape does, and paint in what no bending reaches."""
    if shape.segments is None:
        raise InputError(f"The shape {shape.name} needs segments.nii.gz.")
    (low, high), (own_low, own_high) = case.ct.grid.bounds_mm, case.liver.trim().grid.bounds_mm
    low[2], high[2] = max(low[2], own_low[2] - _SURROUNDINGS_MM), min(high[2], own_high[2] + _SURROUNDINGS_MM)
    grid, coarse = (Grid.upright(low, high, mm) for mm in (_SPACING_MM, _FLOW_MM))

    # Every right lobe fills the flank under the dome, so those two faces are laid on each other.
    (own, own_size), (other, other_size) = _right_dome(case.liver), _right_dome(shape.liver)
    move = np.diag([*(own_size / other_size) ** [1, 1, 0.5], 1])
    move[:3, 3] = own - move[:3, :3] @ other
    segments = Volume(shape.segments.data, Grid(shape.segments.grid.shape, move @ shape.segments.grid.affine))

    def depth(mask: Volume) -> np.ndarray:
        inside = share_in(mask, coarse).data > HALF
        return np.tanh((ndimage.distance_transform_edt(inside) - ndimage.distance_transform_edt(~inside)) / 5)

    flow = optical_flow_ilk(depth(segments), depth(case.liver), radius=4, num_warp=5, gaussian=True)
    flow = ndimage.gaussian_filter(flow.clip(-5, 5), (0, 2.2, 2.2, 2.2)) * _FLOW_MM
    points = grid.index_to_world(np.moveaxis(np.indices(grid.shape, np.float32), 0, -1))
    points += np.stack([resample(Volume(axis, coarse), grid).data for axis in flow], axis=-1)
    ct, liver = sample(case.ct, points), sample(case.liver.pad(1), points) > HALF
    whole = ndimage.binary_opening((share_in(segments, grid).data > HALF) & ~liver) & _in_body(ct)
    whole = liver | (ndimage.gaussian_filter((whole | liver).astype(np.float32), 1.3) > 0.5)
    labels = resample_labels(segments.pad(1), grid).data
    nearest = ndimage.distance_transform_edt(labels == 0, return_distances=False, return_indices=True)
    return replace(
        case,
        name=f"{case.name} shaped as {shape.name}",
        ct=Volume(_painted(ct, liver, whole, rng), grid),
        liver=Volume(whole.view(np.uint8), grid),
        segments=Volume(labels[tuple(nearest)] * whole, grid),
        vessels=None,
    )


def _right_dome(liver: Volume) -> tuple[np.ndarray, np.ndarray]:
    """The liver's right edge, its right lobe's middle from front to back, and its top; and its size."""
    points = liver.grid.index_to_world(np.argwhere(liver.data))
    low, high = np.percentile(points, [0.2, 99.8], axis=0)
    front, back = np.percentile(points[points[:, 0] < low[0] + 70, 1], [0.2, 99.8])
    size = np.array([back - front, back - front, high[2] - low[2]])
    return np.array([low[0], (front + back) / 2, high[2]]), size


def _in_body(ct: np.ndarray) -> np.ndarray:
    """Roughly what lies inside the body wall."""
    tissue = np.pad(ct > -20, ((8, 8), (8, 8), (0, 0)))
    closed = ndimage.maximum_filter(tissue, (7, 7, 3))
    filled = ndimage.binary_fill_holes(closed, np.ones((3, 3, 1)))
    return ndimage.minimum_filter(filled, (15, 15, 3))[8:-8, 8:-8]


def with_long_left_lobe(case: LabelledScan, rng: np.random.Generator) -> LabelledScan:
    """Draw segment 2 out to the left flank, where it is easily taken for the spleen."""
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
    return replace(
        case,
        name=f"{case.name} with a long left lobe",
        ct=Volume(_painted(ct, liver, whole, rng), grid),
        liver=Volume(whole.view(np.uint8), grid),
        segments=Volume(np.where(whole & ~liver, np.uint8(2), segments), grid),
        vessels=None,
    )


def _painted(ct: np.ndarray, liver: np.ndarray, whole: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The scan with its liver grown to `whole`."""
    inner = ndimage.binary_erosion(liver, iterations=2)
    near = ndimage.binary_dilation(whole & ~liver, iterations=2)
    # Real parenchyma, mirrored from the deepest part of the liver, keeps the new tissue from looking painted.
    deepest = np.unravel_index(ndimage.uniform_filter(inner.astype(np.float32), 17).argmax(), ct.shape)
    at = [np.abs(np.arange(n) % 28 - 14) - 7 + middle for n, middle in zip(ct.shape, deepest, strict=True)]
    borrowed = ct[np.ix_(*(index.clip(0, n - 1) for index, n in zip(at, ct.shape, strict=True)))]
    parenchyma = borrowed - np.median(borrowed) + np.median(ct[inner])
    cleft = ndimage.binary_dilation(whole) & ~whole & near
    ct = np.where(cleft, ct + rng.uniform(0, 0.8) * (np.minimum(ct, -40) - ct), ct)
    return ct + ndimage.gaussian_filter(whole.astype(np.float32), 0.5) * near * (parenchyma - ct)
