"""The labels that the page draws over the scan, on one slice or on many."""

from functools import cached_property

import numpy as np

from hepatree.anatomy.resection import Outcome
from hepatree.anatomy.territories import Anatomy
from hepatree.export.page.things import lesion_thing, vein_things
from hepatree.geometry import Grid, Volume, resample_labels

NO_SEGMENT = 9
"""Liver whose segments are unknown."""


class Slices:
    def __init__(self, anatomy: Anatomy) -> None:
        self.anatomy, case = anatomy, anatomy.case
        blank = Volume(np.broadcast_to(np.int16(-1000), case.grid.shape), case.grid)
        self.ct = (case.ct if case.scan else blank).in_lps_order()

    @cached_property
    def _lesions(self) -> Volume:
        grid = self.anatomy.case["liver"].in_lps_order().grid
        things = np.zeros(grid.shape, np.uint16, "F")
        for number, lesion in enumerate(self.anatomy.lesions, start=1):
            mask = lesion.mask.trim()
            things[grid.box_covering(mask.grid)][mask.data] = lesion_thing(self.anatomy, number)
        return Volume(things, grid)

    def things(self, grid: Grid) -> np.ndarray:
        """Each voxel's branch or lesion, by its place in the list of things."""
        things, veins = _on(self._lesions, grid).data, _on(self.anatomy.case["veins"], grid)
        labels, points_mm = veins.data.T[veins.data.T != 0], veins.points_mm()
        owners = np.zeros(len(labels), np.uint16)
        for label in np.unique(labels).tolist():
            owners[labels == label] = vein_things(self.anatomy, label, points_mm[labels == label])
        things.T[veins.data.T != 0] = owners
        return things

    def regions(self, grid: Grid, outcome: Outcome | None) -> np.ndarray:
        """Each voxel's segment, plus 16 times its label in the plan."""
        case = self.anatomy.case
        segments = case.get("segments")
        regions = (
            _on(segments, grid).data if segments else _on(case["liver"], grid).data * np.uint8(NO_SEGMENT)
        )
        if outcome and (tissue := _on(self.anatomy.tissue, grid)).data.any():
            regions |= outcome.labels(tissue).data << 4
        return regions


def _on(labels: Volume, grid: Grid) -> Volume:
    """With zeros past its edge."""
    box, data = grid.box_covering(labels.grid), np.zeros(grid.shape, labels.data.dtype, "F")
    part = grid.crop(box)
    if labels.grid.contains(part.crop(tuple(slice(n // 2, n // 2 + 1) for n in part.shape))).all():
        data[box] = resample_labels(labels, part).data
    return Volume(data, grid)
