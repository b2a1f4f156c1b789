"""Training every method on every fold, then scoring each on the cases that it never saw."""

import time
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from statistics import fmean

from hepatree.comparison.plan import Plan
from hepatree.datasets.sources import Entry
from hepatree.errors import InputError
from hepatree.evaluation.metrics import Scores, score
from hepatree.evaluation.table import Evaluation, Row
from hepatree.geometry import Volume
from hepatree.inference.predictor import Predictor
from hepatree.inference.vessels import HILUM_MM, find_vessels
from hepatree.io.atomic import staged
from hepatree.io.cases import LabelledScan, find_volume
from hepatree.io.masks import read_mask
from hepatree.io.nifti import write_nifti
from hepatree.models.file import ModelFile
from hepatree.training.examples import held_out_cases
from hepatree.training.recipe import Recipe
from hepatree.training.trainer import MODEL, Report, open_finished, train

_TOLERANCE_MM = 1.0

Finished = dict[str, list[ModelFile | Path]]
"""For each run and each of its folds, the model, or the folder of another tool's masks."""


@dataclass(frozen=True)
class Outcome:
    """Of one method with one seed. What was not measured here is None."""

    name: str
    """Its folder."""
    scores: Evaluation
    parameters: int | None
    training_minutes: float | None
    """The mean over the folds."""
    seconds_a_case: float | None

    @property
    def method(self) -> str:
        return self.name.partition("/")[0]


def train_all(
    plan: Plan, folder: Path, data_root: Path, *, device: str, overwrite: bool, report: Report
) -> Finished:
    """Finished runs are kept, and stopped ones resumed."""
    held_out = held_out_cases(plan.base, data_root)
    folds = range(1, len(held_out) + 1)
    for masks in (method for method in plan.methods.values() if isinstance(method, Path)):
        for entry in chain(*held_out):
            _given_mask(masks, entry)  # Refuse a missing one before days of training.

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
    models: Finished,
    folder: Path,
    data_root: Path,
    *,
    device: str,
    report: Report,
) -> list[Outcome]:
    """The liver is given. Each method's folder gets its masks and its scores."""
    folds = held_out_cases(plan.base, data_root)
    outcomes = []
    for name, files in models.items():
        recipe = method if isinstance(method := plan.methods[name], Recipe) else None
        rows, seconds, parameters = [], [], None
        for file, entries in zip(files, folds, strict=True):
            if isinstance(file, ModelFile):
                parameters = sum(weights.numel() for weights in file.load().parameters())
                predictor = Predictor(file, device, recipe.training.precision if recipe else "auto")
            for entry in entries:
                case = entry.read()
                if isinstance(file, Path):
                    found = read_mask(_given_mask(file, entry), case.ct.grid)
                else:
                    if any(case.name in run.cases for run in file.info.stages()):
                        raise InputError(
                            f"{file.path} has learned from {case.name}, so it cannot be tested on it."
                        )
                    started = time.perf_counter()
                    found = find_vessels(predictor, case.ct, case.liver.trim(HILUM_MM / 2)).mask
                    seconds.append(time.perf_counter() - started)
                rows.append(Row(entry.name, None, _score(found := found.uncrop(case.ct.grid), case)))
                path = mask_path(folder, name, entry)
                with staged(path.parent, [path.name], overwrite=True) as stage:
                    write_nifti(found, stage / path.name)
                report(f"Scoring {name}", len(rows) / sum(map(len, folds)), entry.name)
        scores = Evaluation(rows, _TOLERANCE_MM)
        with staged(folder / name, ["scores.csv", "scores.json"], overwrite=True) as stage:
            (stage / "scores.csv").write_bytes(scores.to_csv().encode(errors="replace"))
            (stage / "scores.json").write_bytes(scores.to_json().encode())
        records = [file.info.training for file in files if recipe and isinstance(file, ModelFile)]
        minutes = [record.minutes for record in records if record]
        means = (fmean(values) if values else None for values in (minutes, seconds))
        outcomes.append(Outcome(name, scores, parameters, *means))
    return outcomes


def mask_path(folder: Path, run: str, entry: Entry) -> Path:
    return folder / run / "masks" / f"{entry.name}.nii.gz"


def _given_mask(folder: Path, entry: Entry) -> Path:
    if not (path := find_volume(folder, entry.name)):
        raise InputError(f"{folder} has no {entry.name}.nii.gz. It needs a mask for each held-out case.")
    return path


def _score(found: Volume, case: LabelledScan) -> Scores:
    if case.vessels is None:
        raise InputError(f"Case {case.name} has no vessels.nii.gz to score against.")
    scores = score(found, case.vessels, case.labelled or case.liver, _TOLERANCE_MM)
    if case.sparse:
        return replace(scores, cldice=None, con=None, branches_detected=None, length_detected=None)
    return scores
