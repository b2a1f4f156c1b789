"""Time nnU-Net v2's 3d_fullres predictor on one liver box. Run it in nnU-Net's own environment.

    python time_nnunet.py BOX.nii.gz CASE_FOLDER...

nnU-Net's planner configures the network from the cases (ct.nii.gz and vessels.nii.gz in each). The weights
stay random, which costs the same time. One fold, no mirroring; imports and set-up are not timed.
The last line printed is JSON.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

DATASET = "Dataset001_Vessels"
DESCRIPTION = {
    "channel_names": {"0": "CT"},
    "labels": {"background": 0, "vessel": 1},
    "file_ending": ".nii.gz",
}


def make_plans(root: Path, cases: list[Path]) -> dict:
    for name in ("raw", "preprocessed", "results"):  # nnU-Net reads these as it is imported.
        os.environ[f"nnUNet_{name}"] = str(root / name)
    from nnunetv2.experiment_planning.plan_and_preprocess_api import extract_fingerprints, plan_experiments

    raw = root / "raw" / DATASET
    for folder, source, suffix in (("imagesTr", "ct", "_0000"), ("labelsTr", "vessels", "")):
        (raw / folder).mkdir(parents=True)
        for i, case in enumerate(cases):
            shutil.copyfile(case / f"{source}.nii.gz", raw / folder / f"case{i}{suffix}.nii.gz")
    (raw / "dataset.json").write_text(json.dumps(DESCRIPTION | {"numTraining": len(cases)}))
    extract_fingerprints([1], num_processes=1)
    plan_experiments([1])
    return json.loads((root / "preprocessed" / DATASET / "nnUNetPlans.json").read_text())


def time_predictor(plans: dict, box: str) -> dict:
    from importlib.metadata import version

    import torch
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    manager = PlansManager(plans)
    plan = manager.get_configuration("3d_fullres")
    architecture = (
        plan.network_arch_class_name,
        plan.network_arch_init_kwargs,
        plan.network_arch_init_kwargs_req_import,
    )
    network = get_network_from_plans(*architecture, 1, 2, deep_supervision=False)
    predictor = nnUNetPredictor(
        use_mirroring=False, perform_everything_on_device=False, device=torch.device("cpu"), allow_tqdm=False
    )
    predictor.manual_initialization(
        network, manager, plan, [network.state_dict()], DESCRIPTION, "nnUNetTrainer", None
    )
    image, properties = manager.image_reader_writer_class().read_images([box])
    started = time.perf_counter()
    predictor.predict_single_npy_array(image, properties)
    return {
        "seconds": round(time.perf_counter() - started, 1),
        "patch": plan.patch_size,
        "spacing_mm": [round(side, 2) for side in plan.spacing],
        "million_weights": round(sum(weight.numel() for weight in network.parameters()) / 1e6, 1),
        "threads": torch.get_num_threads(),
        "versions": f"nnunetv2 {version('nnunetv2')}, torch {version('torch')}",
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(
            json.dumps(
                time_predictor(make_plans(Path(scratch), [Path(p) for p in sys.argv[2:]]), sys.argv[1])
            )
        )
