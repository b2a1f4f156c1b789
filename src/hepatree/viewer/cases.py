"""What `view` was given: a case, a scan or a cohort. Each case is opened in the background."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from hepatree.errors import HepatreeError, InputError

if TYPE_CHECKING:
    from hepatree.io.scan import Scan
    from hepatree.viewer.session import Session

_STAGES = {
    "load": "Reading the scan",
    "liver": "Finding the liver",
    "vessels": "Finding the vessels and tumours",
    "veins": "Telling the veins and segments apart",
    "save": "Saving the results",
    "open": "Tracing and naming the vessels",
}


@dataclass
class Entry:
    """A case that may not be open yet."""

    folder: Path
    scan: Path | None = None
    series: str | None = None
    is_new: bool = False
    """Whether its scan is still to be segmented."""
    session: Session | None = None
    error: str | None = None
    _stages: dict[str, float] = field(default_factory=dict)
    _opening: threading.Thread | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def open(self, wait_seconds: float | None = 0) -> Session | None:
        """Starts to open it if nothing has yet. None until it is open, and if it cannot be."""
        with self._lock:
            if (opening := self._opening) is None:
                self._stages, self.error = {}, None
                opening = self._opening = threading.Thread(target=self._open, daemon=True)
                opening.start()
        opening.join(wait_seconds)
        return self.session

    def close(self) -> None:
        with self._lock:
            if self._opening and not self._opening.is_alive():
                self.session = self._opening = None

    def progress(self) -> tuple[str, float]:
        """The stage that it is in, and the share of the stages that is done."""
        stages = list(_STAGES) if self.is_new else ["load", "open"]
        now = next((stage for stage in stages if stage not in self._stages), "open")
        return _STAGES[now], stages.index(now) / len(stages)

    def _open(self) -> None:
        try:
            from hepatree.pipeline.analyze import open_scan_of
            from hepatree.viewer.session import Session

            scan = self._segmented() if self.is_new else None
            if self.scan and not scan:
                scan = open_scan_of(self.folder, self.scan, self.series)
            self._stages |= {"load": 0, "save": 0}
            self.session, self.is_new = Session(self.folder, scan), False
        except Exception as error:  # The page must hear of any failure, or it would wait for ever.
            self.error = str(error) if isinstance(error, HepatreeError) else repr(error)

    def _segmented(self) -> Scan:
        from hepatree.inference.models import Models
        from hepatree.pipeline.segment import segment_with

        assert self.scan
        result = segment_with(Models(), self.scan, series=self.series, seconds=self._stages)
        result.save(self.folder)
        return result.scan


def find_entries(source: Path, ct: Path | None, series: str | None, output: Path | None) -> dict[str, Entry]:
    """The cases of a cohort by their names, or one case whose name is empty."""
    from hepatree.cohort.cases import RECORD, list_cases
    from hepatree.cohort.inbox import is_inbox
    from hepatree.io.cases import find_volume
    from hepatree.io.nifti import stem
    from hepatree.results.summary import SUMMARY

    for path in filter(None, (source, ct)):
        if not path.exists():
            raise InputError(f"There is no file or folder {path}.")
    is_case = source.is_dir() and find_volume(source, "liver")
    folders = [] if is_case else sorted(path.parent for path in source.glob(f"[!.]*/{SUMMARY}"))
    if not (is_case or folders or (source / RECORD).is_file() or is_inbox(source)):
        folder = output or Path(f"{stem(source.resolve())}-hepatree")
        if ct:
            raise InputError(f"{source} holds no results. To segment a scan, give it alone, without `ct`.")
        if (folder / SUMMARY).exists():
            raise InputError(
                f"{folder} holds results. View that folder with `ct`, or choose another `output`."
            )
        return {"": Entry(folder, source, series, is_new=True)}
    if output:
        raise InputError(
            "`output` is for a scan that is still to be segmented. A review is saved in its folder."
        )
    if is_case:
        return {"": Entry(source, ct or find_volume(source, "ct") or _received_scan(source), series)}
    scans = {case.name: case.scan for case in list_cases(ct, source)} if ct else {}
    return {folder.name: Entry(folder, scans.get(folder.name)) for folder in folders} | received(source)


def _received_scan(folder: Path) -> Path | None:
    entry = received(folder.resolve().parent).get(folder.resolve().name)
    return entry.scan if entry else None


def received(root: Path) -> dict[str, Entry]:
    """The cases that `listen` has segmented there so far, each with its scan."""
    from hepatree.cohort.inbox import list_studies

    studies = (study for study in list_studies(root) if study.results.is_dir())
    return {study.code: Entry(study.results, study.scan) for study in studies}
