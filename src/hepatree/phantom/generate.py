"""Putting a phantom together: a host, veins, lesions and a scan of them."""

from dataclasses import asdict, dataclass, replace
from functools import reduce

import numpy as np

from hepatree.errors import InputError
from hepatree.geometry import HALF, Grid, Volume, resample, resample_labels, share_in, smooth
from hepatree.io.cases import LabelledScan
from hepatree.phantom.abdomen import generate_abdomen
from hepatree.phantom.fields import axes_mm, box_round, coverage, ellipsoid, paint, random_field
from hepatree.phantom.layout import Layout, lay_out
from hepatree.phantom.lesions import lesion_cores, paint_lesions, place_lesions
from hepatree.phantom.scanner import borrowed_noise, scan
from hepatree.phantom.tree import Tree
from hepatree.phantom.tubes import tube_depth
from hepatree.phantom.veins import Veins, grow_veins
from hepatree.structures import CAVA, HEPATIC, PORTAL

LABELLED_RADIUS_MM = 1.0
"""Thinner twigs are drawn but not labelled: no scan resolves them, yet they mottle the parenchyma."""

_MARGIN_MM = 14
_LIMITS = {
    "pixel_mm": (0.5, 2.0),
    "slice_mm": (0.5, 8.0),
    "contrast_hu": (0, 300),
    "noise_hu": (0, 100),
    "lesions": (0, 50),
}


@dataclass(frozen=True)
class Look:
    """The choices that a user may fix. Everything else follows from the seed."""

    pixel_mm: float
    slice_mm: float
    contrast_hu: float
    """The portal vein against the parenchyma."""
    noise_hu: float
    lesions: int

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            low, high = _LIMITS[name]
            if not low <= value <= high:
                raise InputError(f"A phantom's {name} must be from {low} to {high}, not {value}.")

    @classmethod
    def random(cls, seed: int) -> Look:
        """Anything from a crisp scan to a poor one."""
        rng = np.random.default_rng([seed, 1])
        contrast_hu = np.exp(rng.uniform(np.log(36), np.log(130)))
        return cls(
            pixel_mm=1.0,
            slice_mm=float(rng.choice([1, 1, 1.25, 1.5, 2, 2.5, 3, 3, 4, 5])),
            contrast_hu=round(contrast_hu),
            noise_hu=round(rng.uniform(4, min(26, 0.45 * contrast_hu))),
            lesions=int(rng.integers(1, 12)) if rng.random() < 0.7 else 0,
        )


@dataclass(frozen=True)
class Phantom:
    case: LabelledScan
    vein_labels: Volume
    """1 portal, 2 hepatic, 4 vena cava."""
    tumours: Volume
    veins: Veins
    """The centrelines and radii of exactly the labelled vessels."""
    seed: int
    look: Look


def make_phantom(
    seed: int,
    host: LabelledScan | None = None,
    look: Look | None = None,
    *,
    crop: bool = False,
    faint_hepatic: bool = False,
    real_texture: bool = False,
) -> Phantom:
    """Simulate a scan in the host's liver, or in a generated abdomen. `crop` keeps only the liver's box.

    With `real_texture`, the host lends its noise and keeps its own tumours.
    """
    rng = np.random.default_rng(seed)
    may_be_fatty, look = look is None, look or Look.random(seed)
    host = host or generate_abdomen(rng)
    layout = lay_out(host, rng)
    lesions = place_lesions(layout, look.lesions, rng)
    own = host.label_map("tumours") if real_texture else None
    cores = lesion_cores(lesions, layout.depth_mm.grid)
    veins = grow_veins(
        layout, cores | (share_in(own, layout.depth_mm.grid).data > HALF) if own else cores, rng
    )

    low, high = (host.liver.trim(_MARGIN_MM) if crop else host.ct).grid.bounds_mm
    fine = Grid.upright(low, high, min(look.pixel_mm, 1.0))
    grid = Grid.upright(low, high, (look.pixel_mm, look.pixel_mm, look.slice_mm))
    body = resample(host.ct, fine)
    liver = resample(host.liver, fine)
    kept = smooth(resample(own, fine), 1.5).data if own else np.zeros(1, np.float32)
    tissue = _paint_parenchyma(body, liver.data, kept, layout, may_be_fatty, rng)
    tumours = paint_lesions(body, liver.data, float(tissue.mean()), lesions, rng) | (kept > HALF)
    _paint_veins(body, veins, tissue, look.contrast_hu, faint_hepatic, rng)

    labelled = replace(
        veins,
        portal=veins.portal.wider_than(LABELLED_RADIUS_MM),
        hepatic=tuple(tree.wider_than(LABELLED_RADIUS_MM) for tree in veins.hepatic),
    )
    depths = [tube_depth(trees, grid) for trees in ([labelled.portal], labelled.hepatic, [veins.cava])]
    vessels = reduce(np.logical_or, (depth > 0 for depth in depths)).view(np.uint8)
    liver_mask = (resample(liver, grid, antialias=False).data > HALF).view(np.uint8)
    case = LabelledScan(
        name=f"phantom {seed} in {host.name}",
        ct=scan(body, grid, look.noise_hu, rng, borrowed_noise(host, grid, rng) if real_texture else None),
        liver=Volume(liver_mask, grid),
        segments=Volume(resample_labels(layout.segments, grid).data * liver_mask, grid),
        vessels=Volume(vessels, grid),
        labelled_past_liver=True,
    )
    vein_labels = vessels * vein_of(*depths)
    tumour_mask = (
        resample_labels(Volume(tumours.view(np.uint8), fine), grid).data * liver_mask * (1 - vessels)
    )
    case = replace(case, tumours=Volume(tumour_mask, grid))
    return Phantom(case, Volume(vein_labels, grid), Volume(tumour_mask, grid), labelled, seed, look)


