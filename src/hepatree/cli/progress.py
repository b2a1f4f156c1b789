"""What the commands that run for long share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from hepatree.errors import HepatreeError


def require_training_extra() -> None:
    if not all(map(find_spec, ("accelerate", "joblib", "tensorboard"))):
        raise HepatreeError(
            "Training needs the 'train' extra. In hepatree's checkout: pip install '.[train]'"
        )


@contextmanager
def progress_bars(shown: bool) -> Iterator[Callable[[str, float, str], None]]:
    """Yields a function that hears a stage, the share of it that is done, and a note."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    stage_column, note_column = (
        TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[note]}")
    )
    columns = stage_column, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), note_column
    with Progress(*columns, refresh_per_second=2, disable=not shown) as bar:
        tasks = {}

        def report(stage: str, share: float, note: str) -> None:
            if stage not in tasks:
                tasks[stage] = bar.add_task(stage, total=1, note="")
            bar.update(tasks[stage], completed=share, note=note)

        yield report
