"""A labelled case, and the folder that holds one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hepatree.errors import InputError
from hepatree.geometry import Volume
from hepatree.io.masks import read_label_map, read_labels, read_mask, read_segments
from hepatree.io.nifti import SUFFIXES, is_nifti, stem
from hepatree.io.scan import read_scan


@dataclass(frozen=True)
class LabelledScan:
    """A CT in Hounsfield units, its liver, and whichever other labels it has."""

    name: str
    ct: Volume
    liver: Volume
    segments: Volume | None = None
    vessels: Volume | None = None
    labelled_past_liver: bool = False
    """Whether `vessels` is also true just outside the liver. Real labels are often cut to it."""
    labelled: Volume | None = None
    """Where `vessels` may be learned from and scored, if that is not simply the liver."""
    sparse: bool = False
    """Whether only some slices are labelled, so that measures of the tree do not apply."""
    veins: Volume | None = None
    """The vessels as 1 portal and 2 hepatic."""
    tumours: Volume | None = None
    folder: Path | None = None
    """Where its further label maps lie."""
    has_ct: bool = True
    """False for a shape: labels whose scan is not at hand, and whose `ct` is blank."""

    def label_map(self, name: str) -> Volume | None:
        """One of the above, or any other that the table of structures lists."""
        if known := getattr(self, name, None):
            return known
        path = self.folder and find_volume(self.folder, name)
        return read_label_map(path, name, self.ct.grid)[0] if path else None


def find_volume(folder: Path, name: str) -> Path | None:
    return next((path for suffix in SUFFIXES if (path := folder / f"{name}{suffix}").is_file()), None)


def list_volumes(folder: Path) -> dict[str, Path]:
    """The NIfTI files in a folder, by name. Hidden ones, such as macOS leaves, are passed over."""
    found = {stem(path): path for path in sorted(folder.glob("[!.]*")) if is_nifti(path)}
    if not found:
        raise InputError(
            f"{folder} holds no NIfTI files." if folder.is_dir() else f"There is no folder {folder}."
        )
    return found


def read_case(folder: Path, needs_ct: bool = True) -> LabelledScan:
    """Read `ct` and `liver`, and `segments`, `vessels` and `veins` where present, as .nii.gz or .nii."""
    ct_path, liver_path, segments_path, vessels_path, veins_path = (
        find_volume(folder, name) for name in ("ct", "liver", "segments", "vessels", "veins")
    )
    if liver_path is None or (needs_ct and ct_path is None):
        raise InputError(f"{folder} is not a case: it needs {'ct.nii.gz and ' * needs_ct}liver.nii.gz.")
    scan = read_scan(ct_path).ct if ct_path else None
    liver = read_mask(liver_path, scan.grid if scan else None)
    ct = scan or liver.with_data(np.broadcast_to(np.int16(0), liver.grid.shape))
    if not liver.data.any():
        raise InputError(f"{liver_path} is empty.")
    segments = read_segments(segments_path, ct.grid) if segments_path else None
    vessels = read_mask(vessels_path, ct.grid) if vessels_path else None
    veins = read_labels(veins_path, ct.grid) if veins_path else None
    name = f"{folder.parent.name}/{folder.name}"
    return LabelledScan(name, ct, liver, segments, vessels, veins=veins, folder=folder, has_ct=bool(scan))


def find_cases(root: Path, pattern: str) -> list[Path]:
    """The folders that a glob matches. It is taken from `root` unless it is absolute."""
    full = Path(pattern).expanduser()
    base = Path(full.anchor) if full.is_absolute() else root
    relative = full.relative_to(full.anchor)
    folders = sorted(path for path in base.glob(str(relative)) if path.is_dir()) if relative.parts else [base]
    if not folders:
        raise InputError(f"No folder matches {pattern!r} in {base}. Say where the cases are with `data`.")
    return folders
