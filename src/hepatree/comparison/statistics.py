"""Scores of methods over the same cases, and how far apart two methods can be told to be."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from hepatree.evaluation.table import Evaluation


class Difference(NamedTuple):
    mean: float
    interval: tuple[float, float] | None
    """Of 95% confidence. One case gives none."""


def by_seed_and_case(runs: Sequence[Evaluation], metric: str) -> np.ndarray:
    """NaN where the metric is undefined."""
    return np.array([[row.values()[metric] for row in run.rows] for run in runs], float)


def paired_difference(one: np.ndarray, other: np.ndarray) -> Difference | None:
    """Between two tables of seeds by cases, over the cases in which both are defined.

    A seed shifts all of its cases alike, which pairing the cases does not show. So the variance between
    seeds is added to that between cases, with Satterthwaite's degrees of freedom.
    """
    defined = np.isfinite(one).all(axis=0) & np.isfinite(other).all(axis=0)
    if not defined.any():
        return None
    one, other = one[:, defined], other[:, defined]
    differences = one.mean(axis=0) - other.mean(axis=0)
    mean = float(differences.mean())
    if len(differences) < 2:
        return Difference(mean, None)
    samples = [each for each in (differences, one.mean(axis=1), other.mean(axis=1)) if len(each) > 1]
    variances = np.array([each.var(ddof=1) / len(each) for each in samples])
    if not (variance := variances.sum()):
        return Difference(mean, (mean, mean))
    freedom = variance**2 / np.sum(variances**2 / [len(each) - 1 for each in samples])
    reach = float(stats.t.ppf(0.975, freedom) * variance**0.5)
    return Difference(mean, (mean - reach, mean + reach))
