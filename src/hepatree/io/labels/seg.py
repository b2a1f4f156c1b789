"""DICOM Segmentations: binary, fractional and label map."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.pixels import pixel_array

from hepatree.errors import InputError, reading
from hepatree.geometry import Grid, Volume
from hepatree.io.labels.label import Label, Layer
from hepatree.io.labels.planes import SAME_PLANE_MM, stack_planes
from hepatree.io.labels.values import cut_at_half
from hepatree.io.limits import check_shape


def read_seg(dataset: Dataset, path: Path) -> list[Label]:
    frames = range(len(dataset.PerFrameFunctionalGroupsSequence))
    grid, slices = _frames_grid(dataset, path)
    with_pixels = cache(lambda: dcmread(path, force=True))

    def layer(own: list[int]) -> Callable[[], Layer]:
        @cache
        def read() -> Layer:
            data = np.zeros(grid.shape[::-1], np.uint16 if dataset.BitsAllocated > 8 else np.uint8)
            with reading(path):
                for frame in own:
                    data[slices[frame]] = _pixels(with_pixels(), frame)
                if dataset.SegmentationType == "FRACTIONAL":
                    return cut_at_half(Volume(data.T, grid), dataset.MaximumFractionalValue)
            return Layer(Volume(data.T, grid))

        return read

    def described(segment: Dataset) -> tuple[str, str]:
        codes = segment.get("SegmentedPropertyTypeCodeSequence") or [Dataset()]
        return segment.get("SegmentLabel") or "", codes[0].get("CodeValue") or ""

    background = dataset.get("PixelPaddingValue", 0)
    segments = {int(each.SegmentNumber): described(each) for each in dataset.SegmentSequence}
    if dataset.SegmentationType == "LABELMAP":
        shared = layer(list(frames))
        return [Label(n, shared, n, *words) for n, words in segments.items() if n != background]
    owners = [_group(dataset, f, "SegmentIdentificationSequence").ReferencedSegmentNumber for f in frames]
    return [
        Label(n, layer([f for f in frames if owners[f] == n]), 1, *words) for n, words in segments.items()
    ]


def _group(dataset: Dataset, frame: int, name: str) -> Dataset:
    shared = dataset.get("SharedFunctionalGroupsSequence") or ()
    for groups in (dataset.PerFrameFunctionalGroupsSequence[frame], *shared):
        if groups.get(name):
            return groups[name][0]
    raise ValueError(f"frame {frame + 1} has no {name}")


def _frames_grid(dataset: Dataset, path: Path) -> tuple[Grid, list[np.ndarray]]:
    """The grid from the first frame to the last, and the slices that each frame fills."""
    frames = range(len(dataset.PerFrameFunctionalGroupsSequence))
    positions = np.array(
        [_group(dataset, f, "PlanePositionSequence").ImagePositionPatient for f in frames], float
    )
    measures = _group(dataset, 0, "PixelMeasuresSequence")
    directions = np.array(_group(dataset, 0, "PlaneOrientationSequence").ImageOrientationPatient, float)
    normal = np.cross(directions[:3], directions[3:])
    heights = positions @ normal
    usual_mm = abs(float(measures.get("SpacingBetweenSlices") or measures.SliceThickness))
    stack = stack_planes(heights, usual_mm)
    shape = (dataset.Columns, dataset.Rows, stack.size)
    check_shape(shape, path)
    # The way comes from the positions, not from the normal, so a tilted gantry gives a sheared grid.
    first, last = positions[heights.argmin()], positions[heights.argmax()]
    way = (last - first) / np.ptp(heights) if stack.size > 1 else normal
    if np.abs(positions - first - np.outer(heights - heights.min(), way)).max() > 2 * SAME_PLANE_MM:
        raise InputError(
            f"The frames of {path} do not lie in one stack. Export it again on the scan's slices."
        )
    between_rows, between_columns = map(float, measures.PixelSpacing)
    axes = directions[:3] * between_columns, directions[3:] * between_rows, way * stack.step_mm
    return Grid(shape, np.vstack([np.stack([*axes, first], axis=1), [0, 0, 0, 1]])), stack.slices


def _pixels(dataset: Dataset, frame: int) -> np.ndarray:
    if dataset.BitsAllocated > 1 or dataset.file_meta.TransferSyntaxUID.is_compressed:
        return pixel_array(dataset, index=frame, raw=True)
    # A frame of single bits may start within a byte, where pydicom 3.0 cannot find it.
    size = dataset.Rows * dataset.Columns
    start, skipped = divmod(frame * size, 8)
    packed = np.frombuffer(dataset.PixelData, np.uint8, -(-(skipped + size) // 8), start)
    return np.unpackbits(packed, bitorder="little")[skipped : skipped + size].reshape(dataset.Rows, -1)
