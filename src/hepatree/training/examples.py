"""From a recipe's data sources to prepared volumes in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from joblib import Parallel, delayed
from scipy import ndimage
from torch import Tensor

from hepatree.datasets.catalogue import list_cases
from hepatree.datasets.sources import DataSource, Entry, Folders, Phantoms
from hepatree.errors import InputError
from hepatree.geometry import HALF, Grid, Volume, resample, resample_labels, share_in, smooth
from hepatree.inference.prepare import inside, prepare
from hepatree.inference.vessels import depth_in_region
from hepatree.io.cases import LabelledScan, find_cases, read_case
from hepatree.models.spec import ModelSpec
from hepatree.phantom.generate import make_phantom
from hepatree.phantom.masks import make_vein_masks
from hepatree.phantom.shapes import with_long_left_lobe, with_shape_of
from hepatree.structures import CAVA, HEPATIC, LABEL_MAPS, PORTAL, STRUCTURES, UNDETERMINED
from hepatree.training.recipe import Recipe

_CENTRES = 4096
_FEW_CASES = 32
"""Fewer do not repay starting processes."""
_TRUNK_MM = 9
_SURROUNDINGS_MM = 8.5
"""Ribs, kidney and stomach wall must be learned as background, in case a loose liver mask takes them in."""


@dataclass(frozen=True)
class Example:
    """One prepared case. Axes are (S, P, L)."""

    name: str
    channels: Tensor
    """The model's inputs, then the target and its weight, in float16."""
    parts: Tensor | None
    structure_voxels: np.ndarray
    any_voxels: np.ndarray
    """Places for the other patches: in the body for a liver model, in the liver for a vessel model."""
    spacing_mm: np.ndarray
    chance: float = 1.0
    """How likely it is to be drawn, relative to the others."""

    @cached_property
    def extent(self) -> np.ndarray:
        """The first and last voxel, along each axis, of the part that is worth a patch."""
        return np.percentile(self.any_voxels, [0.5, 99.5], axis=0)

    def to(self, device: torch.device) -> Example:
        parts = None if self.parts is None else self.parts.to(device)
        return replace(self, channels=self.channels.to(device), parts=parts)


def held_out_cases(recipe: Recipe, root: Path) -> list[list[Entry]]:
    """The test cases of each fold."""
    if recipe.split is None:
        return [[]]
    real = [source for source in recipe.data if not isinstance(source, Phantoms)]
    entries = [entry for source in real for entry in list_cases(source, root)]
    folds = recipe.split.held_out([entry.name for entry in entries])
    return [[entry for entry in entries if entry.name in fold] for fold in folds]


def load_examples(
    sources: Sequence[DataSource], root: Path, recipe: Recipe, advance: Callable[[int, int], None]
) -> list[Example]:
    """Those that the split does not hold out. `advance` hears how many are done, and of how many."""
    held_out = held_out_cases(recipe, root)[recipe.split.fold - 1] if recipe.split and sources else []
    jobs = []
    for source in sources:
        makers = _makers(source, root, recipe, held_out)
        jobs += [(make, source.weight / len(makers)) for make in makers]
    if sources and not jobs:
        raise InputError("The split holds out every case, and leaves none to train or validate on.")
    examples = []
    prefer = "processes" if len(jobs) > _FEW_CASES else "threads"
    pool = Parallel(torch.get_num_threads(), prefer=prefer, return_as="generator")
    for example, (_, chance) in zip(pool(delayed(make)() for make, _ in jobs), jobs, strict=True):
        examples.append(replace(example, chance=chance))
        advance(len(examples), len(jobs))
    if recipe.model.divisions and examples and all(example.parts is None for example in examples):
        raise InputError(f"No case has {recipe.model.outputs[1]}.nii.gz, which this model learns from.")
    return examples


def to_example(case: LabelledScan, recipe: Recipe) -> Example:
    spec = recipe.model
    name, *division = spec.outputs
    if name == "portal":
        return _vein_example(case.name, case.liver, _required(case, "veins"), spec)
    if name == "cava":
        return _segment_example(case, spec)
    channels = prepare(spec, case.ct, case.liver, case.vessels)
    image = channels[0]
    labels = case.label_map(*division) if division else None
    parts = _tensor(resample_labels(labels, image.grid).data) if labels else None
    if spec.sees_whole_scan:
        target = resample(case.liver, image.grid).data
        weight = np.ones_like(target)
        structure = target > HALF
        anywhere = image.data > image.data.min() + 0.1 * np.ptp(image.data)
    else:
        target, known, anywhere = _labels_in_liver(case, name, image.grid, spec.preprocessing.liver_only)
        structure = known & (target > HALF)
        if recipe.finds_tumours and not structure.any():  # A sound liver teaches what is no tumour.
            structure = anywhere
        weight = known.astype(np.float32)
        trunk = [round(_TRUNK_MM / mm) | 1 for mm in image.grid.spacing_mm[::-1]]
        filled = ndimage.uniform_filter(target.T, trunk).T
        weight *= recipe.training.weigh(target, filled)
    if not structure.any() or not anywhere.any():
        raise InputError(f"Case {case.name} shows no {spec.task} to learn from.")
    return _example(case.name, channels, target, weight, parts, (structure, anywhere))


def _vein_example(name: str, liver: Volume, veins: Volume, spec: ModelSpec) -> Example:
    """The target is the portal share of the vessel in each voxel."""
    channels = prepare(spec, None, liver, veins)
    image = channels[0]
    portal, hepatic = (
        share_in(veins.with_data(np.isin(veins.data, n)), image.grid) for n in (PORTAL, (HEPATIC, CAVA))
    )
    if not portal.data.any() or not hepatic.data.any():
        raise InputError(f"Case {name} needs both portal (1) and hepatic (2) veins to learn from.")
    weight = np.sqrt(portal.data + hepatic.data)
    return _example(name, channels, _share_of(portal, hepatic), weight, None, (weight > 0, image.data > 0))


