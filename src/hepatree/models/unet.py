"""A small 3D U-Net that does no work at full resolution.

Each 2 x 2 x 2 block of voxels enters as eight channels and leaves as eight logits. No detail is lost, and
the widest feature maps have an eighth of the voxels, which is where a CPU spends its time.
"""

from itertools import pairwise

import torch
from torch import Generator, Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from hepatree.models.architectures import UNetConfig
from hepatree.models.losses import mask_loss, parts_loss
from hepatree.models.method import Batch, Method
from hepatree.models.unet_layers import FOLDED, through_layers

_PARTS_WEIGHT = 0.3


def fold(image: Tensor) -> Tensor:
    """(N, C, 2D, 2H, 2W) to (N, 8C, D, H, W), channels last."""
    n, c, d, h, w = image.shape
    blocks = image.reshape(n, c, d // 2, 2, h // 2, 2, w // 2, 2).permute(0, 2, 4, 6, 1, 3, 5, 7)
    return blocks.reshape(n, d // 2, h // 2, w // 2, c * FOLDED).permute(0, 4, 1, 2, 3)


def unfold(blocks: Tensor) -> Tensor:
    """The inverse of `fold`, for one channel."""
    n, _, d, h, w = blocks.shape
    return blocks.reshape(n, 2, 2, 2, d, h, w).permute(0, 4, 1, 5, 2, 6, 3).reshape(n, 1, 2 * d, 2 * h, 2 * w)


class ConvUnit(nn.Module):
    """Convolution, BatchNorm and ReLU. BatchNorm folds away, and does not depend on the tile."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv3d(inputs, outputs, kernel, stride, (kernel - stride) // 2, bias=False)
        self.norm: nn.BatchNorm3d | nn.Identity = nn.BatchNorm3d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x)).relu_()

    def fuse(self) -> None:
        if isinstance(self.norm, nn.BatchNorm3d):
            self.conv, self.norm = fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()


class UNet(Method):
    def __init__(self, config: UNetConfig, inputs: int = 1, parts: int = 0) -> None:
        super().__init__()
        widths = config.widths
        self.parts = parts
        self.stem = nn.Sequential(ConvUnit(inputs * FOLDED, widths[0]), ConvUnit(widths[0], widths[0]))
        self.down = nn.ModuleList(
            nn.Sequential(ConvUnit(fine, coarse, 2, 2), ConvUnit(coarse, coarse), ConvUnit(coarse, coarse))
            for fine, coarse in pairwise(widths)
        )
        self.up = nn.ModuleList(nn.ConvTranspose3d(coarse, fine, 2, 2) for fine, coarse in pairwise(widths))
        self.merge = nn.ModuleList(ConvUnit(width, width) for width in widths[:-1])
        self.head = nn.Conv3d(widths[0], FOLDED + self.parts, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias, -3.0)  # Most voxels are background.
        self.to(memory_format=torch.channels_last_3d)

    def logits(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """The mask's logits at full resolution, and the parts' at half."""
        x = through_layers(len(self.down) + 1, lambda name, x: self.get_submodule(name)(x), fold(image))
        return unfold(x[:, :FOLDED]).float(), x[:, FOLDED:].float()

    def loss(self, batch: Batch) -> Tensor:
        mask, parts = self.logits(batch.image)
        loss = mask_loss(mask, batch.target, batch.weight)
        if self.parts:
            loss = loss + _PARTS_WEIGHT * parts_loss(parts, batch.parts)
        return loss

    def probabilities(self, image: Tensor, generator: Generator | None = None) -> list[Tensor]:
        mask, parts = self.logits(image)
        return [mask.sigmoid_(), parts.softmax(dim=1)] if self.parts else [mask.sigmoid_()]

    def fuse(self) -> None:
        for unit in list(self.modules()):
            if isinstance(unit, ConvUnit):
                unit.fuse()
