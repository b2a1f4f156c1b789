"""`batch`: every case of a cohort, and one table of them all."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from hepatree.anatomy.plan import Plan
from hepatree.cohort.case import Outcome, Settings, run_case
from hepatree.cohort.cases import Entry, list_cases
from hepatree.cohort.cluster import on_cluster
from hepatree.cohort.table import check_table, write_table
from hepatree.errors import InputError
from hepatree.export.registry import parse_exports
from hepatree.inference.models import Models
from hepatree.results.plans import make_plan


def batch(
    cases: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    model: str | os.PathLike[str] = "vessels",
    liver_model: str | os.PathLike[str] = "liver",
    vein_model: str | os.PathLike[str] = "veins",
    tumour_model: str | os.PathLike[str] = "tumours",
    segment_model: str | os.PathLike[str] = "segments",
    device: str = "auto",
    precision: str = "auto",
    plan: Plan | str | os.PathLike[str] | None = None,
    export: str | Iterable[str] = (),
    overwrite: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    report: Callable[[Outcome, int, int], None] = lambda outcome, done, count: None,
) -> list[Outcome]:
    """Segment each case into a folder of its own, unless it is there already, and write `summary.csv`.

    Args:
        cases: A folder of scans, or a CSV list.
        output: The folder for the results.
        plan: For every case: a `hepatree.Plan`, or its file. A list's column `resect` adds to it.
        overwrite: Do every case again, even where its files have been edited.
        jobs: How many cases are in hand at once, so that one is read or written while another is segmented.
        scheduler: The address of a Dask scheduler, to run there.
        report: Hears each outcome, how many are known, and of how many.

    The other options are those of `segment`. A case that fails is recorded, and raises nothing.
    """
    folder = Path(output).absolute()
    found = list_cases(Path(cases), folder)
    export = (export,) if isinstance(export, str) else tuple(export)
    parse_exports(export, has_dicom=True)
    named = {"vessels": model, "liver": liver_model, "veins": vein_model}
    named |= {"tumours": tumour_model, "segments": segment_model}
    chosen = tuple((task, str(Path(n).absolute() if Path(n).is_file() else n)) for task, n in named.items())
    if (stated := make_plan(plan)).has_ids or stated.planes:
        raise InputError("Branch ids and planes belong to one liver. Plan a cohort by names.")
    settings = Settings(
        chosen,
        str(device),
        str(precision),
        export,
        overwrite,
        stated.model_copy(update={"tumours_sha256": None}),
    )
    models = settings.models  # A bad model is one error, not one for each case.
    check_table(folder, overwrite)

    outcomes: dict[str, Outcome] = {}
    run = (
        on_cluster(found, folder, settings, scheduler)
        if scheduler
        else _here(found, folder, settings, jobs or _jobs(models))
    )
    for outcome in run:
        outcomes[outcome.case] = outcome
        report(outcome, len(outcomes), len(found))
    ordered = [outcomes[case.name] for case in found]
    write_table(folder, ordered)
    return ordered


def _here(cases: list[Entry], output: Path, settings: Settings, jobs: int) -> Iterator[Outcome]:
    settings.models.load()
    pool = ThreadPoolExecutor(jobs)
    try:
        for future in as_completed([pool.submit(run_case, case, output, settings) for case in cases]):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _jobs(models: Models) -> int:
    return 2 if models["vessels"].device == "cpu" else 4
