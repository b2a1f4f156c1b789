from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hepatree.cli.options import DataOption, DeviceOption, Restart, RunFolder
from hepatree.cli.progress import progress_bars, require_training_extra
from hepatree.cli.tables import COLUMNS, cell, print_table

if TYPE_CHECKING:
    from hepatree.comparison.run import Outcome

_WITH_SD, _MEAN_ONLY = ("dice", "cldice"), ("sensitivity", "precision", "con")


def compare(
    file: Annotated[Path, typer.Argument(help="A TOML comparison, or a recipe that has a split.")],
    output: RunFolder = None,
    data: DataOption = None,
    device: DeviceOption = "auto",
    overwrite: Restart = False,
) -> None:
    """Train and score methods on one split, and print the table. The same command resumes."""
    from hepatree.comparison.plan import read_plan

    plan = read_plan(file)
    require_training_extra()
    from hepatree.comparison import run
    from hepatree.training.trainer import process_group

    folder, root = output or Path("runs") / file.stem, data or file.parent
    with process_group(device) as is_first, progress_bars(is_first) as report:
        models = run.train_all(plan, folder, root, device=device, overwrite=overwrite, report=report)
    if is_first:
        with progress_bars(True) as report:
            outcomes = run.score_all(plan, models, folder, root, device=device, report=report)
        _print_outcomes(outcomes)
        typer.echo(f"Each method's models, masks and scores by case are in {folder}.")


def _print_outcomes(outcomes: list[Outcome]) -> None:
    rows = []
    for outcome in outcomes:
        summary, minutes = outcome.scores.summary(), outcome.training_minutes
        mean, sd = summary["mean"], summary["sd"]
        rows.append(
            [
                outcome.name,
                *(
                    cell(mean, name) + ("" if sd[name] is None else f" ± {cell(sd, name)}")
                    for name in _WITH_SD
                ),
                *(cell(mean, name) for name in _MEAN_ONLY),
                f"{outcome.parameters:,}",
                "-" if minutes is None else f"{minutes:.1f}",
                f"{outcome.seconds_a_case:.1f}",
            ]
        )
    metrics = (COLUMNS[name][0] for name in (*_WITH_SD, *_MEAN_ONLY))
    caption = f"Liver given; mean ± SD over {len(outcomes[0].scores.rows)} held-out cases"
    print_table(["Method", *metrics, "Weights", "Train min", "s a case"], rows, caption)
