from typing import Annotated, Any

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

    from hepatree.models.file import model_names, open_model

    files = [open_model(each) for each in ([name] if name else model_names())]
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
            "Network": _listed(spec.architecture.model_dump()),
            "Input": _listed(spec.preprocessing.model_dump(exclude_defaults=True)),
            "Channels": f"{', '.join(spec.inputs)} in; {', '.join(spec.outputs)} out",
            "Data": card.training_data,
            "Training": "; then ".join(
                f"{len(run.cases)} cases, {run.steps} steps, {run.minutes:g} min on {run.hardware}"
                for run in file.info.stages()
            ),
            "Limits": card.limits,
            "Licence": card.licence,
            "File": f"{file.path.stat().st_size / 1e6:.1f} MB, SHA-256 {file.sha256[:16]}"
            if file.path
            else None,
        }
        table = Table(title=card.name, title_justify="left", title_style="bold", box=None, show_header=False)
        for heading, text in rows.items():
            if text or file.path:  # A filter has neither file nor training.
                table.add_row(heading, " ".join((text or "not stated").split()))
        console.print(table, "")


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(
        f"{key} ({_listed(value)})" if isinstance(value, dict) else f"{key} {value}"
        for key, value in settings.items()
    )
