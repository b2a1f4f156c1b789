"""The forward process and its posterior. "DDPM" is Ho et al. 2020; "Improved" is Nichol and Dhariwal 2021.

`t` is one step for the whole batch, or a tensor with one for each sample.
"""

import math

import torch
from torch import Tensor

from hepatree.models.architectures import TIMESTEPS

_HALF_BIN = 1 / 255


class Schedule:
    """Its tables stay in float64 on the CPU, whatever the network's device and precision."""

    def __init__(self, alpha_bar: Tensor) -> None:
        self.alpha_bar = alpha_bar
        before = torch.cat([alpha_bar.new_ones(1), alpha_bar[:-1]])
        beta = 1 - alpha_bar / before
        # DDPM eq. 7. The first posterior variance is zero, so the second stands in for it.
        self._from_mask = beta * before.sqrt() / (1 - alpha_bar)
        self._from_noisy = (1 - before) * (1 - beta).sqrt() / (1 - alpha_bar)
        self._log_least = (beta * (1 - before) / (1 - alpha_bar)).log()
        self._log_most = beta.log()
        self._log_least[0] = self._log_least[1] if len(beta) > 1 else self._log_most[0]

    @classmethod
    def linear(cls) -> Schedule:
        return cls((1 - torch.linspace(1e-4, 0.02, TIMESTEPS, dtype=torch.float64)).cumprod(0))

    def times(self, steps: int) -> list[int]:
        """Evenly spaced steps, from the noisiest down."""
        return [round(len(self.alpha_bar) * k / steps) - 1 for k in range(steps, 0, -1)]

    def levels(self, t: int | Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
        """How much of the mask, and how much noise, x_t holds."""
        return _at(self.alpha_bar.sqrt(), t, like), _at((1 - self.alpha_bar).sqrt(), t, like)

    def add_noise(self, mask: Tensor, noise: Tensor, t: int | Tensor) -> Tensor:
        """DDPM eq. 4."""
        signal, spread = self.levels(t, mask)
        return signal * mask + spread * noise

    def mask_from_noise(self, noisy: Tensor, noise: Tensor, t: int | Tensor) -> Tensor:
        signal, spread = self.levels(t, noisy)
        return (noisy - spread * noise) / signal

    def noise_from_mask(self, noisy: Tensor, mask: Tensor, t: int | Tensor) -> Tensor:
        signal, spread = self.levels(t, noisy)
        return (noisy - signal * mask) / spread

    def posterior_mean(self, mask: Tensor, noisy: Tensor, t: int | Tensor) -> Tensor:
        return _at(self._from_mask, t, mask) * mask + _at(self._from_noisy, t, mask) * noisy

    def log_variance(self, v: Tensor, t: int | Tensor) -> Tensor:
        """Improved eq. 15: -1 gives the posterior's variance, and 1 gives beta."""
        return torch.lerp(_at(self._log_least, t, v), _at(self._log_most, t, v), (v + 1) / 2)

    def variational_bits(self, mask: Tensor, noisy: Tensor, t: Tensor, estimate: Tensor, v: Tensor) -> Tensor:
        """Each pixel's term of the bound (Improved eqs. 5 and 6). It trains the variance alone."""
        mean = self.posterior_mean(estimate.detach(), noisy, t)
        log_variance, log_true = self.log_variance(v, t), _at(self._log_least, t, v)
        error = (self.posterior_mean(mask, noisy, t) - mean).square()
        divergence = (log_variance - log_true - 1 + (log_true.exp() + error) / log_variance.exp()) / 2
        # DDPM eq. 13: the last step is scored by the chance of landing in the pixel's bin.
        upper, lower = (
            torch.special.ndtr((mask - mean + edge) * (-log_variance / 2).exp())
            for edge in (_HALF_BIN, -_HALF_BIN)
        )
        surprise = -(torch.where(mask > 0.999, 1, upper) - lower).clamp(min=1e-12).log()
        return torch.where(
            t.to(v.device, non_blocking=True).view(-1, 1, 1, 1) == 0, surprise, divergence
        ) / math.log(2)


def _at(table: Tensor, t: int | Tensor, like: Tensor) -> Tensor:
    return table[t].to(like.dtype).to(like.device, non_blocking=True).view(-1, *[1] * (like.ndim - 1))
