"""The segmentation that a folder holds for 3D Slicer, and what has been edited in it.

Each segment's tags hold the stamp of every label map as it was exported. Slicer keeps tags, so the file
tells which maps have been edited. The others stay the folder's, and a review of them still applies.
"""

import re
from pathlib import Path

import numpy as np

from hepatree.case import Case
from hepatree.errors import InputError
from hepatree.findings import Finding
from hepatree.geometry import Volume
from hepatree.io.itk import itk_reader
from hepatree.io.labels.choosing import by_name, merged, shared_number
from hepatree.io.labels.placing import place
from hepatree.io.labels.slicer import read_slicer
from hepatree.results.analysis import MEASURES
from hepatree.results.records import earlier_record, file_hash
from hepatree.results.review import stamp
from hepatree.structures import ANATOMY_MAPS

SLICER = "segmentation.seg.nrrd"
_SAME_LIVER_DICE = 0.8
"""Editing leaves a liver more like itself than this, and another patient's is less so."""


def stamp_tags(case: Case) -> str:
    return "".join(f"hepatree.{name}:{stamp(case.get(name))}|" for name in ANATOMY_MAPS)


def is_edited(folder: Path) -> bool:
    """Whether the folder has such a file that is not as an export left it. That one is never replaced."""
    recorded = earlier_record(folder / MEASURES).get("mask_files", {}).get(SLICER)
    return file_hash(folder / SLICER) not in (None, recorded)


def with_edits(case: Case, folder: Path, names: set[str]) -> Case:
    """Those of these label maps that were edited replace the case's. A file without stamps is not ours."""
    if not is_edited(folder) or not (exported := _stamps(path := folder / SLICER)):
        return case
    labels, maps = read_slicer(path), {}
    known = [label for label in labels if label.key]
    for name in ANATOMY_MAPS:
        numbers = by_name(known, name)
        if numbers and (volume := merged(numbers, shared_number(name))).data.any():
            maps[name] = place(volume, case.grid, str(path), name)[0]
    if "liver" not in maps or _dice(maps["liver"], case["liver"].uncrop(case.grid)) < _SAME_LIVER_DICE:
        raise InputError(f"{path} lacks the liver of this case, so it may be another's. Move it away.")
    edited = [name for name in ANATOMY_MAPS if name in names and stamp(maps.get(name)) != exported.get(name)]
    for name in edited:
        if name not in maps and name != "tumours":
            raise InputError(f"{path} no longer holds the {name}. Restore them there, or move the file away.")
        blank = Volume(np.zeros(case["liver"].grid.shape, np.uint8), case["liver"].grid)
        case = case.with_map(name, maps.get(name, blank), "given")
    if edited:
        seen = f"{SLICER} has been edited, and gives the {' and the '.join(edited)}."
        case = case.without_map("vessels") if "veins" in edited else case
        case = case.cropped().with_findings(Finding.of("slicer_edits_applied", seen))
    if unread := [label for label in labels if not label.key and label.mask().data.any()]:
        seen = f"{SLICER} has {len(unread)} further segment{'s' * (len(unread) > 1)} of unknown meaning."
        case = case.with_findings(Finding.of("slicer_edits_not_applied", seen))
    return case


def _stamps(path: Path) -> dict[str, str]:
    with itk_reader(path) as reader:
        tags = "".join(reader.GetMetaData(key) for key in reader.GetMetaDataKeys() if key.endswith("_Tags"))
    return dict(re.findall(r"hepatree\.(\w+):(\w+)", tags))


def _dice(one: Volume, other: Volume) -> float:
    return 2 * one.with_data(one.data & other.data).ml / (one.ml + other.ml)
