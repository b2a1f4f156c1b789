"""What `analyze` is given: masks in several forms, and the records of an earlier run."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hepatree.anatomy.graph import Graph, fingerprint
from hepatree.errors import InputError, reading
from hepatree.geometry import Grid, Volume
from hepatree.io.cases import find_volume
from hepatree.io.masks import read_labels, read_mask
from hepatree.io.volumes import Source
from hepatree.pipeline.exports import earlier_record
from hepatree.pipeline.summary import SUMMARY, Summary
from hepatree.structures import HEPATIC, PORTAL, UNDETERMINED


class Sources(NamedTuple):
    """Vessels come in one of three forms: `veins`, `portal` and `hepatic`, or plain `vessels`."""

    liver: Source | None = None
    veins: Source | None = None
    portal: Source | None = None
    hepatic: Source | None = None
    vessels: Source | None = None
    segments: Source | None = None
    tumour: Source | None = None


def completed(sources: Sources, folder: Path) -> Sources:
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder. Give what segment wrote, or masks with `liver` and `vessels`."
        )
    found = {
        name: find_volume(folder, name) for name in ("liver", "segments") if getattr(sources, name) is None
    }
    if all(source is None for source in (sources.veins, sources.portal, sources.hepatic, sources.vessels)):
        veins, vessels = (find_volume(folder, name) for name in ("veins", "vessels"))
        if veins and vessels:
            labelled = read_mask(veins)
            if not np.array_equal(labelled.data, read_mask(vessels, labelled.grid).data):
                raise InputError(
                    f"{veins} and {vessels} cover different voxels. Name the one that you corrected, "
                    "with `veins` or `vessels`."
                )
        found |= {"veins": veins} if veins else {"vessels": vessels}
    return sources._replace(**found)


def read_vessels(sources: Sources, grid: Grid) -> tuple[Volume, bool]:
    """The labels, and whether they tell the veins apart."""
    is_pair = sources.portal is not None or sources.hepatic is not None
    if is_pair + (sources.veins is not None) + (sources.vessels is not None) != 1:
        raise InputError("Give the vessels in one form: `vessels`, or `veins`, or `portal` and `hepatic`.")
    if sources.vessels is not None:
        return read_mask(sources.vessels, grid), False
    if sources.veins is not None:
        labels = read_labels(sources.veins, grid)
        if (most := labels.data.max()) > UNDETERMINED:
            raise InputError(
                f"The veins hold label {most}, where 1 is portal, 2 hepatic and 3 undetermined. "
                "Give a plain mask with `vessels`."
            )
        return labels, True
    data = np.zeros(grid.shape, np.uint8, order="F")
    for source, label in ((sources.portal, PORTAL), (sources.hepatic, HEPATIC)):
        if source is not None:
            data |= read_mask(source, grid).data * np.uint8(label)  # What both claim is undetermined.
    return Volume(data, grid), True


def stored_summary(folder: Path) -> Summary | None:
    if not (record := earlier_record(folder / SUMMARY)):
        return None
    with reading(folder / SUMMARY):
        return Summary.model_validate(record)


def stored_graph(
    given: str | os.PathLike[str] | None, folder: str | os.PathLike[str] | None, veins: Volume
) -> Graph | None:
    """A folder's own tree is passed over once its veins have been changed."""
    path = Path(given) if given is not None else Path(folder, "tree.json") if folder is not None else None
    if path is None or (given is None and not path.exists()):
        return None
    with reading(path):
        graph = Graph.model_validate_json(path.read_text(encoding="utf-8-sig"))
    if graph.veins_sha256 == fingerprint(veins):
        return graph
    if given is not None:
        raise InputError(
            f"{path} was traced from other veins, so its branch numbers do not hold. Export it again."
        )
    return None
