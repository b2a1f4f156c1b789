"""LiVS: scans that are already cut to the liver, with vessels drawn on some slices only."""

import re
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import ndimage

from hepatree.datasets.sources import Entry, Livs
from hepatree.errors import InputError
from hepatree.geometry import Grid, Volume
from hepatree.io.cases import LabelledScan, list_volumes
from hepatree.io.masks import read_mask
from hepatree.io.volumes import read_volume

_PUBLISHED = {"images": "Exp_image_nii", "labels": "Exp_vessel_mask_nii"}
_CLEAR_LOPSIDEDNESS = 0.3
"""Each of 128 livers from three hospitals has over 0.4."""


def list_cases(folder: Path, source: Livs) -> list[Entry]:
    """Scans and labels pair by the last number in their names. Thick or barely labelled ones are left out."""
    images, labels = (_by_number(_subfolder(folder, name)) for name in (source.images, source.labels))
    entries = []
    for number, label in sorted(labels.items()):
        if number not in images:
            raise InputError(f"{_subfolder(folder, source.images)} has no scan for {label}.")
        mask = read_mask(label)
        if len(_drawn(mask)) >= source.min_slices and mask.grid.slice_mm < source.thinner_than_mm:
            read = partial(_read, f"LiVS {number}", images[number], label, source)
            entries.append(Entry(str(number), images[number], read))
    if not entries:
        raise InputError(
            f"No case in {folder} has {source.min_slices} labelled slices thinner than "
            f"{source.thinner_than_mm:g} mm. Change min_slices or thinner_than_mm."
        )
    return entries


def _subfolder(folder: Path, name: str) -> Path:
    return folder / (name if (folder / name).exists() else _PUBLISHED.get(name, name))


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


def _read(name: str, image: Path, label: Path, source: Livs) -> LabelledScan:
    ct = read_volume(image)[0]
    ct = ct.with_data(ct.data * np.float32(source.hu_per_unit))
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
    if _is_turned(liver, image) if source.turned is None else source.turned:
        grid = Grid(ct.grid.shape, np.diag([-1, -1, 1, 1]) @ ct.grid.affine)
        ct, liver, vessels, labelled = (Volume(each.data, grid) for each in (ct, liver, vessels, labelled))
    return LabelledScan(name, ct, liver, vessels=vessels, labelled=labelled, sparse=True)


def _is_turned(liver: Volume, image: Path) -> bool:
    """Whether its header is wrong by 180 degrees in the axial plane, as the published ones are.

    From a tall right lobe, a liver tapers to the left, the front and the head. Turning it negates each of
    the moments that say so, but the one of left with front, which only mirroring does.
    """
    points = liver.points_mm()
    left, back, up = ((points - points.mean(axis=0)) / (points.std(axis=0) + 1e-9)).T
    lopsidedness = np.mean(left * (left * (left - back) + up * (1 - up)))
    if abs(lopsidedness) < _CLEAR_LOPSIDEDNESS or np.mean(left * back) >= 0:
        raise InputError(
            f"The liver in {image} does not show which way the patient lies, or it is mirrored. Look at it, "
            "and set turned = true if its header is wrong by 180 degrees, as published, or else false."
        )
    return bool(lopsidedness < 0)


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
