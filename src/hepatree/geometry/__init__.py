"""Grids and volumes: the only place that knows affines and axis order.

World coordinates are DICOM's: millimetres towards the patient's left, posterior and superior (LPS).
"""

from hepatree.geometry.grid import MIRRORS, Box, Grid, Volume, bounding_box
from hepatree.geometry.resampling import HALF, resample, resample_labels, sample, share_in, smooth

__all__ = [
    "HALF",
    "MIRRORS",
    "Box",
    "Grid",
    "Volume",
    "bounding_box",
    "resample",
    "resample_labels",
    "sample",
    "share_in",
    "smooth",
]
