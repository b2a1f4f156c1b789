from pathlib import Path
from typing import Annotated

import typer

from hepatree.cli.options import DataOption, DeviceOption, Restart, RunFolder
from hepatree.cli.progress import progress_bars, require_training_extra


def train(
    recipe: Annotated[Path, typer.Argument(help="A TOML recipe.")],
    output: RunFolder = None,
    data: DataOption = None,
    fold: Annotated[
        int | None, typer.Option(min=1, help="The fold of the recipe's split to hold out.")
    ] = None,
    device: DeviceOption = "auto",
    overwrite: Restart = False,
) -> None:
    """Train a model from a recipe. The same command resumes a run that was stopped."""
    from hepatree.training.recipe import read_recipe

    settings = read_recipe(recipe)
    folder = Path("runs") / recipe.stem
    if fold is not None:
        settings, folder = settings.on_fold(fold), folder / f"fold-{fold}"
    require_training_extra()
    from hepatree.training import trainer

    with trainer.process_group(device) as is_first, progress_bars(is_first) as report:
        model = trainer.train(
            settings,
            output or folder,
            data or recipe.parent,
            device=device,
            overwrite=overwrite,
            report=report,
        )
    if is_first:
        typer.echo(f"The model is {model}.")
