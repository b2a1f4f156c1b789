"""`listen`, with Orthanc as the PACS that gets the results."""

import shutil
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pydicom
from pacs import Orthanc, free_port, receiver, send, until, write_study
from speed import IRCAD_01
from tables import heading, row, target

from hepatree.geometry import Grid, resample
from hepatree.io.scan import read_scan

_QUIET_SECONDS, _STUDIES = 1, 100


def times(data: Path) -> None:
    ct = read_scan(data / "ircad/19/ct.nii.gz").ct
    ct = resample(ct, Grid.upright(*ct.grid.bounds_mm, (2, 2, 5)))
    with tempfile.TemporaryDirectory() as name:
        scratch, port = Path(name), free_port()
        pacs = Orthanc(scratch / "pacs", port)
        options = ("--port", port, "--quiet", _QUIET_SECONDS, "--send", f"PACS@127.0.0.1:{pacs.dicom_port}")

        def seconds(paths: list[Path]) -> float:
            study = pydicom.dcmread(paths[0]).StudyInstanceUID
            assert send(port, paths) == {0}
            started = time.perf_counter()
            until(lambda: len(pacs.results(study)) == 2)
            return time.perf_counter() - started - _QUIET_SECONDS

        with (
            pacs.running(shutil.which("Orthanc")),
            receiver(scratch / "out", scratch / "log", *options) as process,
        ):
            zipfile.ZipFile(data / IRCAD_01).extractall(scratch / "ircad")
            heading("The receiver", "After study", "Seconds after the quiet time", "Memory, GB")
            memory, taken = [], []
            for number in range(1, _STUDIES + 1):
                taken.append(seconds(write_study(ct, scratch / "study")))
                memory.append(psutil.Process(process.pid).memory_info().rss / 1e9)
                if number in (1, 10, 25, 50, 75, _STUDIES):
                    row(number, taken[-1], f"{memory[-1]:.2f}")
            whole = seconds([path for path in (scratch / "ircad").rglob("*") if path.is_file()])
            row("IRCAD 01", whole, f"{psutil.Process(process.pid).memory_info().rss / 1e9:.2f}")
    print()
    target("a result within 10 s of the quiet time", max(whole, *taken[1:]) <= 10)
    target("flat memory", np.median(memory[-25:]) <= 1.05 * np.median(memory[25:50]))
