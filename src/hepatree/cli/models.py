from typing import Annotated

import typer


def models(
    name: Annotated[
        str | None, typer.Argument(help="A bundled model or a model file. Default: all bundled.")
    ] = None,
    json: Annotated[
        bool, typer.Option("--json", help="Print all metadata, recipe included, as JSON.")
    ] = False,
) -> None:
    """Show model cards: what each model does, what it learned from, and its limits."""
    from json import dumps

    from rich.console import Console
    from rich.table import Table

    from hepatree.models.file import bundled_names, open_model

    files = [open_model(each) for each in ([name] if name else bundled_names())]
    if json:
        typer.echo(
            dumps([{"sha256": file.sha256, **file.info.model_dump(mode="json")} for file in files], indent=2)
        )
        return
    console = Console(markup=False, emoji=False, highlight=False)
    for file in files:
        spec, card = file.info.spec, file.info.card
        rows = {
            "Finds": card.description or spec.task,
            "Network": ", ".join(f"{key} {value}" for key, value in spec.architecture),
            "Input": ", ".join(f"{key} {value}" for key, value in spec.preprocessing),
            "Data": card.training_data,
            "Training": "; then ".join(
                f"{len(run.cases)} cases, {run.steps} steps, {run.minutes:g} min on {run.hardware}"
                for run in file.info.training.stages()
            ),
            "Limits": card.limits,
            "Licence": card.licence,
            "File": f"{file.path.stat().st_size / 1e6:.1f} MB, SHA-256 {file.sha256[:16]}",
        }
        table = Table(title=card.name, title_justify="left", title_style="bold", box=None, show_header=False)
        for heading, text in rows.items():
            table.add_row(heading, " ".join((text or "not stated").split()))
        console.print(table, "")