def _segment_example(case: LabelledScan, spec: ModelSpec) -> Example:
    """The target is the vena cava's share of the vessel. Where it has no label, only the segments count."""
    nothing = case.liver.with_data(np.zeros(case.liver.grid.shape, np.uint8))
    channels = prepare(spec, None, case.liver, case.veins or case.vessels or nothing)
    grid, veins = channels[0].grid, case.veins if case.veins and CAVA in case.veins.data else nothing
    cava, other = (
        share_in(veins.with_data(np.isin(veins.data, n)), grid)
        for n in (CAVA, (PORTAL, HEPATIC, UNDETERMINED))
    )
    parts = resample_labels(_required(case, "segments").pad(1), grid).data
    weight = np.sqrt(cava.data + other.data)
    return _example(case.name, channels, _share_of(cava, other), weight, _tensor(parts), (parts > 0,) * 2)


def _share_of(one: Volume, other: Volume) -> np.ndarray:
    """A class reaches a little past its vessel, or interpolation would blend it with nothing."""
    first, second = (share.data + 0.01 * smooth(share, 3).data + 1e-9 for share in (one, other))
    return first / (first + second)


def _example(
    name: str,
    inputs: list[Volume],
    target: np.ndarray,
    weight: np.ndarray,
    parts: Tensor | None,
    centres: tuple[np.ndarray, np.ndarray],
) -> Example:
    channels = torch.stack([_tensor(values).half() for values in (*(v.data for v in inputs), target, weight)])
    structure, anywhere = map(_some_voxels, centres)
    return Example(name, channels, parts, structure, anywhere, inputs[0].grid.spacing_mm[::-1])


def _labels_in_liver(
    case: LabelledScan, name: str, grid: Grid, liver_only: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The target, where it is known, and where patches are centred."""
    labels = _required(case, name if name == "vessels" else STRUCTURES[name].label_map)
    if name not in ("vessels", *LABEL_MAPS):
        labels = labels.with_data(labels.data == STRUCTURES[name].label)
    target = resample(labels, grid).data
    if case.labelled_past_liver:
        known = resample(depth_in_region(case.liver), grid).data > -_SURROUNDINGS_MM
    else:
        known = resample(case.labelled or case.liver, grid).data > HALF
    if not liver_only:
        return target, known, known
    # The blank round the liver is known to hold nothing, on every slice that is labelled.
    liver = inside(case.liver, grid)
    known &= liver
    return target * liver, known | (~liver & known.any(axis=(0, 1))), known


def _makers(
    source: DataSource, root: Path, recipe: Recipe, held_out: list[Entry]
) -> list[Callable[[], Example]]:
    if not isinstance(source, Phantoms):
        names = {entry.name for entry in held_out}
        entries = list_cases(source, root, "ct" in recipe.model.inputs)
        reads = own = [entry.read for entry in entries if entry.name not in names]
        if isinstance(source, Folders) and own:
            shapes = [shape for pattern in source.shapes for shape in find_cases(root, pattern)]
            reads = own + [partial(_long_lobed, own[i % len(own)], i) for i in range(source.long_lobes)]
            reads += [partial(_reshaped, own[i % len(own)], shape, i) for i, shape in enumerate(shapes)]
        return [partial(_real, read, recipe) for read in reads]
    # A phantom keeps its host's liver and surroundings, so no test patient may be one.
    paths = {entry.path.resolve() for entry in held_out}
    hosts = [
        host for pattern in source.hosts for host in find_cases(root, pattern) if host.resolve() not in paths
    ]
    return [
        partial(_simulated, source, source.seed + i, hosts[i % len(hosts)] if hosts else None, recipe)
        for i in range(source.count)
    ]


def _long_lobed(read: Callable[[], LabelledScan], seed: int) -> LabelledScan:
    return with_long_left_lobe(read(), np.random.default_rng(seed))


def _reshaped(read: Callable[[], LabelledScan], shape: Path, seed: int) -> LabelledScan:
    return with_shape_of(read(), read_case(shape, needs_ct=False), np.random.default_rng(seed))


def _real(read: Callable[[], LabelledScan], recipe: Recipe) -> Example:
    return to_example(read(), recipe)


def _simulated(source: Phantoms, seed: int, folder: Path | None, recipe: Recipe) -> Example:
    sees_ct = "ct" in recipe.model.inputs
    host = read_case(folder, sees_ct) if folder else None
    if not sees_ct:
        return to_example(make_vein_masks(seed, host), recipe)
    faint, real = (
        np.random.default_rng([seed, 2]).random(2) < [source.faint_hepatic, source.real_texture]
    ).tolist()
    crop = not recipe.model.sees_whole_scan
    return to_example(
        make_phantom(seed, host, crop=crop, faint_hepatic=faint, real_texture=real).case, recipe
    )


def _required(case: LabelledScan, label: str) -> Volume:
    volume = case.label_map(label)
    if volume is None:
        raise InputError(f"Case {case.name} has no {label}.nii.gz, which this model learns from.")
    return volume


def _tensor(data: np.ndarray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(data.T))


def _some_voxels(mask: np.ndarray) -> np.ndarray:
    chosen = np.random.default_rng(0).choice(np.flatnonzero(mask.T), _CENTRES)
    return np.stack(np.unravel_index(chosen, mask.T.shape), axis=1)
