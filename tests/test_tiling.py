import math

import numpy as np
import pytest
import torch
from torch.nn import functional

from hepatree.inference.tiling import predict_tiled


def blur_and_shrink(tile):
    blurred = functional.conv3d(tile, torch.ones(1, 1, 3, 3, 3), padding=1)
    return [blurred, functional.avg_pool3d(torch.cat([tile, -tile], dim=1), 2)]


@pytest.mark.parametrize("seed", range(12))
def test_tiles_leave_no_seams_and_stay_within_their_budget(seed):
    rng = np.random.default_rng(seed)
    image = torch.from_numpy(rng.random((1, 1, *rng.integers(1, 70, 3)), np.float32))
    budget, sizes = int(rng.integers(16**3, 30**3)), []

    def predict(tile):
        sizes.append(tile.numel())
        return blur_and_shrink(tile)

    tiled = predict_tiled(predict, image, stride=4, tile_voxels=budget, overlap=8)
    whole = predict_tiled(blur_and_shrink, image, stride=4)
    assert max(sizes) <= budget
    assert tiled[1].shape[2:] == tuple(math.ceil(n / 2) for n in image.shape[2:])
    torch.testing.assert_close(tiled[0], functional.conv3d(image, torch.ones(1, 1, 3, 3, 3), padding=1))
    torch.testing.assert_close(tiled[1], whole[1])
