"""A DICOM series as a volume of Hounsfield units."""

from collections.abc import Iterator, Sequence
from io import BytesIO

import numpy as np
import pydicom
from pydicom.pixels import pixel_array
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian, JPEGLSTransferSyntaxes

from hepatree.errors import InputError, reading
from hepatree.geometry import Volume
from hepatree.io.archive import Member
from hepatree.io.dicom_headers import Slice
from hepatree.io.dicom_series import Series
from hepatree.io.dicom_stack import stack


def read_series(series: Series, about_mm: float = 0) -> Volume:
    """With `about_mm`, only slices about so far apart are read, which is enough to judge a series."""
    grid, places = stack(series)
    every = max(min(int(about_mm / grid.spacing_mm[2] + 0.01), grid.shape[2] // 8), 1)
    wanted = np.arange(0, grid.shape[2], every)
    source = np.interp(wanted, places, np.arange(len(places))).round(3)
    below, above = np.floor(source).astype(int), np.ceil(source).astype(int)
    needed = np.union1d(below, above)

    data = np.empty((len(needed), *grid.shape[1::-1]), np.int16)
    for i, hu in enumerate(_read_hu([series.slices[k] for k in needed])):
        if data.dtype == np.int16 and not np.array_equal(hu.astype(np.int16), hu):
            data = data.astype(np.float32)
        data[i] = hu
    if not np.array_equal(source, needed):
        even = np.empty((len(wanted), *data.shape[1:]), data.dtype)
        for plane, share, low, high in zip(
            even, source % 1, *np.searchsorted(needed, [below, above]), strict=True
        ):
            plane[:] = np.rint((1 - share) * data[low] + share * data[high])
        data = even
    return Volume(data.T, grid.crop((slice(None), slice(None), slice(None, None, every))))


def read_dataset(member: Member) -> pydicom.Dataset:
    """With its pixels, ready to decode."""
    with reading(member.name), member.open() as file:
        dataset = pydicom.dcmread(BytesIO(file.read()), force=True)
        if "TransferSyntaxUID" not in dataset.file_meta:
            is_implicit = dataset.original_encoding[0]
            dataset.file_meta.TransferSyntaxUID = (
                ImplicitVRLittleEndian if is_implicit else ExplicitVRLittleEndian
            )
        if "ModalityLUTSequence" in dataset or dataset.get("SamplesPerPixel", 1) != 1:
            raise InputError(f"{member.name} holds colours or a look-up table, not rescaled CT values.")
        return dataset


def _read_hu(slices: Sequence[Slice]) -> Iterator[np.ndarray]:
    member = None
    for image in slices:
        if image.member is not member:
            member, dataset = image.member, read_dataset(image.member)
        with reading(image.name):
            # GDCM ends the process on some damaged JPEG-LS.
            plugin = "pyjpegls" if dataset.file_meta.TransferSyntaxUID in JPEGLSTransferSyntaxes else ""
            hu = (
                pixel_array(dataset, index=image.frame, decoding_plugin=plugin)
                .reshape(image.size)
                .astype(np.float32)
            )
            hu *= image.rescale[0]
            hu += image.rescale[1]
        yield hu
