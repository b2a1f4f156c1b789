"""What can be picked: branches, lesions and structures, in one list with what the page says of each."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from hepatree.anatomy.lesions import Lesion, Nearness
from hepatree.anatomy.names import FULL_NAMES, MAJORS
from hepatree.anatomy.territories import Anatomy
from hepatree.results.analysis import AnalysisResult
from hepatree.results.tree import Branch
from hepatree.structures import CAVA, LABEL_MAPS, STRUCTURES, Structure

STRUCTURE_THINGS = (STRUCTURES["liver"], *LABEL_MAPS["segments"], *LABEL_MAPS["veins"])


@dataclass
class Thing:
    kind: Literal["nothing", "vessel", "lesion", "structure"]
    structure: str = ""
    """The key of the structure whose colour it has."""
    title: str = ""
    facts: list[tuple[str, str]] = field(default_factory=list)
    at_mm: list[float] | None = None
    tag: str = ""
    """Written beside it in the model."""
    parent: int = 0
    first: int = 0
    """The branch that its named vessel begins with."""
    can: list[str] = field(default_factory=list)
    """What the planner offers for it."""


def figure(value: float | None, digits: int = 0, unit: str = "") -> str:
    return "unknown" if value is None else f"{value:,.{digits}f}{unit}"


def nearness(vessel: Nearness | None) -> str:
    return f"{vessel.distance_mm:.1f} mm, {vessel.name or f'branch {vessel.branch}'}" if vessel else "none"


def lesion_thing(anatomy: Anatomy, number: int) -> int:
    """A branch's place in the list is its id. The lesions follow, and then the structures."""
    return len(anatomy.tree.parents) + number


def structure_thing(anatomy: Anatomy, structure: Structure) -> int:
    return lesion_thing(anatomy, len(anatomy.lesions)) + 1 + STRUCTURE_THINGS.index(structure)


def vein_things(anatomy: Anatomy, label: int, points_mm: np.ndarray) -> np.ndarray:
    """For points in the lumen that has this label."""
    if label == CAVA or label not in anatomy.tree.veins:
        return np.full(len(points_mm), structure_thing(anatomy, LABEL_MAPS["veins"][label - 1]))
    return anatomy.tree.owners(label, points_mm) + 1


def list_things(analysis: AnalysisResult) -> list[Thing]:
    anatomy = analysis.anatomy
    return [
        Thing("nothing"),
        *_vessels(analysis),
        *(_lesion(anatomy, lesion) for lesion in analysis.measures.lesions or ()),
        *(_structure(analysis, structure) for structure in STRUCTURE_THINGS),
    ]


def _vessels(analysis: AnalysisResult) -> Iterator[Thing]:
    anatomy, tree, stems, firsts = analysis.anatomy, analysis.anatomy.tree, {0: ""}, {0: 0}
    named = {each.branch: each for each in analysis.measures.vessels or ()}
    lengths_mm = tree.with_descendants(tree.lengths_mm)
    for at, branch in enumerate(analysis.graph.branches):
        stems[branch.id] = branch.name or stems[branch.parent or 0]
        firsts[branch.id] = branch.id if anatomy.begins[at] or not branch.name else firsts[branch.parent or 0]
        vessel = named.get(branch.id)
        territory_ml = vessel.territory_ml if vessel else branch.territory_ml
        facts = [
            ("Diameter", figure(vessel.diameter_mm if vessel else branch.mean_diameter_mm, 1, " mm")),
            ("Length with branches", figure(lengths_mm[at], 0, " mm")),
            ("Territory", _with_share(territory_ml, anatomy.parenchyma.ml.sum())),
            ("Branch", f"{branch.id}{', joined across a gap' * branch.joined}"),
        ]
        is_tagged = vessel is not None and vessel.name in MAJORS
        course = (
            (tree.subtree(at) & (anatomy.naming.names == branch.name))[tree.branch_of] if is_tagged else None
        )
        points_mm = np.array(branch.points_mm) if course is None else tree.points_mm[course]
        yield Thing(
            "vessel",
            branch.vein,
            _title(branch, stems[branch.id], bool(vessel)),
            facts,
            points_mm[len(points_mm) // (3 if is_tagged else 2)].tolist(),
            tag=branch.name if is_tagged and branch.name else "",
            parent=branch.parent or 0,
            first=firsts[branch.id],
            can=list(_offers(anatomy, branch)),
        )


def _title(branch: Branch, stem: str, is_first: bool) -> str:
    if branch.name:
        return f"{branch.name}, {FULL_NAMES[branch.name] if is_first else 'from this fork on'}"
    vein = f"{branch.vein} {'branch' if branch.attached else 'piece'}"
    return (vein if branch.attached else f"loose {vein}").capitalize() + (f" of {stem}" if stem else "")


def _offers(anatomy: Anatomy, branch: Branch) -> Iterator[str]:
    at = branch.id - 1
    yield from [f"rename_{branch.vein}"] if anatomy.naming.is_attempted and branch.name != "IVC" else ()
    if anatomy.is_trunk[at]:
        return
    yield from ("keep", "divide") if anatomy.has_territory[at] else ()
    if not anatomy.is_root[at]:
        yield from (f"move_{vein}" for vein in ("portal", "hepatic") if vein != branch.vein)
        yield from ["delete_vessel"] if branch.attached else ["join", "delete_vessel"]


def _lesion(anatomy: Anatomy, lesion: Lesion) -> Thing:
    facts = [
        ("Volume", figure(lesion.ml, 1, " ml")),
        ("Axial diameter", figure(lesion.axial_diameter_mm, 0, " mm")),
        ("Segments", ", ".join(map(str, lesion.segments_ml or ["unknown"]))),
        ("To a major portal branch", nearness(lesion.nearest_portal)),
        ("To a major hepatic vein", nearness(lesion.nearest_hepatic)),
        *([("Confidence", figure(lesion.confidence, 2))] if lesion.confidence is not None else []),
    ]
    at_mm, title = anatomy.lesions[lesion.id - 1].inner_point_mm, f"Lesion {lesion.id}"
    return Thing("lesion", "tumours", title, facts, at_mm, str(lesion.id), can=["wedge", "delete_lesion"])


def _structure(analysis: AnalysisResult, structure: Structure) -> Thing:
    ml, parenchyma = analysis.measures.structures_ml().get(structure.key), analysis.anatomy.parenchyma
    if structure.label_map != "segments":
        return Thing("structure", structure.key, structure.name, [("Volume", figure(ml, 0, " ml"))])
    thing = Thing("structure", structure.key, structure.name, can=["segment"])
    thing.facts = [("Volume", _with_share(ml, analysis.measures.liver_ml))]
    if len(points_mm := parenchyma.points_mm[np.flatnonzero(parenchyma.segments == structure.label)]):
        thing.at_mm = points_mm[np.linalg.norm(points_mm - points_mm.mean(axis=0), axis=1).argmin()].tolist()
    return thing


def _with_share(ml: float | None, whole_ml: float) -> str:
    return figure(ml, 0, " ml") + ("" if ml is None else f" ({100 * ml / whole_ml:.0f}%)")
