"""Times on a GPU. They need only a NIfTI scan of a whole abdomen, which a phantom is."""

import statistics
import tempfile
import time
from pathlib import Path

import torch
from tables import heading, row, target

import hepatree
from hepatree.inference.models import Models
from hepatree.io.nifti import write_nifti
from hepatree.phantom.generate import Look, make_phantom
from hepatree.pipeline.segment import segment_with
from hepatree.training.recipe import read_table, to_recipe
from hepatree.training.trainer import train

_RECIPES = Path(__file__).parents[1] / "recipes"
_CASES, _STEPS = 24, 30


def times(data: Path) -> None:
    if not torch.cuda.is_available():
        print("\nThere is no CUDA device, so its times are not measured.")
        return
    ct, networks = make_phantom(0, look=Look(0.72, 1.6, 70, 12, 3)).case.ct, Models(device="cuda")
    heading(f"{torch.cuda.get_device_name()}, a phantom of {ct.grid}", "Measure", "Seconds")
    runs = [segment_with(networks, ct).summary.seconds for _ in range(6)][1:]
    stages = {stage: statistics.median(run[stage] for run in runs) for stage in ("liver", "vessels", "veins")}
    for stage, seconds in stages.items():
        row(f"The {stage} stage", f"{seconds:.2f}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "cohort").mkdir()
        write_nifti(ct, folder / "ct.nii.gz")
        for number in range(_CASES):
            (folder / "cohort" / f"{number}.nii.gz").hardlink_to(folder / "ct.nii.gz")
        started = time.perf_counter()
        assert all(outcome.status == "done" for outcome in hepatree.batch(folder / "cohort", folder / "out"))
        each = (time.perf_counter() - started) / _CASES
        row(f"`batch`, each of {_CASES} cases, files included", f"{each:.2f}")
        for name in ("gatsegdiff-paper", "ibimhav-paper"):
            row(f"A training step of `{name}`, on phantoms", f"{_step_seconds(name, folder):.2f}")
    print()
    target("compute <= 0.3 s", sum(stages.values()) <= 0.3)
    target("batch <= 1 s a case", each <= 1)


def _step_seconds(name: str, folder: Path) -> float:
    table = read_table(_RECIPES / f"{name}.toml") | {
        "split": None,
        "data": [{"kind": "phantoms", "count": 2, "seed": 0}],
    }
    table["training"] |= {"steps": _STEPS}
    clock = []
    train(to_recipe(table, name), folder / name, folder, report=lambda *_: clock.append(time.perf_counter()))
    return (clock[-1] - clock[-21]) / 20
