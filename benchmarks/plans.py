"""Plans on the development cases: their remnant, how steady they are, and how quick."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from accuracy import automatic, development_cases
from tables import heading, row, target

import hepatree
from hepatree.anatomy.operations import OPERATIONS
from hepatree.geometry import Volume
from hepatree.pipeline.analysis import Analysis

_PLANES = ("removed_ml", "remnant_ml")
_TREES = ("remnant_by_territory_ml", "without_inflow_ml", "without_drainage_ml", "intact_ml")


def right_hepatectomy(data: Path) -> None:
    heading(
        "A right hepatectomy, fully automatic. Remnants are percent of the liver, and losses of the remnant",
        *("Case", "Reference", "By planes", "By territories", "Without inflow", "Without drainage"),
    )
    errors, losses, seconds = [], [], []
    for name, case in development_cases(data):
        analysis = automatic(case.folder).analyze()
        left, sound = analysis.resect("5-8"), case.segments.data[case.label_map("tumours").data == 0]
        reference = 100 * np.isin(sound, (1, 2, 3, 4)).sum() / np.count_nonzero(sound)
        lost = [
            None if ml is None else 100 * ml / left.remnant_ml
            for ml in (left.without_inflow_ml, left.without_drainage_ml)
        ]
        by_territory = analysis.anatomy.percent(left.remnant_by_territory_ml)
        row(
            name,
            reference,
            left.remnant_percent,
            *("" if each is None else each for each in (by_territory, *lost)),
        )
        errors.append(abs(left.remnant_percent - reference))
        losses += [] if lost[0] is None else lost[:1]
        seconds.append(_seconds(analysis))
    naming, planning = np.median(seconds, axis=0)
    print()
    target(f"mean error of the remnant ({np.mean(errors):.1f}) <= 3.5 points", np.mean(errors) <= 3.5)
    target(f"median without inflow ({np.median(losses):.1f}%) < 3%", np.median(losses) < 3)
    target(f"names ({naming:.3f} s) <= 0.2 s", naming <= 0.2)
    target(f"one more plan ({planning:.3f} s) <= 0.1 s", planning <= 0.1)


def _seconds(analysis: Analysis) -> tuple[float, float]:
    fresh = replace(analysis.anatomy)
    assert fresh.served_by
    started = time.perf_counter()
    assert fresh.naming.is_attempted
    named = time.perf_counter()
    analysis.resect("left hepatectomy")
    return named - started, time.perf_counter() - named


def _volumes(analysis: Analysis) -> np.ndarray:
    plans = [analysis.resect(name) for name in OPERATIONS]
    return np.array([[getattr(left, key) for key in (*_PLANES, *_TREES)] for left in plans], float)


def _disturbed(ct: Volume) -> list[Volume]:
    noise = np.random.default_rng(0).normal(0, 5, ct.grid.shape).astype(np.float32)
    return [ct.with_data(ct.data + noise), ct.crop(np.s_[3:, 2:, 1:])]


def steadiness(data: Path) -> None:
    heading(
        "The largest change in ml over all operations, after 5 HU of noise or a shift by a few voxels",
        *("Case", "Remnant or removed", "By territories", "Without inflow", "Without drainage", "Intact"),
    )
    changes = []
    for name, case in development_cases(data):
        first = _volumes(automatic(case.folder).analyze())
        others = np.array([_volumes(hepatree.segment(ct).analyze()) for ct in _disturbed(case.ct)])
        changes.append(np.abs(others - first))
        largest = np.fmax.reduce(changes[-1], axis=(0, 1))
        row(name, *("" if np.isnan(ml) else round(ml) for ml in (largest[:2].max(), *largest[2:])))
    known = np.array(changes)[~np.isnan(changes)]
    print(f"\nOf {len(known)} volumes, {np.mean(known < 30):.1%} move by under 30 ml.\n")
    target("every volume moves by under 30 ml", known.max() < 30)
