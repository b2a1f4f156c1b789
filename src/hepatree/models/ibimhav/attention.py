"""Shifted-window transformer blocks with inductive biased attention. Tokens are (N, D, H, W, C)."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from hepatree.models.diffusion.unet import sinusoid

WINDOW = 4
_TOKENS = WINDOW**3
_SPAN = 2 * WINDOW - 1


def to_windows(x: Tensor) -> Tensor:
    """(N, D, H, W, C) to (N, windows, 64, C)."""
    n, d, h, w, c = x.shape
    x = x.reshape(n, d // WINDOW, WINDOW, h // WINDOW, WINDOW, w // WINDOW, WINDOW, c)
    return x.permute(0, 1, 3, 5, 2, 4, 6, 7).reshape(n, -1, _TOKENS, c)


def from_windows(x: Tensor, shape: Sequence[int]) -> Tensor:
    """The inverse of `to_windows`."""
    x = x.reshape(len(x), *(side // WINDOW for side in shape), WINDOW, WINDOW, WINDOW, -1)
    return x.permute(0, 1, 4, 2, 5, 3, 6, 7).reshape(len(x), *shape, -1)


@lru_cache(maxsize=32)
def _apart(shape: tuple[int, ...], shifts: tuple[int, ...], device: torch.device) -> Tensor | None:
    """For each window, the pairs that only the cyclic shift or the padding brought together."""
    if not any(shifts) and not any(side % WINDOW for side in shape):
        return None
    with torch.inference_mode(False):  # Training may use it next.
        region = torch.zeros((), dtype=torch.long)
        for side, shift in zip(shape, shifts, strict=True):
            index = torch.arange(side + -side % WINDOW)
            region = 3 * region[..., None] + torch.where(index >= side, 2, index < shift).roll(-shift)
        region = to_windows(region[None, ..., None])[0]
        return (region != region.mT).to(device)


class InductiveBiasedAttention(nn.Module):
    """IB-MSA (eq. 4): a bias for each 3D offset, and an embedding of each place in the window."""

    offsets: Tensor

    def __init__(self, width: int, heads: int, position: str, shifted: bool) -> None:
        super().__init__()
        self.heads, self.shifted = heads, shifted
        self.query_key, self.value = nn.Linear(width, 2 * width), nn.Linear(width, width)
        self.out = nn.Linear(width, width)
        self.absolute = self.relative = None
        if position != "relative":
            self.absolute = nn.Parameter(sinusoid(torch.arange(_TOKENS), width))
        if position != "absolute":
            self.relative = nn.Parameter(nn.init.trunc_normal_(torch.empty(heads, _SPAN**3), std=0.02))
        places = torch.cartesian_prod(*[torch.arange(WINDOW)] * 3)
        offsets = (places[:, None] - places + WINDOW - 1) * torch.tensor([_SPAN**2, _SPAN, 1])
        self.register_buffer("offsets", offsets.sum(dim=-1), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        shape = tuple(x.shape[1:4])
        shifts = tuple(WINDOW // 2 if self.shifted and side > WINDOW else 0 for side in shape)
        x = functional.pad(x, [0, 0, *(n for side in shape[::-1] for n in (0, -side % WINDOW))])
        padded = x.shape[1:4]
        tokens = to_windows(x.roll([-shift for shift in shifts], (1, 2, 3)) if any(shifts) else x)
        placed = tokens if self.absolute is None else tokens + self.absolute.to(tokens.dtype)
        # Windows and heads share an axis, so that one bias serves the whole batch.
        q, k, v = (
            part.unflatten(-1, (self.heads, -1)).transpose(2, 3).flatten(1, 2)
            for part in (*self.query_key(placed).chunk(2, dim=-1), self.value(tokens))
        )
        bias = q.new_zeros(()) if self.relative is None else self.relative[:, self.offsets].to(q.dtype)
        bias = bias.expand(tokens.shape[1], self.heads, _TOKENS, _TOKENS)
        if (apart := _apart(shape, shifts, x.device)) is not None:
            bias = bias.masked_fill(apart[:, None], -torch.inf)
        mixed = functional.scaled_dot_product_attention(q, k, v, bias.flatten(0, 1)[None])
        x = from_windows(self.out(mixed.unflatten(1, (-1, self.heads)).transpose(2, 3).flatten(3)), padded)
        return (x.roll(shifts, (1, 2, 3)) if any(shifts) else x)[:, : shape[0], : shape[1], : shape[2]]


class SwinBlock(nn.Module):
    """Eq. 1, with stochastic depth."""

    def __init__(self, width: int, heads: int, position: str, shifted: bool, drop_path: float) -> None:
        super().__init__()
        self.drop_path = drop_path
        self.attention = nn.Sequential(
            nn.LayerNorm(width), InductiveBiasedAttention(width, heads, position, shifted)
        )
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        for branch in (self.attention, self.mlp):
            change = branch(x)
            if self.training and self.drop_path:
                change = change * functional.dropout(x.new_ones(len(x), 1, 1, 1, 1), self.drop_path)
            x = x + change
        return x
