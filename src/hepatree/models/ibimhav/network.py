"""The U of transformer blocks, the local path beside it, and the loss."""

import numpy as np
import torch
from torch import Generator, Tensor, nn

from hepatree.models.architectures import IBIMHAVConfig
from hepatree.models.ibimhav.attention import SwinBlock
from hepatree.models.ibimhav.layers import LocalPath, conv_unit, downsampling, upsampling
from hepatree.models.losses import entropy_loss, weighted_dice_loss
from hepatree.models.method import Batch, Method


class IBIMHAVNet(Method):
    def __init__(self, config: IBIMHAVConfig) -> None:
        super().__init__()
        self.config = config
        width, half, local = config.width, config.width // 2, config.local_width
        rates = np.split(np.linspace(0, config.drop_path, sum(config.depths)), np.cumsum(config.depths))

        def stage(level: int) -> nn.Sequential:
            return nn.Sequential(
                *(
                    SwinBlock(width << level, config.heads << level, config.position, i % 2 == 1, rate)
                    for i, rate in enumerate(rates[level].tolist())
                )
            )

        upper = range(len(config.depths) - 1)
        self.embed = nn.Sequential(
            conv_unit(1, half, stride=2),
            conv_unit(half, half),
            conv_unit(half, width, stride=2),
            conv_unit(width, width),
        )
        self.encode = nn.ModuleList(stage(level) for level in upper)
        self.down = nn.ModuleList(downsampling(config.downsampling, width << level) for level in upper)
        self.bottleneck = stage(len(upper))
        self.up = nn.ModuleList(upsampling(config.upsampling, 2 * width << level) for level in upper)
        self.decode = nn.ModuleList(stage(level) for level in upper)
        self.expand = nn.Sequential(upsampling(config.upsampling, width), upsampling(config.upsampling, half))
        self.local = LocalPath(local) if config.local_path else None
        self.join = conv_unit(width // 4 + (local if config.local_path else 0), local)
        self.head = nn.Linear(local, 2)
        with torch.no_grad():
            self.head.bias.copy_(torch.tensor([1.5, -1.5]))  # Most voxels are background.
        self.to(memory_format=torch.channels_last_3d)

    def logits(self, image: Tensor) -> Tensor:
        """The vessel's score less the background's, whose sigmoid is their softmax."""
        voxels = image.movedim(1, -1)
        x = self.embed(voxels)
        skips = []
        for encode, down in zip(self.encode, self.down, strict=True):
            skips.append(encode(x))
            x = down(skips[-1])
        x = self.bottleneck(x)
        for up, decode in zip(reversed(self.up), reversed(self.decode), strict=True):
            x = decode(up(x) + skips.pop())
        x = self.expand(x)
        if self.local:
            x = torch.cat([x, self.local(voxels)], dim=-1)
        background, vessel = self.head(self.join(x)).float().unbind(-1)
        return (vessel - background)[:, None]

    def loss(self, batch: Batch) -> Tensor:
        logits = self.logits(batch.image)
        loss = weighted_dice_loss(logits.sigmoid(), batch.target, batch.weight, self.config.beta)
        return loss + self.config.entropy_weight * entropy_loss(logits, batch.target, batch.weight)

    def probabilities(self, image: Tensor, generator: Generator | None = None) -> list[Tensor]:
        return [self.logits(image).sigmoid_()]
