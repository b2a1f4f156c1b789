"""From a recipe's data sources to prepared volumes in memory."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from hepatree.errors import InputError
from hepatree.geometry import Volume, resample, resample_labels
from hepatree.inference.prepare import prepare
from hepatree.inference.vessels import depth_in_region
from hepatree.io.cases import Case, find_cases, read_case
from hepatree.models.spec import ModelSpec
from hepatree.phantom.generate import make_phantom
from hepatree.phantom.lobe import with_long_left_lobe
from hepatree.training.recipe import DataSource, Folders, Recipe

_CENTRES = 4096
_TRUNK_MM = 9
_SURROUNDINGS_MM = 8.5
"""Ribs, kidney and stomach wall must be learned as background, in case a loose liver mask takes them in."""


@dataclass(frozen=True)
class Example:
    """One prepared case. Axes are (S, P, L)."""

    name: str
    channels: Tensor
    """Image, target and weight, in float16."""
    parts: Tensor | None
    structure_voxels: np.ndarray
    any_voxels: np.ndarray
    """Places for the other patches: in the body for a liver model, in the liver for a vessel model."""
    chance: float
    """How likely it is to be drawn, relative to the others."""


def load_examples(
    sources: Sequence[DataSource], root: Path, recipe: Recipe, advance: Callable[[int, int], None]
) -> list[Example]:
    """`advance` hears how many cases are done, and of how many."""
    jobs = []
    for source in sources:
        makers = _case_makers(source, root, recipe.model)
        jobs += [(make, source.weight / len(makers)) for make in makers]
    examples = []
    pool = ThreadPoolExecutor(torch.get_num_threads())
    try:
        for example in pool.map(lambda job: to_example(job[0](), recipe, job[1]), jobs):
            examples.append(example)
            advance(len(examples), len(jobs))
    finally:
        pool.shutdown(cancel_futures=True)
    return examples


def to_example(case: Case, recipe: Recipe, chance: float = 1.0) -> Example:
    spec = recipe.model
    image = prepare(case.ct, spec, case.liver)
    parts = None
    if spec.task == "liver":
        target = resample(case.liver, image.grid).data
        weight = np.ones_like(target)
        structure = target > 0.5
        anywhere = image.data > image.data.min() + 0.1 * np.ptp(image.data)
        parts = _tensor(resample_labels(_required(case, "segments"), image.grid).data)
    else:
        target = resample(_required(case, "vessels"), image.grid).data
        if case.labelled_past_liver:
            known = resample(depth_in_region(case.liver), image.grid).data > -_SURROUNDINGS_MM
        else:
            known = resample(case.liver, image.grid).data > 0.5
        structure, anywhere = known & (target > 0.5), known
        weight = known.astype(np.float32)
        filled = ndimage.uniform_filter(target.T, round(_TRUNK_MM / spec.preprocessing.spacing_mm) | 1).T
        weight *= (recipe.training.vessel_weight * recipe.training.thin_weight ** (1 - 2 * filled)) ** target
    channels = torch.stack([_tensor(values).half() for values in (image.data, target, weight)])
    if not structure.any() or not anywhere.any():
        raise InputError(f"Case {case.name} shows no {spec.task} to learn from.")
    return Example(case.name, channels, parts, _some_voxels(structure), _some_voxels(anywhere), chance)


def _case_makers(source: DataSource, root: Path, spec: ModelSpec) -> list[Callable[[], Case]]:
    if isinstance(source, Folders):
        folders = find_cases(root, source.path)
        return [
            *(partial(read_case, folder) for folder in folders),
            *(partial(_long_lobed, folders[i % len(folders)], i) for i in range(source.long_lobes)),
        ]
    hosts = [folder for pattern in source.hosts for folder in find_cases(root, pattern)]
    return [
        partial(_simulated, source.seed + i, hosts[i % len(hosts)] if hosts else None, spec.task == "vessels")
        for i in range(source.count)
    ]


def _long_lobed(folder: Path, seed: int) -> Case:
    return with_long_left_lobe(read_case(folder), np.random.default_rng(seed))


def _simulated(seed: int, host: Path | None, crop: bool) -> Case:
    return make_phantom(seed, read_case(host) if host else None, crop=crop).case


def _required(case: Case, label: str) -> Volume:
    volume = getattr(case, label)
    if volume is None:
        raise InputError(f"Case {case.name} has no {label}.nii.gz, which this model learns from.")
    return volume


def _tensor(data: np.ndarray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(data.T))


def _some_voxels(mask: np.ndarray) -> np.ndarray:
    chosen = np.random.default_rng(0).choice(np.flatnonzero(mask.T), _CENTRES)
    return np.stack(np.unravel_index(chosen, mask.T.shape), axis=1)
