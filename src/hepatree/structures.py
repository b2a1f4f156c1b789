"""The one table of structures. Readers, exporters and the report loop over it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Structure:
    key: str
    """Its name in keys, options and the names of meshes."""
    label_map: str
    """The label map that holds it, whose file is this name with `.nii.gz`."""
    label: int
    name: str
    """As viewers show it."""
    colour: tuple[int, int, int]
    code: tuple[str, str]
    """Its SNOMED CT code and that code's meaning."""
    aliases: tuple[str, ...] = ()
    """What other tools call it."""
    has_mesh: bool = True
    is_lesion: bool = False


def _segment(number: int, colour: tuple[int, int, int], code: str, meaning: str) -> Structure:
    name, aliases = f"Segment {number}", (f"liver segment {number}",)
    return Structure(f"segment_{number}", "segments", number, name, colour, (code, meaning), aliases, False)


# fmt: off
STRUCTURES = {each.key: each for each in (
    Structure("liver", "liver", 1, "Liver", (200, 140, 110), ("10200004", "Liver")),
    Structure("portal", "veins", 1, "Portal vein", (255, 80, 130), ("32764006", "Portal vein"),
              ("portal vein and splenic vein",)),
    Structure("hepatic", "veins", 2, "Hepatic veins", (60, 150, 255), ("8993003", "Hepatic vein")),
    Structure("undetermined", "veins", 3, "Undetermined vessel", (200, 200, 200),
              ("59820001", "Blood vessel")),
    _segment(1, (240, 228, 66), "71133005", "Caudate lobe of liver"),
    _segment(2, (86, 180, 233), "277956007", "Couinaud hepatic segment II"),
    _segment(3, (0, 190, 140), "277957003", "Couinaud hepatic segment III"),
    _segment(4, (230, 159, 0), "277958008", "Couinaud hepatic segment IV"),
    _segment(5, (204, 121, 200), "277959000", "Couinaud hepatic segment V"),
    _segment(6, (150, 220, 90), "277960005", "Couinaud hepatic segment VI"),
    _segment(7, (110, 130, 255), "277961009", "Couinaud hepatic segment VII"),
    _segment(8, (90, 230, 230), "277962002", "Couinaud hepatic segment VIII"),
    Structure("tumours", "tumours", 1, "Tumour", (250, 215, 60), ("108369006", "Neoplasm"),
              ("liver tumor",), is_lesion=True),
)}
# fmt: on

LABEL_MAPS = {
    name: tuple(each for each in STRUCTURES.values() if each.label_map == name)
    for name in dict.fromkeys(each.label_map for each in STRUCTURES.values())
}
"""The structures of each label map, in the order of their labels."""

PORTAL, HEPATIC, UNDETERMINED = (STRUCTURES[key].label for key in ("portal", "hepatic", "undetermined"))
