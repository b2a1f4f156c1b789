"""Where things lie in a liver: its segments, hilum and vena cava."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from hepatree.errors import InputError
from hepatree.geometry import HALF, Grid, Volume, resample, resample_labels
from hepatree.io.cases import LabelledScan

SPACING_MM = 2.5
_MIN_HOST_ML = 300
_SOFT_TISSUE_HU = 65
_CAVA_HEIGHTS_MM = np.arange(36.0, -170, -3)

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
    cava_course: np.ndarray
    """Points of the vena cava from the heart down, counted from the confluence."""

    def between(self, *segments: int) -> np.ndarray:
        return np.mean([self.centres[segment] for segment in segments], axis=0)

    def border(self, these: tuple[int, ...], those: tuple[int, ...]) -> np.ndarray:
        """Points of the liver at which the two groups of segments meet, or else the point between them."""
        first, second = (np.isin(self.segments.data, group) for group in (these, those))
        meeting = first & ndimage.binary_dilation(second) | second & ndimage.binary_dilation(first)
        points = self.segments.grid.index_to_world(np.argwhere(meeting & (self.depth_mm.data > 0)))
        return points if len(points) else (self.between(*these) + self.between(*those))[None] / 2

    def in_cava(self, height_mm: float) -> np.ndarray:
        course = self.confluence + self.cava_course
        return course[np.abs(course[:, 2] - height_mm).argmin()]


def values_at(volume: Volume, points_mm: np.ndarray) -> np.ndarray:
    index = np.clip(np.rint(volume.grid.world_to_index(points_mm)), 0, np.array(volume.grid.shape) - 1)
    return volume.data[tuple(np.moveaxis(index.astype(int), -1, 0))]


def lay_out(host: LabelledScan, rng: np.random.Generator) -> Layout:
    if host.liver.ml < _MIN_HOST_ML:
        raise InputError(
            f"The liver of {host.name} has {host.liver.ml:.0f} ml; a phantom needs {_MIN_HOST_ML}."
        )
    low, high = host.liver.trim().grid.bounds_mm
    grid = Grid.upright(low - 10, high + 10, SPACING_MM)
    share = resample(host.liver, grid.crop(grid.box_covering(host.liver.grid)))
    liver = share.with_data(share.data > HALF).uncrop(grid).data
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
    if host.has_ct:
        solid = liver | (resample(host.ct, grid).data > _SOFT_TISSUE_HU)
    else:
        solid = ndimage.distance_transform_edt(~liver, SPACING_MM) <= rng.uniform(4, 14)
    # The hepatic veins enter it just under the liver's surface there, which lies well below the dome.
    roof = points[np.linalg.norm(points[:, :2] - [caudate[0], groove], axis=1) < 30, 2].max()
    top = np.array([caudate[0], groove, min(caudate[2] + 42, roof - 12)])
    cava = _cava_course(Volume(solid, grid), top)
    confluence = cava[np.abs(_CAVA_HEIGHTS_MM).argmin()]
    return Layout(
        segments=Volume(labels[tuple(nearest)], grid),
        depth_mm=Volume(ndimage.distance_transform_edt(liver, SPACING_MM), grid),
        centres=centres,
        hilum=caudate + np.array([-20, -22, -16]) + rng.normal(0, 3, 3),
        confluence=confluence + rng.normal(0, 2, 3),
        cava_course=cava - confluence,
    )


def _cava_course(solid: Volume, top_mm: np.ndarray) -> np.ndarray:
    """It lies as far back as the soft tissue reaches, and so bends forwards as it nears the heart."""
    within = _CAVA_HEIGHTS_MM.clip(-90, 15)
    course = top_mm + np.stack([2 + 0.08 * within, 0 * within, _CAVA_HEIGHTS_MM], axis=1)
    forwards = np.arange(-2, 34, 1.5)
    angles = np.arange(12) * np.pi / 6
    wall = 10 * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    filled = values_at(solid, course[:, None, None] - forwards[:, None, None] * [0, 1, 0] + wall).mean(axis=2)
    best = forwards[(filled.clip(max=0.85) - 0.004 * forwards).argmax(axis=1)]
    beside_liver = (within > -75) & (within < 8)
    course[:, 1] -= np.polyval(np.polyfit(within[beside_liver], best[beside_liver], 2), within.clip(-70))
    return course
