"""The anatomy of one liver, as Python callers get it."""

import os
from collections.abc import Iterable
from pathlib import Path

from hepatree.anatomy.operations import parse_segments
from hepatree.anatomy.resection import Plan, Resection, resect
from hepatree.export.registry import (
    EXPORTERS,
    analysis_files,
    export_files,
    parse_exports,
    with_earlier_exports,
)
from hepatree.io.atomic import staged
from hepatree.results.analysis import MEASURES, AnalysisResult
from hepatree.results.folder import to_json, writing


class Analysis(AnalysisResult):
    """Trees, territories and lesions. `hepatree.analyze` and `Segmentation.analyze` make one."""

    def resect(self, segments: str | Iterable[str | int] = (), divide: Iterable[int] = ()) -> Resection:
        """What is left without these segments or this operation, once these branches are divided."""
        return resect(self.anatomy, Plan(tuple(parse_segments(segments)), tuple(sorted(set(divide)))))

    def exports(self, export: str | Iterable[str], kept: Iterable[str] = ()) -> dict[str, bytes]:
        """The contents of each file of these exports, and of analysis.json, which also lists those `kept`."""
        asked = parse_exports(export, self.anatomy.case.has_dicom)
        measures = self.measures.model_copy(update={"exports": [*asked, *kept]})
        return export_files(self, asked) | {MEASURES: to_json(measures)}

    def save(
        self, folder: str | os.PathLike[str], *, export: str | Iterable[str] = (), overwrite: bool = False
    ) -> None:
        """Write `analysis.json` and the exports: all of them or none.

        Exports that an earlier analysis left in the folder are made anew, so that branch numbers agree.
        Without the DICOM, its exports stay as they are.
        """
        case = self.anatomy.case
        known = with_earlier_exports(parse_exports(export, case.has_dicom), Path(folder))
        kept = [name for name in known if EXPORTERS[name].needs_dicom and not case.has_dicom]
        asked = [name for name in known if name not in kept]
        volumes = {"veins": case["veins"]} if case.get("vessels") else {}
        names = [*(f"{name}.nii.gz" for name in volumes), *analysis_files(asked)]
        with staged(Path(folder), names, overwrite) as stage, writing(stage, case, volumes):
            for name, content in self.exports(asked, kept).items():
                (stage / name).write_bytes(content)
