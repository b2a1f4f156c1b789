from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hepatree.cli.options import Overwrite
from hepatree.cli.tables import COLUMNS, TREE_COLUMNS, cell, print_table

if TYPE_CHECKING:
    from hepatree.evaluation.table import Evaluation


def evaluate(
    prediction: Annotated[
        str, typer.Argument(help="A mask, or a folder of masks or of case folders. Add :LABEL for one label.")
    ],
    reference: Annotated[str, typer.Argument(help="The same for the truth.")],
    name: Annotated[
        str | None,
        typer.Option(help="The mask to score in case folders (default: vessels) and in files with names."),
    ] = None,
    within: Annotated[
        list[str] | None,
        typer.Option(
            help="Score only inside this mask: a file, FILE:LABEL, a folder or a name. May be repeated."
        ),
    ] = None,
    label: Annotated[list[int] | None, typer.Option(help="Score this label. Several are merged.")] = None,
    tolerance: Annotated[float, typer.Option(help="Millimetres that surface Dice forgives.")] = 1.0,
    lesions: Annotated[
        bool | None,
        typer.Option(help="Count lesions found and false. Default: if the masks are named as tumours."),
    ] = None,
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
        prediction,
        reference,
        name=name,
        within=within or (),
        labels=label or (),
        tolerance_mm=tolerance,
        lesions=lesions,
    )
    print_scores(result)
    for target, text in ((csv, result.to_csv), (json, result.to_json)):
        if target:
            write_bytes(target, text().encode(errors="replace"), overwrite)


def print_scores(result: Evaluation) -> None:
    lines = result.lines()
    if len({row.case for row in result.rows}) == 1:  # One case needs no mean or SD.
        lines = lines[: len(result.rows)]
    shown = [metric for metric in COLUMNS if metric in result.metrics]
    if "lesions" in shown:
        shown = [metric for metric in shown if metric not in TREE_COLUMNS]
    rows = [
        [case if label is None else f"{case} label {label}", *(cell(values, metric) for metric in shown)]
        for case, label, values in lines
    ]
    units = (
        f"Percent, except {'the lesions (counts)' if 'lesions' in shown else 'Con (a ratio)'} and HD95 (mm)"
    )
    print_table(
        ["Case", *(COLUMNS[metric][0] for metric in shown)], rows, units, len(lines) - len(result.rows)
    )
