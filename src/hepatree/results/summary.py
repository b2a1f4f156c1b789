"""The contents of `summary.json`. Nothing in it identifies the patient, not even the input's name."""

from typing import Literal

from pydantic import BaseModel

from hepatree.anatomy.phase import Enhancement
from hepatree.anatomy.tumours import LesionSize
from hepatree.findings import Finding
from hepatree.models.architectures import Sampling

SUMMARY = "summary.json"
TUMOUR_FILES = ("tumours.nii.gz", "tumours-found.nii.gz")
"""The second serves where the first is a user's own."""
NONE_FOUND = "none found, which does not rule out small or faint ones"


class ModelUsed(BaseModel):
    name: str
    sha256: str


class ScanFacts(BaseModel):
    shape: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    series: str | None


class Summary(BaseModel):
    schema_version: Literal[1] = 1
    hepatree_version: str
    liver_ml: float
    vessels_ml: float
    vessels_in_liver_ml: float
    veins_ml: dict[str, float] | None = None
    segments_ml: dict[int, float]
    sections_ml: dict[str, float] | None = None
    hemilivers_ml: dict[str, float] | None = None
    tumour_ml: float | None = None
    lesion_count: int | None = None
    lesions: list[LesionSize] | None = None
    """Those that were found, largest first. None if none were looked for."""
    tumours_file: str | None = None
    liver_median_hu: float
    liver_source: Literal["model", "given"]
    liver_complete: bool
    vein_contrast_hu: float | None = None
    enhancement: Enhancement | None = None
    findings: list[Finding]
    scan: ScanFacts
    series_reason: str | None = None
    models: dict[str, ModelUsed]
    sampling: Sampling | None = None
    device: str
    precision: str
    seconds: dict[str, float]

    def structures_ml(self) -> dict[str, float]:
        segments = {f"segment_{number}": ml for number, ml in self.segments_ml.items()}
        tumours = {} if self.tumour_ml is None else {"tumours": self.tumour_ml}
        return {"liver": self.liver_ml, **(self.veins_ml or {}), **segments, **tumours}

    def tumours_in_words(self) -> str:
        return f"{self.lesion_count} found, {self.tumour_ml:.1f} ml" if self.lesion_count else NONE_FOUND
