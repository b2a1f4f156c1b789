"""Training every method on every fold, then scoring each on the cases that it never saw."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

from hepatree.comparison.plan import Plan
from hepatree.datasets.sources import Entry
from hepatree.errors import InputError
from hepatree.evaluation.metrics import score
from hepatree.evaluation.table import Evaluation, Row
from hepatree.inference.device import choose_device, choose_precision
from hepatree.inference.predictor import Predictor
from hepatree.inference.vessels import HILUM_MM, find_vessels
from hepatree.io.atomic import staged
from hepatree.io.nifti import write_nifti
from hepatree.models.file import ModelFile
from hepatree.training.examples import held_out_cases
from hepatree.training.recipe import Recipe
from hepatree.training.trainer import MODEL, Report, open_finished, train

_TOLERANCE_MM = 1.0


@dataclass(frozen=True)
class Outcome:
    """One method's line of the table."""

    name: str
    scores: Evaluation
    parameters: int
    training_minutes: float | None
    """The mean over the folds; None for a model that was given."""
    seconds_a_case: float


def train_all(
    plan: Plan, folder: Path, data_root: Path, *, device: str, overwrite: bool, report: Report
) -> dict[str, list[ModelFile]]:
    """Each method's model for each fold. Finished runs are kept, and stopped ones resumed."""
    folds = range(1, len(held_out_cases(plan.base, data_root)) + 1)

    def model(name: str, recipe: Recipe, fold: int) -> ModelFile:
        run = folder / name / f"fold-{fold}"
        if overwrite or not (run / MODEL).exists():

            def tell(stage: str, share: float, note: str) -> None:
                report(f"{name}, fold {fold}", share if stage == "Training" else 0, note or stage)

            train(recipe, run, data_root, device=device, overwrite=overwrite, report=tell)
        return open_finished(run, recipe).with_spec(recipe.model)  # Its sampling or clean-up may be new.

    return {
        name: [model(name, method.on_fold(n), n) if isinstance(method, Recipe) else method for n in folds]
        for name, method in plan.methods.items()
    }


def score_all(
    plan: Plan,
    models: dict[str, list[ModelFile]],
    folder: Path,
    data_root: Path,
    *,
    device: str,
    report: Report,
) -> list[Outcome]:
    """The liver is given. Each method's folder gets its masks and its scores."""
    where = choose_device(device)
    folds = held_out_cases(plan.base, data_root)
    outcomes = []
    for name, files in models.items():
        results = []
        for file, entries in zip(files, folds, strict=True):
            predictor = Predictor(file.load(), file.info.spec, where, choose_precision(where))
            for entry in entries:
                results.append(_score(predictor, file, entry, folder / name / "masks"))
                report(f"Scoring {name}", len(results) / sum(map(len, folds)), entry.name)
        scores = Evaluation([row for row, _ in results], _TOLERANCE_MM)
        with staged(folder / name, ["scores.csv", "scores.json"], overwrite=True) as stage:
            (stage / "scores.csv").write_bytes(scores.to_csv().encode(errors="replace"))
            (stage / "scores.json").write_bytes(scores.to_json().encode())
        records = [file.info.training for file in files if isinstance(plan.methods[name], Recipe)]
        minutes = [record.minutes for record in records if record]
        outcomes.append(
            Outcome(
                name,
                scores,
                parameters=sum(weights.numel() for weights in files[0].load().parameters()),
                training_minutes=sum(minutes) / len(minutes) if minutes else None,
                seconds_a_case=sum(seconds for _, seconds in results) / len(results),
            )
        )
    return outcomes


def _score(predictor: Predictor, file: ModelFile, entry: Entry, masks: Path) -> tuple[Row, float]:
    case = entry.read()
    if case.vessels is None:
        raise InputError(f"Case {case.name} has no vessels.nii.gz to score against.")
    if any(case.name in run.cases for run in file.info.stages()):
        raise InputError(f"{file.path} has learned from {case.name}, so it cannot be tested on it.")
    started = time.perf_counter()
    found = find_vessels(predictor, case.ct, case.liver.trim(HILUM_MM / 2)).mask.uncrop(case.ct.grid)
    seconds = time.perf_counter() - started
    with staged(masks, [f"{entry.name}.nii.gz"], overwrite=True) as stage:
        write_nifti(found, stage / f"{entry.name}.nii.gz")
    scores = score(found, case.vessels, case.labelled or case.liver, _TOLERANCE_MM)
    if case.sparse:
        scores = replace(scores, cldice=None, con=None, branches_detected=None, length_detected=None)
    return Row(entry.name, None, scores), seconds
