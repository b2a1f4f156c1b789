"""Masks that a user gives, checked against anatomy. What cannot be right is refused by name."""

from collections.abc import Collection, Iterator

import numpy as np

from hepatree.anatomy import plausibility
from hepatree.anatomy.centreline import vein_mask
from hepatree.anatomy.tumours import lesion_masks
from hepatree.case import Case
from hepatree.errors import InputError
from hepatree.findings import Finding
from hepatree.geometry import MIRRORS, Grid, Volume, sample
from hepatree.inference.liver import MIN_LIVER_ML, SURE, certainty, foreign_share, mirror_seen
from hepatree.inference.models import Models
from hepatree.inference.vessels import depth_in_region
from hepatree.pipeline.coverage import cut_off
from hepatree.structures import HEPATIC, PORTAL

_FILLED_FACES, _FILLED_SHARE = 3, 0.5  # No liver covers this share of so many faces of its own box.
_BOX_ML = 1500  # Even the box round a liver holds more than this beside it.
_SECTION_CM2 = 550  # Of an axial slice. The largest liver seen has 324.
_BODY_CM2, _BODY_SHARE = 330, 0.6  # A slim body has this much, and this share of it on both end slices.
_MOST_VESSEL_ML, _MOST_VESSEL_SHARE = 1000, 0.5  # Of the liver. No vessel mask is larger.
_ENCLOSED_SHARE = 0.03  # Even a mask of the vena cava and the portal trunk has more of itself in the liver.
_SEGMENTED_SHARE = 0.8  # Segments of the same scan cover more of the liver, even from another tool.
_LEAST_SEGMENTS = 3  # Fewer labels are a plain mask or hemilivers.
_PLAINLY_PORTAL, _PLAINLY_HEPATIC = 0.95, 1.1  # Of `towards_the_cava`: only that vein is below, or above.
_PLAINLY_APART, _PLAINLY_SWAPPED = 0.08, -0.3  # Of its difference between the two, which is 0.04 to 0.4.
_SWAPPED_SHARE = 0.65  # The vein model disputes under a quarter of a true vein, and most of a swapped one.
_APART_MM = 5.0  # A tumour that bulges out of the liver comes nearer to it than this.
_RIM_SHARE, _RIM_MM = 0.1, 3.0  # Two true outlines differ by this much of a tumour, or this far.
_SPECK_ML = 0.5  # Less tumour than this outside the liver changes no figure.
_WHOLE_SHARE = 0.95  # Of the liver. A larger tumour mask is the liver's own.
_FOREIGN_SHARE, _FOREIGN_BULGE_SHARE = (
    0.1,
    0.3,
)  # Of the liver, and of a bulge, that may lie on fat, air or bone.
_VISIBLE_HU = 5.0  # In their own scan, even the faintest veins differ from the liver by more.
_PLAIN_HU = 6.0  # A patch of plain liver differs by less from the liver beside it.
_DARK_HU = 10.0  # Most lesions are darker by more.
_INSIDE_SHARE = 0.8  # Of a true tumour mask, in the liver's.
_MOST_HU = 60.0  # No voxel counts for more, or a clip or calcium would pass for veins.
_BESIDE_MM = 6.0  # Outside most veins, and too near for a bright or fatty region to count.
_LEAST_VEINS_ML = 3.0  # Less is too little to tell.
_WHOLE_LIVER_ML = 700  # Less is a part of an adult's.
RECOGNISED = 0.6  # The liver model's mean probability is above this in true masks.
_POINTS = 20_000  # Enough voxels of a mask to judge it by.


def check_liver(case: Case) -> None:
    liver = case["liver"].trim()
    faces = (liver.data.take(end, axis) for axis in range(3) for end in (0, -1))
    is_box = liver.ml > _BOX_ML and sum(face.mean() > _FILLED_SHARE for face in faces) >= _FILLED_FACES
    hollow_ml = liver.data.size * liver.grid.voxel_mm3 / 1000 - liver.ml
    if is_box and liver.data[np.ix_(*[[0, -1]] * 3)].all() and hollow_ml > MIN_LIVER_ML:
        raise InputError("The liver mask is no liver: it is inverted, and marks all round it. Invert it.")
    across = tuple(axis for axis in range(3) if axis != liver.grid.slice_axis)
    areas_cm2 = (
        liver.data.sum(axis=across, dtype=np.uint32) * liver.grid.voxel_mm3 / liver.grid.slice_mm / 100
    )
    is_body = areas_cm2.max() > _BODY_CM2 and areas_cm2[[0, -1]].min() > _BODY_SHARE * areas_cm2.max()
    if is_body or areas_cm2.max() > _SECTION_CM2 or is_box:
        raise InputError(
            f"The liver mask is no liver: at {liver.ml:.0f} ml it is more like the whole body. "
            "Give the liver alone."
        )


