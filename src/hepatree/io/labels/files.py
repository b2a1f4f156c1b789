"""`FILE:LABEL`, and the labels of each kind of file and folder."""

import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import nibabel as nib

from hepatree.errors import InputError, reading
from hepatree.geometry import Grid, Volume
from hepatree.io.itk import READERS
from hepatree.io.labels.label import Label, Layer, layer_of, listing, painted, values_in
from hepatree.io.labels.values import as_layer
from hepatree.io.nifti import SUFFIXES
from hepatree.io.volumes import Source, is_volume_file, name_of, read_volume

MASK_SUFFIXES = (*SUFFIXES, ".seg.nrrd", *READERS, ".seg.dcm", ".dcm")
_DICOM_START = re.compile(rb".{128}DICM|[\x02\x08]\x00", re.DOTALL)
"""The preamble or, as in many an RTSTRUCT, at once a tag of group 2 or 8."""
_DRIVE = re.compile(r"(\\\\[?.]\\)?[A-Za-z]:(?=[\\/])")


class MaskFile(NamedTuple):
    what: str
    """How errors name it."""
    labels: list[Label]
    is_folder: bool = False
    omits_slices: bool = False
    """Whether its grid ends with its labels, wherever the scan's does."""

    def listing(self) -> str:
        """A folder's files are not all read just to list them."""
        return ", ".join(label.name for label in self.labels) if self.is_folder else listing(self.labels)


def split_source(source: Source) -> tuple[Source, str | None]:
    return (source, None) if isinstance(source, Volume | nib.Nifti1Image) else split_path(source)


def split_path(path: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """The file and the text after its colon. A file whose own name has a colon comes first."""
    text = os.fspath(path)
    drive = _DRIVE.match(text)
    start = drive.end() if drive else len(os.path.splitdrive(text)[0])
    colons = [at for at in reversed(range(max(start, 1), len(text))) if text[at] == ":"]
    if Path(text).exists() or not colons:
        return Path(text), None
    at = next((at for at in colons if Path(text[:at]).exists()), colons[0])
    if not Path(text[:at]).exists() and re.search(r"[\\/.]", text[at:]):
        return Path(text), None
    return Path(text[:at]), text[at + 1 :]


def mask_stem(path: Path) -> str | None:
    """A file's name without its suffix, if that is a mask's."""
    return next((path.name[: -len(s)] for s in MASK_SUFFIXES if path.name.lower().endswith(s)), None)


def find_mask(folder: Path, name: str) -> Path | None:
    return next((path for suffix in MASK_SUFFIXES if (path := folder / f"{name}{suffix}").is_file()), None)


def open_masks(source: Source, grid: Grid | None) -> MaskFile:
    """`source` has no `:LABEL`. Only an RTSTRUCT needs the grid."""
    what = name_of(source, "The mask")
    if not isinstance(source, Volume | nib.Nifti1Image):
        path = Path(source)
        if not path.exists():
            raise InputError(f"There is no file or folder {path}.")
        if path.is_dir():
            return MaskFile(what, _folder_labels(path), is_folder=True)
        if not is_volume_file(path):
            return _open_dicom(path, grid)
        if READERS.get(path.suffix.lower()) == "NrrdImageIO":
            from hepatree.io.labels.slicer import read_slicer

            if labels := read_slicer(path):
                return MaskFile(what, labels)
    volume, header = read_volume(source)
    with reading(what):
        names = {} if header is None else _names_in(header)
    volume, findings = as_layer(volume, what)
    layer, values = layer_of(volume, *findings), sorted({*values_in(volume.data), *names} - {0}) or [1]
    return MaskFile(what, [Label(value, layer, value, names.get(value, "")) for value in values])


def _names_in(header: nib.Nifti1Header) -> dict[int, str]:
    """The label table that TotalSegmentator and Connectome Workbench write in an extension."""
    tables = (each.content.strip(b" \n\0") for each in header.extensions if b"<LabelTable" in each.content)
    return {
        int(label.attrib["Key"]): (label.text or "").strip()
        for table in tables
        for label in ElementTree.fromstring(table).iter("Label")
    }


def _folder_labels(folder: Path) -> list[Label]:
    """A file for each structure, as TotalSegmentator writes them."""

    def layer(path: Path) -> Callable[[], Layer]:
        @cache
        def read() -> Layer:
            first, *others = (file := open_masks(path, None)).labels
            if others:
                raise InputError(f"{path} holds several labels: {file.listing()}. Name it as FILE:LABEL.")
            return first.layer()._replace(volume=painted({first: 1}))

        return read

    paths = sorted(path for path in folder.glob("[!.]*") if is_volume_file(path))
    if not paths:
        raise InputError(
            f"{folder} holds no NIfTI, NRRD or MHA masks. Name a DICOM SEG or RTSTRUCT by its file."
        )
    return [Label(n, layer(path), name=mask_stem(path) or "") for n, path in enumerate(paths, start=1)]


def _open_dicom(path: Path, grid: Grid | None) -> MaskFile:
    import pydicom

    from hepatree.io.labels.rtstruct import read_rtstruct
    from hepatree.io.labels.seg import read_seg

    with reading(path), path.open("rb") as file:
        is_dicom = _DICOM_START.match(file.read(132))
        header = pydicom.dcmread(path, force=True, stop_before_pixels=True) if is_dicom else pydicom.Dataset()
        if "StructureSetROISequence" in header:
            return MaskFile(str(path), read_rtstruct(header, path, grid), omits_slices=True)
        if "SegmentSequence" in header:
            return MaskFile(str(path), read_seg(header, path), omits_slices=True)
    raise InputError(f"{path} is not a NIfTI, NRRD, MHA, DICOM SEG or RTSTRUCT file. Convert it to one.")
