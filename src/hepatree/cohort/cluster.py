"""Running cases on a Dask cluster whose workers see the same files."""

import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from hepatree.cohort.case import Outcome, Settings, failure, run_case
from hepatree.cohort.cases import Entry
from hepatree.errors import HepatreeError


def on_cluster(cases: list[Entry], output: Path, settings: Settings, scheduler: str) -> Iterator[Outcome]:
    """Dask gives the cases of a worker that dies to another, and fails a case that kills several."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise HepatreeError(
            "`scheduler` needs the 'cluster' extra. In hepatree's checkout: pip install '.[cluster]'"
        ) from error
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HepatreeError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        run, settings = uuid.uuid4(), replace(settings)  # Each worker opens the networks for itself.
        waiting = {client.submit(_on_worker, case, output, settings, run, pure=False): case for case in cases}
        for future in as_completed(list(waiting), loop=client.loop):
            try:
                yield future.result()
            except Exception as error:
                yield failure(waiting[future], error)
            future.release()  # Else the loss of its worker would have it done again.


def _on_worker(case: Entry, output: Path, settings: Settings, run: uuid.UUID) -> Outcome:
    return run_case(case, output, _first_copy(settings, run))


@lru_cache(1)
def _first_copy(settings: Settings, run: uuid.UUID) -> Settings:
    """Each task brings a copy of the settings; the first keeps the networks for the others of its run."""
    return settings
