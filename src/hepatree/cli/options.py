"""Options that several subcommands share."""

from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hepatree.errors import OutputError


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"
    mps = "mps"


class Precision(StrEnum):
    auto = "auto"
    float32 = "float32"
    bfloat16 = "bfloat16"


class Sampler(StrEnum):
    ddpm = "ddpm"
    ddim = "ddim"
    dpm_solver = "dpm++"


ScanArgument = Annotated[
    Path, typer.Argument(metavar="INPUT", help="A NIfTI file, or a DICOM folder or zip.")
]
LiverMask = Annotated[Path | None, typer.Option(help="Your own liver mask, on the scan's grid.")]
SeriesOption = Annotated[str | None, typer.Option(help="The DICOM series, where there are several.")]
RunFolder = Annotated[
    Path | None, typer.Option("--output", "-o", help="The run's folder. Default: runs/ and the file's name.")
]
Restart = Annotated[bool, typer.Option("--overwrite", help="Discard the folder's training and start again.")]
DataOption = Annotated[
    Path | None, typer.Option(help="Where the recipe's paths start. Default: the folder of the TOML file.")
]
ExportOption = Annotated[
    list[str] | None, typer.Option(help="Further files, as a comma list of tree, mesh or all.")
]
DeviceOption = Annotated[Device, typer.Option(help="Where the networks run. auto is CUDA where present.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results that are already there.")]


def check_inputs_survive(output: Path, names: Iterable[str], *inputs: Path | None) -> None:
    targets = {(output / name).resolve() for name in names}
    for given in inputs:
        if given and given.resolve() in targets:
            raise OutputError(f"The results would replace the input {given}. Choose another folder.")
