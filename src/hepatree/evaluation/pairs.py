"""A prediction and its reference, numbered alike and on one grid. Nothing is resampled or thresholded."""

from pathlib import Path

import numpy as np

from hepatree.errors import InputError
from hepatree.geometry import Grid, Volume
from hepatree.io.labels.choosing import Numbers, by_name, choose, merged, picked, shared_number
from hepatree.io.labels.files import MaskFile, open_masks
from hepatree.io.labels.label import NoGridError
from hepatree.io.labels.placing import place, reordered, spanning, start_in
from hepatree.io.limits import check_shape
from hepatree.structures import LABEL_MAPS, VESSELS

type Choice = tuple[Path, str | None]
"""A file or folder, and the text after its colon."""


def read_pair(prediction: Choice, reference: Choice, name: str | None) -> tuple[Volume, Volume]:
    """On the reference's grid, grown to hold the prediction's if either was cropped."""
    paths, texts = [prediction[0], reference[0]], [prediction[1], reference[1]]
    files = [open_masks(path, None) for path in paths]
    grids = [_grid_of(file, name) for file in files]
    if not any(grids):
        raise InputError(
            f"{paths[0]} and {paths[1]} are both RTSTRUCTs, which have no grid. Give one as a mask."
        )
    files = [
        file if own else open_masks(path, grids[0] or grids[1])
        for path, file, own in zip(paths, files, grids, strict=True)
    ]
    numbers = _numbered_alike(files, texts, name)
    found, true = (_voxels(file, each, name) for file, each in zip(files, numbers, strict=True))
    grid = true.grid if grids[1] else found.grid
    for file, mask in zip(files, (found, true), strict=True):
        own, start = _aligned(mask, grid, file)
        grid = spanning(grid, np.minimum(start, 0), np.maximum(start + own.shape, grid.shape))
    check_shape(grid.shape, f"The grid round {paths[0]} and {paths[1]}")
    return _placed(found, grid, files[0]), _placed(true, grid, files[1])


def read_region(path: Path, text: str | None, grid: Grid) -> Volume:
    """Every label counts, unless some are chosen."""
    file = open_masks(path, grid)
    mask = _voxels(file, dict.fromkeys(file.labels if text is None else picked(file, text), 1))
    return _placed(mask, grid, file)


def _grid_of(file: MaskFile, name: str | None) -> Grid | None:
    labels = (file.is_folder and list(by_name(file.labels, name or VESSELS))) or file.labels
    try:
        return labels[0].layer().volume.grid
    except NoGridError:
        return None


def _numbered_alike(files: list[MaskFile], texts: list[str | None], name: str | None) -> list[Numbers]:
    if any(text is not None for text in texts):
        return [_one_structure(file, text, name) for file, text in zip(files, texts, strict=True)]
    if name and any(label.is_known for file in files for label in file.labels):
        return [choose(file, None, name)[0] for file in files]
    if any(file.is_folder for file in files):
        return [choose(file, None, VESSELS)[0] for file in files]
    numbers = list(map(_every_label, files))
    first, second = ({number: label.key for label, number in each.items() if label.key} for each in numbers)
    if any((a == b) != (first[a] == second[b]) for a in first for b in second):
        raise InputError(
            f"{files[0].what} and {files[1].what} number their structures differently. "
            "Choose one with `name` or FILE:LABEL."
        )
    return numbers


def _one_structure(file: MaskFile, text: str | None, name: str | None) -> Numbers:
    if text is not None:
        return dict.fromkeys(picked(file, text), 1)
    if len(file.labels) == 1:
        return {file.labels[0]: 1}
    if name or file.is_folder:
        return dict.fromkeys(choose(file, None, name or VESSELS)[0], 1)
    raise _several(file)


def _every_label(file: MaskFile) -> Numbers:
    """By the table of structures if all are named as those of one label map, else by their own numbers."""
    for name in LABEL_MAPS:
        numbers = by_name(file.labels, name)
        if len(numbers) == len(file.labels):
            return numbers
    if len({label.layer for label in file.labels}) > 1:
        raise _several(file)
    return {label: label.number for label in file.labels}


def _several(file: MaskFile) -> InputError:
    return InputError(
        f"{file.what} holds several labels: {file.listing()}. Choose with `name` or FILE:LABEL."
    )


def _voxels(file: MaskFile, numbers: Numbers, name: str | None = None) -> Volume:
    if any(label.layer().findings for label in numbers):
        raise InputError(f"{file.what} is a soft mask, whose score depends on the cut. Threshold it first.")
    return merged(numbers, shared_number(name or ""))


def _aligned(mask: Volume, grid: Grid, file: MaskFile) -> tuple[Grid, np.ndarray]:
    own = reordered(mask.grid, grid)
    if (start := start_in(own, grid)) is None:
        raise InputError(
            f"{file.what} is on another grid: it has {mask.grid}, where {grid} are needed. "
            "Resample it to the reference's grid by nearest neighbour."
        )
    return own, start


def _placed(mask: Volume, grid: Grid, file: MaskFile) -> Volume:
    _aligned(mask, grid, file)
    return place(mask, grid, file.what, "")[0]
