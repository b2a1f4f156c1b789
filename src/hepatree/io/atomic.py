"""Outputs that appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hepatree.errors import OutputError


def check_writable(folder: Path, names: Sequence[str], overwrite: bool) -> None:
    """Fail before the work if its results would have nowhere to go."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise OutputError(f"Cannot write to {folder}: {nearest} is a file. Name a folder.")
    if not os.access(nearest, os.W_OK):
        raise OutputError(f"Cannot write to {folder}: no permission to write in {nearest}.")
    for name in names:
        if (folder / name).is_dir():
            raise OutputError(f"Cannot write {folder / name}: it is a folder.")
        if not overwrite and (folder / name).exists():
            raise OutputError(f"{folder / name} already exists. Choose another place, or pass `overwrite`.")


def check_inputs_survive(folder: Path, names: Sequence[str], *inputs: Path | None) -> None:
    targets = {(folder / name).resolve() for name in names}
    for given in inputs:
        if given and given.resolve() in targets:
            raise OutputError(f"The results would replace the input {given}. Choose another folder.")


@contextmanager
def staged(folder: Path, names: Sequence[str], overwrite: bool) -> Iterator[Path]:
    """Yield a hidden folder in which to write `names`, and publish them if all went well.

    A new folder appears in one rename. In an existing one, other files are left alone, the old results go
    first so that they never mix with the new, and the last name arrives last: it marks a complete set.
    A name that is not written is only removed, so that no old result passes for a new one.
    """
    check_writable(folder, names, overwrite)
    is_new = not folder.exists()
    stage = (folder.parent if is_new else folder) / f".hepatree-{uuid.uuid4().hex[:12]}.partial"
    try:
        stage.mkdir(parents=True)
        yield stage
        written = [name for name in names if (stage / name).exists()]
        for name in written:
            with (stage / name).open("rb+") as file:
                os.fsync(file.fileno())
        check_writable(folder, names, overwrite)
        if not folder.exists():
            stage.rename(folder)
            return
        if len(names) > 1:
            for name in reversed(names):
                (folder / name).unlink(missing_ok=True)
        for name in written:
            (stage / name).replace(folder / name)
    except OSError as error:
        raise OutputError(f"Cannot write to {folder}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def write_bytes(path: Path, content: bytes, overwrite: bool) -> None:
    with staged(path.parent, [path.name], overwrite) as stage:
        (stage / path.name).write_bytes(content)
