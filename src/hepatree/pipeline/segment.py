"""The stages of `segment`, in order."""

import os
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.metadata import version

import numpy as np

from hepatree.anatomy import couinaud
from hepatree.anatomy.bridges import Contrast
from hepatree.anatomy.passing import without_tumour_vessels
from hepatree.anatomy.phase import Enhancement, measure_enhancement
from hepatree.anatomy.tumours import LesionSize, measure_lesions
from hepatree.case import Case
from hepatree.errors import NoLiverError
from hepatree.geometry import Volume
from hepatree.inference.liver import liver_mask, mirror_seen
from hepatree.inference.models import Models
from hepatree.inference.prepare import liver_median_hu
from hepatree.inference.segments import Landmarks, find_landmarks
from hepatree.inference.tumours import find_tumours
from hepatree.inference.vessels import find_vessels
from hepatree.io.volumes import Source
from hepatree.pipeline import quality
from hepatree.pipeline.checks import check_liver
from hepatree.pipeline.segmentation import Segmentation
from hepatree.pipeline.series import open_scan
from hepatree.pipeline.veins import with_landmarks, with_veins
from hepatree.results.folder import with_masks
from hepatree.results.summary import ModelUsed, ScanFacts, Summary


def segment(
    source: Source,
    *,
    liver: Source | None = None,
    model: str | os.PathLike[str] = "vessels",
    liver_model: str | os.PathLike[str] = "liver",
    vein_model: str | os.PathLike[str] = "veins",
    tumour_model: str | os.PathLike[str] = "tumours",
    segment_model: str | os.PathLike[str] = "segments",
    series: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    sampling: Mapping[str, object] | None = None,
) -> Segmentation:
    """Find the liver, its tumours, its Couinaud segments and its veins in a portal-venous CT.

    Args:
        source: A NIfTI, NRRD or MHA file, a DICOM file, folder or zip, a nibabel image or a `Volume`.
        liver: A liver mask, perhaps as `FILE:LABEL`, used in place of the automatic one.
        model: The vessel model: a bundled one by name, or a model file.
        liver_model: The model for the liver, likewise.
        vein_model: The model that tells portal from hepatic veins, likewise.
        tumour_model: The model for the tumours, likewise.
        segment_model: The model that places the segments and the vena cava by the veins, likewise.
        series: The DICOM series to use, in place of the one that is judged portal-venous.
        device: auto (CUDA where present), cpu, cuda, a GPU such as cuda:1, or mps.
        precision: float32, bfloat16, or auto: bfloat16 where native, but float32 for a U-Net on a CPU.
        sampling: For a diffusion model, changes to its sampler, steps, samples, seed or edges.

    Raises:
        HepatreeError: With a message that names the cause.
    """
    chosen = {"liver": liver_model, "vessels": model, "veins": vein_model}
    models = Models(
        chosen | {"tumours": tumour_model, "segments": segment_model}, device, precision, sampling
    )
    return segment_with(models, source, liver, series)


