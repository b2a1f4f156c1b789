"""A comparison's tables: the scores in the layout of the paper at hand, the differences, and the cost."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from hepatree.comparison.plan import Plan
from hepatree.comparison.run import Outcome
from hepatree.comparison.statistics import by_seed_and_case, paired_difference
from hepatree.evaluation.table import Evaluation


class Layout(NamedTuple):
    headings: dict[str, str]
    """By metric."""
    decimals: int


_PAPERS = {
    "gatsegdiff": Layout(
        {"dice": "DSC %", "cldice": "clDice %", "sensitivity": "Sen %", "specificity": "Spe %", "con": "Con"},
        2,
    ),
    "ibimhav": Layout({"precision": "Precision %", "sensitivity": "Sensitivity %", "dice": "Dice %"}, 1),
}
_OWN = Layout(
    {
        "dice": "Dice %",
        "cldice": "clDice %",
        "sensitivity": "Sensitivity %",
        "precision": "Precision %",
        "con": "Con",
    },
    1,
)
_PAIRED = {"dice": ("Dice", 100, 1), "cldice": ("clDice", 100, 1), "con": ("Con", 1, 2)}


class Table(NamedTuple):
    caption: str
    headings: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [self.headings, ["---", *["--:"] * (len(self.headings) - 1)], *self.rows]
        return f"{self.caption}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def make_tables(plan: Plan, outcomes: Sequence[Outcome]) -> list[Table]:
    methods = defaultdict[str, list[Outcome]](list)
    for outcome in outcomes:
        methods[outcome.method].append(outcome)
    scores = {name: [run.scores for run in runs] for name, runs in methods.items()}
    tables = [_scores(scores, _PAPERS.get(plan.base.model.architecture.method, _OWN))]
    if len(methods) > 1:
        tables.append(_differences(scores, plan.against, over_seeds=False))
        if len(outcomes) > len(methods):
            tables.append(_differences(scores, plan.against, over_seeds=True))
    return [*tables, _costs(methods)]


def _scores(methods: dict[str, list[Evaluation]], layout: Layout) -> Table:
    columns = {
        heading: [
            _con(runs) if metric == "con" else _mean_and_sd(runs, metric, layout.decimals)
            for runs in methods.values()
        ]
        for metric, heading in layout.headings.items()
    }
    columns = {heading: cells for heading, cells in columns.items() if set(cells) != {"-"}}
    seeds, cases = max(map(len, methods.values())), len(next(iter(methods.values()))[0].rows)
    caption = f"Liver given; mean ± SD over {cases} held-out cases" + f", each the mean of {seeds} seeds" * (
        seeds > 1
    )
    return Table(
        caption, ["Method", *columns], [list(row) for row in zip(methods, *columns.values(), strict=True)]
    )


def _mean_and_sd(runs: list[Evaluation], metric: str, decimals: int) -> str:
    values = 100 * by_seed_and_case(runs, metric).mean(axis=0)
    if not len(values := values[np.isfinite(values)]):
        return "-"
    return f"{values.mean():.{decimals}f}" + (
        f" ± {values.std(ddof=1):.{decimals}f}" if len(values) > 1 else ""
    )


def _con(runs: list[Evaluation]) -> str:
    """Total over total, with both totals."""
    if np.isnan(by_seed_and_case(runs, "con")).all():
        return "-"
    found, true = (
        by_seed_and_case(runs, f"{side}_components").sum() / len(runs) for side in ("predicted", "reference")
    )
    return f"{found / true:.2f} ({found:g}/{true:g})"


def _differences(methods: dict[str, list[Evaluation]], against: str, *, over_seeds: bool) -> Table:
    def cell(name: str, metric: str) -> str:
        _, factor, decimals = _PAIRED[metric]
        pair = (factor * by_seed_and_case(methods[each], metric) for each in (name, against))
        found = paired_difference(*(each if over_seeds else each.mean(0, keepdims=True) for each in pair))
        if not found:
            return "-"
        ends = " to ".join(f"{end:+z.{decimals}f}" for end in found.interval or ())
        return f"{found.mean:+z.{decimals}f}" + (f" ({ends})" if ends else "")

    rows = [[name, *(cell(name, metric) for metric in _PAIRED)] for name in methods if name != against]
    headings = ["Method", *(heading for heading, _, _ in _PAIRED.values())]
    scope = "cases and seeds" if over_seeds else "cases"
    return Table(
        f"Differences from {against}, paired by case, with 95% intervals over {scope}", headings, rows
    )


def _costs(methods: dict[str, list[Outcome]]) -> Table:
    def mean(values: list[float | None], form: str) -> str:
        return format(fmean(known), form) if (known := [v for v in values if v is not None]) else "-"

    rows = [
        [
            name,
            mean([run.parameters for run in runs], ",.0f"),
            mean([run.training_minutes for run in runs], ".1f"),
            mean([run.seconds_a_case for run in runs], ".1f"),
        ]
        for name, runs in methods.items()
    ]
    return Table("What a run costs", ["Method", "Weights", "Train min", "s a case"], rows)
