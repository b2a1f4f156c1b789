"""Each structure's colour, the same in every export."""

COLOURS = {
    "liver": (200, 140, 110),
    "portal": (255, 80, 130),
    "hepatic": (60, 150, 255),
    "undetermined": (200, 200, 200),
    "tumours": (250, 215, 60),
}
SEGMENT_COLOURS = {
    1: (240, 228, 66),
    2: (86, 180, 233),
    3: (0, 190, 140),
    4: (230, 159, 0),
    5: (204, 121, 200),
    6: (150, 220, 90),
    7: (110, 130, 255),
    8: (90, 230, 230),
}
