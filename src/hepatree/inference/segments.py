"""The Couinaud segments and the vena cava, which the same landmarks place."""

from typing import NamedTuple

import numpy as np

from hepatree.geometry import Grid, Volume, resample, resample_labels, sample
from hepatree.inference.predictor import Predictor
from hepatree.structures import CAVA, HEPATIC, UNDETERMINED

_SPACING_MM = 1.5  # The segments' borders are planes, and need no finer grid.
_SCAN_SHARE = 0.2  # What the liver model's view of the scan counts for, beside the view of the masks.


class Landmarks(NamedTuple):
    segments: Volume
    cava: Volume
    """The probability that a vessel is the vena cava, on a coarse grid."""


def find_landmarks(
    predictor: Predictor, liver: Volume, vessels: Volume, from_scan: list[Volume]
) -> Landmarks:
    """`from_scan` holds the liver model's probabilities of the segments, if it has seen the scan."""
    found = predictor(predictor.prepare(None, liver, vessels))
    return Landmarks(_likeliest(found.divisions, from_scan, liver), found.mask)


def _likeliest(from_masks: list[Volume], from_scan: list[Volume], liver: Volume) -> Volume:
    probabilities = from_masks
    if from_scan:
        probabilities = [
            own.with_data((1 - _SCAN_SHARE) * own.data + _SCAN_SHARE * resample(other, own.grid).data)
            for own, other in zip(from_masks, from_scan, strict=True)
        ]
    grid = Grid.upright(*liver.grid.bounds_mm, _SPACING_MM)
    best = np.full(grid.shape, -1, np.float32, order="F")
    labels = np.zeros(grid.shape, np.uint8, order="F")
    for label, coarse in enumerate(probabilities, start=1):
        probability = resample(coarse, grid).data
        np.copyto(labels, np.uint8(label), where=probability > best)
        np.maximum(best, probability, out=best)
    return liver.with_data(resample_labels(Volume(labels, grid), liver.grid).data * liver.data)


def with_cava(veins: Volume, probability: Volume) -> Volume:
    """The labels, with the vena cava parted from the hepatic veins."""
    labels, outflow = veins.data.copy(order="F"), (veins.data == HEPATIC) | (veins.data == UNDETERMINED)
    is_cava = sample(probability, veins.with_data(outflow).points_mm()) > 0.5
    labels.T[outflow.T] = np.where(is_cava, CAVA, labels.T[outflow.T])
    return veins.with_data(labels)
