"""Where things lie in a liver: its segments, hilum and vena cava."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from hepatree.errors import InputError
from hepatree.geometry import Grid, Volume, resample, resample_labels
from hepatree.io.cases import Case

SPACING_MM = 2.5
_MIN_HOST_ML = 300

# Centres of segments 1 to 8 in standard deviations of the liver's voxels along L, P and S.
# They are means over the LiTS scans with Couinaud labels, and serve hosts that have no labels.
_MEAN_CENTRES = np.array([
    [1.32, 0.17, 0.30], [1.78, -1.09, 0.85], [1.42, -1.17, -0.06], [0.26, -1.09, 0.43],
    [-0.73, -0.16, -1.25], [-0.53, 1.17, -1.04], [-0.27, 1.14, 0.46], [-0.42, -0.18, 0.69],
])  # fmt: skip


@dataclass(frozen=True)
class Layout:
    segments: Volume
    """1 to 8, continued past the liver's surface."""
    depth_mm: Volume
    """The distance below the liver's surface."""
    centres: dict[int, np.ndarray]
    hilum: np.ndarray
    """Where the portal vein divides."""
    confluence: np.ndarray
    """Where the hepatic veins enter the vena cava."""

    def between(self, *segments: int) -> np.ndarray:
        return np.mean([self.centres[segment] for segment in segments], axis=0)


def values_at(volume: Volume, points_mm: np.ndarray) -> np.ndarray:
    index = np.clip(np.rint(volume.grid.world_to_index(points_mm)), 0, np.array(volume.grid.shape) - 1)
    return volume.data[tuple(np.moveaxis(index.astype(int), -1, 0))]


def lay_out(host: Case, rng: np.random.Generator) -> Layout:
    if host.liver.ml < _MIN_HOST_ML:
        raise InputError(
            f"The liver of {host.name} has {host.liver.ml:.0f} ml; a phantom needs {_MIN_HOST_ML}."
        )
    low, high = host.liver.trim().grid.bounds_mm
    grid = Grid.upright(low - 10, high + 10, SPACING_MM)
    share = resample(host.liver, grid.crop(grid.box_covering(host.liver.grid)))
    liver = share.with_data(share.data > 0.5).uncrop(grid).data
    points = grid.index_to_world(np.argwhere(liver))

    labels = (
        resample_labels(host.segments, grid).data * liver if host.segments else np.zeros(grid.shape, np.uint8)
    )
    if len(np.unique(labels[labels > 0])) < len(_MEAN_CENTRES):
        scaled = (points - points.mean(axis=0)) / points.std(axis=0)
        labels[liver] = np.linalg.norm(scaled[:, None] - _MEAN_CENTRES, axis=2).argmin(axis=1) + 1
    centres = {segment: points[labels[liver] == segment].mean(axis=0) for segment in range(1, 9)}
    nearest = ndimage.distance_transform_edt(labels == 0, return_distances=False, return_indices=True)

    # The vena cava lies in a groove behind the caudate lobe, and the hilum in front of it.
    caudate = centres[1]
    behind = points[np.linalg.norm((points - caudate - [-8, 10, 0]) / [12, 20, 15], axis=1) < 1, 1]
    groove = np.percentile(behind, 90) if len(behind) else caudate[1] + 10
    confluence = np.array([caudate[0] - 8, groove, min(caudate[2] + 38, high[2] - 15)])
    return Layout(
        segments=Volume(labels[tuple(nearest)], grid),
        depth_mm=Volume(ndimage.distance_transform_edt(liver, SPACING_MM), grid),
        centres=centres,
        hilum=caudate + np.array([-20, -22, -16]) + rng.normal(0, 3, 3),
        confluence=confluence + rng.normal(0, 1.5, 3),
    )
