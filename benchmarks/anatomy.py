"""The vein split on real scans and phantoms, and the graph against phantoms' true trees."""

import tempfile
from pathlib import Path

import numpy as np
import trees
from accuracy import automatic, development_cases, host
from speed import IRCAD_01, measure
from tables import heading, row, target

import hepatree
from hepatree.geometry import Grid, Volume, resample_labels
from hepatree.io.cases import find_volume
from hepatree.io.masks import read_mask
from hepatree.io.nifti import write_nifti
from hepatree.phantom.generate import Look, make_phantom
from hepatree.structures import HEPATIC, PORTAL, TREES

_SEEDS = (*range(20, 26), *range(60, 72))


def _right(veins: Volume, on: np.ndarray, label: int) -> float:
    return 100 * float(np.mean(np.isin(veins.data[on & (veins.data != 0)], TREES[label])))


def veins(data: Path) -> None:
    heading(
        "Veins on the development cases, automatic liver",
        *(
            "Case",
            "Length attached",
            "Without joins",
            "Portal share",
            "Undetermined",
            "Portal right",
            "Hepatic right",
        ),
    )
    rows, right = [], []
    for name, case in development_cases(data):
        result = automatic(case.folder)
        tree, ml = result.analyze().anatomy.tree, result.summary.veins_ml
        unjoined = tree.attached & ~tree.with_twigs(tree.joined)
        attached = [np.average(each, weights=tree.lengths_mm) for each in (tree.attached, unjoined)]
        rows.append(
            100 * np.array([*attached, *(ml[vein] / sum(ml.values()) for vein in ("portal", "undetermined"))])
        )
        cells = []
        for reference, label in (("portal", PORTAL), ("hepatic_and_cava", HEPATIC)):
            if path := find_volume(data / "ircad" / name, reference):
                right.append(_right(result.veins, (read_mask(path).data & case.labelled.data) != 0, label))
            cells.append(right[-1] if path else "")
        row(name, *rows[-1], *cells)
    row("**Median**", *np.median(rows, axis=0), "", "")

    heading("Veins in fresh phantoms", "Seed", "Slices, mm", "Portal right", "Hepatic right")
    simulated = []
    for seed in _SEEDS:
        phantom = make_phantom(seed, host(data, seed), crop=True)
        found = hepatree.segment(phantom.case.ct, liver=phantom.case.liver).veins
        truth = phantom.vein_labels.data * phantom.case.liver.data
        simulated.append([_right(found, np.isin(truth, TREES[label]), label) for label in (PORTAL, HEPATIC)])
        row(seed, f"{phantom.look.slice_mm:g}", *simulated[-1])
    row("**Mean**", "", *np.mean(simulated, axis=0))
    print()
    target("each real reference >= 90% right", min(right) >= 90)
    target("phantoms >= 95% right, each vein's mean", np.mean(simulated, axis=0).min() >= 95)
    target("median attached >= 97%", np.median(rows, axis=0)[0] >= 97)


def graph(data: Path) -> None:
    heading(
        "The graph from phantoms' true masks, without the scan",
        *("Voxels, mm", "Length error, mean", "Worst", "Diameter error, mean, mm", "Within 0.5 mm"),
        *("Forks found", "Worst territory"),
    )
    met = []
    for pixel_mm, slice_mm in ((1, 1), (0.7, 2.5)):
        errors = []
        for seed in _SEEDS:
            phantom = make_phantom(seed, host(data, seed), Look(pixel_mm, slice_mm, 70, 10, 2), crop=True)
            errors.append(
                trees.measure(phantom, hepatree.analyze(liver=phantom.case.liver, veins=phantom.vein_labels))
            )
        lengths = 100 * np.array([each.length for each in errors])
        diameters, forks, territories = (
            np.abs(np.concatenate([each[i] for each in errors])) for i in (1, 2, 3)
        )
        row(
            f"{pixel_mm} x {pixel_mm} x {slice_mm}",
            *(
                lengths.mean(),
                max(lengths, key=abs),
                f"{diameters.mean():.2f}",
                100 * np.mean(diameters <= 0.5),
            ),
            *(f"{forks.sum()} of {len(forks)}", 100 * territories.max()),
        )
        met.append(
            [
                abs(lengths).max() <= 5,
                diameters.mean() <= 0.5,
                forks.mean() >= 0.95,
                territories.max() <= 0.05,
            ]
        )
    print()
    names = (
        "every length within 5%",
        "mean diameter error <= 0.5 mm",
        "forks >= 95%",
        "every territory within 5%",
    )
    for name, both in zip(names, np.all(met, axis=0), strict=True):
        target(name, both)


def analysis_speed(data: Path) -> None:
    heading("Anatomy: whole commands, median of three", "Command", "Seconds", "Peak GB")
    result = hepatree.segment(data / IRCAD_01, device="cpu")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        result.save(folder / "plain")
        (folder / "fine").mkdir()
        grid = result.liver.trim(10).grid
        fine = Grid.upright(*grid.bounds_mm, grid.spacing_mm / 10 ** (1 / 3))
        for name in ("liver", "segments", "veins"):
            write_nifti(resample_labels(getattr(result, name), fine), folder / "fine" / f"{name}.nii.gz")
        plan = (
            "-o",
            folder / "plan",
            "--overwrite",
            "--resect",
            "right hepatectomy",
            "--export",
            "tree,mesh",
        )
        seconds, _ = measure(
            "`analyze --resect --export tree,mesh`, IRCAD 01", "analyze", folder / "plain", *plan
        )
        larger, _ = measure(
            "The same with ten times the voxels in the liver", "analyze", folder / "fine", *plan, runs=1
        )
    split = result.summary.seconds["veins"]
    row("The vein stage within `segment`", f"{split:.2f}", "")
    print()
    target("vein split <= 1.5 s", split <= 1.5)
    target(
        "analysis <= 5 s, and <= 10 times that for ten times the voxels",
        seconds <= 5 and larger <= 10 * seconds,
    )