def checked(case: Case, names: Collection[str]) -> Case:
    """With the findings on these label maps. The others are as a model made them, or were checked before."""
    liver, vessels = case["liver"], case.get("vessels") or case["veins"]
    if vessels.ml > min(_MOST_VESSEL_ML, _MOST_VESSEL_SHARE * liver.ml):
        raise InputError(
            f"The vessels have {vessels.ml:.0f} ml and the liver {liver.ml:.0f} ml. Are the masks mixed up?"
        )
    if "liver" in names:
        check_liver(case)
    _check_orientation(case)
    if case.scan and case.origin("liver") == "given":
        _check_scan(case.ct, liver, vessels)
    if not names:
        return case
    depth = depth_in_region(liver)
    if vessels.data.any() and np.mean(sample(depth, points_in(vessels)) > 0) < _ENCLOSED_SHARE:
        raise InputError("The vessels lie outside the liver mask. Is it the liver, and of the same scan?")
    if "veins" in names:
        _check_veins(case)
    return case.with_findings(
        *(_of_segments(case) if "segments" in names else ()),
        *(_of_tumours(case, depth) if "tumours" in names else ()),
    )


def is_whole(case: Case) -> bool:
    return case["liver"].ml >= _WHOLE_LIVER_ML and not cut_off(case["liver"], case.grid, None)


def mirrored_way(case: Case) -> str | None:
    """As far as its shape can tell. A part of a liver may have any shape."""
    return plausibility.mirrored(case["liver"]) if is_whole(case) else None


def _check_orientation(case: Case) -> None:
    """After a resection a liver may look mirrored, so its segments and its scan have the last word."""
    liver, segments = case["liver"], case.get("segments")
    if case.origin("liver") == "model" or any(finding.code == "liver_mirrored" for finding in case.findings):
        return
    way = mirrored_way(case)
    if segments and liver.with_data(liver.data * segments.data).ml > _WHOLE_SHARE * liver.ml:
        is_labelled = np.count_nonzero(list(case.volumes_ml("segments").values())) >= _LEAST_SEGMENTS
        way = None if is_labelled and not plausibility.misplaced_segment(segments) else way
    elif case.scan:
        predictor = Models.portable()["liver"]
        probability = predictor.on_scan(case.ct).mask
        if sample(probability, points_in(liver)).mean() > RECOGNISED and certainty(probability) >= SURE:
            return
        way = way or mirror_seen(predictor, case.ct, probability)
    if way:
        raise InputError(
            f"The liver looks right only when it is mirrored {way}. Correct the orientation in the headers "
            "of the masks and the scan. If it is a remnant, give its `segments` or the scan with `ct`."
        )


def _check_scan(ct: Volume, liver: Volume, vessels: Volume) -> None:
    liver_hu, inner = sample(ct, points_in(liver), nearest=True), liver.with_data(liver.data * vessels.data)
    if (share := foreign_share(liver_hu)) > _FOREIGN_SHARE:
        cause = f"{share:.0%} of the liver mask lies on fat, air or bone"
    elif inner.ml > _LEAST_VEINS_ML and abs(_standing_out_hu(ct, liver, inner)) < _VISIBLE_HU:
        cause = "it shows no veins where the masks have them"
    else:
        return
    raise InputError(
        f"The CT is not the masks' own: {cause}. Give the scan and phase that they were made on."
    )


def _standing_out_hu(ct: Volume, liver: Volume, vessels: Volume) -> float:
    """How much brighter the scan is in the vessels than in the liver just beside them."""
    points = points_in(vessels)
    beside = points + _BESIDE_MM * np.vstack([np.eye(3), -np.eye(3)])[np.arange(len(points)) % 6]
    is_parenchyma = sample(liver, beside, nearest=True) > sample(vessels, beside, nearest=True)
    differences = (sample(ct, points) - sample(ct, beside))[is_parenchyma]
    return float(differences.clip(-_MOST_HU, _MOST_HU).mean()) if len(differences) else np.inf


def _check_veins(case: Case) -> None:
    """Their places settle most cases. The vein model, which takes a second to load, settles the rest."""
    liver, masks = case["liver"], [vein_mask(case["veins"], vein) for vein in (PORTAL, HEPATIC)]
    places = [plausibility.towards_the_cava(mask, liver) if mask.data.any() else np.nan for mask in masks]
    portal, hepatic = places
    is_plain = portal < _PLAINLY_PORTAL or hepatic > _PLAINLY_HEPATIC or np.isnan(places).all()
    if hepatic - portal > _PLAINLY_APART or (np.isnan(places).any() and is_plain):
        return
    if not hepatic - portal < _PLAINLY_SWAPPED:
        predictor = Models.portable()["veins"]
        probability = predictor(predictor.prepare(None, liver, case["veins"])).mask
        disputed = [
            np.mean((sample(probability, points_in(mask)) > 0.5) != is_portal)
            for mask, is_portal in zip(masks, (True, False), strict=True)
            if mask.data.any()
        ]
        if np.mean(disputed) < _SWAPPED_SHARE:
            return
    seen = "hepatic tree enters at the hilum" if np.isnan(portal) else "portal tree ends in the vena cava"
    raise InputError(
        f"The veins seem swapped: the {seen}. Label the portal vein 1 and the hepatic veins 2, or give each "
        "as FILE:LABEL with `portal` and `hepatic`."
    )


