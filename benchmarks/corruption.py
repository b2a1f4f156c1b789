"""Seeded damage to small files. Each must give a result, or a clear message and leave nothing behind."""

import multiprocessing
import re
import shutil
import tempfile
import traceback
import warnings
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from helpers import compress, small_ct, write_enhanced, write_series
from tables import heading, row, target

from hepatree.cohort.cases import list_cases
from hepatree.errors import HepatreeError
from hepatree.inference.models import Models
from hepatree.io.nifti import write_nifti
from hepatree.models.file import open_model
from hepatree.pipeline.segment import segment_with
from hepatree.training.recipe import read_recipe

_STORED = Path(__file__).parents[1] / "tests" / "stored" / "v1"
_SYNTAXES = ("RLELossless", "JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless")
_HANG_SECONDS = 120


def _originals(folder: Path) -> list[Path]:
    ct = small_ct(shape=(32, 32, 6))
    for name in ("ct.nii", "ct.nii.gz"):
        write_nifti(ct, folder / name)
    for name in ("ct.nrrd", "ct.mha"):
        sitk.WriteImage(sitk.ReadImage(folder / "ct.nii"), folder / name, useCompression=True)
    write_series(ct, folder / "dicom")
    for syntax in _SYNTAXES:
        for path in write_series(ct, folder / syntax):
            compress(path, syntax)
    write_enhanced([ct], folder / "enhanced.dcm")
    shutil.make_archive(folder / "dicom", "zip", folder / "dicom")
    for name in ("recipe.toml", "model.safetensors"):
        shutil.copy(_STORED / name, folder)
    (folder / "list.csv").write_text('name,scan,series\n"a",1.nii,\nb,2.zip,4\n')
    return sorted(folder.iterdir())


def _damaged(content: bytes, rng: np.random.Generator) -> bytes:
    data = bytearray(content)
    for _ in range(rng.integers(1, 5)):
        # Most of the damage falls on the header.
        at, size = int(len(data) * rng.random() ** rng.choice([1, 3, 3])), int(rng.choice([1, 1, 2, 4, 30]))
        fill = (
            rng.bytes(size),
            bytes(size),
            b"\xff" * size,
            bytes(rng.choice(list(b"0123456789-.e"), size).tolist()),
        )[rng.integers(4)]
        end = rng.choice([at + size, at, len(data)], p=[0.85, 0.07, 0.08])  # Overwrite, insert or cut short.
        data[at:end] = fill
    return bytes(data)


@cache
def _models() -> Models:
    warnings.simplefilter("ignore")
    return Models()


def _listing(folder: Path) -> set[Path]:
    return set(folder.rglob("*"))


def _is_clear(message: str, path: Path) -> bool:
    """One line that names the file or its series, or says that what could be read shows no liver."""
    names_it = path.name in message or re.search(r"[Ss]eries \d|No liver found|The list", message)
    return bool(names_it) and len(message.splitlines()) == 1 and len(message.split()) > 3


def _use(path: Path) -> str:
    before = _listing(path.parent)
    try:
        if path.suffix == ".toml":
            read_recipe(path)
        elif path.suffix == ".csv":
            list_cases(path, path.with_name("out"))
        elif path.suffix == ".safetensors":
            open_model(path).load().eval().probabilities(torch.zeros(1, 1, 8, 8, 8))
        else:
            segment_with(_models(), path).save(path.with_name("out"))
            shutil.rmtree(path.with_name("out"))
    except HepatreeError as error:
        if _listing(path.parent) != before:
            return "files left behind"
        return "message" if _is_clear(str(error), path) else f"an unclear message: {error}"
    except Exception:
        return traceback.format_exc()
    return "result"


def _serve(pipe) -> None:
    while True:
        pipe.send(_use(pipe.recv()))


def outcomes(seeds: range) -> dict[tuple[int, str], str]:
    """For each seed and its file: "result", "message", or what went wrong."""
    found, worker = {}, None
    with tempfile.TemporaryDirectory() as scratch:
        originals = _originals(Path(scratch))
        for seed in seeds:
            if worker is None:
                pipe, far_end = multiprocessing.Pipe()
                worker = multiprocessing.get_context("spawn").Process(
                    target=_serve, args=(far_end,), daemon=True
                )
                worker.start()
                far_end.close()
            rng, source = np.random.default_rng(seed), originals[seed % len(originals)]
            path = rng.choice(sorted(source.iterdir())) if source.is_dir() else source
            whole = path.read_bytes()
            path.write_bytes(_damaged(whole, rng))
            pipe.send(source)
            try:
                outcome = pipe.recv() if pipe.poll(_HANG_SECONDS) else "hang"
            except EOFError:
                outcome = "crash"
            if outcome in ("hang", "crash"):
                worker.kill()
                worker = None
            found[seed, source.name] = outcome
            path.write_bytes(whole)
    if worker:
        worker.kill()
    return found


def corrupted_files(data: Path) -> None:
    heading("Seeded corruptions of small files", "Outcome", "Files")
    found = outcomes(range(1000))
    for outcome, count in Counter(each.strip().splitlines()[-1] for each in found.values()).items():
        row(outcome, str(count))
    print()
    target(
        "no traceback, crash, hang, unclear message or stray file",
        set(found.values()) <= {"message", "result"},
    )
