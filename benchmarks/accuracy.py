"""Accuracy of the bundled models, through the public pipeline."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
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
from hepatree.inference.device import choose_device, has_native_bfloat16
from hepatree.io.cases import LabelledScan, read_case
from hepatree.io.nifti import write_nifti
from hepatree.phantom.fields import axes_mm, coverage, ellipsoid, paint, random_field
from hepatree.pipeline.segmentation import Segmentation


def development_cases(data: Path) -> Iterator[tuple[str, LabelledScan]]:
    """Each case's `labelled` is the region that is scored."""
    for entry in list_cases(Folders(kind="folders", path="ircad/*", within=("liver_no_cava",)), data):
        yield entry.name, entry.read()


@cache
def automatic(folder: Path) -> Segmentation:
    """Several parts score the same result."""
    return hepatree.segment(folder / "ct.nii.gz")


def host(data: Path, seed: int) -> LabelledScan | None:
    """Odd seeds lie in real livers, and even ones in generated abdomens."""
    return read_case(sorted((data / "lits").iterdir())[seed % 4]) if seed % 2 else None


def vessels(data: Path) -> None:
    heading("Vessels on the development cases, fully automatic", "Case", "Dice", "clDice")
    rows = []
    for name, case in development_cases(data):
        rows.append(Row(name, None, score(automatic(case.folder).vessels, case.vessels, case.labelled)))
        row(name, 100 * rows[-1].scores.dice, 100 * rows[-1].scores.cldice)
    totals([[100 * each.scores.dice, 100 * each.scores.cldice] for each in rows])
    means = Evaluation(rows, 1.0).summary()["mean"]
    print("\nMeans: " + ", ".join(f"{name} {value:.3f}" for name, value in means.items()) + "\n")
    target("Dice >= 71", means["dice"] >= 0.71)
    target("clDice >= 77", means["cldice"] >= 0.77)


def precisions(data: Path) -> None:
    if not has_native_bfloat16(choose_device()):
        print("\nThis machine has no bfloat16, so it is not compared with float32.")
        return
    heading("bfloat16 against float32", "Case", "Least Dice of the liver and the vessels")
    for name, case in development_cases(data):
        results = automatic(case.folder), hepatree.segment(case.ct, precision="bfloat16")
        row(name, 100 * min(dice(*(getattr(r, mask).data for r in results)) for mask in ("liver", "vessels")))


def liver(data: Path) -> None:
    rows = {}
    for group in ("ircad", "btcv"):
        heading(f"The liver, {group}", "Case", "Liver Dice", "Volume error", "Couinaud Dice", "In doubt")
        rows[group] = []
        for folder in sorted(data.glob(f"coarse/{group}-*")):
            case, result = read_case(folder), automatic(folder)
            scores = [dice(result.liver.data, case.liver.data), result.liver.ml / case.liver.ml - 1]
            if case.segments:
                scores.append(
                    np.mean([dice(result.segments.data == i, case.segments.data == i) for i in range(1, 9)])
                )
            rows[group].append(100 * np.array(scores))
            doubt = [
                each.message.partition(" (")[0]
                for each in result.summary.findings
                if each.code == "liver_uncertain"
            ]
            row(folder.name.partition("-")[2], *rows[group][-1], *[""] * (3 - len(scores)), "".join(doubt))
        totals(rows[group])
    (own, _, segments), (other, bias) = (np.mean(rows[group], axis=0) for group in rows)
    print()
    target("IRCAD: liver >= 96", own >= 96)
    target("IRCAD: Couinaud >= 79", segments >= 79)
    target("BTCV: liver >= 95.5", other >= 95.5)
    target("BTCV: no liver under 93", np.min(rows["btcv"], axis=0)[0] >= 93)
    target("BTCV: volume within 2%", abs(bias) <= 2)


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
