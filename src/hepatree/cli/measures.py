"""An analysis on the terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from hepatree.anatomy.donor import Graft
    from hepatree.anatomy.lesions import Nearness
    from hepatree.anatomy.resection import Resection
    from hepatree.anatomy.vessels import Vessel
    from hepatree.results.analysis import Measures

type Lines = Iterator[tuple[str, str]]


def print_measures(measures: Measures) -> None:
    lines = [*_anatomy(measures), *_lesions(measures)]
    lines += _plan(measures.resection) if measures.resection else ()
    for heading, text in (*lines, *(line for graft in measures.grafts or () for line in _graft(graft))):
        typer.echo(f"{heading:<9} {text}")


def _ml(value: float | None, percent: float | None = None) -> str:
    return (
        "unknown" if value is None else f"{value:.0f} ml" + ("" if percent is None else f" ({percent:.0f}%)")
    )


def _sized(vessels: list[Vessel]) -> str:
    return ", ".join(f"{each.name} {each.diameter_mm:.1f} mm ({_ml(each.territory_ml)})" for each in vessels)


def _anatomy(measures: Measures) -> Lines:
    sides = "".join(f", {side} {_ml(value)}" for side, value in (measures.hemilivers_ml or {}).items())
    yield "Liver", f"{_ml(measures.liver_ml)}{sides}"
    trunk = {True: "common trunk of MHV and LHV", False: "MHV and LHV enter apart", None: None}
    for name, tree, variant in (
        ("Portal", measures.portal, measures.portal_variant),
        ("Hepatic", measures.hepatic, trunk[measures.common_trunk]),
    ):
        if tree:
            size = f"{tree.branches} branches, {tree.length_mm / 10:.0f} cm"
            yield (
                name,
                f"{size}, {tree.attached_percent:.0f}% attached to the root" + f"; {variant}" * bool(variant),
            )
    if accessory := [each for each in measures.vessels or () if each.name in ("IRHV", "V5", "V8")]:
        yield "Accessory", _sized(accessory)


def _lesions(measures: Measures) -> Lines:
    from hepatree.results.summary import NONE_FOUND

    def near(vessel: Nearness | None) -> str:
        return (
            f"{vessel.distance_mm:.1f} mm ({vessel.name or f'branch {vessel.branch}'})" if vessel else "none"
        )

    if measures.tumour_source == "model" and not measures.lesions:
        yield "Tumours", NONE_FOUND
    for lesion in measures.lesions or ():
        place = f" in segment {', '.join(map(str, lesion.segments_ml))}" if lesion.segments_ml else ""
        vessels = f"major portal {near(lesion.nearest_portal)}, hepatic {near(lesion.nearest_hepatic)}"
        yield (
            f"Lesion {lesion.id}",
            f"{lesion.ml:.1f} ml, {lesion.axial_diameter_mm:.0f} mm{place}; {vessels}",
        )
    if measures.clearing_operations is not None and not measures.resection:
        each = (
            f"{o.operation} leaves {_ml(o.remnant_ml, o.remnant_percent)}"
            for o in measures.clearing_operations
        )
        listed = "; ".join(each) or "no standard operation does"
        yield "Geometry", f"What holds every lesion with {measures.margin_mm:g} mm round it: {listed}"


def _plan(left: Resection) -> Lines:
    yield "Plan", str(left.plan)
    divided, kept = (", ".join(each) or "no named one" for each in (left.divided_vessels, left.kept_vessels))
    yield "Vessels", f"divides {divided}; keeps {kept}"
    losses = f"without inflow {_ml(left.without_inflow_ml)}, without drainage {_ml(left.without_drainage_ml)}"
    tumour = f"; tumour left {left.tumour_left_ml:.2f} ml" if left.tumour_left_ml else ""
    yield "Remnant", f"{_ml(left.remnant_ml, left.remnant_percent)}; {losses}{tumour}"
    yield (
        "",
        f"by portal territories {_ml(left.remnant_by_territory_ml)}; cut surface {left.cut_area_cm2:.0f} cm2",
    )
    if left.remnant_to_body_weight_percent is not None:
        standard = left.standardised_remnant_percent
        weight = f"{left.remnant_to_body_weight_percent:.2f}% of body weight"
        yield "", weight if standard is None else f"standardised {standard:.0f}%; {weight}"
    for each in left.lesions or ():
        distance = f", {each.margin_mm:.1f} mm from the cut" if each.margin_mm else ""
        yield f"Lesion {each.id}", f"{each.fate}{distance}"
    yield "", left.not_checked


def _graft(graft: Graft) -> Lines:
    def ratio(percent: float | None) -> str:
        return "" if percent is None else f" ({percent:.2f}% of the recipient)"

    yield "Graft", f"{graft.graft}: {_ml(graft.ml)}{ratio(graft.graft_to_recipient_percent)}"
    free = f"{_ml(graft.uncongested_ml)}{ratio(graft.uncongested_to_recipient_percent)}"
    yield (
        "",
        f"uncongested {free}; the donor keeps {_ml(graft.donor_remnant_ml, graft.donor_remnant_percent)}",
    )
    if graft.veins_to_reconstruct:
        yield "", f"divided veins of 5 mm or more: {_sized(graft.veins_to_reconstruct)}"
