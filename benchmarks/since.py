"""This checkout against an earlier commit, run turn about, since machines and their neighbours differ."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from helpers import write_series
from speed import IRCAD_01, enlarged, launch
from tables import heading, row

COMMIT, _ROOT = "07fc61e", Path(__file__).parents[1]
_CASES = 5
_AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "OPENBLAS_CORETYPE": "Haswell"}


def against_release(data: Path) -> None:
    heading("Whole commands", "Command", f"{COMMIT}, s", "Now, s", "Ratio", f"{COMMIT}, GB", "Now, GB")
    with tempfile.TemporaryDirectory() as scratch:
        folder, scan = Path(scratch), (data / IRCAD_01).absolute()
        archive = subprocess.check_output(["git", "archive", COMMIT, "src"], cwd=_ROOT)
        subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
        install = ("-m", "pip", "install", "--quiet", "--target", folder / "src")
        subprocess.run([sys.executable, *install, "plotly"], check=True)  # That commit's report needs it.
        sources = {"then": folder / "src", "now": _ROOT / "src"}

        def both(
            *arguments: object, output: str, runs: int = 3, **environment: str
        ) -> list[tuple[float, ...]]:
            """In an argument, {} stands for a folder of each side's own."""
            results: dict[str, list[tuple[float, float]]] = {side: [] for side in sources}
            for side in list(sources) * runs:
                words = [str(word).replace("{}", str(folder / side)) for word in arguments]
                words += ["-o", str(folder / side / output), "--overwrite"]
                results[side].append(launch(*words, PYTHONPATH=str(sources[side]), **environment))
            return [tuple(map(statistics.median, zip(*each, strict=True))) for each in results.values()]

        def show(name: str, sides: list[tuple[float, ...]]) -> None:
            (then, then_gb), (now, now_gb) = sides
            row(name, then, now, *(f"{value:.2f}" for value in (now / then, then_gb, now_gb)))

        segment = ("segment", "--device", "cpu")
        show("`segment`, IRCAD 01 as DICOM", both(*segment, scan, output="plain"))
        if torch.backends.cpu.get_cpu_capability() == "AVX512":
            show("The same without AVX-512", both(*segment, scan, output="capped", **_AVX2))
        show("The same with `--export all`", both(*segment, scan, "--export", "all", output="all"))
        plan = ("--resect", "right hepatectomy", "--export", "tree,mesh")
        show("`analyze` with a plan", both("analyze", "{}/plain", *plan, output="plan"))
        batches = []
        (folder / "cohort").mkdir()
        for number in range(_CASES):
            (folder / "cohort" / f"{number}.zip").symlink_to(scan)
            if number in (0, _CASES - 1):
                batches.append(both("batch", folder / "cohort", "--device", "cpu", output="batch", runs=1))
        further = [((b[0] - a[0]) / (_CASES - 1), b[1]) for a, b in zip(*batches, strict=True)]
        show("Each further case of `batch`", further)
        write_series(enlarged(data, 1500), large := folder / "large")
        show("`segment`, 512 x 512 x 1500", both(*segment, large, output="large", runs=1))
        show("The same with `--export all`", both(*segment, large, "--export", "all", output="large", runs=1))
