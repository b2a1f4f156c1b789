"""What viewers call each structure, and its SNOMED CT code."""

from typing import NamedTuple

from hepatree.anatomy.graph import VEINS
from hepatree.export.colours import COLOURS, SEGMENT_COLOURS


class Structure(NamedTuple):
    name: str
    colour: tuple[int, int, int]
    code: str
    meaning: str


LIVER = Structure("Liver", COLOURS["liver"], "10200004", "Liver")
TUMOUR = Structure("Tumour", COLOURS["tumours"], "108369006", "Neoplasm")
VESSELS = {
    VEINS["portal"]: Structure("Portal vein", COLOURS["portal"], "32764006", "Portal vein"),
    VEINS["hepatic"]: Structure("Hepatic veins", COLOURS["hepatic"], "8993003", "Hepatic vein"),
    VEINS["undetermined"]: Structure(
        "Undetermined vessel", COLOURS["undetermined"], "59820001", "Blood vessel"
    ),
}
_SEGMENT_CODES = {
    1: ("71133005", "Caudate lobe of liver"),
    2: ("277956007", "Couinaud hepatic segment II"),
    3: ("277957003", "Couinaud hepatic segment III"),
    4: ("277958008", "Couinaud hepatic segment IV"),
    5: ("277959000", "Couinaud hepatic segment V"),
    6: ("277960005", "Couinaud hepatic segment VI"),
    7: ("277961009", "Couinaud hepatic segment VII"),
    8: ("277962002", "Couinaud hepatic segment VIII"),
}
SEGMENTS = {n: Structure(f"Segment {n}", SEGMENT_COLOURS[n], *code) for n, code in _SEGMENT_CODES.items()}
