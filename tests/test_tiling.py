import math

import numpy as np
import pytest
from scipy import ndimage

from hepatree.inference.tiling import predict_tiled


def blur_and_shrink(tile, wanted):
    return [
        ndimage.uniform_filter(tile, (1, 3, 3, 3), mode="constant") * wanted,
        np.concat([tile, -tile])[:, ::2, ::2, ::2],
    ]


@pytest.mark.parametrize("seed", range(12))
def test_tiles_leave_no_seams_and_stay_within_their_budget(seed):
    rng = np.random.default_rng(seed)
    image = rng.random((1, *rng.integers(1, 70, 3)), np.float32)
    wanted = rng.random(image.shape[1:]) < 0.9
    budget, sizes = int(rng.integers(16**3, 30**3)), []

    def predict(tile, wanted):
        sizes.append(tile.size)
        return blur_and_shrink(tile, wanted)

    tiled = predict_tiled(predict, image, wanted, stride=4, tile_voxels=budget, overlap=8)
    assert max(sizes) <= budget
    assert tiled[1].shape[1:] == tuple(math.ceil(n / 2) for n in image.shape[1:])
    for found, whole in zip(tiled, blur_and_shrink(image, wanted), strict=True):
        np.testing.assert_allclose(found, whole, atol=1e-6)
