"""The pixels of DICOM slices, whatever their compression."""

from collections.abc import Iterator, Sequence
from io import BytesIO

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import pixel_array

from hepatree.errors import InputError, reading
from hepatree.io.archive import Member
from hepatree.io.dicom_headers import Slice

_HTJ2K = (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
_DECODED = (
    *(uid.RLELossless, uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEG2000Lossless, uid.JPEG2000),
    *(*uid.JPEGLSTransferSyntaxes, *_HTJ2K, *uid.UncompressedTransferSyntaxes),
)
_PLUGINS = dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls") | dict.fromkeys(_HTJ2K, "pillow")
"""GDCM, which decodes the rest, ends the process on some damaged JPEG-LS."""


def read_dataset(member: Member) -> pydicom.Dataset:
    """With its pixels, ready to decode."""
    with reading(member.name), member.open() as file:
        dataset = pydicom.dcmread(BytesIO(file.read()), force=True)
        if "TransferSyntaxUID" not in dataset.file_meta:
            is_implicit = dataset.original_encoding[0]
            dataset.file_meta.TransferSyntaxUID = (
                uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
            )
        return dataset


def read_hu(slices: Sequence[Slice]) -> Iterator[np.ndarray]:
    """Each slice's rows of Hounsfield units."""
    member = None
    for image in slices:
        if image.member is not member:
            member, dataset = image.member, read_dataset(image.member)
            plugin = _prepare_decoding(dataset, member.name)
        with reading(image.name):
            stored = pixel_array(dataset, index=image.frame, decoding_plugin=plugin)
            hu = stored.reshape(image.size).astype(np.float32)
            hu *= image.rescale[0]
            hu += image.rescale[1]
        yield hu


def _prepare_decoding(dataset: pydicom.Dataset, name: str) -> str:
    """Return the name of pydicom's plugin for these pixels; an empty one leaves it the choice."""
    syntax = uid.UID(str(dataset.file_meta.TransferSyntaxUID))
    if syntax not in _DECODED:
        known = "lossy 12-bit JPEG" if syntax == uid.JPEGExtended12Bit else syntax.name
        raise InputError(
            f"{name} is compressed as {known}, which hepatree cannot decode. Export the series "
            "uncompressed, or decompress it first, as GDCM's gdcmconv does."
        )
    if syntax in _HTJ2K:  # Pillow's OpenJPEG decodes it, but pydicom hands that only JPEG 2000.
        dataset.file_meta.TransferSyntaxUID = uid.JPEG2000
    return _PLUGINS.get(syntax, "")
