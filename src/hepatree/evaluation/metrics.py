"""The scores of one mask. docs/evaluation.md defines each."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from hepatree.evaluation.centreline import Skeleton
from hepatree.geometry import Volume, bounding_box

CON_MIN_MM3 = 120.0


@dataclass(frozen=True)
class Scores:
    """Shares run from 0 to 1. What is undefined for these masks is None."""

    dice: float
    cldice: float | None
    sensitivity: float
    precision: float
    specificity: float | None
    surface_dice: float
    hd95_mm: float | None
    branches_detected: float | None
    length_detected: float | None
    con: float | None
    predicted_components: int
    reference_components: int


def dice(a: np.ndarray, b: np.ndarray) -> float:
    total = np.count_nonzero(a) + np.count_nonzero(b)
    return float(2 * np.count_nonzero(a & b) / total) if total else 1.0


def score(
    prediction: Volume, reference: Volume, region: Volume | None = None, tolerance_mm: float = 1.0
) -> Scores:
    """All three are masks on one grid. Only what lies in `region` counts."""
    inside = True if region is None else region.data != 0
    found, true = (prediction.data != 0) & inside, (reference.data != 0) & inside
    n_found, n_true, n_both = (int(np.count_nonzero(mask)) for mask in (found, true, found & true))
    negatives = (true.size if region is None else int(np.count_nonzero(inside))) - n_true
    specificity = 1 - (n_found - n_both) / negatives if negatives else None
    if not n_found and not n_true:
        return Scores(1.0, 1.0, 1.0, 1.0, specificity, 1.0, 0.0, 1.0, 1.0, None, 0, 0)

    box = bounding_box(found | true)
    found_part, true_part = (reference.with_data(mask).crop(box) for mask in (found, true))
    pieces = _components(found_part), _components(true_part)
    con = pieces[0] / pieces[1] if pieces[1] else None
    if not n_found or not n_true:
        return Scores(0.0, 0.0, 0.0, 0.0, specificity, 0.0, None, 0.0, 0.0, con, *pieces)

    found_line, true_line = Skeleton.of(found_part), Skeleton.of(true_part)
    distances = _surface_distances(found_part, true_part)
    return Scores(
        dice=dice(found_part.data, true_part.data),
        cldice=_harmonic_mean(found_line.inside(true_part.data), true_line.inside(found_part.data)),
        sensitivity=n_both / n_true,
        precision=n_both / n_found,
        specificity=specificity,
        surface_dice=float(np.mean(np.concatenate(distances) <= tolerance_mm + 1e-5)),
        hd95_mm=max(float(np.percentile(one_way, 95)) for one_way in distances),
        branches_detected=true_line.branch_share_in(found_part.data),
        length_detected=true_line.length_share_in(found_part.data),
        con=con,
        predicted_components=pieces[0],
        reference_components=pieces[1],
    )


def _harmonic_mean(hits: np.ndarray, other_hits: np.ndarray) -> float | None:
    if not len(hits) or not len(other_hits):  # Thinning can erase a small block altogether.
        return None
    a, b = float(hits.mean()), float(other_hits.mean())
    return 2 * a * b / (a + b) if a + b else 0.0


def _components(mask: Volume) -> int:
    pieces, _ = ndimage.label(mask.data, ndimage.generate_binary_structure(3, 2))
    return int(np.count_nonzero(np.bincount(pieces[mask.data]) * mask.grid.voxel_mm3 > CON_MIN_MM3))


def _surface_distances(a: Volume, b: Volume) -> list[np.ndarray]:
    """From each surface voxel of `a` to the nearest of `b`, and the other way round."""
    first, second = (
        mask.grid.index_to_world(np.argwhere(mask.data & ~ndimage.binary_erosion(mask.data)))
        for mask in (a, b)
    )
    return [KDTree(to).query(start, workers=-1)[0] for start, to in ((first, second), (second, first))]
