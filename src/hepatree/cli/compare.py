from pathlib import Path
from typing import Annotated

import typer

from hepatree.cli.options import DataOption, DeviceOption, Restart, RunFolder
from hepatree.cli.progress import progress_bars, require_training_extra
from hepatree.cli.tables import print_table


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
    from hepatree.comparison.results import write_results
    from hepatree.training.trainer import process_group

    folder, root = output or Path("runs") / file.stem, data or file.parent
    with process_group(device) as is_first, progress_bars(is_first) as report:
        models = run.train_all(plan, folder, root, device=device, overwrite=overwrite, report=report)
    if is_first:
        with progress_bars(True) as report:
            outcomes = run.score_all(plan, models, folder, root, device=device, report=report)
        for table in write_results(plan, outcomes, folder, root):
            print_table(table.headings, table.rows, table.caption)
        typer.echo(
            f"{folder} holds the tables, a figure, and each method's models, masks and scores by case."
        )
