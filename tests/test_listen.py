"""The DICOM receiver."""

import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from io import BytesIO

import highdicom
import numpy as np
import pydicom
import pytest
from helpers import small_ct
from pacs import Orthanc, associate, free_port, receiver, send, until, write_study
from PIL import Image
from pynetdicom import AE
from pynetdicom.sop_class import Verification

from hepatree.anatomy.plan import Plan
from hepatree.cohort.case import Settings
from hepatree.cohort.inbox import Delivery, Receipt, list_studies
from hepatree.errors import InputError, OutputError
from hepatree.io.masks import read_mask
from hepatree.receiver import receiving
from hepatree.receiver.nodes import Caller, Destination, Tls
from hepatree.receiver.run import _work_on
from hepatree.receiver.schedule import Schedule
from hepatree.receiver.store import Store
from hepatree.viewer.cases import find_entries
from hepatree.viewer.cohort import cohort_page

SETTINGS = Settings((), "cpu", "auto", (), False, Plan())


@pytest.fixture
def paths(tmp_path):
    return write_study(small_ct(), tmp_path / "study")


@contextmanager
def node(root, allow=(), study_bytes=10**9, free_bytes=0, tls=None, host="127.0.0.1"):
    """The receiving half alone, and its port."""
    callers = list(map(Caller.parse, allow))
    half = receiving.Receiver(Store(root, study_bytes, free_bytes), Schedule(), callers, 100, print)
    server = half.start("HEPATREE", host, 0, tls)
    try:
        yield half, server.server_address[1]
    finally:
        server.ae.shutdown()


def listing(root):
    return cohort_page(root, find_entries(root, None, None, None))


def test_what_is_acknowledged_is_on_disk_under_names_that_are_not_the_senders(paths, tmp_path):
    image = pydicom.dcmread(paths[0])
    with pytest.warns(UserWarning, match="Invalid value"):
        image.StudyInstanceUID = "../../../evil"
    with node(root := tmp_path / "out") as (half, port):
        link = associate(port, image)
        for _ in range(2):
            assert link.send_c_store(image).Status == 0
            (stored,) = tmp_path.rglob("*.dcm")
            assert pydicom.dcmread(stored).PixelData == image.PixelData
        del image.StudyInstanceUID
        assert link.send_c_store(image).Status == 0xA900
        link.release()
    assert re.fullmatch(r"inbox/[0-9a-f]{12}/ct/[0-9a-f]{32}\.dcm", stored.relative_to(root).as_posix())
    assert list_studies(root)[0] in half.schedule
    assert (root / "inbox").stat().st_mode & 0o077 == 0
    assert Store(tmp_path / "other", 1, 0).study("1.2").code != half.store.study("1.2").code
    assert "waiting" in listing(root)


@pytest.mark.parametrize(
    ("title", "called", "is_heard"),
    [
        ("CT", "HEPATREE", True),
        ("NEAR", "HEPATREE", True),
        ("FAR", "HEPATREE", False),
        ("OTHER", "HEPATREE", False),
        ("CT", "OTHER", False),
    ],
)
def test_only_allowed_callers_are_heard(title, called, is_heard, tmp_path):
    with node(tmp_path, ["CT", "NEAR@127.0.0.0/8", "FAR@192.0.2.7"]) as (_, port):
        (caller := AE(title)).add_requested_context(Verification)
        link = caller.associate("127.0.0.1", port, ae_title=called)
        assert (link.is_established, link.is_rejected) == (is_heard, not is_heard)
        if is_heard:
            assert link.send_c_echo().Status == 0
            link.release()


def test_bad_settings_are_refused_before_anything_listens(tmp_path):
    with pytest.raises(InputError, match="`allow`"), node(tmp_path, host="0.0.0.0"):
        pass
    for parse, text in (
        (Caller.parse, "PACS@nowhere"),
        (Caller.parse, "A" * 17),
        (Destination.parse, "PACS:104"),
    ):
        with pytest.raises(InputError, match="TITLE@"):
            parse(text)
    assert Destination.parse(" MY PACS@[::1]:104") == ("MY PACS", "::1", 104)
    (tmp_path / "mine/inbox/letters").mkdir(parents=True)
    with pytest.raises(OutputError, match="your own"):
        Store(tmp_path / "mine", 1, 0)


def test_limits_turn_objects_away_and_a_study_that_is_cut_short_is_refused(paths, tmp_path, monkeypatch):
    with node(tmp_path / "full", free_bytes=10**18) as (_, port):
        assert send(port, paths[:1]) == {0xA700}
    assert not list((tmp_path / "full").rglob("*.dcm"))

    with node(root := tmp_path / "large", study_bytes=3.5 * paths[0].stat().st_size) as (half, port):
        assert (send(port, paths[:3]), send(port, paths[3:])) == ({0}, {0xA700})
        monkeypatch.setattr(receiving, "MAX_OBJECT_BYTES", 100_000)
        (image := pydicom.dcmread(paths[0])).PixelData = bytes(8_000_000)
        link = associate(port, image)
        link.dimse_timeout = 5
        assert "Status" not in link.send_c_store(image)
    assert len(list(root.rglob("*.dcm"))) == 3
    _work_on(*list_studies(root), half.store, SETTINGS, print)
    assert "Refused: It is larger than max_study_gb" in listing(root)


def test_a_refused_study_has_its_reason_in_the_list_and_not_in_the_log(paths, tmp_path):
    with node(root := tmp_path / "out") as (half, port):
        send(port, paths[:2])
    (study,), lines = list_studies(root), []
    _work_on(study, half.store, SETTINGS, lines.append)
    assert "Refused: No CT series" in listing(root)
    assert lines == [f"{study.code}: refused; hepatree view says why."]
    assert not study.is_waiting()
    study.write(Receipt(slices=study.stamp(), tries=3))
    _work_on(study, half.store, SETTINGS, print)
    assert "stopped 3 times" in listing(root)


