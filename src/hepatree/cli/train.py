from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from hepatree.cli.options import Device, DeviceOption
from hepatree.errors import HepatreeError


def train(
    recipe: Annotated[Path, typer.Argument(help="A TOML recipe.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The run's folder. Default: runs/ and the recipe's name."),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(help="Where the recipe's paths start. Default: the recipe's folder.")
    ] = None,
    device: DeviceOption = Device.auto,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Discard the folder's run and start again.")
    ] = False,
) -> None:
    """Train a model from a recipe. The same command resumes a run that was stopped."""
    from rich.progress import Progress, TextColumn

    from hepatree.training.recipe import read_recipe

    settings = read_recipe(recipe)
    if not all(map(find_spec, ("accelerate", "tensorboard"))):
        raise HepatreeError(
            "Training needs the 'train' extra. In hepatree's checkout: pip install '.[train]'"
        )
    from hepatree.training import trainer

    with Progress(
        *Progress.get_default_columns(), TextColumn("{task.fields[note]}"), refresh_per_second=2
    ) as bar:
        tasks = {}

        def report(stage: str, share: float, note: str) -> None:
            if stage not in tasks:
                tasks[stage] = bar.add_task(stage, total=1, note="")
            bar.update(tasks[stage], completed=share, note=note)

        folder = output or Path("runs") / recipe.stem
        model = trainer.train(
            settings, folder, data or recipe.parent, device=device, overwrite=overwrite, report=report
        )
    typer.echo(f"The model is {model}.")
