"""The tumours of the development cases, fully automatic."""

from pathlib import Path

import numpy as np
from accuracy import automatic, development_cases
from tables import heading, row, target

from hepatree.evaluation.lesions import score_lesions
from hepatree.evaluation.metrics import dice


def tumours(data: Path) -> None:
    heading(
        "Tumours on the development cases, fully automatic",
        *("Case", "Dice", "Lesions", "Found", "False", "Reference, ml", "Predicted, ml"),
    )
    overlaps, counts = [], []
    for name, case in development_cases(data):
        found, truth = automatic(case.folder).tumours, case.label_map("tumours")
        overlaps += [100 * dice(found.data, truth.data)] if truth.ml else []
        counts.append(list(vars(score_lesions(found, truth)).values()))
        row(name, overlaps[-1] if truth.ml else "", *counts[-1], truth.ml, found.ml)
    lesions, hits, false = np.sum(counts, axis=0)
    row("**Mean, or sum**", np.mean(overlaps), lesions, hits, false, "", "")
    row("SD", np.std(overlaps, ddof=1), *[""] * 5)
    print()
    target("Dice >= 65", np.mean(overlaps) >= 65)
    target(f"lesions found ({hits / lesions:.0%}) >= 85%", hits / lesions >= 0.85)
    target(f"false lesions a scan ({false / len(counts):.2f}) <= 1", false <= len(counts))
