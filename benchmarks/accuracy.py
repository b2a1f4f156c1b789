"""Accuracy of the bundled models, through the public pipeline."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from helpers import AXIS_ORDERS, reoriented
from scipy import ndimage
from tables import heading, row, target, totals

import hepatree
from hepatree.datasets.catalogue import list_cases
from hepatree.datasets.sources import Folders
from hepatree.evaluation.metrics import dice, score
from hepatree.evaluation.table import Evaluation, Row
from hepatree.geometry import Grid, resample, resample_labels
from hepatree.io.cases import LabelledScan, read_case
from hepatree.io.nifti import write_nifti
from hepatree.phantom.fields import axes_mm, coverage, ellipsoid, paint, random_field


def development_cases(data: Path) -> Iterator[tuple[str, LabelledScan]]:
    """Each case's `labelled` is the region that is scored."""
    for entry in list_cases(Folders(kind="folders", path="ircad/*", within=("liver_no_cava",)), data):
        yield entry.name, entry.read()


def host(data: Path, seed: int) -> LabelledScan | None:
    """Odd seeds lie in real livers, and even ones in generated abdomens."""
    return read_case(sorted((data / "lits").iterdir())[seed % 4]) if seed % 2 else None


def vessels(data: Path) -> None:
    heading(
        "Vessels on the development cases",
        *(
            "Case",
            "Dice",
            "clDice",
            "Dice, automatic",
            "clDice, automatic",
            "bfloat16 against float32",
        ),
    )
    rows, given_rows = [], []
    for name, case in development_cases(data):
        given, automatic = hepatree.segment(case.ct, liver=case.liver), hepatree.segment(case.ct)
        other = hepatree.segment(
            case.ct, precision={"float32": "bfloat16"}.get(given.summary.precision, "float32")
        )
        agreement = min(
            dice(automatic.vessels.data, other.vessels.data), dice(automatic.liver.data, other.liver.data)
        )
        first, second = (score(result.vessels, case.vessels, case.labelled) for result in (given, automatic))
        given_rows.append(Row(name, None, first))
        rows.append(100 * np.array([first.dice, first.cldice, second.dice, second.cldice, agreement]))
        row(name, *rows[-1])
    totals(rows)
    mean = np.mean(rows, axis=0)
    others = Evaluation(given_rows, 1.0).summary()["mean"]
    print(
        "\nMeans, liver given: " + ", ".join(f"{name} {value:.3f}" for name, value in others.items()) + "\n"
    )
    target("Dice >= 70.5", mean[0] >= 70.5)
    target("clDice >= 77", mean[1] >= 77)
    target("automatic within 1.5 points", (mean[:2] - mean[2:4]).max() <= 1.5)
    target("precisions agree at Dice >= 98", np.min(rows, axis=0)[4] >= 98)


def liver(data: Path) -> None:
    heading("Liver and Couinaud segments", "Case", "Liver Dice", "Couinaud Dice")
    rows = []
    for folder in sorted(data.glob("coarse/ircad-*")):
        case = read_case(folder)
        result = hepatree.segment(case.ct)
        segments = np.mean([dice(result.segments.data == i, case.segments.data == i) for i in range(1, 9)])
        rows.append(100 * np.array([dice(result.liver.data, case.liver.data), segments]))
        row(folder.name.removeprefix("ircad-"), *rows[-1])
    totals(rows)
    print()
    target("liver mean >= 95.5", np.mean(rows, axis=0)[0] >= 95.5)
    target("no liver under 92", np.min(rows, axis=0)[0] >= 92)
    target("Couinaud mean >= 73", np.mean(rows, axis=0)[1] >= 73)


def _fatty(case: LabelledScan) -> LabelledScan:
    shift = 10 - np.median(case.ct.data[case.liver.data > 0])
    share = ndimage.gaussian_filter(case.liver.data.astype(np.float32), 0.5)
    return replace(case, ct=case.ct.with_data(case.ct.data + shift * share))


def _large_tumour(case: LabelledScan) -> LabelledScan:
    grid, hu = case.ct.grid, case.ct.data.astype(np.float32)
    centre = grid.index_to_world(np.argwhere(case.segments.data >= 7).mean(axis=0))
    share = coverage(ellipsoid(axes_mm(grid), centre, 60), 4) * case.liver.data
    paint(hu, share, 50 + 12 * random_field(grid, 10, np.random.default_rng(0)))
    return replace(case, ct=case.ct.with_data(hu))


def _thick_slices(case: LabelledScan) -> LabelledScan:
    return replace(case, ct=resample(case.ct, Grid.upright(*case.ct.grid.bounds_mm, (2.5, 2.5, 7.5))))


def stress(data: Path) -> None:
    changes = {
        "Liver at 10 HU": _fatty,
        "12 cm tumour at 50 HU": _large_tumour,
        "7.5 mm slices": _thick_slices,
    }
    heading("Liver Dice on the same scans, altered", "Change", "Mean", "Least")
    cases = [read_case(folder) for folder in sorted(data.glob("coarse/ircad-*"))]
    for name, change in changes.items():
        found = [resample_labels(hepatree.segment(change(case).ct).liver, case.ct.grid) for case in cases]
        scores = [100 * dice(mask.data, case.liver.data) for mask, case in zip(found, cases, strict=True)]
        row(name, np.mean(scores), min(scores))


def formats(data: Path) -> None:
    heading(
        "CRLM-CT-1004 in other forms, against its zip", "Form", "Least Dice of liver, vessels and each vein"
    )
    archive = data / "dicom" / "CRLM-CT-1004.zip"
    first = hepatree.segment(archive)

    def agreement(path: Path) -> float:
        other = hepatree.segment(path)
        liver, veins = (mask.reorder_like(first.liver.grid).data for mask in (other.liver, other.veins))
        pairs = [(liver, first.liver.data), (veins > 0, first.vessels.data)]
        return min(dice(*pair) for pair in [*pairs, *((veins == n, first.veins.data == n) for n in (1, 2))])

    with tempfile.TemporaryDirectory() as scratch:
        shutil.unpack_archive(archive, scratch)
        row("DICOM folder", f"{agreement(Path(scratch)):.4f}")
        scores = []
        for order in AXIS_ORDERS:
            write_nifti(reoriented(first.scan.ct, *order), path := Path(scratch, "ct.nii"))
            scores.append(agreement(path))
        row("NIfTI, the worst of 48 axis orders", f"{min(scores):.4f}")
