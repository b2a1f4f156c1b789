from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hepatree.cli.options import Overwrite

if TYPE_CHECKING:
    from hepatree.evaluation.table import Evaluation

# Each metric's heading, factor and decimals.
_COLUMNS = {
    "dice": ("Dice", 100, 1),
    "cldice": ("clDice", 100, 1),
    "sensitivity": ("Sens", 100, 1),
    "precision": ("Prec", 100, 1),
    "specificity": ("Spec", 100, 2),
    "con": ("Con", 1, 2),
    "surface_dice": ("Surf", 100, 1),
    "hd95_mm": ("HD95", 1, 1),
    "branches_detected": ("Branch", 100, 1),
    "length_detected": ("Length", 100, 1),
}


def evaluate(
    prediction: Annotated[Path, typer.Argument(help="A mask, or a folder of masks or of case folders.")],
    reference: Annotated[Path, typer.Argument(help="The same for the truth.")],
    name: Annotated[str, typer.Option(help="The mask to score in case folders.")] = "vessels",
    within: Annotated[
        list[str] | None,
        typer.Option(help="Score only inside this mask: a file, a folder or a name. May be repeated."),
    ] = None,
    label: Annotated[list[int] | None, typer.Option(help="Score this label. Several are merged.")] = None,
    tolerance: Annotated[float, typer.Option(help="Millimetres that surface Dice forgives.")] = 1.0,
    csv: Annotated[Path | None, typer.Option(help="Also write the scores to this CSV file.")] = None,
    json: Annotated[Path | None, typer.Option(help="Also write the scores to this JSON file.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Score masks against references, case by case and summed up."""
    from hepatree.evaluation import cohort
    from hepatree.io.atomic import check_writable, write_bytes

    for path in filter(None, (csv, json)):
        check_writable(path.parent, [path.name], overwrite)
    result = cohort.evaluate(
        prediction, reference, name=name, within=within or (), labels=label or (), tolerance_mm=tolerance
    )
    print_scores(result)
    for target, text in ((csv, result.to_csv), (json, result.to_json)):
        if target:
            write_bytes(target, text().encode(errors="replace"), overwrite)


def print_scores(result: "Evaluation") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(
        "Case", box=box.SIMPLE_HEAD, padding=0, caption="Percent, except Con (a ratio) and HD95 (mm)"
    )
    for heading, _, _ in _COLUMNS.values():
        table.add_column(heading, justify="right", min_width=6)
    lines = result.lines()
    if len({row.case for row in result.rows}) == 1:  # One case needs no mean or SD.
        lines = lines[: len(result.rows)]
    for i, (case, label, values) in enumerate(lines):
        cells = (
            "-" if (value := values[metric]) is None else f"{factor * value:.{decimals}f}"
            for metric, (_, factor, decimals) in _COLUMNS.items()
        )
        style = "bold" if i >= len(result.rows) else None
        table.add_row(case if label is None else f"{case} label {label}", *cells, style=style)
    # Wide enough that no name or number is ever cut short.
    Console(markup=False, emoji=False, width=400).print(table)
