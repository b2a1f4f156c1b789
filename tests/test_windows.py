import numpy as np
import pytest
import torch
from helpers import on_grid

from hepatree.inference.vessels import vessel_mask
from hepatree.inference.windows import place_windows, predict_windows
from hepatree.models.architectures import Windows
from hepatree.models.spec import CleanUp


def test_the_papers_volume_takes_245_windows():
    assert (
        len(list(place_windows(torch.ones(192, 256, 256, dtype=bool), (96, 128, 128), (24, 24, 24)))) == 245
    )


@pytest.mark.parametrize("seed", range(20))
def test_every_wanted_voxel_gets_its_own_value(seed):
    rng = np.random.default_rng(seed)
    image = torch.from_numpy(rng.normal(size=(1, 1, *rng.integers(1, 24, 3)))).float()
    size = rng.integers(1, 14, 3)
    windows = Windows(tuple(size.tolist()), tuple(rng.integers(1, size + 1).tolist()))
    wanted = torch.from_numpy(rng.random(image.shape[2:]) < rng.choice([0.01, 1]))
    wanted[0, 0, -1] = True
    first, second = predict_windows(lambda x: [2 * x, x + 1], image, windows, wanted, batch_voxels=3000)
    torch.testing.assert_close(first[0, 0][wanted], 2 * image[0, 0][wanted])
    torch.testing.assert_close(second[0, 0][wanted], image[0, 0][wanted] + 1)


def test_slices_come_in_batches_with_their_neighbours_and_the_unwanted_are_skipped():
    image = torch.arange(1.0, 11).view(1, 1, 10, 1, 1).expand(1, 1, 10, 8, 8)
    wanted = torch.zeros(10, 8, 8, dtype=bool)
    wanted[[0, 4, 9], 3, 3] = True
    seen = []

    def predict(blocks):
        seen.append(blocks[:, 0, :, 0, 0].tolist())
        return [blocks[:, :, 1:2]]

    (found,) = predict_windows(predict, image, Windows((8, 8, 1), (8, 8, 1), 1), wanted, batch_voxels=128)
    assert seen == [[[0, 1, 2], [4, 5, 6]], [[9, 10, 0]]]
    assert found[0, 0, :, 0, 0].tolist() == [1, 0, 0, 0, 5, 0, 0, 0, 0, 10]


def cleaned(pieces, **rules):
    """Which boxes of probability 1 stay, in a liver that lacks one corner. Voxels hold 2 mm³."""
    probability, liver = np.zeros((40, 40, 40), np.float32), np.ones((40, 40, 40), np.uint8)
    liver[:10, :10, :10] = 0
    for piece in pieces:
        probability[piece] = 1
    volumes = (on_grid(data, (1, 1, 2)) for data in (probability, liver, liver * 0.0))
    mask = vessel_mask(*volumes, CleanUp(**rules)).data
    return [bool(mask[piece].all()) for piece in pieces]


def test_ibimhavs_clean_up_keeps_180_mm3_anywhere_in_the_box():
    pieces = [np.s_[:9, :5, :2], np.s_[20:31, 20:24, 20:22], np.s_[20:23, :5, :3], np.s_[23:26, 5:10, 3:6]]
    assert cleaned(pieces, region="box", min_mm3=180) == [True, False, True, True]


def test_gatsegdiffs_clean_up_keeps_over_a_hundredth_of_the_largest_piece_in_the_liver():
    pieces = [np.s_[20:30, 20:30, 20:30], np.s_[12:23, 0, 0], np.s_[30:40, 30, 30], np.s_[:5, :5, :5]]
    kept = cleaned(pieces, region="liver", min_mm3=0, min_share=0.01, connectivity=6)
    assert kept == [True, True, False, False]
