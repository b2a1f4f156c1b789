"""A folder of results, read and written."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from hepatree.anatomy.tree import Tree
from hepatree.case import Case
from hepatree.errors import InputError, reading
from hepatree.geometry import Volume
from hepatree.io.cases import find_volume
from hepatree.io.masks import common_grid, holds, read_label_map, read_labels, read_mask
from hepatree.io.nifti import write_nifti
from hepatree.io.scan import Scan
from hepatree.io.volumes import Source
from hepatree.results.analysis import MEASURES
from hepatree.results.records import earlier_record, file_hash, found_tumours_file, stored_summary
from hepatree.results.summary import SUMMARY
from hepatree.results.tree import TREE, Graph, fingerprint
from hepatree.structures import ANATOMY_MAPS, LABEL_MAPS, STRUCTURES

_VESSEL_FORMS = ({"vessels"}, {"veins"}, {"portal"}, {"hepatic"}, {"portal", "hepatic"})


class VesselsDifferError(InputError):
    """One of a folder's two masks of the vessels has been edited, or both have."""


def read_case(
    folder: Path | None, masks: Mapping[str, Source], scan: Scan | None, tumours: bool = True
) -> Case:
    """The given masks, and the folder's where none is given. Plain `vessels` are left to be split."""
    masks = _masks_in(folder, masks) | dict(masks) if folder else masks
    masks = {name: source for name, source in masks.items() if tumours or name != "tumours"}
    if "liver" not in masks:
        raise InputError("Give the folder that segment wrote, or a liver mask with `liver`.")
    if masks.keys() & set().union(*_VESSEL_FORMS) not in _VESSEL_FORMS:
        raise InputError("Give the vessels in one form: `vessels`, or `veins`, or `portal` and `hepatic`.")
    case = Case.of(scan) if scan else Case(common_grid(masks))
    return with_masks(case, masks)


def with_masks(case: Case, masks: Mapping[str, Source]) -> Case:
    """Each is a label map, plain `vessels`, or one structure of a label map."""
    with ThreadPoolExecutor(2) as pool:
        read = list(pool.map(partial(read_label_map, grid=case.grid), masks.values(), masks))
    for name, (labels, findings) in zip(masks, read, strict=True):
        if name in STRUCTURES and name not in LABEL_MAPS:
            name, data = STRUCTURES[name].label_map, labels.data * np.uint8(STRUCTURES[name].label)
            # What both veins claim is undetermined, whose label is the sum of theirs.
            labels = labels.with_data(data + case[name].data if case.get(name) else data)
        if name == "liver" and not labels.data.any():
            raise InputError("The liver mask is empty.")
        case = case.with_map(name, labels, "given")
        case = case.with_findings(*(each.model_copy(update={"label_map": name}) for each in findings))
    return case.cropped()


def _masks_in(folder: Path, given: Mapping[str, Source]) -> dict[str, Source]:
    if not folder.is_dir():
        raise InputError(f"{folder} is no folder. Give what segment wrote, or `liver` and `vessels`.")
    if not any(find_volume(folder, name) for name in ("veins", "vessels")) and not earlier_record(
        folder / SUMMARY
    ):
        return _named_masks_in(folder, given)
    hashes = earlier_record(folder / MEASURES).get("mask_files", {})
    # Any other file of a label map's name may be a user's own, unless a record claims it.
    names = [name for name in ANATOMY_MAPS if name in ("liver", "segments") or f"{name}.nii.gz" in hashes]
    found = {name: find_volume(folder, name) for name in names if name != "veins"}
    if "tumours" not in found and (name := found_tumours_file(folder)) and (folder / name).is_file():
        found["tumours"] = folder / name
    if not any(form & given.keys() for form in _VESSEL_FORMS):
        veins, vessels = (find_volume(folder, name) for name in ("veins", "vessels"))
        if veins and vessels and hashes.get(vessels.name) != file_hash(vessels):
            _check_agreement(veins, vessels)
        found |= {"veins": veins} if veins else {"vessels": vessels}
    return {name: path for name, path in found.items() if path}


def _named_masks_in(folder: Path, given: Mapping[str, Source]) -> dict[str, Source]:
    """Another tool's folder, with a file for each structure."""
    has_vessels = any(form & given.keys() for form in _VESSEL_FORMS)
    wanted = [name for name in ANATOMY_MAPS if name not in given and not (name == "veins" and has_vessels)]
    names = [name for name in wanted if holds(folder, name)]
    names += ["vessels"] if "veins" in wanted and "veins" not in names and holds(folder, "vessels") else []
    return dict.fromkeys(names, folder)


def edited_vessels(folder: Path) -> dict[str, Path]:
    """Of `segment`'s two masks of the vessels, the one that alone no longer has its summary's volume."""
    paths = {name: path for name in ("veins", "vessels") if (path := find_volume(folder, name))}
    summary = stored_summary(folder)
    if not summary or len(paths) < 2:
        return {}
    edited = {
        name: path for name, path in paths.items() if round(read_mask(path).ml, 1) != summary.vessels_ml
    }
    return edited if len(edited) == 1 else {}


def _check_agreement(veins: Path, vessels: Path) -> None:
    labelled = read_labels(veins)
    plain = read_label_map(vessels, "vessels", labelled.grid)[0]
    if any(((one != 0) != other).any() for one, other in zip(labelled.data.T, plain.data.T, strict=True)):
        raise VesselsDifferError(
            f"{veins} and {vessels} cover different voxels. Name the one that you corrected, "
            "with `veins` or `vessels`."
        )


def read_graph(path: Path) -> Graph:
    with reading(path):
        return Graph.model_validate_json(path.read_text(encoding="utf-8-sig"))


def stored_tree(given: Path | None, folder: Path | None, veins: Volume) -> Tree | None:
    """A folder's own tree is passed over once its veins have been changed."""
    if not (path := given or (folder and folder / TREE)) or not (given or path.exists()):
        return None
    graph = read_graph(path)
    if graph.veins_sha256 == fingerprint(veins) and (given or not graph.corrected):
        return graph.to_tree()
    if given:
        raise InputError(f"{path} was traced from other veins, so its ids do not hold. Export it again.")
    return None


@contextmanager
def writing(stage: Path, case: Case, volumes: Mapping[str, Volume]) -> Iterator[None]:
    """Write the volumes on the input's grid. Compression frees the interpreter, so other work can go on."""

    header = case.scan.header if case.scan else None

    def write(name: str) -> None:
        write_nifti(volumes[name], stage / f"{name}.nii.gz", header, case.grid)

    with ThreadPoolExecutor() as pool:
        written = pool.map(write, volumes)
        yield
        list(written)
