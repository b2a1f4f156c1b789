"""A segmentation, and its files."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from hepatree.export.preview import draw_preview
from hepatree.geometry import Volume
from hepatree.io.atomic import staged
from hepatree.io.nifti import write_nifti
from hepatree.io.scan import Scan
from hepatree.pipeline.summary import Summary

_VOLUMES = ("liver", "segments", "vessels", "uncertainty")
FILES = (*(f"{name}.nii.gz" for name in _VOLUMES), "preview.png", "summary.json")


@dataclass(frozen=True)
class Segmentation:
    """Masks are uint8, on the scan's exact grid."""

    liver: Volume = field(repr=False)
    segments: Volume = field(repr=False)
    vessels: Volume = field(repr=False)
    summary: Summary
    scan: Scan = field(repr=False)
    uncertainty: Volume | None = field(default=None, repr=False)
    """For an ensemble, the variance of each voxel among its samples: float32, from 0 to 0.25."""

    def preview(self) -> Image.Image:
        summary = self.summary
        caption = f"Liver {summary.liver_ml:.0f} ml    Vessels {summary.vessels_ml:.0f} ml"
        caption += "".join(f"    ({finding.code.replace('_', ' ')})" for finding in summary.findings)
        vessels = self.vessels.trim(2)
        return draw_preview(self.scan.ct, self.segments, vessels, summary.liver_median_hu, caption)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the masks, `preview.png` and `summary.json`: all of them or none."""
        # Compression releases the interpreter lock, so the masks are written while the preview is drawn.
        with staged(Path(folder), FILES, overwrite) as stage, ThreadPoolExecutor(len(_VOLUMES)) as pool:
            jobs = [
                pool.submit(write_nifti, volume, stage / f"{name}.nii.gz", self.scan.header)
                for name in _VOLUMES
                if (volume := getattr(self, name))
            ]
            self.preview().save(stage / "preview.png", compress_level=1)
            (stage / "summary.json").write_text(
                self.summary.model_dump_json(indent=2) + "\n", encoding="utf-8"
            )
            for job in jobs:
                job.result()