def segment_with(
    models: Models,
    source: Source,
    liver: Source | None = None,
    series: str | None = None,
    seconds: dict[str, float] | None = None,
) -> Segmentation:
    """`seconds` gets each stage's time as it ends, so another thread can follow the progress."""
    seconds = {} if seconds is None else seconds
    with _timed(seconds, "load"):
        case = _loaded(models, source, liver, series)
    with _timed(seconds, "liver"):
        found = models["liver"].on_scan(case.ct)
        case = _with_liver(case, found.mask, models)
        ct, organ = case.ct, case["liver"]
        contrast = Contrast(ct, liver_median_hu(ct, organ))

    def lesions_and_phase() -> tuple[Volume, list[LesionSize], Enhancement]:
        with _timed(seconds, "tumours"):
            tumours = find_tumours(models["tumours"], ct, organ, contrast.liver_hu)
            return tumours.mask, measure_lesions(*tumours), measure_enhancement(ct, organ)

    def landmarks(vessels: Volume) -> Landmarks:
        with _timed(seconds, "segments"):
            return find_landmarks(models["segments"], organ, vessels, found.divisions)

    # Much of each stage keeps only one core busy, so those that do not need each other run side by side.
    with ThreadPoolExecutor(1) as pool:
        with _timed(seconds, "vessels"):
            beside = pool.submit(lesions_and_phase)
            vessels, uncertainty, depth = find_vessels(models["vessels"], ct, organ, contrast.liver_hu)
            tumours, lesions, enhancement = beside.result()
            # The phase is judged within the liver, so a mask that is not the liver says nothing of it.
            is_liver = all(finding.code != "liver_not_recognised" for finding in case.findings)
            quality.check_contrast_ct(contrast.liver_hu, enhancement if is_liver else None)
            # A model that is scored in a region of its own keeps the mask that its paper defines.
            if is_ours := models["vessels"].spec.clean_up.region == "near_liver":
                vessels = without_tumour_vessels(vessels, tumours)
            placed = pool.submit(landmarks, vessels)
            inner = vessels.with_data(vessels.data & organ.data)
            vein_hu = contrast.of_veins(inner)
            case = case.with_findings(*quality.of_scan(case, inner.ml, vein_hu, enhancement))
        with _timed(seconds, "veins"):
            case = with_veins(
                case.with_map("tumours", tumours, "model"), vessels, models, contrast, depth, is_ours
            )
            broken = pool.submit(list, quality.of_veins(case["veins"], contrast, depth))
            case = with_landmarks(case, placed.result())
            case = case.with_findings(quality.of_outline(case, found.mask), *broken.result())
    summary = _summary(case, models, lesions, contrast.liver_hu, vein_hu, enhancement, seconds)
    return Segmentation(case, summary, uncertainty and uncertainty.uncrop(case.grid))


@contextmanager
def _timed(seconds: dict[str, float], stage: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    seconds[stage] = round(time.perf_counter() - started, 3)


def _loaded(models: Models, source: Source, liver: Source | None, series: str | None) -> Case:
    """A model that needs PyTorch takes about as long to load as a scan, so the two run side by side."""

    def read() -> Case:
        scan = open_scan(source, series, models)
        case = Case.of(scan)
        if liver is not None:
            check_liver(case := with_masks(case, {"liver": liver}))
        return case

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        models.load()
        return reading.result()


def _with_liver(case: Case, probability: Volume, models: Models) -> Case:
    """From here on, all work is on the liver's box."""
    if not case.get("liver"):
        if way := mirror_seen(models["liver"], case.ct, probability):
            raise NoLiverError(
                f"The liver looks right only when the scan is mirrored {way}. Correct the orientation in its "
                "header or, if the patient truly lies so, give a mask with `liver`."
            )
        case = case.with_map("liver", liver_mask(probability, case.ct, case.grid), "model").cropped()
    return case.with_findings(*quality.of_liver(case, probability))


def _summary(
    case: Case,
    models: Models,
    lesions: list[LesionSize],
    liver_hu: float,
    vein_hu: float,
    enhancement: Enhancement,
    seconds: dict[str, float],
) -> Summary:
    assert case.scan
    liver, veins, predictor = case["liver"], case["veins"], models["vessels"]
    return Summary(
        hepatree_version=version("hepatree"),
        liver_ml=round(liver.ml, 1),
        vessels_ml=round(veins.ml, 1),
        vessels_in_liver_ml=round(veins.with_data(veins.data * liver.data).ml, 1),
        veins_ml={structure.key: ml for structure, ml in case.volumes_ml("veins").items()},
        **couinaud.volumes_ml(case["segments"]),
        tumour_ml=round(case["tumours"].ml, 1),
        lesion_count=len(lesions),
        lesions=lesions,
        liver_median_hu=round(liver_hu, 1),
        liver_source=case.origin("liver") or "model",
        liver_complete=all(finding.code != "liver_cut_off" for finding in case.findings),
        vein_contrast_hu=round(vein_hu),
        enhancement=enhancement,
        findings=list(case.findings),
        scan=ScanFacts(
            shape=case.grid.shape,
            spacing_mm=tuple(np.round(case.grid.spacing_mm, 4)),
            series=case.scan.series.id if case.scan.series else None,
        ),
        series_reason=case.scan.reason,
        models={task: ModelUsed(name=f.info.card.name, sha256=f.sha256) for task, f in models.files.items()},
        sampling=predictor.spec.sampling,
        device=predictor.device,
        precision=predictor.precision,
        seconds=seconds,
    )
