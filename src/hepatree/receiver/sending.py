"""Sending results on, until they have been taken."""

import ssl
from collections.abc import Callable
from dataclasses import dataclass, field

import pydicom
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE
from pynetdicom.status import code_to_category

from hepatree.cohort.inbox import Delivery, Receipt, Study
from hepatree.errors import HepatreeError, OutputError, reading
from hepatree.export.registry import EXPORTERS
from hepatree.receiver.nodes import Destination
from hepatree.receiver.schedule import Schedule

SENT = ("dicom-summary", "dicom-seg")
"""The summary goes first, since a PACS may refuse the other."""
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 2, 600


@dataclass
class Sender:
    title: str
    destination: Destination
    tls: ssl.SSLContext | None
    log: Callable[[str], None]
    schedule: Schedule = field(default_factory=Schedule)

    def run(self) -> None:
        """For ever. Each wait after a failure is twice the last."""
        waits: dict[Study, float] = {}
        while True:
            study = self.schedule.take()
            wait = waits.pop(study, _FIRST_WAIT_SECONDS)
            try:
                self._deliver(study)
            except Exception as error:  # No failure may end this thread, or nothing would be sent again.
                if study.folder.exists():
                    waits[study] = min(2 * wait, _LONGEST_WAIT_SECONDS)
                    self.schedule.set(study, wait)
                    cause = error if isinstance(error, OutputError) else type(error).__name__
                    self.log(f"{study.code}: not sent. {cause} The next try is in {wait} s.")

    def _deliver(self, study: Study) -> None:
        receipt, delivery = study.read(Receipt), study.read(Delivery)
        if receipt.masks in (None, delivery.masks) or study.is_waiting():
            return
        try:
            self._send(study)
        except HepatreeError as error:
            study.write(Delivery(masks=delivery.masks, failure=str(error)))
            raise
        study.write(Delivery(masks=receipt.masks))
        self.log(f"{study.code}: sent.")

    def _send(self, study: Study) -> None:
        node, to = AE(self.title), self.destination
        node.connection_timeout = 10
        with reading("the results"):
            objects = [
                pydicom.dcmread(study.results / name) for kind in SENT for name in EXPORTERS[kind].files
            ]
        for each in objects:
            node.add_requested_context(each.SOPClassUID, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
        try:
            link = node.associate(
                to.host, to.port, ae_title=to.title, tls_args=(self.tls, to.host) if self.tls else None
            )
        except OSError as error:
            raise OutputError(f"{to.host} is not known: {error.strerror}.") from error
        if not link.is_established:
            how = "refuses us, or these kinds of object" if link.acceptor.primitive else "does not answer"
            raise OutputError(f"{to.title} at {to.host}, port {to.port}, {how}.")
        try:
            for each in objects:
                is_accepted = any(c.abstract_syntax == each.SOPClassUID for c in link.accepted_contexts)
                status = link.send_c_store(each).get("Status") if is_accepted else None
                if status is None or code_to_category(status) not in ("Success", "Warning"):
                    code = "" if status is None else f" (status 0x{status:04X})"
                    raise OutputError(f"{to.title} did not take the {each.SeriesDescription}{code}.")
        finally:
            link.release()
