import numpy as np
import pytest
import torch
from helpers import on_grid
from monai import metrics as monai
from scipy import ndimage

from hepatree.evaluation.metrics import score

SPACING = (0.7, 0.9, 2.5)


def blank(shape=(60, 40, 20)):
    return np.zeros(shape, bool)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(4))
def test_overlap_and_surface_metrics_agree_with_monai(seed):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=(40, 36, 20)), 2)
    true, found = field > 0.05, field + ndimage.gaussian_filter(rng.normal(size=field.shape), 3) > 0.06
    ours = score(on_grid(found, SPACING), on_grid(true, SPACING), tolerance_mm=1.5)
    pair = [torch.from_numpy(mask)[None, None].float() for mask in (found, true)]
    confusion = monai.get_confusion_matrix(*pair)
    expected = {
        "dice": monai.compute_dice(*pair),
        "hd95_mm": monai.compute_hausdorff_distance(*pair, True, percentile=95, spacing=SPACING),
        "surface_dice": monai.compute_surface_dice(*pair, [1.5], True, spacing=SPACING),
    } | {
        name: monai.compute_confusion_matrix_metric(name, confusion)
        for name in ("sensitivity", "precision", "specificity")
    }
    for name, value in expected.items():
        assert getattr(ours, name) == pytest.approx(float(value), abs=1e-4), name


def test_two_parallel_plates_lie_their_distance_apart():
    found, true = blank(), blank()
    found[:, :, 4], true[:, :, 7] = True, True
    scores = score(on_grid(found, SPACING), on_grid(true, SPACING))
    assert (scores.hd95_mm, scores.surface_dice, scores.dice) == (pytest.approx(7.5), 0, 0)


def test_cldice_forgives_calibre_but_not_length():
    thin, thick = blank(), blank()
    thin[5:55, 20, 10] = True
    thick[5:55, 19:22, 9:12] = True
    scores = score(on_grid(thick), on_grid(thin))
    assert scores.dice == pytest.approx(0.2)
    assert scores.cldice == pytest.approx(1, abs=0.01)
    half = thin.copy()
    half[30:] = False
    assert score(on_grid(half), on_grid(thin)).cldice == pytest.approx(2 / 3)


def test_branches_and_length_of_a_fork():
    """Three arms: 20 steps of 1 mm, and twice 8 steps of sqrt(1 + 9) mm. One of the latter is missed."""
    true, steps = blank(), np.arange(1, 9)
    true[10:31, 20, 10] = true[30 + steps, 20, 10 + steps] = True
    found = true.copy()
    true[30 + steps, 20, 10 - steps] = True
    scores = score(on_grid(found, (1, 1, 3)), on_grid(true, (1, 1, 3)))
    assert scores.branches_detected == pytest.approx(2 / 3)
    assert scores.length_detected == pytest.approx((20 + 8.5 * 10**0.5) / (20 + 16 * 10**0.5))


def test_con_counts_18_connected_pieces_above_120_mm3():
    true, found = blank(), blank()
    true[:30, :6, :6] = True
    found[:5, :5, :5] = True  # 125 mm3
    found[5:10, 5:10, :5] = True  # Shares an edge with the first, so they are one.
    found[10:15, 10:15, 5:10] = True  # Shares only a corner with the second.
    found[30:35, 30:36, 10:14] = True  # 120 mm3 is not above 120.
    scores = score(on_grid(found), on_grid(true))
    assert (scores.predicted_components, scores.reference_components, scores.con) == (2, 1, 2)


def test_only_the_region_counts():
    true, found, region = blank((10, 10, 10)), blank((10, 10, 10)), blank((10, 10, 10))
    true[:2], found[:3], found[8:], region[:5] = True, True, True, True
    scores = score(on_grid(found), on_grid(true), on_grid(region))
    assert (scores.dice, scores.specificity) == pytest.approx((0.8, 2 / 3))


def test_empty_masks():
    nothing, something = on_grid(blank()), on_grid(~blank())
    assert score(nothing, nothing).dice == score(nothing, nothing).cldice == 1
    for scores in (score(nothing, something), score(something, nothing)):
        assert (scores.dice, scores.cldice, scores.hd95_mm) == (0, 0, None)
