import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from hepatree.cli.options import SeriesOption


def view(
    source: Annotated[
        Path,
        typer.Argument(metavar="FOLDER", help="A case's results, a cohort's, or a scan to segment first."),
    ],
    ct: Annotated[
        Path | None, typer.Option(help="The case's scan. For a cohort, what batch was given.")
    ] = None,
    series: SeriesOption = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="For a scan's results. Default: its name and -hepatree."),
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="Default: any that is free.", show_default=False)
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Whether to open the link in the browser.")] = True,
) -> None:
    """See a case in the browser, plan an operation, and correct what is wrong."""
    from hepatree.viewer.cases import find_entries

    entries = find_entries(source, ct, series, output)
    if only := entries.get(""):
        only.open()
    from hepatree.viewer.server import Planner, serve

    app = Planner(source, entries).app

    def announce(address: str) -> None:
        typer.echo(f"{address}/{app.token}/")
        place = only.folder if only else "each case's folder"
        typer.echo(
            f"Open that link. Changes are saved in {place} as you make them. Ctrl+C stops the planner."
        )
        if browser:
            threading.Thread(target=webbrowser.open, args=[f"{address}/{app.ticket}"], daemon=True).start()

    with suppress(KeyboardInterrupt):
        serve(app, port, announce, only)
