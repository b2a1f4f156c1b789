"""Whether a scan holds the whole liver, at its true size."""

import numpy as np
import pytest
from helpers import AXIS_ORDERS, reoriented, world_points

from hepatree.geometry import Grid, Volume, resample_labels
from hepatree.pipeline.coverage import cut_off, doubtful_spacing


@pytest.fixture(scope="module")
def scan(phantom):
    ct, liver = phantom.case.ct, phantom.case.liver
    return ct, liver, liver.trim().grid.bounds_mm


def test_a_whole_liver_is_not_cut_off_even_if_windowed_or_masked(scan):
    ct, liver, _ = scan
    masked = [np.where(liver.data, ct.data, fill) for fill in (0, -1024)]
    for data in (ct.data, ct.data.clip(-40, 160), ct.data.clip(-1000), *masked):
        assert cut_off(liver.trim(5), ct.grid, ct.with_data(data)) is None


def test_a_face_of_the_grid_cuts_it_with_or_without_the_scan(scan):
    _, liver, _ = scan
    half = liver.crop(np.s_[:, :, : int(np.argwhere(liver.data)[:, 2].mean())])
    finding = cut_off(half.trim(), half.grid, None)
    assert (finding.code, finding.severity) == ("liver_cut_off", "serious")


@pytest.mark.parametrize("fill", [-3024, -1024, -160, 0])
@pytest.mark.parametrize("shape", ["side", "round", "slices"])
def test_padding_cuts_it(scan, shape, fill):
    ct, liver, (low, high) = scan
    x, y, z = np.moveaxis(world_points(ct.grid), -1, 0)
    outside = {
        "side": x < low[0] + 25,
        "round": np.hypot(x - low[0] - 25 - 130, y - (low[1] + high[1]) / 2) > 130,
        "slices": z > high[2] - 40,
    }[shape]
    padded = ct.with_data(np.where(outside, fill, ct.data.clip(-160) if fill == -160 else ct.data))
    padded, seen = (
        reoriented(each, *AXIS_ORDERS[29]) for each in (padded, liver.with_data(liver.data * ~outside))
    )
    assert "padding" in cut_off(seen.trim(5), padded.grid, padded).message


@pytest.mark.parametrize(
    ("true_mm", "stated_mm", "is_doubted"),
    [
        ((1, 1, 1), (1, 1, 1), False),
        ((0.7, 0.7, 1), (0.7, 0.7, 1), False),
        ((0.7, 0.7, 2.5), (1, 1, 1), True),
        ((0.6, 0.6, 0.6), (1, 1, 1), True),
        ((0.8, 0.8, 2.5), (0.8, 0.8, 1), True),
        ((0.7, 0.7, 2.5), (1.1, 1.1, 1.1), False),
    ],
)
def test_a_spacing_of_one_millimetre_is_doubted_by_the_livers_form(scan, true_mm, stated_mm, is_doubted):
    liver = scan[1].trim(6)
    data = resample_labels(liver, Grid.upright(*liver.grid.bounds_mm, true_mm)).data
    stated = Volume(data, Grid(data.shape, np.diag([*stated_mm, 1.0])))
    finding = doubtful_spacing(stated, stated.trim())
    assert (finding and finding.severity) == ("serious" if is_doubted else None)
