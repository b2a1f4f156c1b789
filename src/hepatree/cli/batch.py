from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hepatree.cli.options import (
    DeviceOption,
    Divide,
    ExportOption,
    Keep,
    LiverModel,
    Margin,
    PrecisionOption,
    Resect,
    Results,
    SegmentModel,
    StoredPlan,
    TumourModel,
    VeinModel,
    VesselModel,
    Wedge,
    with_flags,
)
from hepatree.cli.progress import progress_bars

if TYPE_CHECKING:
    from hepatree.cohort.case import Outcome


def batch(
    cases: Annotated[Path, typer.Argument(help="A folder of scans, or a CSV list with a column 'scan'.")],
    output: Results,
    model: VesselModel = "vessels",
    liver_model: LiverModel = "liver",
    vein_model: VeinModel = "veins",
    tumour_model: TumourModel = "tumours",
    segment_model: SegmentModel = "segments",
    resect: Resect = None,
    keep: Keep = None,
    divide: Divide = None,
    wedge: Wedge = None,
    margin: Margin = None,
    plan: StoredPlan = None,
    export: ExportOption = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Cases in hand at once. Default: 2, or 4 on a GPU.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler to run on.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Do every case again, edited or not.")
    ] = False,
) -> None:
    """Segment a cohort into one folder a case and one table. The same command resumes it."""
    from hepatree.cohort import run
    from hepatree.cohort.cases import TABLE
    from hepatree.results.plans import make_plan

    stated = make_plan(
        plan, segments=resect or (), keep=keep or (), divide=divide or (), wedge=wedge or (), margin_mm=margin
    )
    with progress_bars(shown=True) as show:

        def report(outcome: Outcome, done: int, count: int) -> None:
            show("Cases", done / count, f"{done} of {count}")

        outcomes = run.batch(
            cases,
            output,
            model=model,
            liver_model=liver_model,
            vein_model=vein_model,
            tumour_model=tumour_model,
            segment_model=segment_model,
            device=device,
            precision=precision,
            plan=stated,
            export=export or (),
            overwrite=overwrite,
            jobs=jobs,
            scheduler=scheduler,
            report=report,
        )
    for outcome in outcomes:
        if outcome.error:
            typer.echo(f"Error: {outcome.case}: {with_flags(outcome.error)}", err=True)
    counts = Counter(outcome.status for outcome in outcomes)
    warned = sum(bool(outcome.findings) for outcome in outcomes)
    tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    typer.echo(f"{tally}; {warned} with findings. The table is {output / TABLE}.")
    if counts["failed"]:
        raise typer.Exit(1)
