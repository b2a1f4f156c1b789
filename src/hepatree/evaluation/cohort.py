"""Pairing predictions with references, and scoring each pair."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hepatree.errors import InputError
from hepatree.evaluation.metrics import score
from hepatree.evaluation.table import Evaluation, Row
from hepatree.geometry import Volume
from hepatree.io.cases import find_volume
from hepatree.io.masks import read_labels, read_mask
from hepatree.io.nifti import is_nifti, stem

_MAX_LABELS = 32


def evaluate(
    prediction: str | os.PathLike[str],
    reference: str | os.PathLike[str],
    *,
    name: str = "vessels",
    within: Sequence[str | os.PathLike[str]] = (),
    labels: Sequence[int] = (),
    tolerance_mm: float = 1.0,
) -> Evaluation:
    """Score a mask against a reference, or each case of one folder against the same case of another.

    Args:
        prediction: A NIfTI mask, a case folder, or a folder of masks or of case folders.
        reference: The same for the truth. Every case in it needs a prediction.
        name: The mask to score in case folders.
        within: Masks whose common part is scored. Each is a file, a folder of masks named by case,
            or the name of a mask that lies beside each reference.
        labels: The labels that together form the structure. By default, masks with several labels are
            scored label by label.
        tolerance_mm: The distance that surface Dice forgives.
    """
    if not 0 <= tolerance_mm < np.inf:
        raise InputError(f"The tolerance must be 0 mm or more, not {tolerance_mm}.")
    rows = []
    for case, (found_path, true_path) in _pair(Path(prediction), Path(reference), name).items():
        true = read_labels(true_path)
        found = read_labels(found_path, true.grid)
        region = None
        for item in within:
            mask = read_mask(_region_path(Path(item), case, true_path), true.grid)
            region = mask if region is None else mask.with_data(mask.data & region.data)
        if region and not region.data.any():
            raise InputError(f"The region to score in case {case} is empty.")
        for label, chosen in _structures(found, true, labels, case).items():
            found_mask, true_mask = (v.with_data(np.isin(v.data, chosen)) for v in (found, true))
            rows.append(Row(case, label, score(found_mask, true_mask, region, tolerance_mm)))
    # Where some cases have several labels, a case with only label 1 belongs with their label 1.
    if all(row.label in (None, 1) for row in rows):
        rows = [row._replace(label=None) for row in rows]
    return Evaluation(rows, tolerance_mm)


def _structures(found: Volume, true: Volume, labels: Sequence[int], case: str) -> dict[int | None, list[int]]:
    in_found, in_true = (set(np.unique(v.data[v.data != 0]).tolist()) for v in (found, true))
    present = sorted(in_found | in_true)
    if labels:
        if not set(labels) & set(present) and present:
            raise InputError(f"Case {case} has no label {', '.join(map(str, labels))}; it has {present}.")
        return {None: list(labels)}
    if len(present) > _MAX_LABELS:
        raise InputError(f"Case {case} has {len(present)} labels. Choose the ones to score with `labels`.")
    # Tools write a plain mask as 1 or as 255.
    if all(values in (set(), {1}, {255}) for values in (in_found, in_true)):
        return {1: present}
    return {label: [label] for label in present}


def _pair(prediction: Path, reference: Path, name: str) -> dict[str, tuple[Path, Path]]:
    found, true = _masks_in(prediction, name), _masks_in(reference, name)
    if all(path.is_file() or find_volume(path, name) for path in (prediction, reference)):
        found = dict(zip(true, found.values(), strict=True))  # One mask on each side: names need not match.
    if missing := [case for case in true if case not in found]:
        raise InputError(f"{prediction} has no prediction for {', '.join(missing)}.")
    return {case: (found[case], path) for case, path in true.items()}


def _masks_in(path: Path, name: str) -> dict[str, Path]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if path.is_file():
        return {stem(path): path}
    if single := find_volume(path, name):
        return {path.resolve().name: single}
    masks: dict[str, Path] = {}
    for entry in sorted(entry for entry in path.iterdir() if not entry.name.startswith(".")):
        mask = find_volume(entry, name) if entry.is_dir() else entry
        if mask is None or not is_nifti(mask):
            continue
        if stem(entry) in masks:
            raise InputError(f"{path} holds case {stem(entry)} twice. Remove one.")
        masks[stem(entry)] = mask
    if not masks:
        raise InputError(f"{path} holds neither NIfTI masks nor case folders with {name}.nii.gz.")
    return masks


def _region_path(item: Path, case: str, reference: Path) -> Path:
    found = find_volume(reference.parent, str(item))
    if found is None and item.is_dir():
        found = find_volume(item, case)
    if found is None and not item.is_file():
        raise InputError(f"There is no mask {item} to score case {case} within.")
    return found or item
