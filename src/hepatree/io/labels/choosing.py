"""Which labels of a file make up a structure, and the number that each gets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hepatree.errors import InputError
from hepatree.findings import Finding
from hepatree.geometry import Volume, bounding_box
from hepatree.io.labels.files import MaskFile
from hepatree.io.labels.label import Label, layer_of, painted, values_in
from hepatree.io.labels.values import is_interpolated
from hepatree.io.volumes import on_grid
from hepatree.structures import LABEL_MAPS, STRUCTURES, UNDETERMINED, VESSELS, key_of, plain_name

type Numbers = dict[Label, int]

WHOLE_LIVER_SEGMENTS = 7
"""So many named segments stand for the liver. Some tools leave out the caudate lobe."""
_CARVED_SHARE = 0.1
"""A label that overlaps the liver by less than this was left out of it."""
_MARGIN_MM = 10
"""Round the liver and a label, for judging how they meet."""


def is_label_map(name: str) -> bool:
    return len(LABEL_MAPS.get(name, ())) > 1


def numbers_of(name: str) -> dict[str, int]:
    """The keys of the structures that a name covers, and the number that each gets."""
    if name == VESSELS:
        return dict.fromkeys([VESSELS, *numbers_of("veins")], 1)
    if name == "hepatic":  # As one mask, they come with the vena cava that joins them.
        return {"hepatic": 1, "cava": 1}
    return {each.key: each.label for each in LABEL_MAPS[name]} if name in LABEL_MAPS else {name: 1}


def by_name(labels: Sequence[Label], name: str) -> Numbers:
    numbers = numbers_of(name)
    # `Segment 3` is that segment where segments are asked for, and otherwise a name that nobody chose.
    keys = {label: label.key or (key_of(label.name) if label.has_default_name else None) for label in labels}
    found = {label: numbers[key] for label, key in keys.items() if key and key in numbers}
    if name == "liver" and not found:
        segments = by_name(labels, "segments")
        if len(set(segments.values())) >= WHOLE_LIVER_SEGMENTS and any(label.key for label in segments):
            return dict.fromkeys(segments, 1)
    is_counted = all(label.has_default_name and not label.key for label in labels)
    return {} if is_counted and len(found) < len(labels) else found


def picked(file: MaskFile, text: str) -> list[Label]:
    """The labels that the text after a file's colon asks for."""

    def named(word: str) -> list[Label]:
        return [each for each in file.labels if each.name and plain_name(each.name) == plain_name(word)]

    labels = named(text) if "," in text and not text.replace(",", "").strip().isdecimal() else []
    for word in () if labels else map(str.strip, text.split(",")):
        if word.isdecimal() and not file.is_folder:
            found = [label for label in file.labels if label.number == int(word)]
        else:
            name = word.lower() if word.lower() in LABEL_MAPS else key_of(word)
            found = named(word) or list(by_name(file.labels, name) if name else ())
        if not found:
            raise InputError(f"{file.what} has no label {word!r}. Its labels are: {file.listing()}.")
        labels += found
    return list(dict.fromkeys(labels))


def choose(file: MaskFile, text: str | None, name: str) -> tuple[Numbers, list[Finding]]:
    labels = file.labels if text is None else picked(file, text)
    if text is not None and not is_label_map(name):
        return dict.fromkeys(labels, 1), []
    numbers, findings = by_name(labels, name), []
    others = [label for label in labels if label not in numbers]
    if text is not None:
        numbers |= _by_number(file, others, name)
    elif numbers and name == "liver":
        numbers |= dict.fromkeys([] if file.is_folder else _carved_out(list(numbers), others), 1)
    elif numbers:
        if unread := None if file.is_folder else _unexplained(others, name):
            findings.append(_unread(unread, name))
    elif file.is_folder or any(label.is_known for label in labels):
        hint = " Give a plain mask with `vessels`." if name == "veins" else ""
        raise InputError(
            f"{file.what} has no label named as the {name}. Its labels are: {file.listing()}. "
            f"Choose with FILE:LABEL.{hint}"
        )
    else:
        numbers = _by_number(file, labels, name) if is_label_map(name) else _as_one(file, name)
        findings += [] if all(label.has_default_name for label in labels) else [_unknown_names(name)]
    if is_label_map(name):
        _check_label_map(file, numbers, name)
    return numbers, findings


def by_layer(numbers: Numbers) -> list[Numbers]:
    layers: dict[object, Numbers] = {}
    for label, number in numbers.items():
        layers.setdefault(label.layer, {})[label] = number
    return list(layers.values())


def merged(numbers: Numbers, shared: int = 0) -> Volume:
    """On the file's own grid. What two numbers claim gets `shared` if that is given, else the later."""
    first, *others = by_layer(numbers)
    volume = painted(first)
    for layer in others:
        old, new = volume.data, on_grid(painted(layer), volume.grid, next(iter(layer)).name).data
        data = np.where(new, new, old)
        if shared:
            data[(old != 0) & (data != old)] = shared
        volume = volume.with_data(data)
    return volume


