"""`analyze`: from masks of any origin to the anatomy."""

import os
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from hepatree.anatomy.bridges import Contrast
from hepatree.anatomy.graph import Graph, trace_veins
from hepatree.errors import InputError
from hepatree.geometry import Volume, bounding_box, resample
from hepatree.inference.liver import couinaud_segments
from hepatree.inference.models import Models
from hepatree.inference.prepare import liver_median_hu
from hepatree.inference.vessels import depth_in_region
from hepatree.io.masks import read_mask, read_segments
from hepatree.io.scan import is_dicom
from hepatree.io.volumes import Source, on_grid
from hepatree.pipeline import findings
from hepatree.pipeline.analysis import Analysis, Masks, Origin
from hepatree.pipeline.series import open_scan
from hepatree.pipeline.sources import Sources, completed, read_vessels, stored_graph, stored_summary
from hepatree.pipeline.veins import label_veins

_MAX_VESSEL_ML = 1000
_MAX_VESSEL_SHARE = 0.5


def analyze(
    folder: str | os.PathLike[str] | None = None,
    *,
    liver: Source | None = None,
    veins: Source | None = None,
    portal: Source | None = None,
    hepatic: Source | None = None,
    vessels: Source | None = None,
    segments: Source | None = None,
    tumour: Source | None = None,
    ct: Source | None = None,
    series: str | None = None,
    tree: str | os.PathLike[str] | None = None,
    margin_mm: float = 10.0,
) -> Analysis:
    """Trace the trees, and measure their territories and the lesions. All masks must lie on one grid.

    Args:
        folder: Results of `segment`. They stand in for the masks, and the tree, that are not given.
        liver: Every label in it counts as liver.
        veins: Vessels labelled 1 portal, 2 hepatic and 3 undetermined.
        portal: With or without `hepatic`, in place of `veins`.
        hepatic: With or without `portal`, likewise.
        vessels: In place of those, one mask that is split here.
        segments: Couinaud segments 1 to 8.
        tumour: Each connected piece is a lesion.
        ct: The scan. It lets gaps be bridged, and segments be found where none are given.
        series: The scan's DICOM series, where there are several.
        tree: A tree.json of these veins, whose branch numbers then hold.
        margin_mm: Branches this near a lesion are listed.

    Raises:
        HepatreeError: With a message that names the cause.
    """
    sources = Sources(liver, veins, portal, hepatic, vessels, segments, tumour)
    if folder is not None:
        sources = completed(sources, Path(folder))
    summary = None if folder is None else stored_summary(Path(folder))
    if series is None and summary and ct is not None and is_dicom(ct):
        series = summary.scan.series
    origin = Origin(None if ct is None else open_scan(ct, series), summary, is_edited=True)
    return analyze_masks(sources, origin, margin_mm, partial(stored_graph, tree, folder))


def analyze_masks(
    sources: Sources,
    origin: Origin,
    margin_mm: float,
    known_graph: Callable[[Volume], Graph | None] = lambda veins: None,
) -> Analysis:
    if sources.liver is None:
        raise InputError("Give the folder that segment wrote, or a liver mask with `liver`.")
    organ = read_mask(sources.liver)
    if not organ.data.any():
        raise InputError("The liver mask is empty.")
    grid = organ.grid
    labels, is_split = read_vessels(sources, grid)
    parts = None if sources.segments is None else read_segments(sources.segments, grid)
    lesions = None if sources.tumour is None else read_mask(sources.tumour, grid)
    scan = on_grid(origin.scan.ct, grid, "The scan") if origin.scan else None

    # Everything from here works on the box round the masks, in one axis order.
    everything = reduce(np.bitwise_or, (mask.data != 0 for mask in (organ, labels, lesions) if mask))
    box = grid.grow(bounding_box(everything), 5)
    organ, labels = (mask.crop(box).in_lps_order() for mask in (organ, labels))
    parts, lesions = (mask and mask.crop(box).in_lps_order() for mask in (parts, lesions))
    _check_plausible(organ, labels, parts)
    organ = _whole_liver(organ, labels, lesions)
    contrast = Contrast(scan, liver_median_hu(scan, organ.reorder_like(grid))) if scan else None
    depth = depth_in_region(organ)
    if not is_split:
        labels = label_veins(Models.portable()["veins"], organ, labels, contrast, depth)
    if parts:
        parts = _filled(parts, organ)
    elif scan:
        parts = couinaud_segments(Models.portable()["liver"].on_scan(scan).divisions, organ)

    graph = known_graph(labels) or trace_veins(labels, contrast, depth)
    known = list(filter(None, [findings.cut_off(organ.reorder_like(grid), grid)]))
    return Analysis(
        Masks(organ, labels, parts, lesions, None if is_split else grid), graph, margin_mm, known, origin
    )


def _check_plausible(liver: Volume, vessels: Volume, segments: Volume | None) -> None:
    if vessels.ml > min(_MAX_VESSEL_ML, _MAX_VESSEL_SHARE * liver.ml):
        raise InputError(
            f"The vessels have {vessels.ml:.0f} ml and the liver {liver.ml:.0f} ml. Are the masks mixed up?"
        )
    if segments and liver.with_data(liver.data & (segments.data != 0)).ml < 0.8 * liver.ml:
        raise InputError(
            "The segments cover under 80% of the liver mask. Give the two of one scan, or leave them out."
        )


def _whole_liver(liver: Volume, vessels: Volume, tumour: Volume | None) -> Volume:
    """Some tools leave the vessels and tumours out of the liver. Ours, and surgeons' volumes, count them."""
    data = liver.data | tumour.data if tumour else liver.data
    if vessels.with_data(data & (vessels.data != 0)).ml < 0.1 * vessels.ml:
        added = (vessels.data != 0) & (resample(depth_in_region(liver), liver.grid).data > 0)
        data = data | added
    return liver.with_data(data)


def _filled(segments: Volume, liver: Volume) -> Volume:
    """Liver that has no segment, as after a correction, takes the nearest."""
    labels = segments.data * liver.data
    if (missing := np.argwhere((liver.data != 0) & (labels == 0))).size:
        edge = np.argwhere((labels != 0) & ~ndimage.binary_erosion(labels))
        nearest = KDTree(liver.grid.index_to_world(edge)).query(
            liver.grid.index_to_world(missing), workers=-1
        )[1]
        labels[tuple(missing.T)] = labels[tuple(edge[nearest].T)]
    return liver.with_data(labels)
