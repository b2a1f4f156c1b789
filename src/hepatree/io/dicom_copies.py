"""Slices and series that were exported twice. Their UIDs may differ, so their pixels decide."""

from collections import defaultdict
from hashlib import sha256

from hepatree.errors import InputError
from hepatree.io.dicom_headers import Slice
from hepatree.io.dicom_pixels import read_hu


def without_copies(slices: list[Slice]) -> list[Slice]:
    places = _by_place(slices)
    repeated = sorted(place for place, images in places.items() if len(images) > 1)
    # Two phases share their places too, and one look spares decoding them all.
    if repeated and len(_distinct(probe := places[repeated[len(repeated) // 2]])) < len(probe):
        return [image for images in places.values() for image in _distinct(images)]
    return slices


def is_copy(part: list[Slice], whole: list[Slice]) -> bool:
    """Whether `whole` has a slice at each place of `part`, and the same pixels at three of them."""
    own, others = _by_place(part), _by_place(whole)
    if not all(len(images) <= len(others.get(place, ())) for place, images in own.items()):
        return False
    probes = (sorted(own)[len(own) * quarter // 4] for quarter in (1, 2, 3))
    return all(set(map(_digest, own[place])) <= set(map(_digest, others[place])) for place in probes)


def _by_place(slices: list[Slice]) -> dict[tuple[object, ...], list[Slice]]:
    places: dict[tuple[object, ...], list[Slice]] = defaultdict(list)
    for image in slices:
        places[image.acquisition, *(round(mm, 2) for mm in image.position_mm)].append(image)
    return places


def _distinct(slices: list[Slice]) -> list[Slice]:
    if len(slices) == 1:
        return slices
    return list({_digest(image): image for image in reversed(slices)}.values())


def _digest(image: Slice) -> bytes | str:
    """A damaged slice equals no other. The damage is reported if its series is read."""
    try:
        return sha256(next(read_hu([image])).tobytes()).digest()
    except InputError:
        return image.name
