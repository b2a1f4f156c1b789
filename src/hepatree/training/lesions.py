"""Simulated liver lesions, painted into a patch. Axes are (S, P, L), and values count from the liver's HU."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from hepatree.training.fields import blur, smooth_field

Range = tuple[float, float]
Box = tuple[slice, ...]

GLIMPSE = 3


class Kind(NamedTuple):
    """A kind of lesion as it looks in the portal-venous phase. Each patient draws from the ranges."""

    share: float
    """Of patients."""
    contrast_hu: Range | None
    """Against the parenchyma. None is fluid, whatever the parenchyma."""
    texture_hu: Range
    """The standard deviation of its mottling."""
    edge_mm: Range
    """The width over which it fades into the parenchyma."""
    roughness: Range
    """Of its outline, as a share of its radius."""
    rim: float
    """The share of lesions with a rim: bright round a dark lesion, and dark round a bright one."""
    necrosis: float
    """The share of lesions with a fluid centre."""
    deposits: float
    """The share of lesions that hold embolic oil or calcium."""


KINDS = {
    "cyst": Kind(0.14, None, (0, 2), (1, 2.5), (0.02, 0.1), 0, 0, 0),
    "metastasis": Kind(0.50, (-85, -20), (2, 14), (1.5, 6), (0.04, 0.22), 0.2, 0.3, 0.06),
    "nearly isodense": Kind(0.16, (-25, -11), (2, 11), (1.5, 4), (0.04, 0.16), 0.1, 0.2, 0.03),
    "mixed": Kind(0.13, (-32, 6), (14, 30), (1.5, 4), (0.04, 0.16), 0.3, 0.5, 0.2),
    "bright": Kind(0.07, (16, 50), (5, 20), (1.5, 4), (0.04, 0.14), 0.3, 0.4, 0.1),
}

SMALL_RADIUS_MM, LARGE_RADIUS_MM = (2.5, 24.0), (20.0, 90.0)
"""Lesions are 5 mm to 18 cm wide."""
_FLUID_HU = (0.0, 35.0)
"""From a simple cyst to necrosis."""
_RIM_HU = (8.0, 35.0)
"""How far a rim differs from the parenchyma."""
_DEPOSIT_HU = (80.0, 400.0)
"""What oil or calcium adds."""
_VISIBLE_HU_MM = 100.0
"""Contrast times radius. A fainter lesion is lost in the noise, and would teach the network to guess."""
_PARENCHYMA_HU = 18.0
"""What differs from the liver by more than this, once blurred, is a vessel or an edge."""
_LEAST_RIMMED_MM = 6.0
"""In a lesion of smaller radius, rim and centre blur into one."""
_LEAST_MASS_MM = 10.0
"""A lesion of smaller radius displaces nothing visibly, and has no room for necrosis or deposits."""
_PUSH, _GIANT_PUSH = (0.15, 0.45), (0.45, 0.7)
"""The share of its radius by which a mass displaces the tissue at its surface."""
_PUSHING, _EXOPHYTIC, _MULTIPLE = 0.5, 0.25, 0.5
"""The shares of masses that displace tissue and that grow through the capsule, and of patients with many."""
_SUBCAPSULAR = 0.35
"""The share of lesions that are put at the surface, where they are easily taken for what lies outside."""
_GIANT_MM, _GIANT_EXOPHYTIC = 42.0, 0.55
"""The radius from which a tumour is a giant, and the share of those that grow through the capsule."""
_SPRINKLED, _SPRINKLED_RADIUS_MM = 0.6, (3.5, 9.0)
"""The share of patients with further small lesions, of any kind."""
_REACH = 1.6
"""How far a lumpy ball and its push may reach, in radii."""


@dataclass(frozen=True)
class Patch:
    """What disease changes, in place."""

    channels: Tensor
    """The HU less `zero_hu`, and the shares of each voxel that are liver and that are tumour."""
    spacing_mm: np.ndarray
    glimpse: np.ndarray
    """The HU and the liver of every `GLIMPSE`th voxel, before any change. Reading them would stall a GPU."""

    @cached_property
    def places(self) -> np.ndarray:
        """Some voxels that are wholly liver."""
        return np.argwhere(self.glimpse[1] > 0.9) * GLIMPSE

    @cached_property
    def subcapsular(self) -> np.ndarray:
        """Those of `places` that lie at the liver's surface, or all if it has none here."""
        inside = self.glimpse[1] > 0.9
        found = np.argwhere(inside & ~ndimage.binary_erosion(inside, border_value=1)) * GLIMPSE
        return found if len(found) else self.places

    def ball(
        self, centre: np.ndarray, radius_mm: float, roughness: float, rng: np.random.Generator
    ) -> tuple[Box, Tensor]:
        """The box round a lumpy ball, and the depth in mm below its surface."""
        reach = _REACH * radius_mm / self.spacing_mm + 1
        box = tuple(slice(max(int(c - r), 0), int(c + r) + 2) for c, r in zip(centre, reach, strict=True))
        shape, device = tuple(self.channels[0][box].shape), self.channels.device
        z, y, x = (
            ((torch.arange(n, device=device) + part.start - float(c)) * mm * rng.uniform(0.85, 1.2)).square()
            for n, part, c, mm in zip(shape, box, centre, self.spacing_mm, strict=True)
        )
        lumps = rng.normal(0, roughness, (rng.integers(5, 10),) * 3).clip(-0.3, 0.3)
        distance = (z[:, None, None] + y[:, None] + x).sqrt_()
        return box, smooth_field(radius_mm * (1 + lumps), shape, device).sub_(distance)

    def filled(self, depth_mm: Tensor) -> Tensor:
        """The share of each voxel that lies below a surface."""
        return (depth_mm / self.spacing_mm.min() + 0.5).clamp_(0, 1)

    def mottling(self, like: Tensor, grain_mm: float, rng: np.random.Generator) -> Tensor:
        """A smooth random field of about unit variance."""
        counts = (np.array(like.shape) * self.spacing_mm / grain_mm).astype(int) + 2
        return smooth_field(rng.normal(0, 1.8, counts), tuple(like.shape), like.device)


