"""Frangi et al.'s 1998 filter for bright tubes: a baseline that needs no training."""

import torch
from scipy import ndimage
from torch import Generator, Tensor

from hepatree.models.architectures import FilterConfig
from hepatree.models.method import Batch, Method

_SHAPE_TOLERANCE = 0.5
"""Frangi's alpha and beta."""
_NEGLIGIBLE = 0.005


def frangi(image: Tensor, sigma: float, strength: float) -> Tensor:
    """Eq. 13 on a (D, H, W) image, from the Hessian at one scale, normalised by sigma squared."""
    smooth = torch.from_numpy(ndimage.gaussian_filter(image.numpy(), sigma)) * sigma**2
    slopes = torch.gradient(smooth)
    hessian = {(i, j): torch.gradient(slopes[i], dim=j)[0] for i in range(3) for j in range(i + 1)}
    squares = sum(
        (entry.square() * (1 if i == j else 2) for (i, j), entry in hessian.items()), torch.zeros(())
    )
    structure = 1 - (-squares / (2 * strength**2)).exp()
    # Eigenvalues are dear, and most voxels can be ruled out without them.
    likely = (structure > _NEGLIGIBLE) & (hessian[0, 0] + hessian[1, 1] + hessian[2, 2] < 0)
    matrices = image.new_zeros(int(likely.sum()), 3, 3)
    for (i, j), entry in hessian.items():
        matrices[:, i, j] = entry[likely]
    # With a negative trace, a tube's are in order: two strongly negative, then the one along it.
    strongest, middle, along = torch.linalg.eigvalsh(matrices).unbind(1)
    flat, blob = (middle / strongest).square(), along.square() / (middle * strongest)
    tube = (1 - (-flat / (2 * _SHAPE_TOLERANCE**2)).exp()) * (-blob / (2 * _SHAPE_TOLERANCE**2)).exp()
    tube = torch.where(-middle > along.abs(), tube, 0)
    return torch.zeros_like(image).masked_scatter_(likely, tube * structure[likely])


class Vesselness(Method):
    def __init__(self, config: FilterConfig) -> None:
        super().__init__()
        self.config = config

    def loss(self, batch: Batch) -> Tensor:
        raise TypeError("A filter has nothing to learn.")

    def probabilities(self, image: Tensor, generator: Generator | None = None) -> list[Tensor]:
        """The greatest response over the scales."""
        best = torch.zeros_like(image)
        for volume, response in zip(image[:, 0], best[:, 0], strict=True):
            for sigma in self.config.sigmas:
                torch.maximum(response, frangi(volume, sigma, self.config.strength), out=response)
        return [best]
