"""The bundled tumour model on the development cases, inside the automatic liver."""

import time
from pathlib import Path

import numpy as np
from accuracy import development_cases
from scipy import ndimage
from tables import heading, row, target

import hepatree
from hepatree.evaluation.metrics import dice
from hepatree.geometry import Volume
from hepatree.inference.device import choose_device, choose_precision
from hepatree.inference.predictor import Predictor
from hepatree.inference.tumours import find_tumours
from hepatree.models.file import open_model

LEAST_LESION_ML = 0.52
"""A ball of 10 mm, the least lesion that RECIST measures."""
FOUND_SHARE = 0.1
"""A lesion counts as found once this share of it is."""


def shares_covered(mask: Volume, other: Volume) -> np.ndarray:
    """For each lesion of `mask`, the share of it that lies in `other`."""
    inside = mask.data.T != 0
    labels = ndimage.label(inside, np.ones((3, 3, 3)))[0][inside]
    sizes, covered = np.bincount(labels), np.bincount(labels, other.data.T[inside] != 0)
    counts = sizes * mask.grid.voxel_mm3 >= 1000 * LEAST_LESION_ML
    return covered[counts] / sizes[counts]


def score(found: Volume, truth: Volume) -> tuple[float, int, int, int]:
    """Dice, which is NaN without a tumour; the reference's lesions; those found; and the false ones."""
    shares = shares_covered(truth, found)
    overlap = 100 * dice(found.data, truth.data) if truth.data.any() else np.nan
    false = shares_covered(found, truth) == 0
    return overlap, len(shares), int((shares >= FOUND_SHARE).sum()), int(false.sum())


def tumours(data: Path) -> None:
    heading(
        "Tumours on the development cases, fully automatic",
        *("Case", "Dice", "Lesions", "Found", "False", "Reference, ml", "Predicted, ml", "CPU, ms"),
    )
    file, device = open_model("tumours"), choose_device("cpu")
    predictor = Predictor(file.load(), file.info.spec, device, choose_precision(device))
    rows = []
    for name, case in development_cases(data):
        liver, truth = hepatree.segment(case.ct).liver.trim(), case.label_map("tumours")
        started = time.process_time()
        found = find_tumours(predictor, case.ct, liver).mask
        milliseconds = round(1000 * (time.process_time() - started))
        rows.append(score(found.uncrop(truth.grid), truth))
        overlap, *counts = rows[-1]
        row(name, "" if np.isnan(overlap) else overlap, *counts, truth.ml, found.ml, milliseconds)
    means, (_, lesions, hits, _) = np.nanmean(rows, axis=0), np.sum(rows, axis=0)
    row("**Mean**", *means, "", "", "")
    row("SD", *np.nanstd(rows, axis=0, ddof=1), "", "", "")
    print(f"\nFound {hits:.0f} of {lesions:.0f} lesions, {hits / lesions:.0%}.\n")
    target("Dice >= 65", means[0] >= 65)
    target("lesions found >= 85%", hits / lesions >= 0.85)
    target("at most 1 false lesion a scan", means[3] <= 1)
