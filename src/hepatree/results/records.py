"""What the records in a folder say of the files beside them."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from hepatree.case import Case
from hepatree.errors import reading
from hepatree.findings import Finding
from hepatree.results.analysis import CORRECTED_FILES, MEASURES, PLAN_PICTURE, Measures
from hepatree.results.summary import SUMMARY, TUMOUR_FILES, Summary
from hepatree.structures import LABEL_MAPS

_ROUNDING_ML = 0.11  # Volumes are recorded to one decimal.
_TOUCHED_UP_SHARE = 0.02  # A correction that changes no volume by more leaves a finding standing.
_JUDGED_ANEW = ("_tree", "_tree_broken", "_not_found", "_joined", "_applied")  # By every analysis.


def earlier_record(path: Path) -> dict[str, Any]:
    """What an earlier result says of itself. It tells our files from a user's own of the same names."""
    try:
        record = json.loads(path.read_bytes())
    except OSError, ValueError:
        return {}
    return record if isinstance(record, dict) and "hepatree_version" in record else {}


def stored_summary(folder: Path) -> Summary | None:
    with reading(folder / SUMMARY):
        return Summary.model_validate(record) if (record := earlier_record(folder / SUMMARY)) else None


def stored_measures(folder: Path) -> Measures | None:
    with reading(folder / MEASURES):
        return Measures.model_validate(record) if (record := earlier_record(folder / MEASURES)) else None


def found_tumours_file(folder: Path) -> str | None:
    """The file that the folder's summary claims for the tumours that `segment` found."""
    name = earlier_record(folder / SUMMARY).get("tumours_file")
    return name if name in TUMOUR_FILES else None


def unchanged_maps(case: Case, record: Summary | Measures, share: float = 0) -> set[str]:
    """The label maps whose structures all have the volumes that are recorded, to within this share."""
    recorded = record.structures_ml()
    return {
        name
        for name in LABEL_MAPS
        if case.get(name)
        and LABEL_MAPS[name][0].key in recorded
        and all(
            abs(ml - recorded.get(structure.key, 0)) <= _ROUNDING_ML + share * ml
            for structure, ml in case.volumes_ml(name).items()
        )
    }


def standing_findings(case: Case, record: Summary | Measures) -> list[Finding]:
    """The record's findings on the scan, and on each label map that has not been corrected since."""
    standing = {None, *unchanged_maps(case, record, _TOUCHED_UP_SHARE)} if record.findings else set()
    return [f for f in record.findings if f.label_map in standing and not f.code.endswith(_JUDGED_ANEW)]


def analysis_masks(folder: Path) -> list[str]:
    """The label maps and the picture that an analysis wrote here, and that nobody has changed since."""
    hashes = earlier_record(folder / MEASURES).get("mask_files", {})
    names = (*(f"{name}.nii.gz" for name in LABEL_MAPS), *CORRECTED_FILES.values(), PLAN_PICTURE)
    return [name for name in names if name in hashes and hashes[name] == file_hash(folder / name)]


def file_hash(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def to_json(record: BaseModel) -> bytes:
    return (record.model_dump_json(indent=2) + "\n").encode()
