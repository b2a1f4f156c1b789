"""3D-IRCADb-01 as it is downloaded: zipped, or unpacked to any depth."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from hepatree.datasets.sources import Entry, Ircad
from hepatree.errors import InputError, reading
from hepatree.geometry import bounding_box
from hepatree.io.archive import Member, members, zipped_members
from hepatree.io.cases import LabelledScan
from hepatree.io.dicom import read_dataset, read_series
from hepatree.io.dicom_series import find_series

_PATIENT = re.compile(r"3Dircadb1\.(\d+)(\.zip)?", re.IGNORECASE)
_MASKS = {
    "liver": "liver",
    "portalvein": r"portalvein\d*",
    "venoussystem or venacava": "venoussystem|venacava",
}


def list_cases(path: Path, source: Ircad) -> list[Entry]:
    """Cases are named by their number."""
    found: dict[int, Path] = {}
    nearby = [path.resolve(), *sorted(path.glob("*")), *sorted(path.glob("*/*"))]
    for place in nearby:
        if match := _PATIENT.fullmatch(place.name):
            found.setdefault(int(match[1]), place)
    whole = next((place for place in nearby if place.name.lower() == "3dircadb1.zip"), path)
    if not found and whole.is_file():
        with members(whole) as files:
            found = {number: whole for file in files if (number := _patient(file)) is not None}
    if not found:
        raise InputError(f"{path} holds no IRCAD patient: no folder or zip named like 3Dircadb1.1.")
    return [Entry(str(n), found[n], partial(_read, found[n], n, source.scope)) for n in sorted(found)]


def _patient(file: Member) -> int | None:
    return next((int(match[1]) for part in file.parts[::-1] if (match := _PATIENT.fullmatch(part))), None)


def _unpacked(files: list[Member], stack: ExitStack) -> Iterator[Member]:
    for file in files:
        if file.parts[-1].startswith("._"):  # Left by macOS.
            continue
        if not file.parts[-1].lower().endswith(".zip"):
            yield file
        elif file.parts[-1] in ("PATIENT_DICOM.zip", "MASKS_DICOM.zip") or _PATIENT.fullmatch(file.parts[-1]):
            yield from _unpacked(stack.enter_context(zipped_members(file)), stack)


def _pixels(file: Member) -> np.ndarray:
    with reading(file.name):
        return read_dataset(file).pixel_array


def _read(path: Path, number: int, scope: str) -> LabelledScan:
    name = f"3Dircadb1.{number}"
    with ExitStack() as stack:
        own = [file for file in stack.enter_context(members(path)) if _patient(file) == number]
        files = list(_unpacked(own, stack))
        images = [file for file in files if file.parts[-2] == "PATIENT_DICOM"]
        series, *others = find_series(images, f"PATIENT_DICOM of {name} in {path}")
        if others or (ct := read_series(series)).grid.shape[2] != len(series.slices):
            raise InputError(f"PATIENT_DICOM of {name} in {path} is not one evenly spaced series.")
        by_name = {file.parts[-2:]: file for file in files if "MASKS_DICOM" in file.parts}

        masks = []
        for what, pattern in _MASKS.items():
            folders = {folder for folder, _ in by_name if re.fullmatch(pattern, folder, re.IGNORECASE)}
            if not folders:
                raise InputError(f"MASKS_DICOM of {name} in {path} has no {what}.")
            mask = np.zeros(ct.grid.shape, np.uint8, order="F")
            for folder in folders:
                # A mask's slices pair with the CT's by file name.
                for k, image in enumerate(series.slices):
                    file = by_name.get((folder, image.member.parts[-1]))
                    if file is None or (pixels := _pixels(file)).shape != image.size:
                        raise InputError(
                            f"The {folder} mask of {name} has no slice like {image.member.name}."
                        )
                    mask[..., k] |= pixels.T != 0
            masks.append(mask)

    liver, portal, venous = masks
    if not liver.any():
        raise InputError(f"The liver mask of {name} is empty.")
    labelled = None
    if scope == "box":
        labelled = ct.with_data(np.zeros_like(liver))
        labelled.data[bounding_box(liver)] = 1
    return LabelledScan(
        name, ct, ct.with_data(liver), vessels=ct.with_data(portal | venous), labelled=labelled
    )
