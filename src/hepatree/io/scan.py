"""Any supported input, as a checked volume of Hounsfield units."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np

from hepatree.errors import InputError
from hepatree.geometry import Volume
from hepatree.io.limits import MAX_EXTENT_MM
from hepatree.io.masks import Source
from hepatree.io.nifti import is_nifti, open_nifti, to_volume

_MIN_EXTENT_MM = 60


@dataclass(frozen=True)
class Scan:
    ct: Volume
    header: nib.Nifti1Header | None = None
    """The NIfTI header whose geometry the results repeat."""
    series: str | None = None


def read_scan(source: Source, series: str | None = None) -> Scan:
    if isinstance(source, Volume):
        scan = Scan(source)
    elif isinstance(source, nib.Nifti1Image):
        scan = Scan(to_volume(source), source.header)
    elif not (path := Path(source)).exists():
        raise InputError(f"There is no file or folder {path}.")
    elif is_nifti(path) and not path.is_dir():
        image = open_nifti(path)
        scan = Scan(to_volume(image), image.header)
    else:
        from hepatree.io.dicom import read_dicom

        ct, chosen = read_dicom(path, series)
        scan = Scan(ct, series=chosen.id)
    if series is not None and scan.series is None:
        raise InputError("--series chooses among DICOM series, and this input is not DICOM.")
    name = "The scan" if isinstance(source, Volume | nib.Nifti1Image) else str(source)
    _check_extent(scan.ct, name)
    _check_hounsfield(scan.ct.data, name)
    return scan


def _check_hounsfield(data: np.ndarray, name: str) -> None:
    """A CT of a body has fat or air below zero, and little as dense as 1000 HU."""
    low, high = float(data.min()), float(data.max())
    sample = data[::4, ::4, ::2]
    if not np.isfinite([low, high]).all():
        cause = "some are not finite numbers"
    elif low > -20 or high < 50:
        cause = f"they run from {low:.4g} to {high:.4g}, as in a normalised image or an MR scan"
    elif np.mean(sample > 700) > 0.15:
        cause = "much of the scan is as dense as bone, as when the rescale intercept is lost"
    else:
        return
    raise InputError(
        f"{name} holds values that are not Hounsfield units: {cause}. Give the CT as it was acquired."
    )


def _check_extent(ct: Volume, name: str) -> None:
    low, high = ct.grid.bounds_mm
    extent = np.sort(high - low)
    if extent[2] > MAX_EXTENT_MM or extent[1] > MAX_EXTENT_MM / 2.5 or extent[2] < _MIN_EXTENT_MM:
        size = " x ".join(f"{side:.4g}" for side in high - low)
        raise InputError(f"{name} spans {size} mm, which is no abdomen. Check the voxel size in its header.")
