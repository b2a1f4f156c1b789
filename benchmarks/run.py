"""Print every figure in docs/benchmarks.md. Run it on an otherwise idle machine.

python benchmarks/run.py [--data DIR] [--nnunet-python PYTHON] [PART ...]
"""

import argparse
import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # For the writers of DICOM files.

import accuracy
import alarms
import anatomy
import corruption
import gpu
import interruption
import leak
import limits
import naming
import papers
import plans
import receiving
import since
import speed
import torch
import tumours
import viewer

import hepatree
from hepatree.inference.device import describe_hardware
from hepatree.models.file import bundled_names, open_model

PARTS = {
    "vessels": accuracy.vessels,
    "precisions": accuracy.precisions,
    "liver": accuracy.liver,
    "tumours": tumours.tumours,
    "stress": accuracy.stress,
    "formats": accuracy.formats,
    "errors": limits.errors,
    "range": limits.working_range,
    "veins": anatomy.veins,
    "graph": anatomy.graph,
    "names": naming.names,
    "plans": plans.right_hepatectomy,
    "steadiness": plans.steadiness,
    "alarms": alarms.false_alarms,
    "analysis": anatomy.analysis_speed,
    "papers": papers.bundled,
    "steps": papers.steps,
    "leak": leak.label_graph_at_inference,
    "full-size": papers.full_size,
    "corruption": corruption.corrupted_files,
    "interruption": interruption.interrupted,
    "sizes": speed.sizes,
    "viewer": viewer.times,
    "listen": receiving.times,
    "gpu": gpu.times,
    "since": since.against_release,
    "speed": speed.commands,
}

if __name__ == "__main__":
    default_data = os.environ.get("HEPATREE_DATA", Path(__file__).parents[2] / "shared" / "data")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--data", type=Path, default=default_data, help="the folder of real scans")
    parser.add_argument(
        "--nnunet-python", help="a Python that has nnunetv2; without it, nnU-Net is not timed"
    )
    arguments = parser.parse_args()
    if not (arguments.data / "ircad").is_dir():
        parser.error(f"{arguments.data} holds no ircad folder; docs/benchmarks.md describes the data")
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")

    models = ", ".join(f"{name} {open_model(name).sha256[:8]}" for name in bundled_names())
    print(f"hepatree {hepatree.__version__} ({models}), torch {torch.__version__}")
    print(describe_hardware(torch.device("cpu")))
    for part in arguments.parts or PARTS:
        if part == "speed" and arguments.nnunet_python:
            speed.against_nnunet(arguments.data, arguments.nnunet_python, speed.commands(arguments.data))
        else:
            PARTS[part](arguments.data)
