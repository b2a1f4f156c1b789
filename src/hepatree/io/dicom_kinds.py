"""Whether a CT image is a conventional one, or was computed from such images or from two energies."""

import re
from functools import lru_cache
from typing import Literal

type Kind = Literal[
    "conventional", "monoenergetic", "projection", "virtual unenhanced", "subtraction", "material map"
]

SCAN_KINDS = ("conventional", "monoenergetic")
"""The kinds whose values are the attenuation of a slice with its contrast agent."""

_WORDS: dict[Kind, str] = {
    "projection": r"(thin|thick|slab|ax|cor|sag)?(mip|minip)\w*|(m|max|min) ?ip|vrt?|volume render\w*"
    r"|(max|min)(imum)? intensity|maximum|minimum",
    "virtual unenhanced": r"vnc\w*|vue|vni|mat removed|iodine removed|contrast suppressed"
    r"|virt\w* (non ?(contrast|enhanced)|unenhanced|nati[fv]\w*|plain|nc)",
    "subtraction": r"subtra[ck]t\w*|subtr|soustraction|sub(?! (mm|m sv|milli\w*|phren\w*|hepat\w*|costal))",
    # "Iodine" alone names a map, but not where it describes the injection.
    "material map": r"(?<!with )(?<!post )(?<!mit )(?<!avec )(?<!iv )(iodine|iod[eo]?|jod|yodo)"
    r"(?! (contrast\w*|enhanced|based|iv|[234]\d0|\d+ ml)\b)|(iod\w*|jod) ?(map|karte|overlay)"
    r"|mat (specific|fractional|value based|modified)|material|gsi md|(water|fat|calcium) (map|density)"
    r"|z ?eff\w*|eff\w* (z|atomic)|rho|electron density|mgml|edw|hu mod|[mu]g (ml|cm|cc)",
    "monoenergetic": r"mono ?e|mono ?(energ|chrom|plus)\w*|mono(?! ?pha)|vmi|vms|ke ?v",
}
"""Vendors' words in ImageType, RescaleType and descriptions. The first kind that matches holds."""
_PATTERNS = {
    kind: re.compile(rf"(?<!\bno )(?<!\bnon )(?<!without )\b({words})\b") for kind, words in _WORDS.items()
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")


@lru_cache(maxsize=256)
def kind_named(*values: str) -> Kind:
    """The kind that the words within these values name. DERIVED and SECONDARY name none."""
    # "MIPcor" and "ThinMIP" part at different places, so each value is read both ways.
    spellings = (" ".join(_WORD.findall(text)) for value in values for text in (value, value.lower()))
    words = " | ".join(spellings).lower()
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.search(words)), "conventional")


def kev_named(text: str) -> float | None:
    """The energy in a description such as `Mono 70keV`."""
    return float(named[1]) if (named := re.search(r"(\d+(?:\.\d+)?)[ _]*kev", text, re.IGNORECASE)) else None
