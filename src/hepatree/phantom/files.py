"""A phantom as a case folder."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from hepatree.io.atomic import staged
from hepatree.io.nifti import write_nifti
from hepatree.phantom.generate import Phantom

_VOLUMES = ("ct", "liver", "segments", "vessels", "veins", "tumours")
FILES = (*(f"{name}.nii.gz" for name in _VOLUMES), "phantom.json")


def save_phantom(
    phantom: Phantom, folder: Path, overwrite: bool = False, outdated: Sequence[str] = ()
) -> None:
    """`outdated` names the folder's files that describe the masks which are replaced."""
    case, veins = phantom.case, phantom.veins
    volumes = (case.ct, case.liver, case.segments, case.vessels, phantom.vein_labels, phantom.tumours)
    trees = [("portal", veins.portal), *(("hepatic", tree) for tree in veins.hepatic), ("cava", veins.cava)]
    truth = {
        "schema_version": 1,
        "seed": phantom.seed,
        **asdict(phantom.look),
        "portal_variant": veins.portal_variant,
        "common_trunk": veins.common_trunk,
        "coordinates": "LPS",
        "trees": [
            {
                "vein": vein,
                "points_mm": tree.points_mm.round(3).tolist(),
                "parents": tree.parents.tolist(),
                "radii_mm": tree.radii_mm.round(3).tolist(),
                "names": None if tree.names is None else [name or None for name in tree.names.tolist()],
            }
            for vein, tree in trees
            if len(tree.parents) > 1
        ],
    }
    with staged(folder, [*(name for name in outdated if name not in FILES), *FILES], overwrite) as stage:
        for name, volume in zip(FILES, volumes, strict=False):
            assert volume is not None
            write_nifti(volume, stage / name)
        (stage / FILES[-1]).write_text(json.dumps(truth))
