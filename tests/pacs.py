"""A real PACS, a modality and the receiver, all on this machine."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from urllib.request import Request, urlopen

import pydicom
from helpers import compress, write_series
from pydicom.uid import generate_uid
from pynetdicom import AE


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


def write_study(volume, folder, syntax=None):
    study = {"StudyInstanceUID": generate_uid(), "FrameOfReferenceUID": generate_uid()}
    paths = write_series(volume, folder, lambda dataset, k: dataset.update(study))
    for path in paths if syntax else ():
        compress(path, syntax)
    return paths


def associate(port, like, title="CT", called="HEPATREE", **options):
    modality = AE(title)
    modality.maximum_pdu_size = 0
    modality.add_requested_context(like.SOPClassUID, like.file_meta.TransferSyntaxUID)
    link = modality.associate("127.0.0.1", port, ae_title=called, **options)
    if link.is_established:
        link.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return link


def send(port, paths, breaks=False):
    """The statuses. The connection is cut in place of being released if it `breaks`."""
    images = [pydicom.dcmread(path) for path in paths]
    link = associate(port, images[0])
    statuses = {link.send_c_store(image).Status for image in images}
    link.dul.socket.close() if breaks else link.release()
    return statuses


@contextmanager
def receiver(folder, log, *options):
    """The process, once it listens."""
    command = [sys.executable, "-m", "hepatree", "listen", "-o", folder, *options]
    with (
        log.open("ab") as file,
        subprocess.Popen(list(map(str, command)), stdout=file, stderr=file) as process,
    ):
        try:
            start = file.tell()
            until(lambda: b"listens" in log.read_bytes()[start:] or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            yield process
        finally:
            process.kill()


class Orthanc:
    """It answers no other machine, and takes objects only from the receiver."""

    def __init__(self, folder, receiver_port):
        self.folder, self.http_port, self.dicom_port = folder, free_port(), free_port()
        folder.mkdir()
        settings = {
            "StorageDirectory": str(folder),
            "HttpPort": self.http_port,
            "HttpBindAddresses": ["127.0.0.1"],
            "RemoteAccessAllowed": False,
            "DicomPort": self.dicom_port,
            "DicomAet": "PACS",
            "DicomAlwaysAllowEcho": False,
            "DicomAlwaysAllowStore": False,
            "DicomCheckModalityHost": True,
            "DicomModalities": {"hepatree": ["HEPATREE", "127.0.0.1", receiver_port]},
            "SyncStorageArea": False,
        }
        (folder / "orthanc.json").write_text(json.dumps(settings))

    @contextmanager
    def running(self, program):
        with subprocess.Popen([program, self.folder / "orthanc.json"], stderr=subprocess.DEVNULL) as process:
            try:
                until(self._answers)
                yield
            finally:
                process.terminate()

    def _answers(self):
        with suppress(OSError):
            return self.ask("system")

    def read(self, path, body=None):
        with urlopen(Request(f"http://127.0.0.1:{self.http_port}/{path}", body)) as answer:
            return answer.read()

    def ask(self, path, body=None):
        return json.loads(
            self.read(path, body if body is None or isinstance(body, bytes) else json.dumps(body).encode())
        )

    def results(self, study_uid):
        """The ids of what hepatree has added to a study."""
        query = {"StudyInstanceUID": study_uid, "SeriesDescription": "hepatree*"}
        return self.ask("tools/find", {"Level": "Instance", "Query": query})
