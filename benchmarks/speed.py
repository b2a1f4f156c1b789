"""Wall time and peak memory of whole commands, start-up included, and nnU-Net's predictor beside them."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from helpers import faded, write_series
from tables import heading, row, target

import hepatree
from hepatree.geometry import Grid, Volume, resample
from hepatree.io.cases import read_case
from hepatree.io.nifti import write_nifti

IRCAD_01 = "dicom/3Dircadb1.1/PATIENT_DICOM.zip"
_PHASES = (0.1, 0.4, 1.0, 0.7)  # The share of the contrast agent that each has.

# A child's peak memory counts its parent's at the fork, so a small process launches the command.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run([sys.executable, "-m", "hepatree", *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9)
"""


def launch(*arguments: object, **environment: str) -> tuple[float, float]:
    """The seconds and the peak gigabytes of one command."""
    command = [sys.executable, "-c", _LAUNCHER, *map(str, arguments)]
    seconds, gigabytes = subprocess.check_output(command, env=os.environ | environment).split()
    return float(seconds), float(gigabytes)


def measure(name: str, *arguments: object, runs: int = 3) -> tuple[float, float]:
    times, sizes = zip(*(launch(*arguments) for _ in range(runs)), strict=True)
    seconds, gigabytes = statistics.median(times), max(sizes)
    row(name, f"{seconds:.2f}", f"{gigabytes:.2f}")
    return seconds, gigabytes


def commands(data: Path) -> float:
    """Return the seconds for IRCAD 01."""
    heading("Whole commands on the CPU, median of three", "Command", "Seconds", "Peak GB")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        segment = ("segment", "-o", folder / "out", "--overwrite", "--device", "cpu")
        seconds, gigabytes = measure(
            "`segment`, IRCAD 01, DICOM zip, 512 x 512 x 129", *segment, data / IRCAD_01
        )
        measure("The same with `--export report`", *segment, data / IRCAD_01, "--export", "report")
        measure("`segment`, CRLM-CT-1004, DICOM zip, 5 mm slices", *segment, data / "dicom/CRLM-CT-1004.zip")
        scan = hepatree.segment(data / IRCAD_01, device="cpu").scan
        for number, share in enumerate(_PHASES, start=1):
            write_series(faded(scan.ct, share), folder / "study" / str(number), number=number)
        measure(f"`segment`, a study of {len(_PHASES)} phases of IRCAD 01's size", *segment, folder / "study")
        measure(
            "`evaluate`, 13 cases", "evaluate", data / "ircad", data / "ircad", "--within", "liver", runs=1
        )
        helping, _ = measure("`--help`", "--help")
    started = time.perf_counter()
    hepatree.segment(scan.ct, device="cpu")
    row("`hepatree.segment`, IRCAD 01 in memory, second call", f"{time.perf_counter() - started:.2f}", "")
    print()
    target("peak memory on IRCAD 01 <= 1.5 GB", gigabytes <= 1.5)
    target("help <= 0.3 s", helping <= 0.3)
    return seconds


def enlarged(data: Path, slices: int) -> Volume:
    body = read_case(data / "coarse/lits-04-long").ct
    low, high = body.grid.bounds_mm
    large = resample(body, Grid.upright(low, high, (high - low) / (512, 512, slices)))
    return large.with_data(large.data.astype("int16"))


def sizes(data: Path) -> None:
    heading(
        "`segment` on one body with a 3.1 l liver, in more and more slices", "Input", "Seconds", "Peak GB"
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder, costs = Path(scratch), []
        segment = ("segment", "-o", folder / "out", "--overwrite", "--device", "cpu")
        for slices in (375, 750, 1500):
            write_nifti(enlarged(data, slices), folder / "ct.nii.gz")
            costs.append(measure(f"512 x 512 x {slices}, NIfTI", *segment, folder / "ct.nii.gz", runs=1))
    print()
    target("<= 4 GB", max(gigabytes for _, gigabytes in costs) <= 4)
    target("time grows no faster than the voxels", costs[2][0] <= 2 * costs[1][0] <= 4 * costs[0][0])


def against_nnunet(data: Path, python: str, our_seconds: float) -> None:
    heading(
        "nnU-Net's predictor on IRCAD 01's liver box",
        "Planned from",
        "Spacing, mm",
        "Patch",
        "Seconds",
        "Ratio",
    )
    box = data / "ircad" / "01"
    for name, cases in (("IRCAD 01", [box]), ("The 13 cases", sorted((data / "ircad").iterdir()))):
        script = Path(__file__).with_name("time_nnunet.py")
        output = subprocess.check_output([python, script, box / "ct.nii.gz", *cases], text=True)
        run = json.loads(output.splitlines()[-1])
        sizes = (" x ".join(map(str, run[key])) for key in ("spacing_mm", "patch"))
        row(name, *sizes, run["seconds"], run["seconds"] / our_seconds)
    print(f"\n{run['versions']}, {run['threads']} threads, {run['million_weights']} M weights")
