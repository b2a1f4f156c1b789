"""Names and colours for the label maps, as 3D Slicer and ITK-SNAP load them."""

from hepatree.export.structures import SEGMENTS, VESSELS

_MAPS = {"veins": VESSELS, "segments": SEGMENTS}
FILES = tuple(f"{name}{suffix}" for name in _MAPS for suffix in (".ctbl", ".itksnap.txt"))


def label_files() -> dict[str, bytes]:
    texts = []
    for labels in _MAPS.values():
        slicer, snap = ["0 Background 0 0 0 0"], ['0 0 0 0 0 0 0 "Clear Label"']
        for value, structure in labels.items():
            colour = " ".join(map(str, structure.colour))
            slicer.append(f"{value} {structure.name.replace(' ', '_')} {colour} 255")
            snap.append(f'{value} {colour} 1 1 1 "{structure.name}"')
        texts += [slicer, snap]
    return {name: "\n".join([*lines, ""]).encode() for name, lines in zip(FILES, texts, strict=True)}
