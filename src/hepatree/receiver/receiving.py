"""The node that answers C-ECHO and C-STORE."""

import ipaddress
import socket
import ssl
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from pydicom import uid
from pynetdicom import (
    AE,
    ALL_TRANSFER_SYNTAXES,
    AllStoragePresentationContexts,
    VerificationPresentationContexts,
    evt,
)
from pynetdicom.association import Association
from pynetdicom.events import Event
from pynetdicom.transport import AssociationServer

from hepatree.cohort.inbox import Study
from hepatree.errors import InputError, OutputError
from hepatree.receiver.nodes import Caller
from hepatree.receiver.schedule import Schedule
from hepatree.receiver.store import NoRoomError, Store

MAX_OBJECT_BYTES = 2**30
"""An object is held in memory until it is whole."""
_ASSOCIATIONS = 8
_AFTER_A_BREAK = 10
"""So many quiet times are waited for a sender to take up a transfer that broke off."""
_STORED, _NO_ROOM, _MISMATCH = 0x0000, 0xA700, 0xA900
_FOR_GOOD, _BY_THE_USER, _UNKNOWN_CALLER = 1, 1, 3
_CT = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)
_SYNTAXES = sorted(
    (each for each in map(uid.UID, ALL_TRANSFER_SYNTAXES) if "Deflate" not in each.name),
    key=lambda each: (each.is_compressed, "Lossless" not in each.name, each != uid.ExplicitVRLittleEndian),
)
"""In the order of preference. A deflated object could unpack to any size."""


@dataclass
class _Transfer:
    unanswered_bytes: int = 0
    studies: set[Study] = field(default_factory=set)


@dataclass
class Receiver:
    store: Store
    schedule: Schedule
    callers: Sequence[Caller]
    quiet_seconds: float
    log: Callable[[str], None]

    def __post_init__(self) -> None:
        self._transfers = WeakKeyDictionary[Association, _Transfer]()

    def start(self, title: str, host: str, port: int, tls: ssl.SSLContext | None) -> AssociationServer:
        node = AE(title)
        node.require_called_aet, node.maximum_associations = True, _ASSOCIATIONS
        node.maximum_pdu_size = 2**20
        for context in (*VerificationPresentationContexts, *AllStoragePresentationContexts):
            node.add_supported_context(str(context.abstract_syntax), list(_SYNTAXES))
        handlers: list[Any] = [
            (evt.EVT_REQUESTED, self._check_caller),
            (evt.EVT_DATA_RECV, self._count),
            (evt.EVT_C_STORE, self._keep),
            (evt.EVT_ABORTED, self._wait_longer),
        ]
        try:
            address = str(socket.getaddrinfo(host or None, port, flags=socket.AI_PASSIVE)[0][4][0])
            if not self.callers and not ipaddress.ip_address(address).is_loopback:
                raise InputError(
                    f"Other machines can reach {host}, so name those that may call with `allow`."
                )
            server = node.start_server((address, port), block=False, ssl_context=tls, evt_handlers=handlers)
        except OSError as error:
            raise OutputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
        assert server
        return server

    def _transfer(self, event: Event) -> _Transfer:
        return self._transfers.setdefault(event.assoc, _Transfer())

    def _check_caller(self, event: Event) -> None:
        peer = event.assoc.requestor
        assert peer.primitive
        title = peer.primitive.calling_ae_title.strip()
        if self.callers and not any(caller.is_(title, peer.address) for caller in self.callers):
            event.assoc.acse.send_reject(_FOR_GOOD, _BY_THE_USER, _UNKNOWN_CALLER)
            event.assoc.kill()  # It waits until the refusal has left.
            self.log(f"{title!r} at {peer.address} is not an allowed caller.")

    def _count(self, event: Event) -> None:
        (transfer := self._transfer(event)).unanswered_bytes += len(event.data)
        if transfer.unanswered_bytes > MAX_OBJECT_BYTES and event.assoc.dul.socket:
            event.assoc.dul.socket.close()
            self.log("An object was too large, and its association was closed.")

    def _keep(self, event: Event) -> int:
        (transfer := self._transfer(event)).unanswered_bytes = 0
        header = event.dataset
        if not header.get("StudyInstanceUID") or not header.get("SOPInstanceUID"):
            return _MISMATCH
        study = self.store.study(str(header.StudyInstanceUID))
        # Our own results are no CT images, so one that a PACS routes back starts nothing.
        is_ct = event.context.abstract_syntax in _CT
        try:
            self.store.keep(study, str(header.SOPInstanceUID), event.encoded_dataset(), is_ct)
        except (NoRoomError, OSError) as error:
            self.log(f"{study.code}: not stored. {getattr(error, 'strerror', error)}")
            if study.scan.exists():
                self.schedule.set(study, _AFTER_A_BREAK * self.quiet_seconds)
            return _NO_ROOM
        if is_ct:
            transfer.studies.add(study)
            self.schedule.set(study, self.quiet_seconds)
        return _STORED

    def _wait_longer(self, event: Event) -> None:
        for study in self._transfer(event).studies:
            self.schedule.set(study, _AFTER_A_BREAK * self.quiet_seconds, only_if_listed=True)
