"""The files of a folder or zip, behind one face. Nothing is unpacked to disk."""

import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from hepatree.errors import InputError, reading
from hepatree.io.limits import MAX_FILES, MAX_UNPACKED_BYTES

_ARCHIVE = re.compile(r"\.(zipx?|7z|rar|iso|tgz|tbz2?|txz|tar(\.\w+)?)$", re.IGNORECASE)
_METHODS = (
    zipfile.ZIP_STORED,
    zipfile.ZIP_DEFLATED,
    zipfile.ZIP_BZIP2,
    zipfile.ZIP_LZMA,
    zipfile.ZIP_ZSTANDARD,
)
_DEFLATE64, _ENCRYPTED = 9, 0x1


class Member(NamedTuple):
    name: str
    """For messages."""
    parts: tuple[str, ...]
    """The folders that lead to it, then its own name. A zip counts as a folder, without its suffix."""
    open: Callable[[], IO[bytes]]

    def closed(self) -> Member:
        """Its names alone, which outlive an open zip and can be pickled."""
        return self._replace(open=BytesIO)


@contextmanager
def members(path: Path) -> Iterator[list[Member]]:
    """Every file under a folder or in a zip; any other file stands for itself."""
    if path.is_dir():
        yield [_on_disk(file) for file in files_under(path)]
    elif path.suffix.lower() == ".zip":
        with reading(path):
            archive = zipfile.ZipFile(path)
        with archive:
            yield _entries(archive, _on_disk(path))
    else:
        yield [_on_disk(path)]


@contextmanager
def study_members(path: Path) -> Iterator[tuple[list[Member], InputError | None]]:
    """As `members`, with the files of each zip in a folder, and why the first that failed would not open."""
    with ExitStack() as stack:
        files, failure = stack.enter_context(members(path)), None
        for file in [file for file in files if path.is_dir() and file.name.lower().endswith(".zip")]:
            try:
                files += stack.enter_context(members(Path(file.name)))
                files.remove(file)
            except InputError as error:
                failure = failure or error
            _check_count(path, len(files))
        yield files, failure


def is_archive(name: str) -> bool:
    return bool(_ARCHIVE.search(name))


def files_under(folder: Path) -> list[Path]:
    with reading(folder):
        files = list(islice((file for file in folder.rglob("*") if file.is_file()), MAX_FILES + 1))
    _check_count(folder, len(files))
    return sorted(files)


def files_beside(path: Path) -> list[Path]:
    """A file, then the others in its own folder."""
    with reading(path.parent):
        others = (file for file in path.parent.iterdir() if file != path and file.is_file())
        files = [path, *sorted(islice(others, MAX_FILES))]
    _check_count(path.parent, len(files))
    return files


def neighbours(path: Path) -> list[Member]:
    return [_on_disk(file) for file in files_beside(path)]


@contextmanager
def zipped_members(member: Member) -> Iterator[list[Member]]:
    """The files of a zip that may itself lie in one. It is held in memory, since it is read out of order."""
    with reading(member.name), member.open() as file:
        archive = zipfile.ZipFile(BytesIO(file.read()))
    with archive:
        yield _entries(archive, member)


def _entries(archive: zipfile.ZipFile, outer: Member) -> list[Member]:
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    _check_count(outer.name, len(entries))
    if sum(entry.file_size for entry in entries) > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{outer.name} unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB. Zip one series alone."
        )
    for entry in entries:
        if entry.flag_bits & _ENCRYPTED:
            raise InputError(f"{outer.name} needs a password. Please unpack it, and give the folder.")
        if (method := entry.compress_type) not in _METHODS:
            name = (
                "Deflate64, as Windows does for large files" if method == _DEFLATE64 else f"method {method}"
            )
            raise InputError(
                f"{outer.name} is compressed with {name}. Please unpack it, and give the folder."
            )
    return [
        Member(
            f"{entry.filename} in {outer.name}",
            (*outer.parts[:-1], Path(outer.parts[-1]).stem, *entry.filename.split("/")),
            partial(archive.open, entry),
        )
        for entry in entries
    ]


def _on_disk(path: Path) -> Member:
    return Member(str(path), path.absolute().parts, partial(_open, path))


def _open(path: Path) -> IO[bytes]:
    return path.open("rb")


def _check_count(path: object, count: int) -> None:
    if count > MAX_FILES:
        raise InputError(f"{path} holds over {MAX_FILES:,} files. Give the folder of one study.")
