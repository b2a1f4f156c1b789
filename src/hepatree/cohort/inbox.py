"""The studies that `listen` has received, and what became of each. Their results lie beside the inbox."""

import hashlib
import os
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from hepatree.errors import reading
from hepatree.io.atomic import write_bytes
from hepatree.results.records import to_json

INBOX = "inbox"
KEY = "key"
"""The secret that the names of studies and files are derived with. It marks an inbox."""


class Receipt(BaseModel):
    """Of the last time that a study was worked on."""

    schema_version: Literal[1] = 1
    slices: str | None = None
    """The stamp of those that it had then."""
    tries: int = 0
    """That began with those slices and have not ended."""
    refusal: str | None = None
    masks: str | None = None
    """The hash of its result."""


class Delivery(BaseModel):
    schema_version: Literal[1] = 1
    masks: str | None = None
    """Of the result that was sent last."""
    failure: str | None = None


@dataclass(frozen=True)
class Study:
    root: Path
    code: str

    @property
    def folder(self) -> Path:
        return self.root / INBOX / self.code

    @property
    def scan(self) -> Path:
        """Its CT images. All else is kept in `other`, and never read."""
        return self.folder / "ct"

    @property
    def results(self) -> Path:
        return self.root / self.code

    @property
    def received(self) -> datetime:
        return datetime.fromtimestamp(self.scan.stat().st_mtime).astimezone()

    def stamp(self) -> str:
        with os.scandir(self.scan) as files:
            facts = sorted((file.name, (now := file.stat()).st_size, now.st_mtime_ns) for file in files)
        return hashlib.sha256(str(facts).encode()).hexdigest()

    def read[Record: (Receipt, Delivery)](self, kind: type[Record]) -> Record:
        with reading(path := self._path(kind)):
            return kind.model_validate_json(path.read_bytes()) if path.exists() else kind()

    def write(self, record: Receipt | Delivery) -> None:
        write_bytes(self._path(type(record)), to_json(record), overwrite=True)

    def _path(self, kind: type) -> Path:
        return self.folder / f"{kind.__name__.lower()}.json"

    def is_waiting(self) -> bool:
        receipt = self.read(Receipt)
        return bool(receipt.tries) or receipt.slices != self.stamp()


def is_inbox(root: Path) -> bool:
    return (root / INBOX / KEY).is_file()


def list_studies(root: Path) -> list[Study]:
    """Those with CT images, the latest first."""
    studies = (Study(root, path.parent.name) for path in root.glob(f"{INBOX}/*/ct") if is_inbox(root))
    return sorted(studies, key=lambda study: study.received, reverse=True)
