"""One open case: its review, the history of that review, and the folder that both follow."""

import threading
import uuid
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hepatree.case import Case
from hepatree.errors import HepatreeError, InputError, OutputError
from hepatree.export.page.arrays import Json
from hepatree.export.page.scene import describe_scene, vein_surfaces
from hepatree.export.page.slices import Slices
from hepatree.export.page.things import list_things
from hepatree.io.atomic import write_bytes
from hepatree.io.scan import Scan
from hepatree.pipeline.analysis import Analysis
from hepatree.pipeline.analyze import open_case, traced
from hepatree.pipeline.reviewing import Reviewing
from hepatree.results.folder import VesselsDifferError, edited_vessels
from hepatree.results.records import file_hash, stored_summary
from hepatree.results.review import REVIEW, Review, read_review
from hepatree.results.slicer import SLICER
from hepatree.viewer.changes import Change, Standing, Step

_UNDO_STEPS = 200


class OutdatedError(HepatreeError):
    """A change was made on a page that no longer shows the case as it stands."""


@dataclass(frozen=True)
class Drawing:
    """What is drawn of one anatomy, whatever the plan."""

    analysis: Analysis
    slices: Slices
    key: str

    @cached_property
    def scene(self) -> Json:
        return describe_scene(self.analysis, self.slices.ct.grid)


class Shown:
    """One revision. It never changes, so requests read it without a lock."""

    def __init__(self, reviewing: Reviewing, review: Review, earlier: Shown | None) -> None:
        analysis = reviewing.analysis(None if review == Review() else review)
        self.revision, self.outcome = uuid.uuid4().hex, analysis.outcome
        is_same = earlier is not None and earlier.standing.anatomy is analysis.anatomy
        self.drawing: Drawing = (
            earlier.drawing
            if earlier and is_same
            else Drawing(analysis, Slices(analysis.anatomy), self.revision)
        )
        things = earlier.standing.things if earlier and is_same else list_things(analysis)
        self.standing: Standing = Standing(reviewing, review, analysis, things)


class Session:
    def __init__(self, folder: Path, scan: Scan | None) -> None:
        self.folder, self._lock = folder, threading.Lock()
        self.undone, self.done = deque[Review](), deque[Review](maxlen=_UNDO_STEPS)
        self._scan = scan
        self._read()

    def _read(self) -> None:
        masks, stored, review = self._masks_now(), file_hash(self.folder / REVIEW), read_review(self.folder)
        case, summary = self._open_case(), stored_summary(self.folder)
        with ThreadPoolExecutor(1) as pool:
            if veins := case.get("veins"):
                pool.submit(vein_surfaces, veins)
            self.shown = Shown(traced(case, summary, self.folder, review), review or Review(), None)
        self._masks, self._stored, self._is_foreign = masks, stored, bool(stored and not review)
        self.done.clear()
        self.undone.clear()

    def _open_case(self) -> Case:
        try:
            return open_case(self.folder, {}, self._scan)
        except VesselsDifferError as error:
            if not (edited := edited_vessels(self.folder)):
                raise InputError(
                    f"The veins and the vessels in {self.folder} cover different voxels. "
                    "Move the file that is outdated out of the folder."
                ) from error
            return open_case(self.folder, edited, self._scan)

    def _masks_now(self) -> list[tuple[str, int, int]]:
        files = [path for path in self.folder.glob("[!.]*.nii*") if "-corrected" not in path.name]
        files += self.folder.glob(SLICER)
        return sorted((path.name, (now := path.stat()).st_mtime_ns, now.st_size) for path in files)

    def follow_folder(self) -> Shown:
        """Take up masks that were edited elsewhere, and a review that another program saved."""
        with self._lock:
            return self._follow_folder()

    def _follow_folder(self) -> Shown:
        if self._masks_now() != self._masks or file_hash(self.folder / REVIEW) != self._stored:
            self._read()
        return self.shown

    def change(self, revision: str, change: Change) -> Shown:
        """It is on disk before it is shown. One that fails changes nothing."""
        with self._lock:
            earlier = self._follow_folder()
            if revision != earlier.revision:
                raise OutdatedError
            now = earlier.standing
            if isinstance(change, Step):
                source, target = (
                    (self.done, self.undone) if change.kind == "undo" else (self.undone, self.done)
                )
                if source:
                    self._save(source[-1])
                    source.pop()
                    target.append(now.review)
            else:
                self._save(change.apply(now))
                self.done.append(now.review)
                self.undone.clear()
            return self.shown

    def _save(self, review: Review) -> None:
        if self._is_foreign:
            raise OutputError(f"Nothing is saved, since the folder has a {REVIEW} of your own. Move it.")
        reviewing = self.shown.standing.reviewing
        used = {each.masks.veins for each in review.corrections} | {each.masks.veins for each in review.plans}
        trees = {stamp: tree for stamp, tree in review.trees.items() if stamp in used}
        review = review.model_copy(update={"trees": trees | {reviewing.masks.veins: reviewing.graph}})
        shown = Shown(reviewing, review, self.shown)
        write_bytes(self.folder / REVIEW, review.to_json(), overwrite=True)
        self.shown, self._stored = shown, file_hash(self.folder / REVIEW)
