"""Wall time and peak memory of whole commands, start-up included, and nnU-Net's predictor beside them."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tables import heading, row, target

import hepatree
from hepatree.geometry import Grid, resample
from hepatree.io.cases import read_case
from hepatree.io.nifti import write_nifti

IRCAD_01 = "dicom/3Dircadb1.1/PATIENT_DICOM.zip"

# A child's peak memory counts its parent's at the fork, so a small process launches the command.
_LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run([sys.executable, "-m", "hepatree", *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9)
"""


def measure(name: str, *arguments: object, runs: int = 3, **environment: str) -> tuple[float, float]:
    command = [sys.executable, "-c", _LAUNCHER, *map(str, arguments)]
    outputs = [subprocess.check_output(command, env=os.environ | environment).split() for _ in range(runs)]
    seconds = statistics.median(float(output[0]) for output in outputs)
    gigabytes = max(float(output[1]) for output in outputs)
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
        measure(
            "The same, capped at AVX2 (float32)",
            *segment,
            data / IRCAD_01,
            ONEDNN_MAX_CPU_ISA="AVX2",
            ATEN_CPU_CAPABILITY="avx2",
        )
        measure("`segment`, CRLM-CT-1004, DICOM zip, 5 mm slices", *segment, data / "dicom/CRLM-CT-1004.zip")
        body = read_case(data / "coarse/lits-04-long").ct
        low, high = body.grid.bounds_mm
        large = resample(body, Grid.upright(low, high, (high - low) / (512, 512, 1500)))
        write_nifti(large.with_data(large.data.astype("int16")), folder / "large.nii.gz")
        del large
        measure("`segment`, 512 x 512 x 1500 NIfTI, 3.1 l liver", *segment, folder / "large.nii.gz")
        measure("`evaluate`, 13 cases", "evaluate", data / "ircad", data / "ircad", "--within", "liver")
        measure("`phantom`", "phantom", "-o", folder / "phantom", "--overwrite")
        measure("`--help`", "--help")
    scan = hepatree.segment(data / IRCAD_01, device="cpu").scan
    started = time.perf_counter()
    hepatree.segment(scan.ct, device="cpu")
    row("`hepatree.segment`, IRCAD 01 in memory, second call", f"{time.perf_counter() - started:.2f}", "")
    print()
    target("peak memory on IRCAD 01 <= 2.5 GB", gigabytes <= 2.5)
    return seconds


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
