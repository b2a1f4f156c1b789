"""What the page draws of a case and of a plan. Surfaces are coarser than the exported meshes."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from hepatree.anatomy.resection import REMOVED, Outcome
from hepatree.anatomy.territories import Anatomy
from hepatree.export.page.arrays import Json, pack, pack_grid, pack_runs
from hepatree.export.page.things import (
    STRUCTURE_THINGS,
    lesion_thing,
    list_things,
    structure_thing,
    vein_things,
)
from hepatree.export.surfaces import Mesh, cut_surface, surface
from hepatree.geometry import HALF, Grid, Volume
from hepatree.inference.prepare import liver_median_hu
from hepatree.results.analysis import AnalysisResult
from hepatree.structures import HEPATIC, LABEL_MAPS, PORTAL, STRUCTURES

_FINE_MM, _MOST_FACES = 1.1, 90_000  # These bound the page's size, whatever the scan's.
_STEPS_A_MM = 16  # Corners are sent as 16-bit numbers, which then reach 2 m from the liver's centre.
_SMOOTHING_CELLS = 0.7

_surfaces = WeakKeyDictionary[Volume, dict[int, Mesh]]()
"""Of each label of a label map. A correction changes one map at most."""


def describe_scene(analysis: AnalysisResult, grid: Grid) -> Json:
    """The slices are those of `grid`."""
    anatomy, case, parenchyma = analysis.anatomy, analysis.anatomy.case, analysis.anatomy.parenchyma
    cells, tree = parenchyma.cells, anatomy.tree
    segments = None if parenchyma.segments is None else cells.with_data(parenchyma.segments[cells.data])
    with ThreadPoolExecutor(1) as pool:
        veins = pool.submit(_veins, anatomy)
        meshes = [
            *_regions(anatomy, cells.with_data(np.ones_like(cells.data)), "liver"),
            *(_regions(anatomy, segments, "segments") if segments else ()),
            *_lesions(anatomy),
            *veins.result(),
        ]
    return {
        "grid": pack_grid(grid),
        "bounds_mm": np.array(parenchyma.lattice.grid.bounds_mm).tolist(),
        "liver_hu": liver_median_hu(case.ct, case["liver"]) if case.scan else None,
        "colours": {key: structure.colour for key, structure in STRUCTURES.items()},
        "parts": [each.key for each in LABEL_MAPS["resection"]],
        "things": [vars(thing) for thing in list_things(analysis)],
        "structures": {each.key: structure_thing(anatomy, each) for each in STRUCTURE_THINGS},
        "meshes": meshes,
        "lattice": pack_grid(cells.grid),
        "segments": pack_runs(segments.data) if segments else None,
        "territories": {
            LABEL_MAPS["veins"][vein - 1].key: pack_runs((tree.branch_of[points] + 1)[cells.data])
            for vein, points in anatomy.served_by.items()
            if vein in (PORTAL, HEPATIC)
        },
        "joins": [
            {"thing": at + 1, "points_mm": tree.points_mm[tree.branch_of == at].tolist()}
            for at in np.flatnonzero(tree.joined).tolist()
        ],
    }


def describe_plan(outcome: Outcome) -> Json:
    anatomy, tree = outcome.anatomy, outcome.anatomy.tree
    parts = outcome.losses.with_data(np.where(outcome.removal.on_lattice.data, REMOVED, outcome.losses.data))
    meshes = list(_regions(anatomy, parts, "resection"))
    if cut := cut_surface(outcome):
        meshes.append(_packed(anatomy, cut, "cut", "cut"))
    is_divided = outcome.division.cut_off[(tree.starts + tree.ends) // 2]
    return {"meshes": meshes, "divided": (np.flatnonzero(is_divided) + 1).tolist()}


def _regions(anatomy: Anatomy, labels: Volume, label_map: str) -> Iterator[Json]:
    """Closed surfaces of the liver's parts. The `labels` go on past its surface, on its lattice."""
    lattice = anatomy.parenchyma.lattice.pad(2)
    liver, padded = ndimage.gaussian_filter(lattice.data, _SMOOTHING_CELLS), np.pad(labels.data, 2, "edge")
    for label, box in enumerate(ndimage.find_objects(padded * (lattice.data > 0)), start=1):
        if box is None:
            continue
        box = lattice.grid.grow(box, 2 * lattice.grid.spacing_mm[0])
        own = ndimage.gaussian_filter((padded[box] == label).astype(np.float32), _SMOOTHING_CELLS)
        if (field := np.minimum(own, liver[box])).max() > HALF:
            mesh = Mesh.at_level(Volume(field, lattice.grid.crop(box)), HALF)
            yield _packed(anatomy, mesh, label_map, LABEL_MAPS[label_map][label - 1].key)


def vein_surfaces(veins: Volume) -> dict[int, Mesh]:
    """By label. They need no tree, so they can be made while it is traced."""
    if veins not in _surfaces:
        masks = {each.label: veins.with_data(veins.data == each.label) for each in LABEL_MAPS["veins"]}
        _surfaces[veins] = {
            label: _bounded(mask, _MOST_FACES // (1 if label in (PORTAL, HEPATIC) else 8))
            for label, mask in masks.items()
            if mask.data.any()
        }
    return _surfaces[veins]


def _veins(anatomy: Anatomy) -> list[Json]:
    return [
        _packed(anatomy, mesh, "things", LABEL_MAPS["veins"][label - 1].key)
        | {"things": pack(vein_things(anatomy, label, mesh.vertices))}
        for label, mesh in vein_surfaces(anatomy.case["veins"]).items()
    ]


def _lesions(anatomy: Anatomy) -> Iterator[Json]:
    for number, lesion in enumerate(anatomy.lesions, start=1):
        known = _surfaces.setdefault(anatomy.case["tumours"], {})
        if number not in known:
            most = min(_MOST_FACES // 6, _MOST_FACES // len(anatomy.lesions))
            known[number] = _bounded(lesion.mask, most)
        things = np.full(len(known[number].vertices), lesion_thing(anatomy, number))
        yield _packed(anatomy, known[number], "things", "tumours") | {"things": pack(things)}


def _bounded(mask: Volume, most_faces: int) -> Mesh:
    # A ball of this volume has at least so many faces, which spares large lesions a first try.
    spacing_mm = max(_FINE_MM, 38 * mask.ml ** (1 / 3) / most_faces**0.5)
    while len((mesh := surface(mask, spacing_mm)).faces) > most_faces:
        spacing_mm *= 1.05 * (len(mesh.faces) / most_faces) ** 0.5
    return mesh


def _packed(anatomy: Anatomy, mesh: Mesh, group: str, key: str) -> Json:
    centre_mm = np.mean(anatomy.parenchyma.lattice.grid.bounds_mm, axis=0)
    corners = np.rint((mesh.vertices - centre_mm) * _STEPS_A_MM).astype(np.int16)
    place = {"centre_mm": centre_mm.tolist(), "step_mm": 1 / _STEPS_A_MM}
    return {"group": group, "key": key, "corners": pack(corners), "faces": pack(mesh.faces)} | place
