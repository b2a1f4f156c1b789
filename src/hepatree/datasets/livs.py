"""LiVS: scans that are already cut to the liver, with vessels drawn on some slices only."""

import re
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import ndimage

from hepatree.datasets.sources import Entry, Livs
from hepatree.errors import InputError
from hepatree.geometry import Volume
from hepatree.io.cases import LabelledScan, list_volumes
from hepatree.io.masks import read_mask
from hepatree.io.volumes import read_volume


def list_cases(folder: Path, source: Livs) -> list[Entry]:
    """Scans and labels pair by the last number in their names. Thick or barely labelled ones are left out."""
    images, labels = (_by_number(folder / name) for name in (source.images, source.labels))
    entries = []
    for number, label in sorted(labels.items()):
        if number not in images:
            raise InputError(f"{folder / source.images} has no scan for {label}.")
        mask = read_mask(label)
        if len(_drawn(mask)) >= source.min_slices and mask.grid.slice_mm < source.thinner_than_mm:
            read = partial(_read, f"LiVS {number}", images[number], label, source.hu_per_unit)
            entries.append(Entry(str(number), images[number], read))
    if not entries:
        raise InputError(
            f"No case in {folder} has {source.min_slices} labelled slices thinner than "
            f"{source.thinner_than_mm:g} mm. Change min_slices or thinner_than_mm."
        )
    return entries


def _by_number(folder: Path) -> dict[int, Path]:
    found: dict[int, Path] = {}
    for name, path in list_volumes(folder).items():
        numbers = re.findall(r"\d+", name)
        if not numbers or found.setdefault(int(numbers[-1]), path) != path:
            raise InputError(f"The last number in the name of {path} must be its case's, and no other's.")
    return found


def _slices(volume: Volume) -> np.ndarray:
    """A view with the axial slices first."""
    return np.moveaxis(volume.data, volume.grid.slice_axis, 0)


def _drawn(mask: Volume) -> np.ndarray:
    return np.flatnonzero(_slices(mask).any(axis=(1, 2)))


def _read(name: str, image: Path, label: Path, hu_per_unit: float) -> LabelledScan:
    ct = read_volume(image)[0]
    ct = ct.with_data(ct.data * np.float32(hu_per_unit))
    liver = ct.with_data(np.zeros(ct.grid.shape, np.uint8, order="F"))
    for plane, hu in zip(_slices(liver), _slices(ct), strict=True):
        plane[:] = ndimage.binary_fill_holes(hu > 0)
    if ct.data.min() < 0 or not liver.data.any() or not 20 < np.median(ct.data[liver.data > 0]) < 400:
        raise InputError(
            f"{image} runs from {ct.data.min():g} to {ct.data.max():g}, where LiVS has 0 to 400 HU and zero "
            "outside the liver. If it was scaled, set hu_per_unit."
        )
    vessels = read_mask(label, ct.grid)
    labelled = liver.with_data(np.zeros_like(liver.data))
    drawn = _drawn(vessels)
    _slices(labelled)[drawn] = _slices(liver)[drawn]
    _fill_between(_slices(vessels), drawn)
    return LabelledScan(name, ct, liver, vessels=vessels, labelled=labelled, sparse=True)


def _fill_between(slices: np.ndarray, drawn: np.ndarray) -> None:
    """Interpolate by signed distance. The graph needs a label on a drawn slice's neighbours."""
    depths = (
        ndimage.distance_transform_edt(s) - ndimage.distance_transform_edt(1 - s) for s in slices[drawn]
    )
    for (first, below), (last, above) in pairwise(zip(drawn, depths, strict=True)):
        for k in range(first + 1, last):
            share = (k - first) / (last - first)
            depth = below + share * (above - below)
            # Cut at zero, a thin vessel that runs aslant would vanish, so the area is interpolated too.
            area = round((1 - share) * np.count_nonzero(below > 0) + share * np.count_nonzero(above > 0))
            slices[k] = depth >= np.partition(depth, -area, axis=None)[-area]
