"""A plane's three points, as typed or as 3D Slicer saves them."""

import json
import re
from pathlib import Path

import numpy as np

from hepatree.errors import InputError, reading

_MAX_BYTES = 2**20
_NUMBER = r"[-+]?\d+\.?\d*"
_IN_PLANE_MM = 50.0  # A Slicer plane is a centre and axes. Its other two points are set this far along them.


def read_plane(source: str | Path) -> list[list[float]]:
    """In LPS millimetres, from nine numbers, or a markups file with a plane or three points."""
    text = str(source).replace("\u2212", "-")
    if not re.sub(rf"{_NUMBER}|[\s,;()\[\]]", "", text):
        if len(numbers := re.findall(_NUMBER, text)) != 9:
            raise InputError("A `plane` needs three points as L,P,S in millimetres: nine numbers in all.")
        return np.array(numbers, float).reshape(3, 3).tolist()
    path = Path(source)
    with reading(f"{path} as 3D Slicer's markups (.mrk.json)"):
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is over 1 MB, so it holds more than a plane. Save the plane alone.")
        markups = json.loads(path.read_bytes())["markups"]
        points = np.vstack([np.empty((0, 3)), *map(_points_of, markups)])
    if len(points) != 3:
        raise InputError(f"{path} holds {len(points)} points. Save one plane, or just three points.")
    return points.tolist()


def _points_of(markup: dict) -> np.ndarray:
    placed = (
        each for each in markup.get("controlPoints", ()) if each.get("positionStatus", "defined") == "defined"
    )
    points = np.array([each["position"] for each in placed], float).reshape(-1, 3)
    if markup.get("type") == "Plane" and "normal" in markup:
        axes = np.linalg.svd(np.array([markup["normal"]], float))[2][1:]
        points = np.array(markup["center"], float) + np.vstack([np.zeros(3), _IN_PLANE_MM * axes])
    if markup.get("coordinateUnits", "mm") not in ("mm", ["mm", "UCUM", "millimeter"]):
        raise InputError("The markups are not in millimetres.")
    return points * ([-1, -1, 1] if markup.get("coordinateSystem") == "RAS" else 1)