def add_lesions(
    patch: Patch, liver_hu: float, water_hu: float, large: float, rng: np.random.Generator
) -> None:
    """One patient's lesions. In the share `large` of patients, the first is large."""
    noise, fluid_hu = _noise(patch, liver_hu, rng), water_hu + rng.uniform(*_FLUID_HU) - liver_hu

    def some_kind(shares: list[float]) -> tuple[Kind, float]:
        kind = list(KINDS.values())[rng.choice(len(KINDS), p=np.divide(shares, sum(shares)))]
        return kind, rng.uniform(*kind.contrast_hu) if kind.contrast_hu else fluid_hu

    def add(kind: Kind, contrast_hu: float, radius_mm: float) -> None:
        box, depth = _make_room(patch, radius_mm, kind, rng)
        hu, liver, tumours = patch.channels[:, *box]
        own_hu = np.copysign(max(abs(contrast_hu), _VISIBLE_HU_MM / radius_mm), contrast_hu)
        inner = _interior(patch, depth, radius_mm, kind, own_hu * rng.uniform(0.85, 1.15), fluid_hu, rng)
        # Radiologists draw round all that looks changed, so the fading lies inside the label.
        edge_mm = min(rng.uniform(*kind.edge_mm), 0.7 * radius_mm)
        share = (depth / edge_mm + min(0.25, 0.5 * patch.spacing_mm.min() / edge_mm)).clamp_(0, 1)
        hu.lerp_(inner.add_(noise[box]).add_(liver_hu), share.mul_(liver))
        tumours.clamp_(min=patch.filled(depth).mul_(liver))

    is_large, usual = rng.random() < large, [each.share for each in KINDS.values()]
    # Large tumours are seldom even.
    own = some_kind([each.share * (1 + each.texture_hu[0] / 5 * is_large) for each in KINDS.values()])
    for index in range(rng.integers(3, 10) if rng.random() < _MULTIPLE else rng.integers(1, 3)):
        least, most = LARGE_RADIUS_MM if index == 0 and is_large else SMALL_RADIUS_MM
        # A first lesion is rarely the smallest, and its satellites rarely the largest.
        add(*own, least * (most / least) ** (rng.random() ** (0.6 if index == 0 else 1.2)))
    # Small lesions have few voxels, so it takes many to teach them.
    for _ in range(rng.integers(2, 9) if rng.random() < _SPRINKLED else 0):
        add(*some_kind(usual), rng.uniform(*_SPRINKLED_RADIUS_MM))


