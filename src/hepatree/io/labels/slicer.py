"""NRRD masks, with the names and layers of a 3D Slicer segmentation where they have those."""

import gzip
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK

from hepatree.errors import InputError, reading
from hepatree.geometry import Grid, Volume
from hepatree.io.itk import read_itk
from hepatree.io.labels.label import Label, layer_of
from hepatree.io.labels.values import whole_numbers
from hepatree.io.limits import check_shape

_TYPE_CODE = re.compile(r"TerminologyEntry:[^~]*~[^~]*~SCT\^(\d+)")
"""An entry is the terminology, the category, the type and more, with a tilde between them."""


def read_slicer(path: Path) -> list[Label]:
    """No labels, if the file describes no segments."""
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO")
    reader.SetFileName(str(path))
    with reading(path):
        try:
            reader.ReadImageInformation()
        except RuntimeError as error:  # ITK puts the place in its own source before the cause.
            raise ValueError(str(error).strip().splitlines()[-1]) from error
        segments: dict[int, dict[str, str]] = {}
        for key in reader.GetMetaDataKeys():
            if field := re.fullmatch(r"Segment(\d+)_(\w+)", key):
                segments.setdefault(int(field[1]), {})[field[2]] = reader.GetMetaData(key)
        if not segments:
            return []
        volumes = [read_itk(path)] if reader.GetNumberOfComponents() == 1 else _layers(reader, path)
        layers = [layer_of(whole_numbers(volume, str(path))) for volume in volumes]
        labels = []
        for index, fields in sorted(segments.items()):
            # Before Slicer 4.11, each segment had a layer of its own and the value 1.
            layer = layers[int(fields.get("Layer", index if len(layers) > 1 else 0))]
            value, code = int(fields.get("LabelValue", 1)), _TYPE_CODE.search(fields.get("Tags", ""))
            labels.append(Label(value, layer, value, fields.get("Name", ""), code[1] if code else ""))
    if len({label.number for label in labels}) < len(labels):
        return [replace(label, number=number) for number, label in enumerate(labels, start=1)]
    return labels


def _layers(reader: SimpleITK.ImageFileReader, path: Path) -> list[Volume]:
    *plane, slices = reader.GetSize()
    check_shape((*plane, slices * reader.GetNumberOfComponents()), path)
    if not reader.HasMetaDataKey("NRRD_space"):
        raise InputError(
            f"{path} states no space, so left and right are unknown. Save it again in 3D Slicer."
        )
    _check_checksum(path)
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(reader.GetDirection(), (3, 3)) * reader.GetSpacing()
    affine[:3, 3] = reader.GetOrigin()
    layers = SimpleITK.GetArrayFromImage(reader.Execute()).T
    return [Volume(np.asfortranarray(layer), Grid(layer.shape, affine)) for layer in layers]


def _check_checksum(path: Path) -> None:
    """ITK ignores it, and would pass on whatever a damaged file unpacks to."""
    with path.open("rb") as file:
        header = b"".join(iter(lambda: file.readline().strip(), b""))
        if b"encoding: gz" in header:
            gzip.GzipFile(fileobj=file).seek(0, os.SEEK_END)
