"""Each structure's colour, the same in every export."""

COLOURS = {
    "liver": (200, 140, 110),
    "portal": (255, 80, 130),
    "hepatic": (60, 150, 255),
    "undetermined": (200, 200, 200),
    "tumours": (250, 215, 60),
}
