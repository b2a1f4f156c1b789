"""Pairing predictions with references, and scoring each pair."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hepatree.errors import InputError
from hepatree.evaluation.lesions import score_lesions
from hepatree.evaluation.metrics import score
from hepatree.evaluation.pairs import read_pair, read_region
from hepatree.evaluation.table import Evaluation, Row
from hepatree.geometry import Volume
from hepatree.io.labels.choosing import numbers_of
from hepatree.io.labels.files import find_mask, mask_stem, split_path
from hepatree.io.labels.label import values_in
from hepatree.structures import VESSELS, key_of

_MAX_LABELS = 32


def evaluate(
    prediction: str | os.PathLike[str],
    reference: str | os.PathLike[str],
    *,
    name: str | None = None,
    within: Sequence[str | os.PathLike[str]] = (),
    labels: Sequence[int] = (),
    tolerance_mm: float = 1.0,
    lesions: bool | None = None,
) -> Evaluation:
    """Score a mask against a reference, or each case of one folder against the same case of another.

    Args:
        prediction: A mask, a case folder, or a folder of masks or of case folders. It may end in `:LABEL`.
        reference: The same for the truth. Every case in it needs a prediction.
        name: The mask to score in case folders, by default `vessels`, and in files that name their labels.
        within: Masks whose common part is scored. Each is a file, a folder of masks named by case,
            or the name of a mask that lies beside each reference.
        labels: The labels that together form the structure. By default, masks with several labels are
            scored label by label.
        tolerance_mm: The distance that surface Dice forgives.
        lesions: Whether lesions are also counted. By default they are if a name says that these are tumours.
    """
    if not 0 <= tolerance_mm < np.inf:
        raise InputError(f"The tolerance must be 0 mm or more, not {tolerance_mm}.")
    rows = []
    (found_root, found_text), (true_root, true_text) = split_path(prediction), split_path(reference)
    if lesions is None:
        names = (name, found_text, true_text, mask_stem(found_root), mask_stem(true_root))
        lesions = "tumours" in map(key_of, filter(None, names))
    for case, (found_path, true_path) in _pair(found_root, true_root, name or VESSELS).items():
        found, true = read_pair((found_path, found_text), (true_path, true_text), name)
        region = None
        for item in within:
            mask = read_region(*_region(item, case, true_path), true.grid)
            region = mask if region is None else mask.with_data(mask.data & region.data)
        if region and not region.data.any():
            raise InputError(f"The region to score in case {case} is empty.")
        for label, chosen in _structures(found, true, labels, case).items():
            found_mask, true_mask = (v.with_data(np.isin(v.data, chosen)) for v in (found, true))
            counts = score_lesions(found_mask, true_mask, region) if lesions else None
            rows.append(Row(case, label, score(found_mask, true_mask, region, tolerance_mm), counts))
    # Where some cases have several labels, a case with only label 1 belongs with their label 1.
    if all(row.label in (None, 1) for row in rows):
        rows = [row._replace(label=None) for row in rows]
    return Evaluation(rows, tolerance_mm)


def _structures(found: Volume, true: Volume, labels: Sequence[int], case: str) -> dict[int | None, list[int]]:
    in_found, in_true = (set(values_in(v.data)) for v in (found, true))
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
    if all(path.is_file() or _mask_of_case(path, name) for path in (prediction, reference)):
        found = dict(zip(true, found.values(), strict=True))  # One mask on each side: names need not match.
    if missing := [case for case in true if case not in found]:
        raise InputError(f"{prediction} has no prediction for {', '.join(missing)}.")
    return {case: (found[case], path) for case, path in true.items()}


def _masks_in(path: Path, name: str) -> dict[str, Path]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if path.is_file():
        return {mask_stem(path) or path.name: path}
    if single := _mask_of_case(path, name):
        return {path.resolve().name: single}
    masks: dict[str, Path] = {}
    for entry in sorted(entry for entry in path.iterdir() if not entry.name.startswith(".")):
        case, mask = (entry.name, _mask_of_case(entry, name)) if entry.is_dir() else (mask_stem(entry), entry)
        if case is None or mask is None:
            continue
        if case in masks:
            raise InputError(f"{path} holds case {case} twice. Remove one.")
        masks[case] = mask
    if not masks:
        raise InputError(f"{path} holds neither masks nor case folders with {name}.nii.gz.")
    return masks


def _mask_of_case(folder: Path, name: str) -> Path | None:
    """The file of that name, or the folder itself if it has TotalSegmentator's files for that structure."""
    if found := find_mask(folder, name):
        return found
    stems = filter(None, map(mask_stem, folder.glob("[!.]*")))
    # `liver_12` is a case of the Decathlon, not a structure.
    keys = {key_of(stem) for stem in stems if name == "segments" or not stem[-1].isdigit()}
    return folder if keys & numbers_of(name).keys() else None


def _region(item: str | os.PathLike[str], case: str, reference: Path) -> tuple[Path, str | None]:
    path, text = split_path(item)
    found = find_mask(reference if reference.is_dir() else reference.parent, str(path))
    if found is None and path.is_dir():
        found = find_mask(path, case) or (path if text else None)
    if found is None and not path.is_file():
        raise InputError(f"There is no mask {item} to score case {case} within.")
    return found or path, text
