"""The one reader of masks: any format, as one structure or label map, on the grid that it is needed on."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hepatree.errors import InputError
from hepatree.findings import Finding
from hepatree.geometry import Grid, Volume
from hepatree.io.labels.choosing import WHOLE_LIVER_SEGMENTS, Numbers, by_name, choose, merged, shared_number
from hepatree.io.labels.extent import fills_its_grid, grid_round
from hepatree.io.labels.files import MaskFile, find_mask, open_masks, split_source
from hepatree.io.labels.label import NoGridError
from hepatree.io.labels.placing import place
from hepatree.io.labels.values import whole_numbers
from hepatree.io.nifti import is_nifti
from hepatree.io.volumes import Source, is_volume_file, name_of, nifti_grid, on_grid, read_volume
from hepatree.structures import VESSELS


def read_label_map(source: Source, name: str, grid: Grid) -> tuple[Volume, list[Finding]]:
    """A mask that a user gives, as uint8 on `grid`, and what had to be done to it.

    `name` is a label map of the table of structures, whose labels it gets; or one structure, or `vessels`,
    which give 0 and 1. A path may end in `:LABEL`.
    """
    file, text = open_source(source, name, grid)
    mask, findings = as_label_map(file, text, name)
    mask, placing = place(mask, grid, file.what, name)
    return mask, findings + placing


def common_grid(sources: Mapping[str, Source]) -> Grid:
    """The grid for masks that come without their scan, by the names that `read_label_map` takes.

    It is the liver's, unless that was cropped: then it is grown to hold all the masks.
    """
    paths = {_file_of(source, name)[0] for name, source in sources.items()}
    niftis = [path for path in paths if isinstance(path, Path) and is_nifti(path) and path.is_file()]
    if len(niftis) == len(paths) > 1:  # The usual case needs only the headers.
        grid = nifti_grid(Path(str(_file_of(sources["liver"], "liver")[0])))
        if all(nifti_grid(path).same_as(grid) for path in niftis):
            return grid

    def read(name: str, grid: Grid | None) -> tuple[MaskFile, Volume]:
        file, text = open_source(sources[name], name, grid)
        return file, as_label_map(file, text, name)[0]

    names, refusals = sorted(sources, key=lambda name: name != "liver"), []
    for first in names:
        try:
            file, liver = read(first, None)
        except NoGridError as refusal:
            refusals.append(refusal)
            continue
        if first != "liver":
            file, liver = read("liver", liver.grid)
        is_cropped = file.omits_slices or fills_its_grid(_everything(file, liver))
        return grid_round(liver, is_cropped, [read(name, liver.grid)[1] for name in names[1:]])
    raise refusals[0]


def path_of(source: Source) -> Path | None:
    """The file or folder without its `:LABEL`, or None for a volume in memory."""
    path = split_source(source)[0]
    return path if isinstance(path, Path) else None


def holds(source: Source, name: str) -> bool:
    """Whether a folder has a file for it, or a file a label that is named as it. That may be empty.

    Beside a plain mask of the vessels, as in TotalSegmentator's output, named veins are only trunks: such
    a source holds `vessels` and not `veins`.
    """
    path = split_source(source)[0]
    if isinstance(path, Path) and path.is_dir():
        if find_mask(path, name):
            return True
        if not any(is_volume_file(each) for each in path.glob("[!.]*")):
            return False
    labels = open_masks(path, None).labels
    if name == "veins" and any(label.key == VESSELS for label in labels):
        return False
    found = by_name(labels, name)
    return len(found) >= WHOLE_LIVER_SEGMENTS or any(label.key for label in found)


def open_source(source: Source, name: str, grid: Grid | None) -> tuple[MaskFile, str | None]:
    """The labels, and the text after the colon. Only an RTSTRUCT needs the grid."""
    path, text = _file_of(source, name)
    return open_masks(path, grid), text


def as_label_map(file: MaskFile, text: str | None, name: str) -> tuple[Volume, list[Finding]]:
    """On the file's own grid."""
    numbers, findings = choose(file, text, name)
    return merged(numbers, shared_number(name)), findings + layer_findings(numbers)


def layer_findings(numbers: Numbers) -> list[Finding]:
    return list(dict.fromkeys(finding for label in numbers for finding in label.layer().findings))


def _file_of(source: Source, name: str) -> tuple[Source, str | None]:
    """In a folder, a file of the very name stands for it."""
    path, text = split_source(source)
    if isinstance(path, Path) and text is None and path.is_dir():
        return find_mask(path, name) or path, None
    return path, text


def _everything(file: MaskFile, liver: Volume) -> Volume:
    """3D Slicer crops a file to all of its labels together."""
    return liver if file.is_folder else merged(dict.fromkeys(file.labels, 1))


def read_labels(source: Source, grid: Grid | None = None) -> Volume:
    """A data set's own numbers, on `grid` if given. The same voxels in another axis order are accepted."""
    name, volume = name_of(source, "The mask"), read_volume(source)[0]
    return whole_numbers(volume if grid is None else on_grid(volume, grid, name), name)


def read_mask(source: Source, grid: Grid | None = None) -> Volume:
    """A data set's 0/1 mask, in which every label counts as 1."""
    labels = read_labels(source, grid)
    return labels.with_data((labels.data != 0).view(np.uint8))


def read_segments(source: Source, grid: Grid) -> Volume:
    segments = read_labels(source, grid)
    if (most := segments.data.max()) > 8:
        raise InputError(f"{name_of(source, 'The mask')} holds label {most}; Couinaud segments are 1 to 8.")
    return segments
