"""Options that several subcommands share."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from hepatree.findings import Finding

_KEYWORD = re.compile(r"`([a-z_]+)`")


def print_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        typer.echo(f"{finding.severity.capitalize()}: {with_flags(finding.message)}", err=True)


def with_flags(message: str) -> str:
    """The library's messages name an option by its keyword, in backticks."""
    return _KEYWORD.sub(lambda found: f"--{found[1].replace('_', '-').replace('labels', 'label')}", message)


ScanArgument = Annotated[
    Path, typer.Argument(metavar="INPUT", help="A NIfTI, NRRD or MHA file, or a DICOM file, folder or zip.")
]
Results = Annotated[Path, typer.Option("--output", "-o", help="The folder for the results.")]
VesselModel = Annotated[str, typer.Option(help="The vessel model: a name or a file.")]
LiverModel = Annotated[str, typer.Option(help="The liver model: a name or a file.")]
VeinModel = Annotated[str, typer.Option(help="The portal-or-hepatic model: a name or a file.")]
TumourModel = Annotated[
    str, typer.Option("--tumour-model", "--tumor-model", help="The tumour model: a name or a file.")
]
SegmentModel = Annotated[
    str, typer.Option(help="The model for the segments and the vena cava: a name or a file.")
]
PrecisionOption = Annotated[
    Literal["auto", "float32", "bfloat16"],
    typer.Option(help="auto is bfloat16 where native, but float32 for a U-Net on a CPU."),
]
LiverMask = Annotated[Path | None, typer.Option(help="Your own liver mask, as FILE or FILE:LABEL.")]
SeriesOption = Annotated[str | None, typer.Option(help="The DICOM series. Default: the portal-venous one.")]
RunFolder = Annotated[
    Path | None, typer.Option("--output", "-o", help="The run's folder. Default: runs/ and the file's name.")
]
Restart = Annotated[bool, typer.Option("--overwrite", help="Discard the folder's training and start again.")]
DataOption = Annotated[
    Path | None, typer.Option(help="Where the recipe's paths start. Default: the folder of the TOML file.")
]
ExportOption = Annotated[
    list[str] | None,
    typer.Option(
        help="Further files, as a comma list of report, tree, centrelines, mesh, labels, slicer, "
        "dicom-seg, rtstruct, dicom-summary or all."
    ),
]
DeviceOption = Annotated[
    str, typer.Option(help="auto, cpu, cuda, a GPU such as cuda:1, or mps. auto is CUDA where present.")
]


def planning(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="The plan; all that is named goes together")


Resect = Annotated[
    list[str] | None, planning('Segments such as 5-8 or 4b, or an operation such as "right hepatectomy".')
]
Keep = Annotated[list[str] | None, planning("Vessels that stay, by name or id, such as MHV.")]
Divide = Annotated[list[str] | None, planning("Vessels to divide, by name or id, such as MHV or 3,17.")]
Wedge = Annotated[
    list[str] | None, planning("Lesions to remove with the margin, such as 1,2. The largest is 1.")
]
Margin = Annotated[float | None, planning("Millimetres round each lesion. Default: 10.")]
StoredPlan = Annotated[
    Path | None, planning("A saved plan, or an analysis.json with one. Other options amend it.")
]
Label = Annotated[str | None, typer.Option(help="What the report calls the case.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results that are already there.")]
