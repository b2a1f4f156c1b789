"""The one table of structures. Readers, exporters and the report loop over it."""

import re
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
    """What other tools call it, and further SNOMED CT codes that they give it."""
    has_mesh: bool = True
    is_lesion: bool = False

    @property
    def category(self) -> tuple[str, str]:
        """As `code`, of the class that DICOM puts it in."""
        if self.is_lesion:
            return "49755003", "Morphologically Abnormal Structure"
        return "91723000", "Anatomical Structure"


def _segment(number: int, colour: tuple[int, int, int], code: str, meaning: str) -> Structure:
    words = ("s", "seg", "liver segment", "hepatic segment", "couinaud", "couinaud segment")
    name, aliases = f"Segment {number}", tuple(f"{word} {number}" for word in words)
    aliases += ("caudate", "caudate lobe") if number == 1 else ()
    return Structure(f"segment_{number}", "segments", number, name, colour, (code, meaning), aliases, False)


def _part(key: str, label: int, name: str, colour: tuple[int, int, int]) -> Structure:
    return Structure(key, "resection", label, name, colour, ("10200004", "Liver"), has_mesh=False)


# The colours that are shown together stay apart for those who cannot tell red from green.
# fmt: off
STRUCTURES = {each.key: each for each in (
    Structure("liver", "liver", 1, "Liver", (200, 140, 110), ("10200004", "Liver"),
              ("whole liver", "liver parenchyma")),
    Structure("portal", "veins", 1, "Portal vein", (235, 70, 115), ("32764006", "Portal vein"),
              ("portal vein and splenic vein", "portal and splenic vein", "portal tree", "vena portae",
               "v portal", "pv", "main portal vein", "left portal vein", "right portal vein")),
    Structure("hepatic", "veins", 2, "Hepatic veins", (60, 150, 255), ("8993003", "Hepatic vein"),
              ("hepatic tree", "hepatic and cava", "hepatic veins and cava", "venous system", "hv",
               "left hepatic vein", "middle hepatic vein", "right hepatic vein", "lhv", "mhv", "rhv")),
    Structure("undetermined", "veins", 3, "Undetermined vessel", (200, 200, 200),
              ("59820001", "Blood vessel")),
    Structure("cava", "veins", 4, "Vena cava", (95, 75, 200), ("64131007", "Inferior vena cava"),
              ("ivc", "v venacava i")),
    _segment(1, (150, 95, 70), "71133005", "Caudate lobe of liver"),
    _segment(2, (86, 180, 233), "277956007", "Couinaud hepatic segment II"),
    _segment(3, (0, 158, 115), "277957003", "Couinaud hepatic segment III"),
    _segment(4, (225, 140, 30), "277958008", "Couinaud hepatic segment IV"),
    _segment(5, (200, 100, 175), "277959000", "Couinaud hepatic segment V"),
    _segment(6, (185, 225, 160), "277960005", "Couinaud hepatic segment VI"),
    _segment(7, (80, 90, 225), "277961009", "Couinaud hepatic segment VII"),
    _segment(8, (190, 240, 250), "277962002", "Couinaud hepatic segment VIII"),
    Structure("tumours", "tumours", 1, "Tumour", (255, 225, 50), ("108369006", "Neoplasm"),
              ("liver tumor", "hepatic tumor", "lesion", "liver lesion", "mass", "liver mass", "nodule",
               "metastasis", "metastases", "liver metastasis", "liver metastases", "hcc", "gtv",
               "4147007", "52988006", "86049000", "14799000"), is_lesion=True),
    _part("intact", 1, "Intact remnant", (80, 190, 170)),
    _part("removed", 2, "Removed liver", (215, 85, 20)),
    _part("without_inflow", 3, "Remnant without inflow", (255, 240, 215)),
    _part("without_drainage", 4, "Remnant without drainage", (150, 90, 235)),
)}
# fmt: on

LABEL_MAPS = {
    name: tuple(each for each in STRUCTURES.values() if each.label_map == name)
    for name in dict.fromkeys(each.label_map for each in STRUCTURES.values())
}
"""The structures of each label map, in the order of their labels."""
ANATOMY_MAPS = tuple(name for name in LABEL_MAPS if name != "resection")
"""Those that a case is read from. A resection is always made anew."""

PORTAL, HEPATIC, UNDETERMINED, CAVA = (each.label for each in LABEL_MAPS["veins"])

TREES = {PORTAL: (PORTAL,), HEPATIC: (HEPATIC, CAVA), UNDETERMINED: (UNDETERMINED,)}
"""The labels that each vein is traced through. The hepatic veins meet in the vena cava."""

VESSELS = "vessels"
"""What `key_of` gives for vessels that are not told apart."""

_VESSEL_NAMES = ("vessels", "liver vessels", "hepatic vessels", "veins", "liver veins")
_ROMAN = {numeral: str(n) for n, numeral in enumerate(("i", "ii", "iii", "iv", "v", "vi", "vii", "viii"), 1)}


def plain_name(name: str) -> str:
    """A name without its case, separators and plural, in one spelling and with Arabic numerals."""
    words = re.findall(r"[^\W_]+", name.casefold().replace("tumour", "tumor"))
    text = " ".join(words)
    if numeral := re.fullmatch(r"(|.* |s|seg|segment)(i{1,3}|iv|vi{0,3})( ?[ab])?", text):
        text = (numeral[1] or "segment") + _ROMAN[numeral[2]] + (numeral[3] or "")
    return text.replace(" ", "").removesuffix("s")


_KEYS = {plain_name(name): VESSELS for name in _VESSEL_NAMES} | {
    plain_name(name): each.key
    for each in reversed(STRUCTURES.values())  # The parts of a resection have the liver's own code.
    for name in (each.key, each.name, *each.code, *each.aliases)
}


def key_of(name: str) -> str | None:
    """The structure that a name or SNOMED CT code stands for, such as `Segment IVa` or `Tumor 2`."""
    plain = re.sub(r"^4[ab]$", "segment4", plain_name(name))
    plain = re.sub(r"(?<=4)[ab]$", "", plain)
    return _KEYS.get(plain) or _KEYS.get(plain_name(re.sub(r"(\d|mask|segmentation|seg)+$", "", plain)))