def test_a_broken_association_is_given_longer_to_go_on(paths, tmp_path):
    with node(tmp_path / "out") as (half, port):
        send(port, paths[:2], breaks=True)
        until(lambda: min(half.schedule._due.values()) > time.monotonic() + 500)
        send(port, paths[2:])
        assert min(half.schedule._due.values()) < time.monotonic() + 100


def test_tls_needs_a_certificate_of_the_authority(paths, tmp_path):
    def tls(name, authority):
        certificate, key = tmp_path / f"{name}.pem", tmp_path / f"{name}.key"
        command = (
            f"openssl req -x509 -newkey ed25519 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        )
        subprocess.run(
            [*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
        )
        return Tls.of(certificate, key, tmp_path / f"{authority}.pem")

    ours, stranger, image = tls("ours", "ours"), tls("stranger", "ours"), pydicom.dcmread(paths[0])
    with node(tmp_path / "out", tls=ours.serving) as (_, port):
        assert not associate(port, image).is_established
        assert not associate(port, image, tls_args=(stranger.calling, "127.0.0.1")).is_established
        link = associate(port, image, tls_args=(ours.calling, "127.0.0.1"))
        assert link.send_c_store(image).Status == 0
        link.release()


def test_there_and_back_with_orthanc(small_scan, tmp_path):
    if not (program := shutil.which("Orthanc") or shutil.which("/usr/sbin/Orthanc")):
        pytest.skip("orthanc is not installed")
    root, log, port = tmp_path / "out", tmp_path / "log", free_port()
    pacs = Orthanc(tmp_path / "pacs", port)
    options = ("--port", port, "--allow", "PACS,CT", "--send", f"PACS@127.0.0.1:{pacs.dicom_port}")
    syntaxes = ("JPEGLosslessProcess14_1", "JPEG2000Lossless")
    first, second = studies = [write_study(small_scan, tmp_path / each, each) for each in syntaxes]
    uids = [pydicom.dcmread(paths[0]).StudyInstanceUID for paths in studies]

    def forward(ids):
        assert not pacs.ask("modalities/hepatree/store", ids)["FailedInstancesCount"]

    # Two studies come interleaved, the second without its last slices, and the receiver is killed.
    with pacs.running(program), receiver(root, log, *options, "--quiet", 1000):
        pacs.read("modalities/hepatree/echo", b"{}")
        ids = [[pacs.ask("instances", path.read_bytes())["ID"] for path in paths] for paths in studies]
        for part in range(3):
            forward(ids[0][part::3])
            forward(ids[1][:-6][part::3])
        assert send(port, second[-6:-4], breaks=True) == {0}
    stored = {pydicom.dcmread(path).file_meta.TransferSyntaxUID for path in root.glob("inbox/*/ct/*")}
    assert stored == {pydicom.uid.JPEGLosslessSV1, pydicom.uid.JPEG2000Lossless}
    whole, late = (Store(root, 1, 0).study(uid) for uid in uids)

    with receiver(root, log, *options, "--quiet", 2) as process:
        # It finishes what it had, and keeps trying the PACS, which is down.
        until(lambda: whole.read(Delivery).failure and late.read(Delivery).failure)
        assert listing(root).count("Not sent yet: PACS at 127.0.0.1") == 2
        with pacs.running(program):
            until(lambda: listing(root).count(", sent") == 2)
            assert [len(pacs.results(uid)) for uid in uids] == [2, 2]
            earlier = late.read(Delivery).masks

            # Its own results, and images that it has, start nothing. Late slices do.
            forward([*pacs.results(uids[0]), *ids[0][:2]])
            forward(ids[1][-4:])
            until(lambda: late.read(Delivery).masks != earlier)
            assert [len(pacs.results(uid)) for uid in uids] == [2, 4]
            objects = {
                each: pydicom.dcmread(BytesIO(pacs.read(f"instances/{each}/file")))
                for each in pacs.results(uids[0])
            }
            (summary,) = (each for each in objects if objects[each].Modality == "OT")
            shown = np.array(Image.open(BytesIO(pacs.read(f"instances/{summary}/preview"))))
        process.terminate()
        assert process.wait() == 0

    np.testing.assert_array_equal(shown, pydicom.dcmread(whole.results / "summary.dcm").pixel_array)
    assert (shown.min(axis=-1) > 200).mean() > 0.005 < (np.ptp(shown, axis=-1) > 60).mean()
    (seg,) = (
        highdicom.seg.Segmentation.from_dataset(each) for each in objects.values() if each.Modality == "SEG"
    )
    liver = read_mask(whole.results / "liver.nii.gz")
    assert seg.get_volume(segment_numbers=[1]).array.sum() == liver.data.sum() > 0
    np.testing.assert_array_equal(read_mask(late.results / "liver.nii.gz").data, liver.data)
    assert len(first) == len(list(whole.scan.iterdir()))
    assert log.read_text().count("segmented") == 3
    entry = find_entries(root, None, None, None)[whole.code]
    assert entry.scan == whole.scan == find_entries(whole.results, None, None, None)[""].scan

    texts = [
        log.read_text(),
        *map(str, root.rglob("*")),
        *(path.read_text() for path in root.rglob("*.json")),
    ]
    assert not [text for text in texts if re.search(f"secret|{'|'.join(uids)}", text, re.IGNORECASE)]
