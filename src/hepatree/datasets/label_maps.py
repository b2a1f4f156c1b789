"""The Medical Segmentation Decathlon's layout and nnU-Net's raw one: a label map for each scan."""

import json
import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hepatree.datasets.sources import Entry, LabelMaps
from hepatree.errors import InputError, NoLiverError, reading
from hepatree.geometry import Volume
from hepatree.inference.liver import liver_mask
from hepatree.inference.models import Models
from hepatree.io.cases import LabelledScan, find_volume, list_volumes
from hepatree.io.masks import read_labels
from hepatree.io.scan import read_scan

_VESSEL = r"((liver|hepatic|portal)[ _-]?)?(vessel|vein)s?"
_LESION = r"(liver[ _-]?)?(tumou?r|lesion|cancer)s?"
_MAYBE_VESSEL = r".*(vessel|vein|venous|portal|cava|ivc).*"


class Labels(NamedTuple):
    vessels: list[int]
    liver: list[int]
    lesions: list[int]
    ignored: list[int]


def list_cases(folder: Path, source: LabelMaps) -> list[Entry]:
    labels = _read_description(folder / "dataset.json", source.vessels)
    entries = []
    for name, label_map in list_volumes(folder / "labelsTr").items():
        image = find_volume(folder / "imagesTr", f"{name}_0000") or find_volume(folder / "imagesTr", name)
        if image is None:
            raise InputError(f"{folder / 'imagesTr'} has no NIfTI scan for {label_map}.")
        if find_volume(folder / "imagesTr", f"{name}_0001"):
            raise InputError(f"Case {name} has several channels. Keep the portal-venous CT alone, as _0000.")
        entries.append(Entry(name, image, partial(_read, name, image, label_map, labels)))
    return entries


def _read_description(path: Path, vessels: tuple[str, ...]) -> Labels:
    values: dict[str, list[int]] = {}
    with reading(path):
        # The Decathlon maps values to names; nnU-Net 2 maps names to values, or to lists of them.
        for key, value in json.loads(path.read_bytes())["labels"].items():
            name, numbers = (value, key) if key.isdigit() else (key, value)
            values[name.strip().lower()] = np.array(numbers, int, ndmin=1).tolist()

    def matching(pattern: str) -> list[int]:
        return [n for name, numbers in values.items() if re.fullmatch(pattern, name) for n in numbers]

    wanted = [name.strip().lower() for name in vessels]
    chosen = matching("|".join(map(re.escape, wanted)) or _VESSEL)
    is_clear = set(wanted) <= set(values) if wanted else chosen and chosen == matching(_MAYBE_VESSEL)
    if not is_clear:
        raise InputError(
            f"Say which labels of {path} are vessel, as vessels = [...] in [[data]]: {', '.join(values)}."
        )
    return Labels(chosen, matching("liver"), matching(_LESION), matching("ignore"))


def _read(name: str, image: Path, label_map: Path, labels: Labels) -> LabelledScan:
    ct = read_scan(image).ct
    values = read_labels(label_map, ct.grid).data

    def mask(numbers: list[int]) -> Volume:
        return ct.with_data(np.isin(values.T, numbers).T.view(np.uint8))

    # One label a voxel leaves holes in the liver where its vessels and tumours are.
    liver = mask(labels.liver + labels.vessels + labels.lesions) if labels.liver else _find_liver(ct, image)
    if not liver.data.any():
        raise InputError(f"{label_map} is empty.")
    labelled = liver.with_data(liver.data & (1 - mask(labels.ignored).data)) if labels.ignored else None
    return LabelledScan(name, ct, liver, vessels=mask(labels.vessels), labelled=labelled)


def _find_liver(ct: Volume, path: Path) -> Volume:
    try:
        return liver_mask(Models.portable()["liver"].on_scan(ct).mask, ct, ct.grid).uncrop(ct.grid)
    except NoLiverError as error:
        raise InputError(
            f"{path} has no liver label, and no liver was found in it. Remove the case."
        ) from error
