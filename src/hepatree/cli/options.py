"""Options that several subcommands share."""

from enum import StrEnum
from typing import Annotated

import typer


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"
    mps = "mps"


class Precision(StrEnum):
    auto = "auto"
    float32 = "float32"
    bfloat16 = "bfloat16"


DeviceOption = Annotated[Device, typer.Option(help="Where the networks run. auto is CUDA where present.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results that are already there.")]
