"""The bundled GATSegDiff and IBIMHAV-Net, and the first steps of their paper recipes."""

import tempfile
from pathlib import Path

import numpy as np
from accuracy import development_cases
from speed import IRCAD_01, measure
from tables import heading, row, target, totals

import hepatree
from hepatree.evaluation.metrics import score
from hepatree.io.cases import LabelledScan
from hepatree.models.file import open_model
from hepatree.training.recipe import read_table, to_recipe
from hepatree.training.trainer import train

PAPERS = {"gatsegdiff": 6, "ibimhav": 5}
"""With the seconds that each should take for IRCAD 01, where 07fc61e's default takes 3.2."""
RECIPES = Path(__file__).parents[1] / "recipes"


def _scores(case: LabelledScan, model: str, **sampling: object) -> np.ndarray:
    found = hepatree.segment(case.ct, liver=case.liver, model=model, sampling=sampling).vessels
    scores = score(found, case.vessels, case.labelled)
    return 100 * np.array([scores.dice, scores.cldice])


def bundled(data: Path) -> None:
    heading(
        "Dice and clDice, liver given",
        "Case",
        *(f"{name} {x}" for name in PAPERS for x in ("Dice", "clDice")),
    )
    rows = []
    for name, case in development_cases(data):
        rows.append(np.concatenate([_scores(case, model) for model in PAPERS]))
        row(name, *rows[-1])
    totals(rows)
    heading("`segment` on IRCAD 01's DICOM zip", "Model", "Seconds", "Peak GB")
    with tempfile.TemporaryDirectory() as folder:
        command = ("segment", data / IRCAD_01, "-o", folder, "--overwrite", "--device", "cpu", "--model")
        costs = {name: measure(f"`{name}`", *command, name, runs=1) for name in (*PAPERS, "vesselness")}
    print()
    for name, (dice, cldice) in zip(PAPERS, np.mean(rows, axis=0).reshape(2, 2), strict=True):
        target(f"{name}: Dice >= 69 and clDice >= 76", dice >= 69 and cldice >= 76)
        target(f"{name}: <= {PAPERS[name]} s", costs[name][0] <= PAPERS[name])
        target(f"{name}: <= 4 GB", costs[name][1] <= 4)


def steps(data: Path) -> None:
    """On one case only: 100 steps take minutes."""
    heading(
        "GATSegDiff's default against 100 steps",
        "Case",
        "Dice",
        "clDice",
        "Dice, 100 steps",
        "clDice, 100 steps",
    )
    rows = []
    for name, case in development_cases(data):
        if name == "12":
            rows.append(np.r_[_scores(case, "gatsegdiff"), _scores(case, "gatsegdiff", steps=100)])
            row(name, *rows[-1])
    print()
    mean, sampling = np.mean(rows, axis=0), open_model("gatsegdiff").info.spec.sampling
    target("<= 4 passes a slice", sampling.steps * sampling.samples <= 4)
    target("within a point of 100 steps", np.abs(mean[:2] - mean[2:]).max() <= 1)


def full_size(data: Path) -> None:
    """On the one patient at hand, so without the split. The whole batch would need the authors' 48 GB."""
    heading("The paper recipes' first steps", "Recipe", "Weights", "Batch", "Losses", "Seconds a step")
    for name, batch in (("gatsegdiff", 2), ("ibimhav", 2)):
        table = read_table(RECIPES / f"{name}-paper.toml")
        del table["split"]
        table["training"] |= {"steps": 4, "batch": batch}
        notes = []
        with tempfile.TemporaryDirectory() as folder:
            model = train(
                to_recipe(table, name),
                Path(folder),
                data / "dicom",
                report=lambda *news, notes=notes: notes.append(news[2]),
            )
            file = open_model(model)
            weights = sum(each.numel() for each in file.load().parameters())
        losses = ", ".join(note.split()[-1] for note in notes if note)
        row(f"`{name}-paper`", f"{weights:,}", batch, losses, round(60 * file.info.training.minutes / 4))
