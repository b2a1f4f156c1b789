"""The convolutions between the transformer blocks, and their ablations. Tensors are (N, D, H, W, C)."""

from torch import Tensor, nn


class Spatial(nn.Module):
    """Applies a layer that expects channels first. In memory they stay last, so nothing is copied."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x.movedim(-1, 1)).movedim(1, -1)


def conv_unit(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv3d(inputs, outputs, kernel, stride, (kernel - 1) // 2)
    return nn.Sequential(Spatial(conv), nn.GELU(), nn.LayerNorm(outputs))


class Merge(nn.Module):
    """Each 2 x 2 x 2 block becomes one token with eight times the channels."""

    def forward(self, x: Tensor) -> Tensor:
        n, d, h, w, c = x.shape
        return x.reshape(n, d // 2, 2, h // 2, 2, w // 2, 2, c).permute(0, 1, 3, 5, 2, 4, 6, 7).flatten(4)


class Expand(nn.Module):
    """The inverse of `Merge`."""

    def forward(self, x: Tensor) -> Tensor:
        n, d, h, w, _ = x.shape
        blocks = x.unflatten(-1, (2, 2, 2, -1)).permute(0, 1, 4, 2, 5, 3, 6, 7)
        return blocks.reshape(n, 2 * d, 2 * h, 2 * w, -1)


def downsampling(kind: str, width: int) -> nn.Sequential:
    """Half the resolution and twice the width (Table 3)."""
    if kind == "merging":
        return nn.Sequential(Merge(), nn.LayerNorm(8 * width), nn.Linear(8 * width, 2 * width, bias=False))
    return conv_unit(width, 2 * width, 3 if kind == "convolution3" else 2, stride=2)


def upsampling(kind: str, width: int) -> nn.Sequential:
    """Twice the resolution and half the width (Table 4)."""
    half = width // 2
    if kind == "expanding":
        return nn.Sequential(nn.Linear(width, 8 * half, bias=False), Expand(), nn.LayerNorm(half))
    if kind == "trilinear":
        stretch = Spatial(nn.Upsample(scale_factor=2, mode="trilinear"))
        return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, half), stretch)
    return nn.Sequential(nn.LayerNorm(width), Spatial(nn.ConvTranspose3d(width, half, 2, 2)))


class LocalPath(nn.Module):
    """Large kernels at full resolution, for the detail that the embedding's stride loses."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = conv_unit(1, width, 7)
        self.rest = nn.Sequential(conv_unit(width, width, 5), conv_unit(width, width, 3))

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        return x + self.rest(x)
