"""The `hepatree` command. Each subcommand imports what it needs when it runs, so that help is instant."""

import gc
import os
import sys
import warnings
from io import TextIOWrapper
from pkgutil import resolve_name
from typing import Annotated

import typer

import hepatree
from hepatree.cli.options import with_flags
from hepatree.errors import HepatreeError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_COMMANDS = (
    "segment",
    "analyze",
    "view",
    "batch",
    "listen",
    "inspect",
    "evaluate",
    "models",
    "phantom",
    "phantom:demo",
)
for command in (*_COMMANDS, "train", "compare", "attention"):
    module, _, function = command.partition(":")
    app.command()(resolve_name(f"{__name__}.{module}:{function or module}"))


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"hepatree {hepatree.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """The liver, its Couinaud segments and its vessels from a contrast CT."""


def main() -> None:
    # These settings belong to the whole process, so the command makes them and the library never does.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Large tensors get large pages.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads would spin beside PyTorch's.
    sys.setswitchinterval(0.0005)  # NumPy's short calls would each wait 5 ms for a thread in plain Python.
    gc.set_threshold(200_000)  # Imports make many objects and no garbage.
    # Anonymisers often leave UIDs and text that break the standard, in fields that do not matter here.
    warnings.filterwarnings("ignore", "Invalid value for VR|The value length", module="pydicom")
    warnings.formatwarning = lambda message, *where, **line: f"Warning: {message}\n"
    if isinstance(sys.stdout, TextIOWrapper):  # A name may hold letters that the console lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (HepatreeError, OSError, MemoryError) as error:
        typer.echo(f"Error: {with_flags(str(error)) or 'Out of memory.'}", err=True)
        sys.exit(1)
    finally:
        if "triton" not in sys.modules:  # It would print a list of all that was not collected.
            gc.freeze()  # Spares a last sweep over every object on the way out.
