"""What a comparison leaves beside its runs."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from hepatree.comparison.figure import draw_cases
from hepatree.comparison.plan import Plan
from hepatree.comparison.run import Outcome
from hepatree.comparison.tables import Table, make_tables
from hepatree.io.atomic import staged
from hepatree.training.examples import held_out_cases

TABLES, FIGURE = "comparison.md", "comparison.png"


def write_results(plan: Plan, outcomes: Sequence[Outcome], folder: Path, data_root: Path) -> list[Table]:
    tables, entries = make_tables(plan, outcomes), list(chain(*held_out_cases(plan.base, data_root)))
    with staged(folder, [TABLES, FIGURE], overwrite=True) as stage:
        (stage / TABLES).write_bytes("\n".join(table.markdown() for table in tables).encode())
        draw_cases(outcomes, entries, folder).save(stage / FIGURE)
    return tables
