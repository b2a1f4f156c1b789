"""The files of a folder or zip, behind one face. Nothing is unpacked to disk."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from hepatree.errors import InputError, reading
from hepatree.io.limits import MAX_FILES, MAX_UNPACKED_BYTES


class Member(NamedTuple):
    name: str
    open: Callable[[], IO[bytes]]


@contextmanager
def members(path: Path) -> Iterator[list[Member]]:
    """Every file under a folder or in a zip; any other file stands for itself."""
    if path.is_dir():
        with reading(path):
            files = list(islice((file for file in path.rglob("*") if file.is_file()), MAX_FILES + 1))
        _check_count(path, len(files))
        yield [Member(str(file), partial(_open, file)) for file in sorted(files)]
    elif path.suffix.lower() == ".zip":
        with reading(path):
            archive = zipfile.ZipFile(path)
        with archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            _check_count(path, len(entries))
            if sum(entry.file_size for entry in entries) > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"{path} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB. Zip one series alone."
                )
            yield [Member(f"{entry.filename} in {path}", partial(archive.open, entry)) for entry in entries]
    else:
        yield [Member(str(path), partial(_open, path))]


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _check_count(path: Path, count: int) -> None:
    if count > MAX_FILES:
        raise InputError(f"{path} holds over {MAX_FILES:,} files. Give the folder of one study.")
