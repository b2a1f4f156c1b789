"""A segmentation, and its files."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from hepatree.export.preview import draw_preview
from hepatree.geometry import Volume
from hepatree.io.atomic import staged
from hepatree.io.nifti import write_nifti
from hepatree.io.scan import Scan
from hepatree.io.volumes import Source
from hepatree.pipeline.analysis import Analysis, Origin
from hepatree.pipeline.analyze import analyze_masks
from hepatree.pipeline.exports import (
    MEASURES,
    analysis_files,
    earlier_record,
    parse_exports,
    with_earlier_exports,
)
from hepatree.pipeline.sources import Sources
from hepatree.pipeline.summary import SUMMARY, Summary

_MASKS = ("liver", "segments", "vessels", "veins")
_UNCERTAINTY = "uncertainty.nii.gz"
FILES = (*(f"{name}.nii.gz" for name in _MASKS), "preview.png", SUMMARY)


def result_files(folder: Path, exports: list[str], is_ensemble: bool = False) -> list[str]:
    """What a result replaces in a folder: its own files, and those of an earlier result that it outdates."""
    names = list(FILES[:-1])
    if is_ensemble or (earlier_record(folder / SUMMARY).get("sampling") or {}).get("samples", 1) > 1:
        names.append(_UNCERTAINTY)
    if exports or earlier_record(folder / MEASURES):
        names += analysis_files(with_earlier_exports(exports, folder))
    return [*names, SUMMARY]


@dataclass(frozen=True)
class Segmentation:
    """Masks are uint8, on the scan's exact grid."""

    liver: Volume = field(repr=False)
    segments: Volume = field(repr=False)
    vessels: Volume = field(repr=False)
    veins: Volume = field(repr=False)
    """The vessels as 1 portal, 2 hepatic and 3 undetermined."""
    summary: Summary
    scan: Scan = field(repr=False)
    uncertainty: Volume | None = field(default=None, repr=False)
    """For an ensemble, the variance of each voxel among its samples: float32, from 0 to 0.25."""

    def analyze(self, *, tumour: Source | None = None, margin_mm: float = 10.0) -> Analysis:
        """The trees and their territories, and the lesions of a tumour mask on the scan's grid."""
        sources = Sources(self.liver, self.veins, segments=self.segments, tumour=tumour)
        return analyze_masks(sources, Origin(self.scan, self.summary), margin_mm)

    def preview(self) -> Image.Image:
        summary = self.summary
        caption = f"Liver {summary.liver_ml:.0f} ml    Vessels {summary.vessels_ml:.0f} ml"
        caption += "\n" + "    ".join(f"({finding.code.replace('_', ' ')})" for finding in summary.findings)
        return draw_preview(self.scan.ct, self.segments, self.veins.trim(2), summary.liver_median_hu, caption)

    def save(
        self, folder: str | os.PathLike[str], *, export: str | Iterable[str] = (), overwrite: bool = False
    ) -> None:
        """Write the masks, `preview.png`, `summary.json` and the exports: all of them or none."""
        self.save_with(Path(folder), parse_exports(export, self.scan.series is not None), overwrite)

    def save_with(
        self,
        folder: Path,
        asked: list[str],
        overwrite: bool,
        record: tuple[str, Callable[[Path], str]] | None = None,
    ) -> None:
        """`record` is one more file's name, and what makes its text from the folder of all the others."""
        volumes = {f"{name}.nii.gz": getattr(self, name) for name in _MASKS}
        volumes |= {_UNCERTAINTY: self.uncertainty} if self.uncertainty else {}
        names = result_files(folder, asked, self.uncertainty is not None)
        names = [record[0], *names] if record else names
        # Compression releases the interpreter lock, so the masks are written while the preview is drawn.
        with staged(folder, names, overwrite) as stage, ThreadPoolExecutor(len(volumes)) as pool:
            jobs = [
                pool.submit(write_nifti, v, stage / name, self.scan.header) for name, v in volumes.items()
            ]
            self.preview().save(stage / "preview.png", compress_level=1)
            (stage / SUMMARY).write_text(self.summary.model_dump_json(indent=2) + "\n", encoding="utf-8")
            for name, content in (self.analyze().exports(asked) if asked else {}).items():
                (stage / name).write_bytes(content)
            for job in jobs:
                job.result()
            if record:
                (stage / record[0]).write_text(record[1](stage), encoding="utf-8")
