"""Commands that are killed or run out of room must leave whole files or none, and finish when rerun."""

import gzip
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file
from tables import heading, row

from hepatree.geometry import Volume
from hepatree.io.nifti import write_nifti
from hepatree.phantom.generate import Look, make_phantom

_RECIPE = Path(__file__).parents[1] / "tests" / "stored" / "v1" / "recipe.toml"
_READERS = {
    ".gz": lambda path: gzip.decompress(path.read_bytes()),
    ".json": lambda path: json.loads(path.read_bytes()),
    ".png": lambda path: Image.open(path).load(),
    ".safetensors": load_file,
    ".csv": lambda path: path.read_bytes().index(b"\nb,"),
}
_LAST_FILES = {"segment": "summary.json", "batch": "summary.csv", "train": "model.safetensors"}


def commands(ct: Volume, folder: Path) -> dict[str, list[str]]:
    """Each writes to `out` in the folder."""
    (folder / "cohort").mkdir()
    for name in "ab":
        write_nifti(ct, folder / "cohort" / f"{name}.nii")
    recipe = _RECIPE.read_text().replace("steps = 3", "steps = 60")
    (folder / "recipe.toml").write_text(recipe)
    inputs = {"segment": "cohort/a.nii", "batch": "cohort", "train": "recipe.toml"}
    return {
        name: [sys.executable, "-m", "hepatree", name, str(folder / source), "-o", str(folder / "out")]
        for name, source in inputs.items()
    }


def check_whole(out: Path) -> None:
    """Raises on any partial file under a final name."""
    for path in out.rglob("*"):
        if path.suffix in _READERS and not any(part.endswith(".partial") for part in path.parts):
            _READERS[path.suffix](path)


def check_rerun(command: list[str]) -> None:
    out = Path(command[-1])
    check_whole(out)
    if not (last := out / _LAST_FILES[command[3]]).exists():
        subprocess.run(command, check=True, capture_output=True)
    check_whole(out)
    assert last.exists()
    shutil.rmtree(out)


def kill(command: list[str], seconds: float, once_writing: bool) -> bool:
    """Whether it was still running. The wait may start when the first file is begun."""
    folder = Path(command[-1]).parent
    for stale in folder.glob(".*.partial"):
        shutil.rmtree(stale)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while (
            once_writing and process.poll() is None and not any([*folder.glob(".*"), *folder.glob("out/.*")])
        ):
            time.sleep(0.001)
        time.sleep(seconds)
        process.kill()
    return process.returncode == -9


def run_out_of_room(command: list[str], size: int) -> subprocess.CompletedProcess:
    """No file may grow past `size` bytes."""

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, timeout=300)


def interrupted(data: Path) -> None:
    heading(
        "kill -9 at random moments, half of them while files are written", "Command", "Killed", "Reruns whole"
    )
    rng, ct = np.random.default_rng(0), make_phantom(7, look=Look(2, 3, 80, 10, 2), crop=True).case.ct
    with tempfile.TemporaryDirectory() as scratch:
        for name, command in commands(ct, Path(scratch)).items():
            killed = 0
            for once_writing in [True, False] * 4:
                killed += kill(command, rng.uniform(0, 0.2 if once_writing else 2.5), once_writing)
                check_rerun(command)
            row(f"`{name}`", str(killed), "8")