def _make_room(patch: Patch, radius_mm: float, kind: Kind, rng: np.random.Generator) -> tuple[Box, Tensor]:
    """Place a lesion, push the tissue aside and let the liver grow round it. Returns what `ball` does."""
    centre = rng.choice(patch.subcapsular if rng.random() < _SUBCAPSULAR else patch.places)
    box, depth = patch.ball(centre, radius_mm, rng.uniform(*kind.roughness), rng)
    is_giant = radius_mm > _GIANT_MM
    is_exophytic = radius_mm > _LEAST_RIMMED_MM and rng.random() < (
        _GIANT_EXOPHYTIC if is_giant else _EXOPHYTIC
    )
    # A giant that only grew would replace the body wall, so it pushes that out of its way.
    if (is_giant and is_exophytic) or (radius_mm > _LEAST_MASS_MM and rng.random() < _PUSHING):
        push = rng.uniform(*(_GIANT_PUSH if is_giant and is_exophytic else _PUSH))
        _push(patch, box, centre, (1 + depth / ((_REACH - 1) * radius_mm)).clamp_(0, 1).mul_(push))
    if is_exophytic:
        patch.channels[1][box].clamp_(min=patch.filled(depth))
    return box, depth


def _interior(
    patch: Patch,
    depth: Tensor,
    radius_mm: float,
    kind: Kind,
    contrast_hu: float,
    fluid_hu: float,
    rng: np.random.Generator,
) -> Tensor:
    """A lesion's HU against the parenchyma, without noise."""
    coarse, fine = (patch.mottling(depth, rng.uniform(*mm), rng) for mm in ((7, 18), (3, 6)))
    hu = torch.lerp(coarse, fine, rng.uniform(0.1, 0.7)).mul_(1.3 * rng.uniform(*kind.texture_hu))
    hu += contrast_hu
    if radius_mm > _LEAST_RIMMED_MM and rng.random() < kind.rim:
        rim = (2 - 2 * depth / min(rng.uniform(3, 7), 0.5 * radius_mm)).clamp_(0, 1)
        hu += rim.mul_(np.copysign(rng.uniform(*_RIM_HU), -contrast_hu) - contrast_hu)
    if radius_mm > _LEAST_MASS_MM and rng.random() < kind.necrosis:
        core = depth / radius_mm + rng.uniform(0.03, 0.25) * coarse - rng.uniform(0.25, 0.8)
        hu.lerp_(torch.full_like(hu, fluid_hu), core.mul_(rng.uniform(2, 8)).clamp_(0, rng.uniform(0.5, 1)))
    if radius_mm > _LEAST_MASS_MM and rng.random() < kind.deposits:
        hu += (0.7 * (coarse + fine) - rng.uniform(0.3, 2)).clamp_(0, 1).mul_(rng.uniform(*_DEPOSIT_HU))
    return hu


def _noise(patch: Patch, liver_hu: float, rng: np.random.Generator) -> Tensor:
    """The scan's own noise in the parenchyma, and elsewhere noise as strong.

    Invented noise has another grain, and the network would learn to find that in place of lesions.
    """
    hu, liver, _ = patch.channels
    mean = blur(hu, (1.2, 1.2, 1.2))
    noise = hu - mean
    is_plain = ((mean - liver_hu).abs_() < _PARENCHYMA_HU) & (liver > 0.9)
    sigma_hu = ((noise * is_plain).square_().sum() / is_plain.sum().clamp_(min=1)).sqrt_()
    generator = torch.Generator(hu.device).manual_seed(int(rng.integers(2**63)))
    invented = torch.randn(hu.shape, generator=generator, device=hu.device).mul_(sigma_hu)
    return torch.where(is_plain, noise, invented)


def _push(patch: Patch, box: Box, centre: np.ndarray, strength: Tensor) -> None:
    """Move the tissue away from `centre`, which bends vessels and makes the capsule bulge.

    Each voxel takes its nearest source, since interpolation would smooth the noise.
    """
    part = patch.channels[:, *box]
    shrink = 1 - strength
    source = torch.zeros_like(strength)
    for axis, (n, middle) in enumerate(zip(strength.shape, centre - [s.start for s in box], strict=True)):
        offsets = (torch.arange(n, device=part.device) - float(middle)).view(n, *(1,) * (2 - axis))
        source.mul_(n).add_((offsets * shrink).round_().add_(float(middle)))
    part.copy_(part.flatten(1).index_select(1, source.long().flatten()).view(part.shape))
