"""The receiver's parts together, and the work on each study that has gone quiet."""

import hashlib
import shutil
import threading
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

from hepatree.anatomy.plan import Plan
from hepatree.cohort.case import Settings, run_case
from hepatree.cohort.cases import RECORD, Entry
from hepatree.cohort.inbox import INBOX, Receipt, Study, list_studies
from hepatree.export.registry import load_exporters, parse_exports
from hepatree.receiver.nodes import Caller, Destination, Tls, parse_title
from hepatree.receiver.receiving import Receiver
from hepatree.receiver.schedule import Schedule
from hepatree.receiver.sending import SENT, Sender
from hepatree.receiver.store import Store
from hepatree.results.records import earlier_record

_TRIES = 3
"""A study that the process has died on so often would kill it again."""


def listen(
    folder: Path,
    *,
    title: str,
    host: str,
    port: int,
    allow: Iterable[str],
    send: str | None,
    tls: Tls | None,
    quiet_seconds: float,
    max_study_gb: float,
    min_free_gb: float,
    export: Iterable[str],
    device: str,
    log: Callable[[str], None],
) -> None:
    """Until it is interrupted. `log` hears nothing that identifies a patient."""
    title, callers = parse_title(title), [Caller.parse(each) for text in allow for each in text.split(",")]
    sender = Sender(title, Destination.parse(send), tls and tls.calling, log) if send else None
    exports = parse_exports([*SENT, *export], has_dicom=True)
    settings = Settings((), device, "auto", tuple(exports), overwrite=False, plan=Plan())
    store, schedule = (
        Store(folder.absolute(), round(1e9 * max_study_gb), round(1e9 * min_free_gb)),
        Schedule(),
    )
    server = Receiver(store, schedule, callers, quiet_seconds, log).start(
        title, host, port, tls and tls.serving
    )
    try:
        log(f"{title} listens on {server.server_address[0]!s}, port {server.server_address[1]}.")
        _remove_unfinished(store.root)
        for study in reversed(list_studies(store.root)):
            if study.is_waiting():
                schedule.set(study, quiet_seconds)
            elif sender:
                sender.schedule.set(study, 0)
        if sender:
            threading.Thread(target=sender.run, daemon=True).start()
        settings.models.load()
        load_exporters(exports)
        while True:
            study = schedule.take()
            try:
                _work_on(study, store, settings, log)
            except Exception as error:  # Such as a full disk. It must not stop the studies that follow.
                if study.scan.exists():
                    log(f"{study.code}: failed with {type(error).__name__}, and is tried again later.")
                    schedule.set(study, 60)
            if sender and study not in schedule:
                sender.schedule.set(study, 0)
    finally:
        server.ae.shutdown()


def _work_on(study: Study, store: Store, settings: Settings, log: Callable[[str], None]) -> None:
    earlier, slices = study.read(Receipt), study.stamp()
    if earlier.masks and earlier.slices == slices and study.results.exists():
        return  # Images that it has were sent again.
    tries, masks = earlier.tries if earlier.slices == slices else 0, None
    refusal: str | None
    if store.is_too_large(study):
        refusal = "It is larger than `max_study_gb`. Raise that, and send it again."
    elif tries >= _TRIES:
        refusal = f"The receiver stopped {tries} times on it, perhaps for lack of memory. Send it again."
    else:
        study.write(Receipt(slices=slices, tries=tries + 1))
        refusal = run_case(Entry(study.code, study.scan, label=study.code), study.root, settings).error
    if not refusal:
        files = earlier_record(study.results / RECORD)["files"]
        masks = hashlib.sha256(str([files[name] for name in files if ".nii" in name]).encode()).hexdigest()
    study.write(Receipt(slices=slices, refusal=refusal, masks=masks))
    # A reason may quote a series' description, which is free text.
    log(f"{study.code}: {'refused; hepatree view says why' if refusal else 'segmented'}.")


def _remove_unfinished(root: Path) -> None:
    """What a killed process was still writing."""
    places = (".", *(study.code for study in list_studies(root)), f"{INBOX}/*")
    for path in chain.from_iterable(root.glob(f"{place}/.hepatree-*.partial") for place in places):
        shutil.rmtree(path, ignore_errors=True)
