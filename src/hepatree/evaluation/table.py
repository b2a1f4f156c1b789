"""Scores of many cases, summed up and written out."""

import json
import statistics
from dataclasses import asdict, dataclass, fields
from typing import NamedTuple

from hepatree.evaluation.lesions import LesionScores
from hepatree.evaluation.metrics import Scores
from hepatree.io.tables import to_csv

METRICS, LESION_METRICS = (tuple(field.name for field in fields(each)) for each in (Scores, LesionScores))

Values = dict[str, float | None]


class Row(NamedTuple):
    case: str
    label: int | None
    """None where the masks were scored as one structure."""
    scores: Scores
    lesions: LesionScores | None = None

    def values(self) -> Values:
        return asdict(self.scores) | (asdict(self.lesions) if self.lesions else {})


@dataclass(frozen=True)
class Evaluation:
    rows: list[Row]
    tolerance_mm: float

    @property
    def labels(self) -> list[int | None]:
        return sorted({row.label for row in self.rows}, key=lambda label: label or 0)

    @property
    def metrics(self) -> tuple[str, ...]:
        return (*METRICS, *(LESION_METRICS if any(row.lesions for row in self.rows) else ()))

    def summary(self, label: int | None = None) -> dict[str, Values]:
        """The mean, sample SD and count of each metric over the cases in which it is defined.

        The mean Con is total over total, as the GATSegDiff paper reports it.
        """
        cases = [row.values() for row in self.rows if row.label == label]
        columns = {
            name: [value for case in cases if (value := case[name]) is not None] for name in self.metrics
        }
        mean: Values = {
            name: statistics.fmean(values) if values else None for name, values in columns.items()
        }
        found, true = sum(columns["predicted_components"]), sum(columns["reference_components"])
        mean["con"] = found / true if columns["con"] else None
        return {
            "mean": mean,
            "sd": {
                name: statistics.stdev(values) if values[1:] else None for name, values in columns.items()
            },
            "n": {name: len(values) for name, values in columns.items()},
        }

    def lines(self) -> list[tuple[str, int | None, Values]]:
        """Each case, then the mean and SD of each label."""
        totals = [
            (name, label, self.summary(label)[name]) for label in self.labels for name in ("mean", "sd")
        ]
        return [(row.case, row.label, row.values()) for row in self.rows] + totals

    def to_csv(self) -> str:
        rows = (
            [name, label, *(values[metric] for metric in self.metrics)]
            for name, label, values in self.lines()
        )
        return to_csv([["case", "label", *self.metrics], *rows])

    def to_json(self) -> str:
        content = {
            "schema_version": 1,
            "tolerance_mm": self.tolerance_mm,
            "cases": [{"case": row.case, "label": row.label, **row.values()} for row in self.rows],
            "summary": [{"label": label, **self.summary(label)} for label in self.labels],
        }
        return json.dumps(content, indent=2) + "\n"