def vein_of(portal: np.ndarray, hepatic: np.ndarray, cava: np.ndarray) -> np.ndarray:
    """Labels, from the depths below each one's wall. A hepatic vein ends at the wall of the vena cava."""
    outflow = np.where(cava > np.minimum(hepatic, 0), np.uint8(CAVA), np.uint8(HEPATIC))
    return np.where(portal > np.maximum(hepatic, cava), np.uint8(PORTAL), outflow)


def _paint_parenchyma(
    body: Volume,
    liver: np.ndarray,
    kept: np.ndarray,
    layout: Layout,
    may_be_fatty: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Replace the host's liver and its vessels with blank tissue, but for the shares `kept`. Return that."""
    hu, grid = body.data, body.grid
    inside: np.ndarray = liver[::2, ::2, ::2] > 0.9
    parenchyma_hu = hu[::2, ::2, ::2][inside]
    host_hu = float(np.median(parenchyma_hu))
    liver_hu = host_hu + rng.uniform(-10, 25)
    if rng.random() < 0.12:
        fatty_hu = rng.uniform(10, 60)
        liver_hu = fatty_hu if may_be_fatty else liver_hu

    # The host's own portal trunk and vena cava would be vessels without a label.
    cava = layout.in_cava(layout.confluence[2] - 35)
    # The vena cava may lie in fat, or be sunk in tissue that looks like liver.
    round_cava_hu = liver_hu - rng.uniform(0, 15) if rng.random() < 0.6 else None
    for centre, radii, level_hu in (
        (layout.hilum + np.array([4, -4, -4]), (38, 32, 40), None),
        (cava, (26, 24, 95), round_cava_hu),
    ):
        box = box_round(grid, centre, radii)
        part = grid.crop(box)
        tissue = np.clip(rng.uniform(-70, 10) + 35 * random_field(part, 7, rng), -110, 60)
        share = coverage(ellipsoid(axes_mm(part), centre, radii, 4) - 2, 4)
        paint(hu[box], share, np.minimum(tissue if level_hu is None else level_hu, hu[box]))

    # Perfusion and fat vary from lobe to lobe, both gradually and at the borders of territories.
    tissue = rng.uniform(2, 13) * random_field(grid, rng.uniform(20, 70), rng) + liver_hu
    territories = np.clip(rng.uniform(1, 6) * random_field(grid, rng.uniform(30, 70), rng), -1, 1)
    tissue += 14 * rng.random() ** 2 * territories
    tissue += rng.uniform(0, 3.5) * random_field(grid, rng.uniform(3, 9), rng)
    paint(hu, np.clip(liver * 2.5 - 0.5, 0, 1), tissue + kept * (hu - host_hu))
    return tissue


def _paint_veins(
    body: Volume, veins: Veins, tissue: np.ndarray, contrast_hu: float, faint: bool, rng: np.random.Generator
) -> None:
    edge_mm = body.grid.spacing_mm[0]
    unevenness = random_field(body.grid, 20, rng)

    def draw(trees: list[Tree], contrast: float, mixing_hu: float = 0) -> None:
        depth = tube_depth(trees, body.grid).T
        near = depth > -edge_mm / 2
        values = body.data.T[near]
        blood = tissue.T[near] + contrast + (0.12 * contrast + mixing_hu) * unevenness.T[near]
        paint(values, coverage(depth[near], edge_mm), blood)
        body.data.T[near] = values

    # Bile ducts and periportal fat run beside the larger portal branches, darker than the liver.
    if rng.random() < 0.6:
        large = veins.portal.wider_than(rng.uniform(1.3, 3.5))
        side = rng.normal(0, 1, 3)
        radii = large.radii_mm * rng.uniform(0.3, 0.9)
        shift = (large.radii_mm + 0.5 * radii)[:, None] * side / np.linalg.norm(side)
        draw(
            [Tree(large.points_mm + shift, large.parents, radii)],
            -rng.uniform(0.3, 1) * max(tissue.mean(), 40),
        )
    hepatic_hu = contrast_hu * (rng.uniform(0.2, 0.55) if faint else rng.uniform(0.45, 1.2))
    # Blood from the legs has less contrast agent, and mixes unevenly: the vena cava may be no brighter.
    cava_hu = rng.uniform(-12, 1.05 * hepatic_hu) if rng.random() < 0.7 else hepatic_hu
    if rng.random() < 0.4:  # Its wall, and a film of fat.
        draw([replace(veins.cava, radii_mm=veins.cava.radii_mm + 1)], -rng.uniform(5, 35))
    draw([veins.cava], cava_hu, rng.uniform(0, 12))
    draw(list(veins.hepatic), hepatic_hu)
    draw([veins.portal], contrast_hu)
