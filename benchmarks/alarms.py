"""Refusals and serious findings on real scans and masks, nearly all of which deserve none."""

import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tables import heading, row

import hepatree
from hepatree.io.cases import find_volume
from hepatree.io.masks import read_mask

_FILES = {"segments": "segments", "tumour": "tumours", "ct": "ct"}
_DICOM = ("3Dircadb1.1/PATIENT_DICOM.zip", "CRLM-CT-1004.zip", "HCC_007-two-phases-6-slices.zip")


def _own_masks(folder: Path) -> dict[str, object]:
    masks = {option: find_volume(folder, name) for option, name in (_FILES | {"liver": "liver"}).items()}
    if portal := find_volume(folder, "portal"):
        return masks | {"portal": portal, "hepatic": find_volume(folder, "hepatic_and_cava")}
    liver = read_mask(masks["liver"])
    return masks | {"vessels": find_volume(folder, "vessels") or liver.with_data(0 * liver.data)}


def false_alarms(data: Path) -> None:
    runs: dict[str, list[str]] = defaultdict(list)
    alarms: dict[tuple[str, str], list[str]] = defaultdict(list)

    def attempt(command: str, name: str, job: Callable[[], object]) -> object:
        runs[command].append(name)
        try:
            result = job()
        except hepatree.HepatreeError as error:
            alarms[command, f"Refused: {str(error).replace(str(data), '')[:90]}"].append(name)
            return None
        for finding in (result.summary if command == "segment" else result.measures).findings:
            if finding.severity == "serious":
                alarms[command, f"`{finding.code}`"].append(name)
        return result

    for scan in [*sorted(data.glob("*/*/ct.nii.gz")), *(data / "dicom" / name for name in _DICOM)]:
        name = str(scan.relative_to(data)).removesuffix("/ct.nii.gz")
        if result := attempt("segment", name, partial(hepatree.segment, scan)):
            with tempfile.TemporaryDirectory() as out:
                result.save(out)
                masks = {mask: Path(out, f"{mask}.nii.gz") for mask in ("liver", "segments", "veins")}
                job = partial(hepatree.analyze, **masks, ct=scan, tumour=find_volume(scan.parent, "tumours"))
                attempt("analyze, on those results as given masks", name, job)
    for folder in sorted(path.parent for path in data.glob("*/*/liver.nii.gz")):
        job = partial(hepatree.analyze, **_own_masks(folder))
        attempt("analyze, on the data's own masks", str(folder.relative_to(data)), job)

    heading("Refusals and serious findings", "Command", "Runs", "Outcome", "Count", "Cases")
    for command, names in runs.items():
        found = {outcome: cases for (each, outcome), cases in alarms.items() if each == command}
        for outcome, cases in (found or {"None": []}).items():
            row(command, str(len(names)), outcome, str(len(cases)), " ".join(cases))
