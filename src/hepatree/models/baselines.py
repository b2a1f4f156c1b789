"""The papers' baseline networks. DynUNet is nnU-Net's architecture only, not its training."""

from importlib.util import find_spec

import torch
from torch import Generator, Tensor, nn

from hepatree.errors import HepatreeError
from hepatree.models.architectures import BaselineConfig
from hepatree.models.fcn import FCN
from hepatree.models.losses import mask_loss, weighted_dice_loss
from hepatree.models.method import Batch, Method

_PUBLISHED_WIDTHS = {"fcn": 64, "unet3d": 32, "vnet": 16, "resunet": 16, "swinunetr": 48, "dynunet": 32}


def _network(config: BaselineConfig) -> nn.Module:
    width = config.width or _PUBLISHED_WIDTHS[config.method]
    if config.method == "fcn":
        return FCN(width)
    if not all(map(find_spec, ("monai", "einops"))):
        raise HepatreeError(
            f"{config.method} needs the 'baselines' extra. In hepatree's checkout: pip install '.[baselines]'"
        )
    from monai.networks import nets

    widths = [width << level for level in range(5)]
    match config.method:
        case "unet3d":
            return nets.BasicUNet(3, 1, 1, [*widths, width], act="relu", norm="batch")
        case "vnet":
            return nets.VNet(3, 1, 1, act="prelu")
        case "resunet":
            return nets.UNet(3, 1, 1, widths, [2] * 4, num_res_units=2)
        case "swinunetr":
            return nets.SwinUNETR(in_channels=1, out_channels=1, feature_size=width)
        case "dynunet":
            filters = [min(each, 320) for each in widths]
            return nets.DynUNet(3, 1, 1, [3] * 5, [1, 2, 2, 2, 2], [2] * 4, filters)


class Baseline(Method):
    def __init__(self, config: BaselineConfig) -> None:
        super().__init__()
        self.config = config
        self.network = _network(config)
        self.to(memory_format=torch.channels_last_3d)

    def logits(self, image: Tensor) -> Tensor:
        return self.network(image).float() - 3  # Most voxels are background.

    def loss(self, batch: Batch) -> Tensor:
        logits = self.logits(batch.image)
        if self.config.loss == "huang":
            return weighted_dice_loss(logits.sigmoid(), batch.target, batch.weight)
        return mask_loss(logits, batch.target, batch.weight)

    def probabilities(self, image: Tensor, generator: Generator | None = None) -> list[Tensor]:
        return [self.logits(image).sigmoid_()]
