"""The schedule and the samplers, against diffusers and closed forms."""

import math

import diffusers
import pytest
import torch
from scipy import stats
from torch.distributions import Normal, kl_divergence

from hepatree.models.diffusion.samplers import SAMPLERS, ddim, ddpm, dpm_solver
from hepatree.models.diffusion.schedule import Schedule

SCHEDULE = Schedule.linear()
LINEAR = {"beta_start": 1e-4, "beta_end": 0.02, "timestep_spacing": "trailing"}


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


START = torch.randn(3, 1, 16, 16, generator=seeded(1))


def network(x, t):
    """Any smooth function will do for the noise and the variance channel. Its masks often need clipping."""
    # A shortened run of diffusers adds noise at its last step too, unless the variance is at its least.
    v = torch.cos(x) if t > 20 else -torch.ones_like(x)
    return SCHEDULE.noise_from_mask(x, 1.3 * torch.sin(x + t / 300), t), v


def denoise(x, t):
    noise, v = network(x, t)
    return SCHEDULE.mask_from_noise(x, noise, t), v


def run(scheduler, steps, with_variance=False, **options):
    scheduler.set_timesteps(steps)
    x = START
    for t in scheduler.timesteps:
        outputs = network(x, int(t))
        x = scheduler.step(
            torch.cat(outputs, 1) if with_variance else outputs[0], t, x, **options
        ).prev_sample
    return x


def test_noising_matches_diffusers_and_can_be_undone():
    t, mask = torch.tensor([0, 500, 999]), (START.flip(2) > 1).float()
    noisy = SCHEDULE.add_noise(mask, START, t)
    expected = diffusers.DDPMScheduler(**LINEAR).add_noise(mask, START, t)
    torch.testing.assert_close(noisy, expected, atol=2e-5, rtol=0)
    torch.testing.assert_close(SCHEDULE.mask_from_noise(noisy, START, t), mask, atol=1e-4, rtol=0)
    assert SCHEDULE.alpha_bar[500] == pytest.approx(0.078, abs=5e-4)


@pytest.mark.parametrize("steps", [1000, 50])
def test_ddpm_matches_diffusers(steps):
    scheduler = diffusers.DDPMScheduler(**LINEAR, variance_type="learned_range")
    expected = run(scheduler, steps, with_variance=True, generator=seeded())
    torch.testing.assert_close(ddpm(denoise, START, SCHEDULE, steps, seeded()), expected, atol=3e-3, rtol=0)


@pytest.mark.parametrize("steps", [1, 4, 100])
def test_ddim_matches_diffusers(steps):
    expected = run(diffusers.DDIMScheduler(**LINEAR), steps, use_clipped_model_output=True)
    torch.testing.assert_close(ddim(denoise, START, SCHEDULE, steps, None), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("steps", [2, 10, 30])
def test_dpm_solver_matches_diffusers(steps):
    scheduler = diffusers.DPMSolverMultistepScheduler(**LINEAR, thresholding=True, sample_max_value=1e9)
    found = dpm_solver(denoise, START, SCHEDULE, steps, None)
    torch.testing.assert_close(found, run(scheduler, steps), atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", SAMPLERS)
def test_the_exact_denoiser_gives_the_true_distribution(name):
    """Where each pixel is vessel with chance 0.2, the posterior is known."""
    calls = []

    def exact(x, t):
        calls.append(t)
        signal, spread = SCHEDULE.levels(t, x)
        return (math.log(0.2 / 0.8) + signal * (x - signal / 2) / spread**2).sigmoid(), -torch.ones_like(x)

    masks = SAMPLERS[name](exact, torch.randn(4, 1, 64, 64, generator=seeded(2)), SCHEDULE, 100, seeded())
    assert calls == list(range(999, 0, -10))
    assert (masks > 0.5).float().mean() == pytest.approx(0.2, abs=0.012)
    assert (masks - masks.round()).abs().mean() < 1e-3


def test_the_variational_term_is_the_posteriors_divergence_in_bits():
    t, mask = torch.tensor([0, 3, 700]), (START.flip(2) > 0).float()
    noisy = SCHEDULE.add_noise(mask, START, t)
    estimate, v = (mask + 0.01 * START.flip(3)).requires_grad_(), START.tanh().requires_grad_()
    bits = SCHEDULE.variational_bits(mask, noisy, t, estimate, v)
    bits.sum().backward()
    assert estimate.grad is None
    assert v.grad.any()

    scheduler = diffusers.DDPMScheduler(**LINEAR)
    model = Normal(SCHEDULE.posterior_mean(estimate, noisy, t), (SCHEDULE.log_variance(v, t) / 2).exp())
    for i in (1, 2):
        true = Normal(SCHEDULE.posterior_mean(mask, noisy, t), scheduler._get_variance(t[i]).sqrt())
        torch.testing.assert_close(bits[i], kl_divergence(true, model)[i] / math.log(2), atol=1e-3, rtol=2e-3)
    last = stats.norm(model.loc[0].detach(), model.scale[0].detach())
    chance = last.sf(mask[0] - 1 / 255) - last.sf(mask[0] + 1 / 255) * (mask[0] == 0).numpy()
    likely = chance > 1e-3
    assert 2 ** -bits[0].detach().numpy()[likely] == pytest.approx(chance[likely], abs=1e-4)
