"""Whether labels that have no names are together one structure, judged by their shapes.

`labels` are numbered from 1. `own` is one label's boolean mask, and `rest` that of the others on its grid.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hepatree.geometry import Volume, bounding_box
from hepatree.structures import LABEL_MAPS

_ORGAN_ML = 500
"""A liver is larger than this, and its vessels and nearly all lesions are smaller."""
_ONE_PIECE_SHARE = 0.95
"""Of a label in its largest piece. The rest may be specks."""
_SPECK_ML = 0.5
"""A lesion of 10 mm. A smaller piece has too few voxels to have a shape."""
_BALL, _LUMP, _BRANCHED = 1.35, 2.0, 6.5
"""Slenderness. A ball has 1, livers over 1.45, most lesions under 2, segments under 5.3, trees over 7.7."""
_EMBEDDED_SHARE = 0.7
"""Of a label's surface against the others. A gallbladder in its fossa reaches about half."""
_ROOTED_SHARE = 0.3
"""The same for a vessel tree, which has over 0.4 with its trunk outside the liver."""
_WITHIN_SHARE = 0.9
"""The same for a vessel tree that ends at the liver's surface."""
_SEAM_SHARE = 0.12
"""The same for a seam that is wide enough to judge. Couinaud segments have over 0.19."""
_SMOOTH_FILL = 0.56
"""How full the space round a seam's rim is: 0.5 on a smooth surface, and 0.75 in a square crease."""
_RIM_MM = 8
"""How far that space reaches: past the steps of thick slices, and short of the liver's own curvature."""
_SEGMENT_SHARE, _SECTIONS = 0.45, 4
"""No segment is this share of a liver that is divided so often or more. A liver among its neighbours is."""
_GROOVE_MM = 20
"""Wider than any vein within the liver, and narrower than the hilum or the vena cava."""


class Shape(NamedTuple):
    ml: float
    piece_ml: float
    """Of the largest piece."""
    slenderness: float
    """That piece's length over the width of a ball with its ratio of volume to surface."""
    contact: float
    """The share of the label's surface that lies against other labels."""


def are_lesions(labels: Volume) -> bool:
    """Numbered one by one: each is one lump, which is no liver and no part of another."""
    for own, rest in _boxes(labels):
        shape = shape_of(own, rest)
        is_lump = shape.slenderness < (_BRANCHED if shape.ml < _ORGAN_ML else _BALL)
        if not is_lump or shape.piece_ml < _ONE_PIECE_SHARE * shape.ml or is_part(own, rest):
            return False
    return True


def are_vessels(labels: Volume) -> bool:
    """No label is an organ or a lump, and one at least is a tree."""
    if labels.ml > _ORGAN_ML:
        return False
    shapes = [shape_of(*each) for each in _boxes(labels)]
    has_lump = any(shape.piece_ml > _SPECK_ML and shape.slenderness < _LUMP for shape in shapes)
    return not has_lump and any(shape.slenderness > _BRANCHED for shape in shapes)


def are_one_liver(labels: Volume) -> bool:
    """Each label but the largest lies within the rest, or carries its surface on without a crease."""
    parts = list(_boxes(labels))
    largest = max(parts, key=lambda part: part[0].ml)
    is_divided = len(parts) >= _SECTIONS and largest[0].ml < _SEGMENT_SHARE * labels.ml
    segments = len(LABEL_MAPS["segments"]) if is_divided else 0
    for index, part in enumerate(parts):
        if part is not largest and not is_part(*part, is_segment=index < segments):
            return False
    whole = labels.with_data(labels.data != 0).trim()
    return _largest_piece(whole).ml >= _ONE_PIECE_SHARE * whole.ml


def without_trunks(labels: Volume) -> Volume:
    """One liver as 0 and 1, less the vessels that run on outside it."""
    liver = labels.data != 0
    for own, rest in _boxes(labels):
        shape = shape_of(own, rest)
        if shape.slenderness > _BRANCHED and shape.ml < _ORGAN_ML and shape.contact < _WITHIN_SHARE:
            tree = own.uncrop(labels.grid)
            liver &= ~tree.data
            liver |= enclosed(tree, liver).uncrop(labels.grid).data
    return labels.with_data(liver.view(np.uint8))


def is_part(own: Volume, rest: np.ndarray, is_segment: bool = False) -> bool:
    """Segments also meet in fissures, so a crease says nothing against one."""
    shape = shape_of(own, rest)
    if shape.contact >= (_ROOTED_SHARE if shape.slenderness > _BRANCHED else _EMBEDDED_SHARE):
        return True
    return shape.contact >= _SEAM_SHARE and (is_segment or _rim_fill(own, rest) <= _SMOOTH_FILL)


def touching(own: Volume, rest: np.ndarray) -> Volume:
    """The pieces that touch the rest."""
    pieces = ndimage.label(own.data)[0]
    return own.with_data(own.data & np.isin(pieces, pieces[own.data & ndimage.binary_dilation(rest)]))


def enclosed(own: Volume, rest: np.ndarray) -> Volume:
    """The part that lies in tunnels and grooves of the rest."""
    box = own.grid.grow(bounding_box(rest), _GROOVE_MM)
    size = 2 * np.rint(_GROOVE_MM / 2 / own.grid.spacing_mm[::-1]).astype(int) + 1
    return own.crop(box).with_data(own.data[box] & ndimage.grey_closing(rest[box].T, size).T)


def shape_of(own: Volume, rest: np.ndarray) -> Shape:
    piece = _largest_piece(own)
    surface = _facing_mm2(piece, ~piece.data) / 1.5  # Voxel faces overstate a smooth surface by half.
    length = (own.grid.spacing_mm * piece.trim().grid.shape).max()
    contact = _facing_mm2(own, rest) / max(_facing_mm2(own, ~own.data), 1)
    return Shape(own.ml, piece.ml, length * surface / (6000 * piece.ml), contact)


def _boxes(labels: Volume) -> Iterator[tuple[Volume, np.ndarray]]:
    """Each label and the others, in the box round it."""
    for number, box in enumerate(ndimage.find_objects(labels.data.T), start=1):
        if box:
            near = labels.crop(labels.grid.grow(box[::-1], _RIM_MM))
            own = near.data == number
            yield near.with_data(own), (near.data != 0) & ~own


def _largest_piece(mask: Volume) -> Volume:
    pieces = ndimage.label(mask.data.T, np.ones((3, 3, 3)))[0]
    return mask.with_data((pieces == np.bincount(pieces[mask.data.T]).argmax()).T)


def _facing_mm2(own: Volume, other: np.ndarray) -> float:
    area = 0.0
    for axis, step_mm in enumerate(own.grid.spacing_mm):
        a, b = np.moveaxis(own.data, axis, 0), np.moveaxis(other, axis, 0)
        faces = np.count_nonzero(a[1:] & b[:-1]) + np.count_nonzero(a[:-1] & b[1:])
        area += faces * own.grid.voxel_mm3 / step_mm
    return area


def _rim_fill(own: Volume, rest: np.ndarray) -> float:
    whole = (own.data | rest).T
    # Filters of even size centre on the voxels' corners, so the rim is where all three meet at one.
    a, b, c = (ndimage.maximum_filter(each, 2) for each in (own.data.T, rest.T, ~whole))
    size = 2 * np.ceil(_RIM_MM / own.grid.spacing_mm[::-1]).astype(int)
    fill = ndimage.uniform_filter(whole, size, np.float32)[a & b & c]
    return float(np.median(fill)) if fill.size else 1.0