def _of_segments(case: Case) -> Iterator[Finding]:
    liver, segments = case["liver"], case["segments"]
    if liver.with_data(liver.data * segments.data).ml < _SEGMENTED_SHARE * liver.ml:
        raise InputError(
            "The segments cover under 80% of the liver mask. Give the two of one scan, or leave them out."
        )
    volumes = case.volumes_ml("segments")
    missing = [segment.label for segment, ml in volumes.items() if not ml]
    if len(volumes) - len(missing) < _LEAST_SEGMENTS:
        raise InputError(
            "The segments are a plain mask. Give Couinaud's, labelled 1 to 8, or leave them out."
        )
    if fault := plausibility.misplaced_segment(segments):
        raise InputError(
            f"The labels are not where those segments lie: {fault}. They may be renumbered or mirrored. "
            "Number them as Couinaud does, with the caudate lobe as 1."
        )
    if missing:
        code = "no_caudate" if missing == [1] else "segments_missing"
        yield Finding.of(code, f"The segments' mask has no segment {', '.join(map(str, missing))}.")


def _of_tumours(case: Case, depth: Volume) -> Iterator[Finding]:
    liver, tumours = case["liver"], case["tumours"]
    if liver.with_data(liver.data & tumours.data).ml > _WHOLE_SHARE * liver.ml:
        raise InputError("The tumour mask covers the whole liver. Give the tumours alone, as FILE:LABEL.")
    if case.scan and tumours.data.any() and (way := _fits_mirrored(case.ct, liver, tumours)):
        raise InputError(
            f"The scan shows the tumours not where their mask has them, but mirrored {way}. "
            "Flip the mask, or correct the orientation in its header."
        )
    outside = tumours.with_data(tumours.data > liver.data)
    if outside.ml < _SPECK_ML:
        return
    advice = "Check that the mask is of this scan and not flipped, and remove any tumour of another organ."
    apart = [mask for mask in lesion_masks(tumours) if sample(depth, points_in(mask)).max() < -_APART_MM]
    if (apart_ml := sum(mask.ml for mask in apart)) >= _SPECK_ML:
        raise InputError(f"{apart_ml:.1f} ml of tumour lie outside the liver, and do not touch it. {advice}")
    if outside.ml < _RIM_SHARE * tumours.ml:
        return
    seen = f"{outside.ml:.1f} of {tumours.ml:.1f} ml of tumour lie outside the liver mask"
    bulge = (points := points_in(outside))[sample(depth, points) < -_RIM_MM]
    if case.scan and len(bulge) and foreign_share(sample(case.ct, bulge)) > _FOREIGN_BULGE_SHARE:
        raise InputError(f"{seen}, on fat, air or bone. {advice}")
    yield Finding.of("tumour_outside_liver", f"{seen}.")


def _fits_mirrored(ct: Volume, liver: Volume, tumours: Volume) -> str | None:
    """The way to flip a mask that lies on plain liver, so that it lies on dark lesions."""
    if not abs(own_hu := _standing_out_hu(ct, liver, tumours)) < _PLAIN_HU:
        return None
    tumours, scan, fits = tumours.trim(), ct.in_lps_order().grid, {}
    for way, axes in MIRRORS.items():
        flipped = scan.crop(tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(3)))
        mask = Volume(
            tumours.data, Grid(tumours.grid.shape, flipped.affine @ tumours.grid.index_map_to(scan))
        ).pad(1)
        points = points_in(mask)
        if np.mean(sample(liver, points, nearest=True)) > _INSIDE_SHARE:
            fits[way] = _standing_out_hu(ct, liver, mask)
    return min(
        (way for way in fits if fits[way] < min(own_hu, 0) - _DARK_HU), key=fits.__getitem__, default=None
    )


def points_in(mask: Volume) -> np.ndarray:
    """Evenly among its voxels, whatever their axis order."""
    mask = mask.in_lps_order()
    voxels = np.flatnonzero(mask.data.T)
    indices = np.unravel_index(voxels[:: len(voxels) // _POINTS + 1], mask.data.T.shape)
    return mask.grid.index_to_world(np.transpose(indices[::-1]))
