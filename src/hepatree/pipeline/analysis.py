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
from hepatree.io.cases import find_volume
from hepatree.results.analysis import MEASURES, AnalysisResult, Measures
from hepatree.results.folder import writing
from hepatree.results.records import (
    analysis_masks,
    earlier_record,
    file_hash,
    stored_measures,
    to_json,
    unchanged_maps,
)
from hepatree.results.tree import fingerprint
from hepatree.structures import LABEL_MAPS, STRUCTURES


class Analysis(AnalysisResult):
    """Trees, territories and lesions. `hepatree.analyze` and `Segmentation.analyze` make one."""

    def resect(self, segments: str | Iterable[str | int] = (), divide: Iterable[int] = ()) -> Resection:
        """What is left without these segments or this operation, once these branches are divided."""
        return resect(self.anatomy, Plan(tuple(parse_segments(segments)), tuple(sorted(set(divide)))))

    def exports(self, export: str | Iterable[str]) -> dict[str, bytes]:
        """The contents of each file of these exports, and of analysis.json."""
        asked = parse_exports(export, self.anatomy.case.has_dicom)
        return export_files(self, asked) | {MEASURES: to_json(self._record(asked))}

    def save(
        self, folder: str | os.PathLike[str], *, export: str | Iterable[str] = (), overwrite: bool = False
    ) -> None:
        """Write `analysis.json`, the exports and the masks that the folder lacks: all of them or none.

        Exports that an earlier analysis left in the folder are made anew, so that branch numbers agree.
        Without the DICOM, its exports stay while they still hold these masks, and else go.
        """
        case, folder = self.anatomy.case, Path(folder)
        known = with_earlier_exports(parse_exports(export, case.has_dicom), folder)
        asked = [name for name in known if case.has_dicom or not EXPORTERS[name].needs_dicom]
        record, replaced = self._record(asked), known
        if known != asked and (earlier := stored_measures(folder)) and self._has_masks_of(earlier):
            record.exports, record.dicom_masks, replaced = known, earlier.dicom_masks, asked

        ours, is_split = analysis_masks(folder), case.get("vessels") is not None
        volumes = {
            name: case[name]
            for name in filter(case.get, LABEL_MAPS)
            if f"{name}.nii.gz" in ours or not find_volume(folder, name) or (name == "veins" and is_split)
        }
        written = [f"{name}.nii.gz" for name in volumes]
        # An earlier analysis's mask that the user has corrected stays, and stays part of the folder.
        claimed = earlier_record(folder / MEASURES).get("mask_files", {})
        record.mask_files = {name: claimed[name] for name in claimed if name not in ours}
        if "veins" in volumes and (vessels := find_volume(folder, "vessels")):
            record.mask_files[vessels.name] = file_hash(vessels)
        with staged(
            folder, [*dict.fromkeys([*written, *ours]), *analysis_files(replaced)], overwrite
        ) as stage:
            with writing(stage, case, volumes):
                for name, content in export_files(self, asked).items():
                    (stage / name).write_bytes(content)
            record.mask_files |= {name: file_hash(stage / name) for name in written}
            (stage / MEASURES).write_bytes(to_json(record))

    def _record(self, exports: list[str]) -> Measures:
        case, has_dicom = self.anatomy.case, any(EXPORTERS[name].needs_dicom for name in exports)
        masks = {name: fingerprint(case[name]) for name in filter(case.get, LABEL_MAPS) if has_dicom}
        return self.measures.model_copy(update={"exports": exports, "dicom_masks": masks})

    def _has_masks_of(self, earlier: Measures) -> bool:
        """Whether the DICOM exports of that analysis are still true. Without fingerprints, volumes tell."""
        case = self.anatomy.case
        if earlier.dicom_masks:
            return all(case.get(n) and fingerprint(case[n]) == sha for n, sha in earlier.dicom_masks.items())
        return {STRUCTURES[key].label_map for key in earlier.structures_ml()} <= unchanged_maps(case, earlier)
