"""Groups of Couinaud segments, by their Brisbane 2000 names. The caudate lobe, segment 1, stands apart."""

from collections.abc import Mapping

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
OPERATIONS = {
    "right hepatectomy": HEMILIVERS["right"],
    "left hepatectomy": HEMILIVERS["left"],
    "extended right hepatectomy": (4, *HEMILIVERS["right"]),
    "extended left hepatectomy": (*HEMILIVERS["left"], 5, 8),
    "left lateral sectionectomy": SECTIONS["left_lateral"],
    "right anterior sectionectomy": SECTIONS["right_anterior"],
    "right posterior sectionectomy": SECTIONS["right_posterior"],
}


def volumes_ml(segments: Volume) -> dict[int, float]:
    return {n: round(segments.with_data(segments.data == n).ml, 1) for n in SEGMENTS}


def grouped_ml(segments_ml: Mapping[int, float], groups: Mapping[str, tuple[int, ...]]) -> dict[str, float]:
    return {name: round(sum(segments_ml[n] for n in members), 1) for name, members in groups.items()}
