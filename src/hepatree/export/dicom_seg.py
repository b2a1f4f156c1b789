"""A binary DICOM Segmentation, through highdicom."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import highdicom as hd
import numpy as np
from pydicom.sr.coding import Code

from hepatree.errors import InputError
from hepatree.export.dicom_source import Planes, SourceSlices, reference_to
from hepatree.structures import Structure

_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")


class _Segmentation(hd.seg.Segmentation):
    @classmethod
    def _check_and_cast_pixel_array(cls, pixel_array: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        """highdicom sums all frames at once to find an overlap, which takes eight bytes a voxel."""
        overlaps = any(frame.sum(axis=-1).max() > 1 for frame in pixel_array)
        return pixel_array, hd.seg.SegmentsOverlapValues("YES" if overlaps else "NO")


def segmentation(masks: Mapping[Structure, Planes], source: SourceSlices, automatic: set[Structure]) -> bytes:
    first = source.slices[0]
    if first.frame is None:
        # highdicom's memory grows with the frames that it is given, so the empty ones are only referred to.
        used = np.concatenate([mask.slices for mask in masks.values()])
        frames, count = np.arange(len(source.slices)) - used.min(), int(np.ptp(used)) + 1
        images = source.headers[used.min() : used.max() + 1]
        others = source.headers[: used.min()] + source.headers[used.max() + 1 :]
    elif all(header is source.headers[0] for header in source.headers):
        frames, count = np.array([image.frame for image in source.slices]), int(first.header.NumberOfFrames)
        images, others = source.headers[:1], []
    else:
        raise InputError("A SEG cannot refer to a series of several multi-frame files. Export an rtstruct.")
    pixels = np.zeros((len(masks), count, *first.size), np.uint8)
    for layer, mask in zip(pixels, masks.values(), strict=True):
        layer[frames[mask.slices], *mask.box] = mask.pixels

    algorithm = hd.AlgorithmIdentificationSequence("hepatree", _ARTIFICIAL_INTELLIGENCE, version("hepatree"))
    descriptions = [
        hd.seg.SegmentDescription(
            segment_number=number,
            segment_label=structure.name,
            segmented_property_category=Code(structure.category[0], "SCT", structure.category[1]),
            segmented_property_type=Code(structure.code[0], "SCT", structure.code[1]),
            algorithm_type="AUTOMATIC" if structure in automatic else "SEMIAUTOMATIC",
            algorithm_identification=algorithm,
            display_color=hd.color.CIELabColor.from_rgb(*structure.colour),
        )
        for number, structure in enumerate(masks, start=1)
    ]
    dataset = _Segmentation(
        source_images=images,
        pixel_array=np.moveaxis(pixels, 0, -1),
        segmentation_type="BINARY",
        segment_descriptions=descriptions,
        series_instance_uid=hd.UID(),
        series_number=900,
        series_description="hepatree segmentation",
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer="hepatree",
        manufacturer_model_name="hepatree",
        software_versions=version("hepatree"),
        device_serial_number="0",
        content_label="LIVER",
    )
    # As `further_source_images`, each would cost a search through the standard.
    references = [reference_to(header) for header in others]
    dataset.SourceImageSequence.extend(references)
    dataset.ReferencedSeriesSequence[0].ReferencedInstanceSequence.extend(references)
    # highdicom indexes the frames in an SQLite database, and has no call that closes it.
    dataset._db_con.close()
    return source.to_bytes(dataset)
