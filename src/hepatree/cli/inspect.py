from typing import Annotated

import typer

from hepatree.cli.options import ScanArgument, with_flags
from hepatree.cli.tables import print_table

_HEADINGS = ("Series", "Plane", "Voxels", "mm", "Liver ml", "Phase", "Liver HU", "Veins", "Aorta", "Noise")


def inspect(
    scan: ScanArgument, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False
) -> None:
    """List a study's series with their geometry and contrast phase, and say which one segment would take."""
    from hepatree.pipeline import series

    found = series.inspect(scan)
    if as_json:
        typer.echo(found.model_dump_json(indent=2))
        return
    rows = []
    for each in found.candidates:
        name = f"{'*' if each is found.chosen else ' '} {each.id or scan.name} {each.description}"
        name += "" if each.kind == "conventional" else f" ({each.kind})"
        seen = each.enhancement
        figures = (seen.liver_hu, seen.veins_hu, seen.aorta_hu, seen.noise_hu) if seen else (None,) * 4
        sizes = ("x".join(f"{n:.4g}" for n in values) for values in (each.shape, each.spacing_mm))
        rows.append(
            [
                name,
                each.plane,
                *sizes,
                _cell(each.liver_ml),
                seen.phase if seen else "-",
                *map(_cell, figures),
            ]
        )
    print_table(_HEADINGS, rows, "")
    for each in found.candidates:
        if each.problem and each.problem not in found.reason:
            typer.echo(f"Series {each.id}: {with_flags(each.problem)}")
    if found.chosen is None:
        typer.echo(f"segment would stop. {with_flags(found.reason)}")
    elif found.chosen.id:
        typer.echo(f"segment would take series {found.chosen.id}. {found.reason}")


def _cell(value: float | None) -> str:
    return "-" if value is None else f"{value:.0f}"
