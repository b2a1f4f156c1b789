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
from hepatree.anatomy.graph import VEINS
from hepatree.anatomy.phase import measure_enhancement
from hepatree.anatomy.trunks import join_trunks
from hepatree.errors import InputError
from hepatree.geometry import Volume
from hepatree.inference.liver import check_orientation, couinaud_segments, liver_mask
from hepatree.inference.models import Models
from hepatree.inference.prepare import liver_median_hu
from hepatree.inference.vessels import HILUM_MM, find_vessels
from hepatree.io.masks import read_mask
from hepatree.io.scan import Scan
from hepatree.io.volumes import Source
from hepatree.pipeline import findings
from hepatree.pipeline.result import Segmentation
from hepatree.pipeline.series import open_scan
from hepatree.pipeline.summary import ModelUsed, ScanFacts, Summary
from hepatree.pipeline.veins import label_veins


def segment(
    source: Source,
    *,
    liver: Source | None = None,
    model: str | os.PathLike[str] = "vessels",
    liver_model: str | os.PathLike[str] = "liver",
    vein_model: str | os.PathLike[str] = "veins",
    series: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    sampling: Mapping[str, object] | None = None,
) -> Segmentation:
    """Find the liver, its Couinaud segments and its portal and hepatic veins in a portal-venous CT.

    Args:
        source: A NIfTI, NRRD or MHA file, a DICOM file, folder or zip, a nibabel image or a `Volume`.
        liver: A liver mask on the same grid, used in place of the automatic one.
        model: The vessel model: a bundled one by name, or a model file.
        liver_model: The model for the liver and its segments, likewise.
        vein_model: The model that tells portal from hepatic veins, likewise.
        series: The DICOM series to use, in place of the one that is judged portal-venous.
        device: auto (CUDA where present), cpu, cuda or mps.
        precision: auto (bfloat16 where the hardware has it), float32 or bfloat16.
        sampling: For a diffusion model, changes to its sampler, steps, samples, seed or edges.

    Raises:
        HepatreeError: With a message that names the cause.
    """
    models = Models(
        {"liver": liver_model, "vessels": model, "veins": vein_model}, device, precision, sampling
    )
    return segment_with(models, source, liver, series)


def segment_with(
    models: Models, source: Source, liver: Source | None = None, series: str | None = None
) -> Segmentation:
    seconds: dict[str, float] = {}

    @contextmanager
    def timed(stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        seconds[stage] = round(time.perf_counter() - started, 3)

    # Importing PyTorch takes about as long as reading a scan, so the two run side by side.
    with timed("load"), ThreadPoolExecutor(1) as pool:
        inputs = pool.submit(_read_inputs, models, source, liver, series)
        models.load()
        scan, given = inputs.result()
    ct, vessel_network = scan.ct, models["vessels"]

    with timed("liver"):
        organ = models["liver"].on_scan(ct)
        if not given:
            check_orientation(models["liver"], ct, organ.mask)
        # Everything from here to the result works on the liver's box alone.
        boxed = (given or liver_mask(organ.mask, ct.grid)).trim(HILUM_MM / 2)
        liver_hu = liver_median_hu(ct, boxed)
        enhancement = measure_enhancement(ct, boxed)
        findings.check_contrast_ct(liver_hu, enhancement)
        segments = couinaud_segments(organ.divisions, boxed)
        cut_off = findings.cut_off(boxed, ct.grid)
        doubt = findings.unrecognised(boxed, organ.mask) if given else findings.uncertain(organ.mask)
        del organ

    with timed("vessels"):
        vessels, uncertainty, depth = find_vessels(vessel_network, ct, boxed)
        inner, contrast = boxed.with_data(vessels.data & boxed.data), Contrast(ct, liver_hu)
        vein_contrast_hu = contrast.of_veins(inner)
        sparse = findings.few_vessels(inner.ml, boxed.ml, vein_contrast_hu, enhancement)

    with timed("veins"):
        veins = label_veins(models["veins"], boxed, vessels, contrast, depth)
        # A model that is scored in a region of its own keeps the mask that its paper defines.
        if vessel_network.spec.clean_up.region == "near_liver":
            veins = join_trunks(veins, contrast, depth)
            vessels = veins.with_data((veins.data != 0).view(np.uint8))

    noted = (
        findings.arterial(enhancement),
        findings.weak_contrast(vein_contrast_hu, enhancement.noise_hu, ct.grid),
        *findings.coarse_slices(scan),
        cut_off or findings.implausible_volume(boxed.ml),
        doubt,
        sparse,
    )
    segments_ml = couinaud.volumes_ml(segments)
    summary = Summary(
        hepatree_version=version("hepatree"),
        liver_ml=round(boxed.ml, 1),
        vessels_ml=round(vessels.ml, 1),
        vessels_in_liver_ml=round(boxed.with_data(vessels.data & boxed.data).ml, 1),
        veins_ml={name: round(veins.with_data(veins.data == label).ml, 1) for name, label in VEINS.items()},
        segments_ml=segments_ml,
        sections_ml=couinaud.grouped_ml(segments_ml, couinaud.SECTIONS),
        hemilivers_ml=couinaud.grouped_ml(segments_ml, couinaud.HEMILIVERS),
        liver_median_hu=round(liver_hu, 1),
        liver_source="given" if given else "model",
        liver_complete=cut_off is None,
        vein_contrast_hu=round(vein_contrast_hu),
        enhancement=enhancement,
        findings=list(filter(None, noted)),
        scan=ScanFacts(
            shape=ct.grid.shape,
            spacing_mm=tuple(np.round(ct.grid.spacing_mm, 4)),
            series=scan.series.id if scan.series else None,
        ),
        series_reason=scan.reason,
        models={task: ModelUsed(name=f.info.card.name, sha256=f.sha256) for task, f in models.files.items()},
        sampling=vessel_network.spec.sampling,
        device=vessel_network.device.type,
        precision=str(vessel_network.dtype).removeprefix("torch."),
        seconds=seconds,
    )
    boxed, segments, vessels, veins = (mask.uncrop(ct.grid) for mask in (boxed, segments, vessels, veins))
    return Segmentation(
        boxed, segments, vessels, veins, summary, scan, uncertainty and uncertainty.uncrop(ct.grid)
    )


def _read_inputs(
    models: Models, source: Source, liver: Source | None, series: str | None
) -> tuple[Scan, Volume | None]:
    scan = open_scan(source, series, models)
    mask = None if liver is None else read_mask(liver, scan.ct.grid)
    if mask and not mask.data.any():
        raise InputError("The liver mask is empty. Leave out `liver` to have the liver found.")
    return scan, mask
