"""A segmentation, as Python callers get it."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from hepatree.anatomy.plan import Body
from hepatree.case import Case
from hepatree.errors import OutputError
from hepatree.export.preview import draw_preview
from hepatree.export.registry import analysis_files, outdated_by_new_masks, parse_exports, without_edited
from hepatree.findings import Finding
from hepatree.geometry import Volume
from hepatree.io.atomic import staged
from hepatree.io.cases import find_volume
from hepatree.io.nifti import stem
from hepatree.io.scan import Scan
from hepatree.io.volumes import Source
from hepatree.pipeline.analysis import Analysis
from hepatree.pipeline.analyze import analyze_case
from hepatree.pipeline.checks import checked
from hepatree.results.analysis import MEASURES
from hepatree.results.folder import with_masks, writing
from hepatree.results.records import analysis_masks, earlier_record, found_tumours_file, to_json
from hepatree.results.review import Review, read_review
from hepatree.results.summary import SUMMARY, TUMOUR_FILES, Summary

_MASKS = ("liver", "segments", "vessels", "veins")


def _tumours_file(folder: Path) -> str:
    """Never a file that no record claims, since users kept their own tumours under the usual name."""
    ours = (found_tumours_file(folder), *analysis_masks(folder))
    for name in TUMOUR_FILES:
        if name in ours or not find_volume(folder, stem(Path(name))):
            return name
    raise OutputError(f"{folder} holds {' and '.join(TUMOUR_FILES)} of your own. Move one of them.")


def result_files(folder: Path, exports: list[str], is_ensemble: bool = False) -> list[str]:
    """What a result replaces in a folder: its own files, and those of an earlier result that it outdates."""
    names = [*(f"{name}.nii.gz" for name in _MASKS), _tumours_file(folder), "preview.png"]
    names += filter(None, [found_tumours_file(folder)])
    if is_ensemble or (earlier_record(folder / SUMMARY).get("sampling") or {}).get("samples", 1) > 1:
        names.append("uncertainty.nii.gz")
    names += [
        *(analysis_files(without_edited(exports, folder)) if exports else ()),
        *outdated_by_new_masks(folder),
    ]
    return [*dict.fromkeys(names), SUMMARY]


def _on_the_scan(name: str) -> cached_property[Volume]:
    return cached_property(lambda result: result.masks()[name].uncrop(result.case.grid))


@dataclass(frozen=True)
class Segmentation:
    """Its masks are uint8 copies of the case's, on the scan's exact grid."""

    case: Case = field(repr=False)
    summary: Summary
    uncertainty: Volume | None = field(default=None, repr=False)
    """For an ensemble, the variance of each voxel among its samples: float32, from 0 to 0.25."""

    liver, segments, vessels, veins, tumours = map(_on_the_scan, (*_MASKS, "tumours"))

    @property
    def scan(self) -> Scan:
        assert self.case.scan
        return self.case.scan

    def masks(self) -> dict[str, Volume]:
        """Cropped, and by the names of their files."""
        vessels = self.case["veins"].with_data((self.case["veins"].data != 0).view(np.uint8))
        return {each.name: each.volume for each in self.case.maps} | {"vessels": vessels}

    def analyze(
        self,
        *,
        tumour: Source | None = None,
        tumours: bool = True,
        margin_mm: float | None = None,
        review: Review | None = None,
        label: str | None = None,
        **body: float | None,
    ) -> Analysis:
        """The trees, their territories and the lesions: those found, those of `tumour`, or none.

        The other keywords are those of `hepatree.analyze` for heights and weights.
        """
        case = self.case if tumours else self.case.without_map("tumours")
        if tumour is not None:
            case = checked(with_masks(case, {"tumours": tumour}), ["tumours"])
        return analyze_case(case, margin_mm, self.summary, body=Body.of(**body), review=review, label=label)

    def preview(self) -> Image.Image:
        return draw_preview(self.case, self.summary)

    def save(
        self,
        folder: str | os.PathLike[str],
        *,
        export: str | Iterable[str] = (),
        overwrite: bool = False,
        label: str | None = None,
    ) -> None:
        """Write the masks, `preview.png`, `summary.json` and the exports: all of them or none."""
        self.save_with(Path(folder), parse_exports(export, self.case.has_dicom), overwrite, label=label)

    def save_with(
        self,
        folder: Path,
        asked: list[str],
        overwrite: bool,
        record: tuple[str, Callable[[Path], str]] | None = None,
        analysis: Analysis | None = None,
        label: str | None = None,
    ) -> Summary:
        """Returns the summary as it is stored.

        `record` is one more file's name, and what makes its text from the folder of all the others.
        """
        volumes = self.masks() | ({"uncertainty": self.uncertainty} if self.uncertainty else {})
        summary = self.summary.model_copy(update={"tumours_file": (name := _tumours_file(folder))})
        volumes[stem(Path(name))] = volumes.pop("tumours")
        if name != TUMOUR_FILES[0]:
            seen = f"The folder has a {TUMOUR_FILES[0]} of your own, so those that were found are in {name}."
            summary.findings = [*summary.findings, Finding.of("own_tumours_kept", seen)]
        names = [*(record[:1] if record else ()), *result_files(folder, asked, self.uncertainty is not None)]
        with ThreadPoolExecutor(1) as pool:
            preview = pool.submit(self.preview)
            analysis = analysis or (self.analyze(review=read_review(folder), label=label) if asked else None)
        if analysis:
            names = [
                *dict.fromkeys([*names[:-1], *analysis.derived_files(), MEASURES]),
                SUMMARY,
            ]
        with staged(folder, names, overwrite) as stage:
            with writing(stage, self.case, volumes):
                preview.result().save(stage / "preview.png", compress_level=1)
                (stage / SUMMARY).write_bytes(to_json(summary))
                if analysis:
                    analysis.write_beside_masks(stage, without_edited(asked, folder))
            if record:
                (stage / record[0]).write_text(record[1](stage), encoding="utf-8")
        return summary
