"""The vein stage, which `segment` and `analyze` share."""

from typing import TYPE_CHECKING

from hepatree.anatomy.bridges import Contrast
from hepatree.anatomy.veins import split_veins
from hepatree.geometry import Volume

if TYPE_CHECKING:
    from hepatree.inference.predictor import Predictor


def label_veins(
    predictor: Predictor, liver: Volume, vessels: Volume, contrast: Contrast | None, depth: Volume
) -> Volume:
    """The vessel mask as 1 portal, 2 hepatic and 3 undetermined."""
    if not vessels.data.any():
        return vessels
    return split_veins(vessels, predictor(predictor.prepare(None, liver, vessels)).mask, contrast, depth)