def shared_number(name: str) -> int:
    return UNDETERMINED if name == "veins" else 0


def _by_number(file: MaskFile, labels: Sequence[Label], name: str) -> Numbers:
    allowed = {each.label: each.name.lower() for each in LABEL_MAPS[name]}
    if name == "segments" and len(file.labels) == 1:
        return dict.fromkeys(labels, 1)  # Refused later, as the plain mask that it is.
    if odd := [label for label in labels if label.is_known]:
        raise InputError(f"{odd[0].name or odd[0].number} of {file.what} is not among the {name}.")
    if odd := [label for label in labels if label.number not in allowed]:
        legend = ", ".join(f"{number} is {meaning}" for number, meaning in allowed.items())
        rule = "Couinaud segments are 1 to 8." if name == "segments" else f"among the {name}, {legend}."
        hint = " Give a plain mask with `vessels`." if name == "veins" else ""
        raise InputError(f"{file.what} holds label {odd[-1].number}; {rule}{hint}")
    return {label: label.number for label in labels}


def _check_label_map(file: MaskFile, numbers: Numbers, name: str) -> None:
    if name == "segments" and len(set(numbers.values())) == 1:
        raise InputError(
            f"{file.what} is a plain mask with one label, not Couinaud segments 1 to 8. "
            "Give the segments, or leave them out."
        )
    first, *others = by_layer(numbers)
    if not others and len(first) > 1 and is_interpolated(next(iter(first)).layer().volume):
        raise InputError(
            f"The labels of {file.what} were interpolated: each border is lined with the numbers between "
            "those on its two sides. Resample the original by nearest neighbour, or give it as it is."
        )


def _as_one(file: MaskFile, name: str) -> Numbers:
    labels = file.labels
    if len(labels) == 1:
        return {labels[0]: 1}
    from hepatree.io.labels import shapes

    if len({label.layer for label in labels}) > 1:  # Where they overlap, the smaller must stay in sight.
        labels = sorted(labels, key=lambda label: -label.mask().ml)
    volume = merged({label: number for number, label in enumerate(labels, start=1)})
    if len(values_in(volume.data)) <= 1:
        return dict.fromkeys(labels, 1)
    if name == "liver" and shapes.are_one_liver(volume):
        return {Label(1, layer_of(shapes.without_trunks(volume))): 1}
    is_lesion = any(each.is_lesion for each in LABEL_MAPS.get(name, ()))
    if (is_lesion and shapes.are_lesions(volume)) or (name == VESSELS and shapes.are_vessels(volume)):
        return dict.fromkeys(labels, 1)
    raise InputError(
        f"{file.what} holds several labels, which together are not plainly the {name}: {file.listing()}. "
        f"Choose with FILE:LABEL, and join several with commas."
    )


def _carved_out(named: list[Label], others: list[Label]) -> list[Label]:
    """Tumours, and the vessels and other labels within the liver, that its own label leaves out."""
    others = [each for each in others if each.key or (each.layer is named[0].layer and not each.is_known)]
    if not others or not (liver := merged(dict.fromkeys(named, 1))).data.any():
        return []
    from hepatree.io.labels import shapes

    found = []
    reach = liver.grid.grow(bounding_box(liver.data), _MARGIN_MM)
    for label in others:
        near = label.layer().volume.data[reach] == label.value
        if not near.any() or liver.data[reach][near].mean() > _CARVED_SHARE:
            continue
        mask = label.mask()
        box = mask.grid.grow(bounding_box(mask.data), _MARGIN_MM)
        structure = STRUCTURES.get(label.key or "")
        if structure and structure.is_lesion:
            part = shapes.touching(mask.crop(box), liver.data[box] != 0)
        elif shapes.is_part(mask.crop(box), liver.data[box] != 0):
            is_vessel = label.key in numbers_of(VESSELS)
            part = shapes.enclosed(mask, liver.data != 0) if is_vessel else mask
        else:
            continue
        found.append(
            replace(
                label, layer=layer_of(part.with_data(part.data.view(np.uint8)).uncrop(liver.grid)), value=1
            )
        )
    return found


def _unexplained(labels: list[Label], name: str) -> Label | None:
    """The first that could belong to a structure, though it is not named as it."""
    segments = by_name(labels, "segments")
    if len(set(segments.values())) >= WHOLE_LIVER_SEGMENTS:
        labels = [label for label in labels if label not in segments]
    unknown = (label for label in labels if not label.is_known or (name, label.key) == ("veins", VESSELS))
    return next((label for label in unknown if label.mask().data.any()), None)


def _unread(label: Label, name: str) -> Finding:
    seen = f"The file of the {name} also has labels of unknown meaning, such as number {label.number}."
    return Finding.of("labels_not_read", seen)


def _unknown_names(name: str) -> Finding:
    seen = f"The file of the {name} has no label with a known name, so it was read by its numbers."
    return Finding.of("label_names_unknown", seen)
