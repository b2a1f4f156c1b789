"""What a user must hear of before trusting a figure."""

from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, model_validator

type Severity = Literal["note", "warning", "serious"]
"""A note changes no figure by much, a warning makes some less exact, and if it is serious some are wrong."""
SEVERITIES = get_args(Severity.__value__)

_OWN_GRID = "The figures hold, but the NIfTI masks have a grid of their own. Overlay them by position."
_UNKNOWN = "All that depends on its territories is unknown. Give a mask of it, or a scan that shows it."
_ROUGH = "Its territories, and the remnant's losses, are rough. Join its pieces in the mask of the veins."
# fmt: off
KINDS: dict[str, tuple[Severity, str | None, str]] = {
    "arterial_phase": ("serious", None,
        "Veins are missed and arteries taken for them, so territories are wrong. Use the portal phase."),
    "weak_vein_contrast": ("warning", None,
        "Many branches are missing, so territories are rough. Check the veins, or use a better scan."),
    "thick_slices": ("warning", None,
        "Thin branches are missing or broken, so territories are rough. Use thinner slices if you can."),
    "uneven_slices": ("note", None, _OWN_GRID),
    "tilted": ("note", None, _OWN_GRID),
    "monoenergetic": ("warning", None,
        "Vessels may be too thick at low energies and too thin at high ones. Check them, or use 70 keV."),
    "not_conventional": ("serious", None,
        "If so, the vessels and volumes are wrong. Use the conventional portal-venous series."),
    "series_uid_per_slice": ("note", None,
        "The figures hold, but a PACS may reject the DICOM exports. Anonymise with one UID a series."),
    "doubtful_spacing": ("serious", None,
        "If the true spacing was lost, every volume and length is wrong. Compare it with the DICOM's."),
    "liver_cut_off": ("serious", None,
        "The volumes are too small, and a remnant's share is unknown. Use a scan of the whole liver."),
    "mask_resampled": ("warning", None,
        "Borders may move by half a voxel, and thin vessels break. Check that it was drawn on this scan."),
    "mask_beyond_grid": ("warning", None, "That part counts in no figure. Use a scan that covers it."),
    "soft_mask": ("warning", None, "Its volume depends on that cut. For another, threshold it yourself."),
    "labels_not_read": ("warning", None, "If one belongs, the figures lack it. Choose with FILE:LABEL."),
    "label_names_unknown": ("warning", None,
        "If they mean something else, the figures are wrong. Check them, and confirm with FILE:LABEL."),
    "implausible_volume": ("warning", "liver", "Every volume may be off. Check the outline and voxel size."),
    "liver_uncertain": ("warning", "liver", "Volumes there may be off. Look at it, and correct the mask."),
    "liver_not_recognised": ("serious", "liver",
        "The segments, and so the remnant, are probably wrong. Check that the mask is this scan's liver."),
    "liver_mirrored": ("serious", "liver",
        "The segments and the veins' classes assume normal situs, and are wrong. Check the scan's header."),
    "no_caudate": ("warning", "segments",
        "The caudate lobe counts with its neighbours, and may go with them in a plan. Label it 1."),
    "segments_missing": ("serious", "segments",
        "Their tissue counts with the neighbours, so remnants are wrong unless it was resected. Label them."),
    "tumour_outside_liver": ("warning", "tumours",
        "They are added to the liver and its segments. Check that both masks are of one scan, and in place."),
    "own_tumours_kept": ("note", "tumours",
        "It is untouched and unused. To plan with it, give it to analyze as `tumour`."),
    "vessel_not_found": ("warning", "veins",
        "What rests on that tree is unknown. Complete the mask of the veins, or use a better scan."),
    "piece_joined": ("note", "veins",
        "Its territory counts with that vessel. Check that it belongs there."),
    "tumour_left": ("serious", "resection",
        "That tumour counts in no remnant volume. Check the lesions, or widen the plan."),
    "narrow_margin": ("warning", "resection", "It is only as exact as the masks. Check it on the slices."),
    "remnants_differ": ("warning", "resection",
        "The truth may lie at either, or between. Check the segments and the portal branches."),
    "wedge_buried": ("warning", "resection",
        "The liver that must be opened to reach it is not counted. Add a plane or a segment."),
    "corrections_applied": ("note", None,
        "The figures and exports follow it. The automatic masks are unchanged."),
    "corrections_not_applied": ("serious", None,
        "They are kept, but count in no figure. Open the case with hepatree view to apply or discard them."),
    "slicer_edits_applied": ("note", None,
        "The figures and exports follow it, and it is never replaced. Move it away to go back."),
    "slicer_edits_not_applied": ("warning", None,
        "They count in no figure. To have one count, name it as a structure, such as Tumour."),
    "plan_applied": ("note", "resection",
        "It was the last one shown in the planner. For another, show or state that one."),
    "plan_not_applied": ("warning", None, "It is kept. Open the case with hepatree view to check it again."),
    "few_vessels": ("warning", "veins", "Territories are rough. Check that this is the portal-venous phase."),
    **dict.fromkeys(("no_portal_tree", "no_hepatic_tree"), ("warning", "veins", _UNKNOWN)),
    **dict.fromkeys(("portal_tree_broken", "hepatic_tree_broken"), ("warning", "veins", _ROUGH)),
}
# fmt: on
"""Each code's severity, the label map that it is about, and what it does to the figures and what to do."""


class Finding(BaseModel):
    model_config = ConfigDict(frozen=True)

    code: str
    severity: Severity = "warning"
    message: str
    label_map: str | None = None
    """None if it is about the scan."""

    @classmethod
    def of(cls, code: str, seen: str, severity: Severity | None = None) -> Finding:
        return cls(code=code, severity=severity or KINDS[code][0], message=f"{seen} {KINDS[code][2]}")

    @model_validator(mode="before")
    @classmethod
    def _as_its_kind(cls, record: Any) -> Any:
        """This also completes the findings of files that were stored without a severity."""
        if isinstance(record, dict) and (kind := KINDS.get(str(record.get("code")))):
            return {"severity": kind[0], "label_map": kind[1]} | record
        return record
