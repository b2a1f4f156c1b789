"""From a source to its cases."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from hepatree.datasets import label_maps, livs
from hepatree.datasets.sources import Entry, Folders, Ircad, LabelMaps, RealSource
from hepatree.errors import InputError
from hepatree.io.cases import LabelledScan, find_cases, find_volume, read_case
from hepatree.io.masks import read_mask


def list_cases(source: RealSource, root: Path, needs_ct: bool = True) -> list[Entry]:
    if isinstance(source, Folders):
        return [
            Entry(folder.resolve().name, folder, partial(_read_folder, folder, source.within, needs_ct))
            for folder in find_cases(root, source.path)
        ]
    path = root / Path(source.path).expanduser()
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Say where the cases are with `data`.")
    if isinstance(source, Ircad):
        from hepatree.datasets import ircad  # It alone needs the DICOM libraries.

        return ircad.list_cases(path, source)
    return (
        label_maps.list_cases(path, source)
        if isinstance(source, LabelMaps)
        else livs.list_cases(path, source)
    )


def _read_folder(folder: Path, within: tuple[str, ...], needs_ct: bool) -> LabelledScan:
    case = read_case(folder, needs_ct)
    for name in within:
        if (path := find_volume(folder, name)) is None:
            raise InputError(f"{folder} has no {name}.nii.gz, which the recipe's `within` names.")
        region = (case.labelled or case.liver).data & read_mask(path, case.ct.grid).data
        case = replace(case, labelled=case.liver.with_data(region))
    return case
