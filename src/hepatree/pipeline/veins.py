"""The vein stage, which `segment` and `analyze` share."""

from hepatree.anatomy.bridges import Contrast
from hepatree.anatomy.trunks import join_trunks
from hepatree.anatomy.veins import split_veins
from hepatree.case import Case
from hepatree.geometry import Volume
from hepatree.inference.models import Models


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
