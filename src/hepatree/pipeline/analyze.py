"""`analyze`: from masks of any origin to the anatomy."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from hepatree.anatomy.bridges import Contrast
from hepatree.anatomy.centreline import trace_veins
from hepatree.anatomy.plan import Body
from hepatree.anatomy.territories import Anatomy
from hepatree.case import Case
from hepatree.errors import InputError
from hepatree.geometry import Volume, resample
from hepatree.inference.models import Models
from hepatree.inference.prepare import liver_median_hu
from hepatree.inference.segments import find_landmarks
from hepatree.inference.vessels import depth_in_region
from hepatree.io.scan import Scan, is_dicom
from hepatree.io.volumes import Source
from hepatree.pipeline import quality
from hepatree.pipeline.analysis import Analysis
from hepatree.pipeline.checks import checked, is_whole
from hepatree.pipeline.reviewing import Reviewing
from hepatree.pipeline.series import open_scan
from hepatree.pipeline.veins import with_landmarks, with_veins
from hepatree.results.analysis import Measures
from hepatree.results.folder import read_case, read_graph, stored_tree
from hepatree.results.records import standing_findings, stored_measures, stored_summary, unchanged_maps
from hepatree.results.review import Review, read_review, stamp
from hepatree.results.slicer import with_edits
from hepatree.results.summary import Summary
from hepatree.structures import ANATOMY_MAPS, CAVA, HEPATIC

_LEFT_OUT_SHARE = 0.1  # A liver mask that holds less of the vessels was drawn round them.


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
    tumours: bool = True,
    ct: Source | None = None,
    series: str | None = None,
    tree: str | os.PathLike[str] | None = None,
    margin_mm: float | None = None,
    height_cm: float | None = None,
    weight_kg: float | None = None,
    recipient_weight_kg: float | None = None,
    review: bool = True,
    label: str | None = None,
) -> Analysis:
    """Trace and name the vessels, and measure their territories and the lesions.

    Args:
        folder: Results of `segment`. They stand in for the masks, and the tree, that are not given.
        liver: Like every mask, a file or an image. A file's name may end in `:LABEL`.
        veins: Vessels labelled 1 portal, 2 hepatic, 3 undetermined and 4 vena cava.
        portal: With or without `hepatic`, in place of `veins`.
        hepatic: With or without `portal`, likewise.
        vessels: In place of those, one mask that is split here.
        segments: Couinaud segments 1 to 8.
        tumour: Each connected piece is a lesion.
        tumours: False leaves the folder's tumours out, so that they count as liver.
        ct: The scan. It lets gaps be bridged, and helps to find the segments where none are given.
        series: The scan's DICOM series, where there are several.
        tree: A tree.json of these veins, whose branch numbers then hold.
        margin_mm: The margin round lesions, for wedges, for warnings and for the vessels that are listed.
            By default it is the saved plan's, or else 10.
        height_cm: With `weight_kg`, it gives plans a standardised remnant.
        weight_kg: The patient's.
        recipient_weight_kg: It makes the patient a donor, whose grafts are worked up.
        review: False leaves out the corrections and plans that the viewer saved in the folder.
        label: What the report calls the case.

    Raises:
        HepatreeError: With a message that names the cause.
    """
    if tumour is not None and not tumours:
        raise InputError("Give `tumour` or `no_tumours`, not both.")
    body = Body.of(height_cm=height_cm, weight_kg=weight_kg, recipient_weight_kg=recipient_weight_kg)
    folder, tree = (None if path is None else Path(path) for path in (folder, tree))
    masks = {"liver": liver, "veins": veins, "portal": portal, "hepatic": hepatic, "vessels": vessels}
    masks |= {"segments": segments, "tumours": tumour}
    given = {name: source for name, source in masks.items() if source is not None}
    saved = read_review(folder) if folder and review else None
    case = open_case(folder, given, None if ct is None else open_scan_of(folder, ct, series), tumours)
    summary = stored_summary(folder) if folder else None
    return analyze_case(case, margin_mm, summary, tree, folder, body, saved, label)


def open_scan_of(folder: Path | None, ct: Source, series: str | None) -> Scan:
    """Of a study, the series that the folder's results come from."""
    if series is None and folder and is_dicom(ct) and (summary := stored_summary(folder)):
        series = summary.scan.series
    return open_scan(ct, series)


