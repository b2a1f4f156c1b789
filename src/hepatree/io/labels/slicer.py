"""NRRD masks, with the names and layers of a 3D Slicer segmentation where they have those."""

import re
from dataclasses import replace
from pathlib import Path

from hepatree.io.itk import itk_reader, read_itk
from hepatree.io.labels.label import Label, layer_of
from hepatree.io.labels.values import whole_numbers

_TYPE_CODE = re.compile(r"TerminologyEntry:[^~]*~[^~]*~SCT\^(\d+)")
"""An entry is the terminology, the category, the type and more, with a tilde between them."""


def read_slicer(path: Path) -> list[Label]:
    """No labels, if the file describes no segments."""
    with itk_reader(path) as reader:
        segments: dict[int, dict[str, str]] = {}
        for key in reader.GetMetaDataKeys():
            if field := re.fullmatch(r"Segment(\d+)_(\w+)", key):
                segments.setdefault(int(field[1]), {})[field[2]] = reader.GetMetaData(key)
        if not segments:
            return []
        layers = [layer_of(whole_numbers(volume, str(path))) for volume in read_itk(path, layered=True)]
        labels = []
        for index, fields in sorted(segments.items()):
            # Before Slicer 4.11, each segment had a layer of its own and the value 1.
            layer = layers[int(fields.get("Layer", index if len(layers) > 1 else 0))]
            value, code = int(fields.get("LabelValue", 1)), _TYPE_CODE.search(fields.get("Tags", ""))
            labels.append(Label(value, layer, value, fields.get("Name", ""), code[1] if code else ""))
    if len({label.number for label in labels}) < len(labels):
        return [replace(label, number=number) for number, label in enumerate(labels, start=1)]
    return labels
