"""Groups of Couinaud segments, by their Brisbane 2000 names. The caudate lobe, segment 1, stands apart."""

from typing import Any

from hepatree.geometry import Volume

SEGMENTS = range(1, 9)
SECTIONS = {
    "caudate": (1,),
    "left_lateral": (2, 3),
    "left_medial": (4,),
    "right_anterior": (5, 8),
    "right_posterior": (6, 7),
}
HEMILIVERS = {"left": (2, 3, 4), "right": (5, 6, 7, 8)}


def volumes_ml(segments: Volume) -> dict[str, Any]:
    """Of the segments, the sections and the hemilivers, under the keys that the results give them."""
    ml = {n: round(segments.with_data(segments.data == n).ml, 1) for n in SEGMENTS}
    return {"segments_ml": ml} | {
        key: {name: round(sum(ml[n] for n in members), 1) for name, members in groups.items()}
        for key, groups in (("sections_ml", SECTIONS), ("hemilivers_ml", HEMILIVERS))
    }