def open_case(
    folder: Path | None, given: Mapping[str, Source], scan: Scan | None, tumours: bool = True
) -> Case:
    """Its masks are checked, unless the folder's records show that they have been."""
    case, summary = read_case(folder, given, scan, tumours), stored_summary(folder) if folder else None
    if folder:
        stated = {"veins" if name in ("portal", "hepatic", "vessels") else name for name in given}
        case = with_edits(case, folder, set(ANATOMY_MAPS) - stated - (set() if tumours else {"tumours"}))
    unchecked = {each.name for each in case.maps}
    records: tuple[Measures | Summary | None, ...] = (stored_measures(folder) if folder else None, summary)
    for record in filter(None, records):
        # Beside a summary, an analysis may have been of other masks, so it does not speak for the scan.
        speaks = record is summary or not summary
        case = case.with_findings(*(f for f in standing_findings(case, record) if speaks or f.label_map))
        unchecked -= unchanged_maps(case, record) - given.keys()
    return checked(case, unchecked)


def analyze_case(
    case: Case,
    margin_mm: float | None,
    summary: Summary | None,
    tree: Path | None = None,
    folder: Path | None = None,
    body: Body | None = None,
    review: Review | None = None,
    label: str | None = None,
) -> Analysis:
    """The veins are traced, unless the `review`, the `tree` or the `folder` holds their tree."""
    if margin_mm is not None and not 0 <= margin_mm < np.inf:
        raise InputError(f"The margin must be 0 mm or more, not {margin_mm}.")
    analysis = traced(case, summary, folder, review, tree).analysis(review, margin_mm, body)
    if tree and review and not analysis.anatomy.tree.has_ids_of(read_graph(tree).to_tree()):
        raise InputError(
            f"{tree} is not the tree of the case's review, so its ids do not hold. Export it again."
        )
    analysis.measures.label = label or analysis.measures.label
    return analysis


def traced(
    case: Case, summary: Summary | None, folder: Path | None, review: Review | None, tree: Path | None = None
) -> Reviewing:
    """The case with all that its masks lack, and with its tree."""
    case = _with_whole_liver(case)
    liver, depth = case["liver"], depth_in_region(case["liver"])
    contrast = Contrast(case.ct, liver_median_hu(case.ct, liver)) if case.scan else None
    models = Models.portable()
    if vessels := case.get("vessels"):
        case = with_veins(case, vessels, models, contrast, depth)
    if origin := case.origin("segments"):
        case = case.with_map("segments", _filled(case["segments"], liver), origin)
    # Without its scan, a part of a liver could be any part.
    is_known = bool(case.scan or is_whole(case))
    finds_segments, lacks_cava = is_known and not origin, not (case["veins"].data == CAVA).any()
    if finds_segments or (is_known and lacks_cava and (case["veins"].data == HEPATIC).any()):
        from_scan = models["liver"].on_scan(case.ct).divisions if finds_segments and case.scan else []
        case = with_landmarks(
            case, find_landmarks(models["segments"], liver, vessels or case["veins"], from_scan)
        )

    veins = case["veins"]
    reviewed = review and review.trees.get(stamp(veins))
    known = reviewed.to_tree() if reviewed else stored_tree(tree, folder, veins)
    found = summary.lesions if summary else None
    if not summary and folder and (earlier := stored_measures(folder)) and earlier.tumour_source == "model":
        found = list(earlier.lesions or ())
    case = case.with_findings(*quality.of_coverage(case))
    return Reviewing(Anatomy(case, known or trace_veins(veins, contrast, depth)), summary, found)


def _with_whole_liver(case: Case) -> Case:
    """Some tools leave the vessels and tumours out of the liver. Ours, and surgeons' volumes, count them."""
    liver, vessels = case["liver"], (case.get("vessels") or case["veins"]).data != 0
    data = liver.data | tumours.data if (tumours := case.get("tumours")) else liver.data
    if np.count_nonzero(data & vessels) < _LEFT_OUT_SHARE * np.count_nonzero(vessels):
        data = data | (vessels & (resample(depth_in_region(liver), liver.grid).data > 0))
    return case.with_map("liver", liver.with_data(data), case.origin("liver") or "given")


def _filled(segments: Volume, liver: Volume) -> Volume:
    """Liver that has no segment, as after a correction, takes the nearest."""
    filled = liver.with_data(segments.data * liver.data)
    labels, grid = (ordered := filled.in_lps_order()).data, ordered.grid  # So that ties fall the same way.
    if (missing := (liver.in_lps_order().data != 0) & (labels == 0)).any():
        edge = np.argwhere((labels != 0) & ~ndimage.binary_erosion(labels))
        search = KDTree(grid.index_to_world(edge))
        nearest = search.query(grid.index_to_world(np.argwhere(missing)), workers=-1)[1]
        labels[missing] = labels[tuple(edge[nearest].T)]
    return filled
