"""A slice of the scan and the outlines on it, as layers of a picture."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hepatree.case import Case
from hepatree.geometry import Grid, Volume, resample, resample_labels, share_in
from hepatree.structures import LABEL_MAPS

CORONAL, AXIAL = 1, 2
PALETTES = {name: np.array([(0, 0, 0), *(s.colour for s in group)]) for name, group in LABEL_MAPS.items()}
_WINDOW_HU = 330


class Layer(NamedTuple):
    colours: np.ndarray
    labels: np.ndarray
    opacity: np.ndarray

    def over(self, pixels: np.ndarray) -> np.ndarray:
        pixels, seen = np.broadcast_to(pixels, (*self.labels.shape, 3)).astype(np.float32), self.opacity > 0
        pixels[seen] += self.opacity[seen, None] * (self.colours[self.labels[seen]] - pixels[seen])
        return pixels


class View(NamedTuple):
    """An upright grid that is flat along `axis`. The patient's right is on the picture's left."""

    plane: Grid
    axis: int

    def grey(self, ct: Volume, liver_hu: float) -> np.ndarray:
        level = (resample(ct, self.plane).data - liver_hu + 0.58 * _WINDOW_HU) / _WINDOW_HU
        return 255 * facing(level.clip(0, 1) * ct.grid.contains(self.plane), self.axis)

    def layers(self, case: Case, *regions: str) -> dict[str, Layer]:
        """These label maps, then veins and tumours. The liver stands in for segments that are unknown."""
        names = (*regions, *filter(case.get, ("tumours", "veins")))
        maps = {name: case.get(name) or case["liver"] for name in names}
        return {n: self.veins(v) if n == "veins" else self.regions(v, PALETTES[n]) for n, v in maps.items()}

    def regions(self, labels: Volume, colours: np.ndarray) -> Layer:
        shown = facing(resample_labels(labels, self.plane).data * labels.grid.contains(self.plane), self.axis)
        fill = 0.3 if colours is PALETTES["resection"] else 0.1
        width, line = (7, 1) if colours is PALETTES["tumours"] else (3, 0.75)
        is_edge = ndimage.morphological_gradient(shown, width) > 0
        return Layer(colours, shown, np.where(is_edge, line, fill) * (shown > 0))

    def veins(self, veins: Volume) -> Layer:
        """Their outlines are smooth, and not the voxels' own."""
        slab = veins.crop(veins.grid.grow(veins.grid.box_covering(self.plane), 1))
        masks = (slab.with_data(slab.data == vein.label) for vein in LABEL_MAPS["veins"])
        shares = np.array([share_in(mask, self.plane).data for mask in masks])
        lumen = facing(shares.sum(axis=0), self.axis) > 0.5
        labels = (facing(shares.argmax(axis=0), self.axis) + 1) * lumen
        return Layer(PALETTES["veins"], labels, np.where(ndimage.binary_erosion(lumen), 0.3, 0.95) * lumen)


def facing(data: np.ndarray, axis: int) -> np.ndarray:
    """An upright array that is flat along `axis`, as rows and columns of a picture."""
    picture = data.squeeze(axis).T
    return picture[::-1] if axis == CORONAL else picture
