"""Whether the scan holds the whole liver, at its true size."""

import numpy as np
from scipy import ndimage

from hepatree.findings import Finding
from hepatree.geometry import Grid, Volume, resample_labels

_CUT_MM2 = 1000
"""A liver that meets the scan's edge over a larger area is cut off; over a smaller one, it merely touches."""
_DEEP_CUT_MM2 = 3500
"""A smaller cut through the dome takes about 1% of the liver, and a crop to the liver's slices leaves one."""
_SAMPLE_MM, _CONTACT_MM = 2.5, 5.0
"""Padding is sought in voxels this far apart. An outline may stop so far from it; a body wall is thicker."""
_AIR_HU = -1000
_PADDING_SHARE = 0.02
"""Padding that reaches the liver fills more of its slices than this; no one value of tissue does."""
_MASKED_SHARE = 0.9
"""Where this much round the liver has one value, the scan was masked to the liver, which cuts nothing."""

_PLACEHOLDER_MM = 1.0
"""What converters write for a spacing that they have lost."""
_WIDEST_MM, _TALLEST_MM = 260, 245
"""Of 111 public livers, none is over 246 mm across (geometric mean of width and depth) or 230 mm tall."""
_SHAPE = (0.52, 1.3)
"""Their height is 0.61 to 1.16 of that width."""
_SCANNER_MATRIX = 512
"""At 1 mm, it would span more than the 500 mm that a scanner sees."""


def cut_off(liver: Volume, grid: Grid, ct: Volume | None) -> Finding | None:
    """Whether the liver ends at a face of `grid`, from which it is cropped, or at the padding of `ct`."""
    if (area_mm2 := _on_faces_mm2(liver, grid)) <= _DEEP_CUT_MM2 and ct and _meets_padding(liver, ct):
        return Finding.of("liver_cut_off", "The field of view cuts the liver: beyond it is only padding.")
    if area_mm2 <= _CUT_MM2:
        return None
    seen = f"The scan's edge cuts the liver over {area_mm2 / 100:.0f} square centimetres."
    return Finding.of("liver_cut_off", seen, None if area_mm2 > _DEEP_CUT_MM2 else "warning")


def _on_faces_mm2(liver: Volume, grid: Grid) -> float:
    """The largest area of liver on one face of the grid."""
    areas = [0.0]
    for axis, part in enumerate(grid.box_covering(liver.grid)):
        for end, is_reached in ((0, part.start == 0), (-1, part.stop == grid.shape[axis])):
            if is_reached:
                areas.append(np.count_nonzero(np.moveaxis(liver.data, axis, 0)[end]) * _face_mm2(grid, axis))
    return max(areas)


def _face_mm2(grid: Grid, axis: int) -> float:
    return grid.voxel_mm3 / grid.spacing_mm[axis]


def _meets_padding(liver: Volume, ct: Volume) -> bool:
    """Padding has one value, which a corner of the scan holds."""
    ct = ct.in_lps_order()
    x, y, z = np.maximum(np.rint(_SAMPLE_MM / ct.grid.spacing_mm), 1).astype(int)
    span = ct.grid.grow(ct.grid.box_covering(liver.grid), 2 * _CONTACT_MM)[2]
    slab = ct.crop(np.s_[::x, ::y, span.start : span.stop : z])
    box = slab.grid.grow(slab.grid.box_covering(liver.grid), 2 * _CONTACT_MM)
    grid = slab.grid.crop(box)
    inside = Volume((resample_labels(liver, grid).data != 0) & liver.grid.contains(grid), grid)
    hu = np.maximum(slab.data, np.float32(_AIR_HU)).round()
    for value in np.unique(_corners(hu)[..., [0, -1]]):
        same = hu == value
        if (
            same.mean() > _PADDING_SHARE  # The quick tests come first.
            and _contact_mm2(inside, same[box]) > _CUT_MM2
            and same[box][~inside.data].mean() < _MASKED_SHARE
            and _contact_mm2(inside, _padding(same, is_air=value == _AIR_HU)[box]) > _CUT_MM2
        ):
            return True
    return False


def _padding(same: np.ndarray, is_air: bool) -> np.ndarray:
    """Of the voxels that have a corner's value, those that are no part of the patient."""
    if not is_air:  # Fat and lung hold the lowest value of a windowed scan too, but not from end to end.
        return same.all(axis=2, keepdims=True) | same.all(axis=(0, 1))
    # Gas in the bowel is as dark, but is noisy and does not reach its slice's corners.
    in_plane = np.zeros((3, 3, 3), bool)
    in_plane[..., 1] = True
    pieces = ndimage.label(ndimage.minimum_filter(same, (3, 3, 1)), in_plane)[0]
    return ndimage.maximum_filter(np.isin(pieces, np.setdiff1d(_corners(pieces), 0)), (3, 3, 1))


def _corners(slices: np.ndarray) -> np.ndarray:
    return slices[[0, -1]][:, [0, -1]]


def _contact_mm2(liver: Volume, other: np.ndarray) -> float:
    """The largest area of liver that lies against the other mask, as seen along one axis."""
    areas = []
    for axis, step_mm in enumerate(liver.grid.spacing_mm):
        near = ndimage.maximum_filter1d(other, 2 * max(round(_CONTACT_MM / step_mm), 1) + 1, axis)
        areas.append(np.count_nonzero((near & liver.data).any(axis)) * _face_mm2(liver.grid, axis))
    return max(areas)


def doubtful_spacing(ct: Volume, liver: Volume) -> Finding | None:
    """Whether a spacing of exactly 1 mm gives the liver, which must not be empty, a form that none has."""
    grid = ct.in_lps_order().grid
    is_placeholder = np.isclose(grid.spacing_mm, _PLACEHOLDER_MM, rtol=0, atol=1e-5)
    if not is_placeholder.any():
        return None
    tight = liver.trim().in_lps_order().grid
    size_mm = tight.shape * tight.spacing_mm
    across_mm, height_mm = np.sqrt(size_mm[0] * size_mm[1]), size_mm[2]
    is_whole = _on_faces_mm2(liver.reorder_like(ct.grid), ct.grid) <= _CUT_MM2
    if (
        (across_mm > _WIDEST_MM and is_placeholder[:2].all())
        or (height_mm > _TALLEST_MM and is_placeholder[2])
        or (is_whole and not _SHAPE[0] <= height_mm / across_mm <= _SHAPE[1])
    ):
        sides = " x ".join(f"{side:.0f}" for side in size_mm)
        seen, is_plain = f"the liver measures {sides} mm, which is not a liver's size or shape", True
    elif is_placeholder.all() and grid.shape[:2] == (_SCANNER_MATRIX,) * 2:
        seen, is_plain = f"slices of {_SCANNER_MATRIX} such pixels are wider than most scanners see", False
    else:
        return None
    seen = f"The header gives a spacing of exactly 1 mm, and {seen}."
    return Finding.of("doubtful_spacing", seen, None if is_plain else "warning")
