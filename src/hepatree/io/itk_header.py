"""What ITK passes over in the text header of a NRRD or MetaImage file."""

import os
import re
import zlib
from pathlib import Path

import numpy as np

from hepatree.errors import InputError
from hepatree.io.archive import files_under
from hepatree.io.limits import check_stored

_CHUNK = 2**16
_NRRD_END = re.compile(rb"\n\r?\n")
_META_END = re.compile(rb"^ElementDataFile *=.*\n", re.MULTILINE)
_FIELD = re.compile(r"^([\w ]+?) *(?::(?!=)|=) *(.*?)[ \r]*$", re.MULTILINE)
_ANATOMICAL = re.compile(r"(right|left)[- ]?(anterior|posterior)[- ]?superior|ras|las|lps", re.IGNORECASE)
_MM_PER_UNIT = {
    **dict.fromkeys(("mm", "millimeter", "millimetre", "?", "unknown"), 1.0),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("dm", "decimeter", "decimetre"), 100.0),
    **dict.fromkeys(("m", "meter", "metre"), 1000.0),
    **dict.fromkeys(("um", "\u00b5m", "\u03bcm", "micron", "micrometer", "micrometre"), 0.001),
    **dict.fromkeys(("in", "inch", "inche"), 25.4),
}


class TextHeader:
    def __init__(self, path: Path) -> None:
        self.path, self.is_nrrd = path, path.suffix.lower() in (".nrrd", ".nhdr")
        with path.open("rb") as file:
            start = file.read(16 * _CHUNK)
        end = (_NRRD_END if self.is_nrrd else _META_END).search(start)
        self.length = end.end() if end else len(start)
        text = start[: self.length].decode(errors="surrogateescape")
        self.fields = {name.replace(" ", "").lower(): value for name, value in _FIELD.findall(text)}

    def check_geometry(self) -> None:
        """ITK fills in an orientation and a spacing that the header lacks."""
        fields = self.fields
        if self.is_nrrd:
            is_oriented = bool(_ANATOMICAL.match(fields.get("space", ""))) and "spacedirections" in fields
        else:  # RAI is MetaImage's name for the axes that ITK assumes.
            has_matrix = bool(fields.keys() & {"transformmatrix", "orientation", "rotation"})
            is_oriented = has_matrix or fields.get("anatomicalorientation") == "RAI"
        advice = "Convert it again from the DICOM."
        if not is_oriented:
            lacks = "an anatomical space with directions" if self.is_nrrd else "a TransformMatrix"
            raise InputError(
                f"{self.path} states no orientation: without {lacks}, left and right are unknown. {advice}"
            )
        if not self.is_nrrd and not fields.keys() & {"elementspacing", "elementsize"}:
            raise InputError(f"{self.path} states no spacing, so its volumes are unknown. {advice}")

    def mm_per_unit(self) -> np.ndarray:
        """For each axis of space."""
        stated = self.fields.get("spaceunits" if self.is_nrrd else "distanceunits", "")
        units = [unit.removesuffix("s") for unit in stated.lower().replace('"', " ").split()[:3]] or ["mm"]
        if not set(units) <= _MM_PER_UNIT.keys():
            raise InputError(f"{self.path} gives its sizes in the unknown unit {stated}. Convert them to mm.")
        return np.resize([_MM_PER_UNIT[unit] for unit in units], 3)

    def voxel_files(self) -> list[Path]:
        name = self.fields.get("datafile" if self.is_nrrd else "elementdatafile", "LOCAL")
        if name.upper() == "LOCAL":
            return []
        data = self.path.parent / name
        return [data] if data.is_file() else files_under(self.path.parent)

    def check_voxels(self, count: int, voxel_bytes: int) -> None:
        """That they are all there. ITK also ignores the checksum of compressed ones."""
        encoding = self.fields.get("encoding" if self.is_nrrd else "compresseddata", "").lower()
        files = self.voxel_files()
        if encoding not in ("gz", "gzip", "true"):
            is_text = encoding in ("ascii", "text", "txt") or self.fields.get("binarydata") == "False"
            stored = sum(file.stat().st_size for file in files or [self.path])
            check_stored(
                stored, count * (1 if is_text else voxel_bytes) + self.length * (not files), self.path
            )
        elif len(files) <= 1:
            stored = _unpacked_bytes(files[0], 0) if files else _unpacked_bytes(self.path, self.length)
            check_stored(stored, count * voxel_bytes, self.path)


def _unpacked_bytes(path: Path, start: int) -> int:
    total, stream = 0, zlib.decompressobj(zlib.MAX_WBITS | 32)
    with path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(_CHUNK):
            total += len(stream.decompress(chunk))
            if stream.eof:
                if not (rest := stream.unused_data + file.read(2)).startswith(b"\x1f\x8b"):
                    break
                file.seek(-len(rest), os.SEEK_CUR)  # Another gzip member follows.
                stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
    return total
