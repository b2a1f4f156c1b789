"""Names and colours for the label maps, as 3D Slicer and ITK-SNAP load them."""

from hepatree.case import Case
from hepatree.results.analysis import AnalysisResult
from hepatree.structures import LABEL_MAPS


def label_files(case: Case, analysis: AnalysisResult) -> dict[str, bytes]:
    texts: dict[str, bytes] = {}
    for name in (name for name, structures in LABEL_MAPS.items() if structures[1:]):
        slicer, snap = "0 Background 0 0 0 0\n", '0 0 0 0 0 0 0 "Clear Label"\n'
        for structure in LABEL_MAPS[name]:
            colour = " ".join(map(str, structure.colour))
            slicer += f"{structure.label} {structure.name.replace(' ', '_')} {colour} 255\n"
            snap += f'{structure.label} {colour} 1 1 1 "{structure.name}"\n'
        texts |= {f"{name}.ctbl": slicer.encode(), f"{name}.itksnap.txt": snap.encode()}
    return texts
