"""Ways from noise to a mask. Each calls its denoiser `steps` times."""

import math
from collections.abc import Callable

import torch
from torch import Generator, Tensor

from hepatree.models.diffusion.schedule import Schedule

Denoiser = Callable[[Tensor, int], tuple[Tensor, Tensor]]
"""From x_t and t to an estimate of the mask, and the variance channel."""


def draw_noise(like: Tensor, generator: Generator | None) -> Tensor:
    """Drawn on the CPU, so that a seed gives the same noise on every device."""
    return torch.randn(like.shape, generator=generator).to(like.device)


def ddpm(denoise: Denoiser, x: Tensor, schedule: Schedule, steps: int, generator: Generator | None) -> Tensor:
    """Ancestral sampling with the learned variance. Fewer steps are respaced as in Improved DDPM, eq. 19."""
    times = schedule.times(steps)[::-1]
    short = Schedule(schedule.alpha_bar[times])
    for i in reversed(range(steps)):
        mask, v = denoise(x, times[i])
        x = short.posterior_mean(mask.clamp(-1, 1), x, i)
        if i:
            x = x + (short.log_variance(v, i) / 2).exp() * draw_noise(x, generator)
    return x


def ddim(denoise: Denoiser, x: Tensor, schedule: Schedule, steps: int, generator: Generator | None) -> Tensor:
    """Song et al. 2021, eq. 12, with no fresh noise."""
    times = schedule.times(steps)
    for t, after in zip(times, [*times[1:], None], strict=True):
        mask = denoise(x, t)[0].clamp(-1, 1)
        x = mask if after is None else schedule.add_noise(mask, schedule.noise_from_mask(x, mask, t), after)
    return x


def dpm_solver(
    denoise: Denoiser, x: Tensor, schedule: Schedule, steps: int, generator: Generator | None
) -> Tensor:
    """DPM-Solver++(2M) with dynamic thresholding (Lu et al. 2022, algorithm 2), on the trained schedule."""
    times = schedule.times(steps)
    log_snr = [math.log(a / (1 - a)) / 2 for a in schedule.alpha_bar[times].tolist()]
    previous = None
    for i, t in enumerate(times):
        mask = denoise(x, t)[0]
        limit = mask.flatten(1).abs().quantile(0.995, dim=1).clamp(min=1).view(-1, *[1] * (x.ndim - 1))
        mask = mask.clamp(-limit, limit) / limit
        if i == steps - 1:
            break
        # The update is DDIM's, on an estimate that is extrapolated from the last two.
        aim = mask
        if previous is not None:
            ratio = (log_snr[i + 1] - log_snr[i]) / (log_snr[i] - log_snr[i - 1])
            aim = mask + ratio / 2 * (mask - previous)
        x = schedule.add_noise(aim, schedule.noise_from_mask(x, aim, t), times[i + 1])
        previous = mask
    return mask


SAMPLERS = {"ddpm": ddpm, "ddim": ddim, "dpm++": dpm_solver}
