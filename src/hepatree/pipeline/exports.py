"""The exports by name, and the files that each may write."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hepatree.errors import InputError
from hepatree.export import labels, mesh, tree

EXPORTS = {
    "report": ("report.html",),
    "tree": tree.FILES,
    "mesh": mesh.FILES,
    "labels": labels.FILES,
    "dicom-seg": ("segmentation.dcm",),
    "rtstruct": ("rtstruct.dcm",),
}
NEED_DICOM = ("dicom-seg", "rtstruct")
MEASURES = "analysis.json"


def parse_exports(export: str | Iterable[str], has_dicom: bool) -> list[str]:
    """`all` is all that the input allows."""
    text = export if isinstance(export, str) else ",".join(export)
    asked = text.lower().replace(",", " ").split()
    if unknown := [name for name in asked if name not in (*EXPORTS, "all")]:
        raise InputError(f"There is no export {unknown[0]!r}. Choose from {', '.join(EXPORTS)} and all.")
    allowed = [name for name in EXPORTS if has_dicom or name not in NEED_DICOM]
    if barred := [name for name in asked if name not in (*allowed, "all")]:
        raise InputError(
            f"The export {barred[0]} refers to the source slices, so it needs the scan as DICOM."
        )
    return [name for name in allowed if name in asked or "all" in asked]


def analysis_files(exports: Iterable[str]) -> list[str]:
    return [*(name for kind in exports for name in EXPORTS[kind]), MEASURES]


def earlier_record(path: Path) -> dict[str, Any]:
    """What an earlier result says of itself. It tells our files from a user's own of the same names."""
    try:
        record = json.loads(path.read_bytes())
    except OSError, ValueError:
        return {}
    return record if isinstance(record, dict) and "hepatree_version" in record else {}


def with_earlier_exports(asked: Iterable[str], folder: Path) -> list[str]:
    known = [*asked, *earlier_record(folder / MEASURES).get("exports", ())]
    return [name for name in EXPORTS if name in known]
