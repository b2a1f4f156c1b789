"""Any supported input, as a checked volume of Hounsfield units."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

import nibabel as nib
import numpy as np

from hepatree.errors import InputError, NotALiverScanError
from hepatree.findings import Finding
from hepatree.geometry import Grid, Volume
from hepatree.io.archive import files_beside, files_under, is_archive, neighbours, study_members
from hepatree.io.itk import READERS, voxel_files
from hepatree.io.limits import MAX_EXTENT_MM
from hepatree.io.scan_findings import series_findings, thick_slices
from hepatree.io.volumes import Source, is_volume_file, name_of, read_volume

if TYPE_CHECKING:
    from hepatree.io.dicom_headers import Slice
    from hepatree.io.dicom_series import Series

_MIN_EXTENT_MM = 60
_AIR_HU, _NO_AIR_HU = -1024, 1000


@dataclass(frozen=True)
class Scan:
    ct: Volume
    header: nib.Nifti1Header | None = None
    """The NIfTI header whose geometry the results repeat."""
    series: Series | None = None
    reason: str | None = None
    """Why it is this series."""
    findings: tuple[Finding, ...] = ()
    """What reading and choosing it showed."""


def is_dicom(source: Source) -> TypeGuard[str | os.PathLike[str]]:
    """By its name alone."""
    return not isinstance(source, Volume | nib.Nifti1Image) and not is_volume_file(Path(source))


def files_of(path: Path) -> list[Path]:
    """Every file that a scan or mask may be read from."""
    if path.is_dir():
        return files_under(path)
    if path.suffix.lower() in READERS:
        return [path, *voxel_files(path)]
    return files_beside(path) if is_dicom(path) and not is_archive(path.name) else [path]


def read_scan(source: Source) -> Scan:
    """A scan that is not DICOM."""
    volume, header = read_volume(source)
    ct = _checked(volume, name_of(source, "The scan"))
    return Scan(ct, header, findings=tuple(thick_slices(ct.grid.spacing_mm.max())))


@contextmanager
def open_study(path: Path) -> Iterator[list[Series]]:
    """The CT series of a folder or zip. One slice stands for its series, whose other slices lie beside it."""
    from hepatree.io.dicom_headers import read_slices
    from hepatree.io.dicom_series import NoSeriesError, find_series

    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    with study_members(path) as (files, failure):
        if [file.name for file in files] == [str(path)] and not is_archive(path.name):
            own = read_slices(files[0])
            if not isinstance(own, str) and len(own) == 1:
                found = find_series(neighbours(path), path.parent)
                if found := _holding(found, own[0]):
                    yield found
                    return
        try:
            found = find_series(files, path)
        except NoSeriesError as error:  # A zip that would not open matters only if nothing else is there.
            raise failure or error from None
        yield found


def _holding(found: list[Series], image: Slice) -> list[Series]:
    """The series of this slice or, if it was passed over as a repeat, those of its number and place."""
    number = image.header.get("SeriesNumber")
    alike = [each for each in found if each.slices[0].header.get("SeriesNumber") == number]
    own = [each for each in alike if any(s.member.name == image.member.name for s in each.slices)]
    return own or [each for each in alike if any(s.position_mm == image.position_mm for s in each.slices)]


def read_dicom(series: Series, reason: str | None = None, about_mm: float = 0) -> Scan:
    from hepatree.io.dicom import read_series, untilted
    from hepatree.io.dicom_stack import stack

    name = f"Series {series.id}"
    _check_extent(stack(series)[0], name)
    stacked = _checked(read_series(series, about_mm), name)
    ct = untilted(stacked, _AIR_HU)
    findings = series_findings(series, ct.grid.spacing_mm.max(), is_tilted=ct is not stacked)
    return Scan(ct, None, series.closed(), reason, tuple(findings))


def read_damaged(series: Series, about_mm: float) -> Volume:
    """What is left of a series that `read_dicom` refuses: enough to tell what it shows, not to measure."""
    from hepatree.io.dicom import read_remains

    return _checked(read_remains(series, about_mm), f"Series {series.id}")


def _checked(ct: Volume, name: str) -> Volume:
    _check_extent(ct.grid, name)
    ct = _padding_as_air(ct)
    _check_hounsfield(ct.data, name)
    return ct


def _padding_as_air(ct: Volume) -> Volume:
    """Outside the field of view some files hold a very high value, or no number."""
    corners = ct.data[tuple(slice(None, None, max(n - 1, 1)) for n in ct.grid.shape)].ravel()
    odd = corners[~(corners < _NO_AIR_HU)]
    if len(odd) < 4 or len(np.unique(odd)) > 1 or ct.data.dtype.kind == "u":
        return ct
    data = ct.data.copy(order="K")
    for plane in data.T:
        plane[np.isnan(plane) if np.isnan(odd[0]) else plane == odd[0]] = _AIR_HU
    return ct.with_data(data)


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
    raise NotALiverScanError(
        f"{name} holds values that are not Hounsfield units: {cause}. Give the CT as it was acquired."
    )


def _check_extent(grid: Grid, name: str) -> None:
    low, high = grid.bounds_mm
    extent = np.sort(high - low)
    if extent[2] > MAX_EXTENT_MM or extent[1] > MAX_EXTENT_MM / 2.5 or extent[2] < _MIN_EXTENT_MM:
        size = " x ".join(f"{side:.4g}" for side in high - low)
        raise NotALiverScanError(
            f"{name} spans {size} mm, which is no abdomen. Check the voxel size in its header."
        )
