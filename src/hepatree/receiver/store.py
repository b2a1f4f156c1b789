"""Putting what arrives on disk, under names that say nothing of the patient."""

import hmac
import os
import secrets
import shutil
import threading
from functools import lru_cache
from pathlib import Path

from hepatree.cohort.inbox import INBOX, KEY, Study, is_inbox
from hepatree.errors import HepatreeError, OutputError
from hepatree.io.atomic import write_bytes
from hepatree.io.limits import MAX_FILES

_TOO_LARGE = "too-large"


class NoRoomError(HepatreeError):
    """A limit keeps an object from being stored."""


class Store:
    def __init__(self, root: Path, study_bytes: int, free_bytes: int) -> None:
        inbox = root / INBOX
        if not is_inbox(root):
            if any(inbox.glob("[!.]*")):
                raise OutputError(f"{inbox} holds files of your own. Choose another folder.")
            inbox.mkdir(0o700, parents=True, exist_ok=True)
            write_bytes(inbox / KEY, secrets.token_bytes(32), overwrite=False)
            _sync(inbox, root)
        self.root, self.study_bytes, self._free_bytes = root, study_bytes, free_bytes
        self._key, self._arriving, self._lock = (
            (inbox / KEY).read_bytes(),
            inbox / ".arriving",
            threading.Lock(),
        )
        self._usage = lru_cache(64)(_usage)

    def study(self, uid: str) -> Study:
        return Study(self.root, self._name(uid)[:12])

    def _name(self, uid: str) -> str:
        """A plain hash would let anyone who knows a UID tell that its study is here."""
        return hmac.new(self._key, uid.encode(errors="replace"), "sha256").hexdigest()

    def keep(self, study: Study, uid: str, content: bytes, is_ct: bool) -> None:
        """Once this returns, it outlives a power cut."""
        folder = study.scan if is_ct else study.folder / "other"
        path = folder / f"{self._name(uid)[:32]}.dcm"
        with self._lock:
            if not study.folder.exists():
                self._usage.cache_clear()  # It may have been here before, and deleted.
            if path.exists() and path.read_bytes() == content:
                return
            usage = self._usage(study)
            added, growth = not path.exists(), len(content) - (path.stat().st_size if path.exists() else 0)
            if shutil.disk_usage(self.root).free - len(content) < self._free_bytes:
                raise NoRoomError("The disk is nearly full.")
            if not folder.exists():
                folder.mkdir(parents=True)
                _sync(study.folder, study.folder.parent)
            if usage[0] + added > MAX_FILES or usage[1] + growth > self.study_bytes:
                if is_ct:
                    (study.folder / _TOO_LARGE).write_text(str(self.study_bytes), encoding="ascii")
                raise NoRoomError("The study is too large.")
            with self._arriving.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            self._arriving.replace(path)
            _sync(folder)
            usage[:] = usage[0] + added, usage[1] + growth

    def is_too_large(self, study: Study) -> bool:
        """Whether images were turned away under today's limit."""
        mark = study.folder / _TOO_LARGE
        return mark.exists() and mark.read_text(encoding="ascii") == str(self.study_bytes)


def _usage(study: Study) -> list[int]:
    """Its files and their bytes."""
    sizes = [path.stat().st_size for path in study.folder.glob("*/*.dcm")]
    return [len(sizes), sum(sizes)]


def _sync(*folders: Path) -> None:
    """Make their entries last. Windows cannot open a folder, and NTFS journals them itself."""
    for folder in folders if os.name == "posix" else ():
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
