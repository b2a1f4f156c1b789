"""The stages of the veins and the segments, which `segment` and `analyze` share."""

from hepatree.anatomy.bridges import Contrast
from hepatree.anatomy.trunks import join_trunks
from hepatree.anatomy.veins import split_veins
from hepatree.case import Case
from hepatree.geometry import Volume
from hepatree.inference.models import Models
from hepatree.inference.segments import Landmarks, with_cava
from hepatree.structures import CAVA


def with_veins(
    case: Case, vessels: Volume, models: Models, contrast: Contrast | None, depth: Volume, join: bool = True
) -> Case:
    """Split a plain mask into the veins. Where the scan is known, also join each vein's large pieces."""
    veins = vessels
    if vessels.data.any():
        predictor = models["veins"]
        portal = predictor(predictor.prepare(None, case["liver"], vessels)).mask
        veins = split_veins(vessels, portal, contrast, depth)
    return case.with_map(
        "veins", join_trunks(veins, contrast, depth) if contrast and join else veins, "model"
    )


def with_landmarks(case: Case, found: Landmarks) -> Case:
    """With the vena cava and the segments, where it lacks them.

    Veins that came labelled stay as they are, beside a copy that has the vena cava.
    """
    if not (case["veins"].data == CAVA).any():
        name = "veins" if case.origin("veins") == "model" else "veins with cava"
        case = case.with_map(name, with_cava(case["veins"], found.cava), "model")
    return case if case.get("segments") else case.with_map("segments", found.segments, "model")
