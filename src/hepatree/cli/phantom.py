import shlex
from pathlib import Path
from typing import Annotated

import typer

from hepatree.cli.evaluate import print_scores
from hepatree.cli.options import Overwrite
from hepatree.cli.segment import segment


def phantom(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the case.")],
    seed: Annotated[int, typer.Option(min=0, help="Each seed gives another patient.")] = 0,
    host: Annotated[
        Path | None, typer.Option(help="A case folder with ct.nii.gz and liver.nii.gz, whose liver to fill.")
    ] = None,
    pixel_mm: Annotated[float, typer.Option(help="The voxel size within a slice.")] = 1.0,
    slice_mm: Annotated[float, typer.Option(help="The distance between slices.")] = 1.5,
    contrast_hu: Annotated[float, typer.Option(help="The portal vein against the parenchyma.")] = 80.0,
    noise_hu: Annotated[float, typer.Option(help="The standard deviation of the noise.")] = 11.0,
    lesions: Annotated[int, typer.Option(help="How many lesions.")] = 3,
    overwrite: Overwrite = False,
) -> None:
    """Simulate a CT whose vessels, centrelines and radii are known exactly."""
    from hepatree.errors import OutputError
    from hepatree.export.registry import outdated_by_new_masks
    from hepatree.io.atomic import check_writable
    from hepatree.io.cases import read_case
    from hepatree.phantom.files import FILES, save_phantom
    from hepatree.phantom.generate import Look, make_phantom
    from hepatree.pipeline.segmentation import result_files
    from hepatree.results.records import earlier_record
    from hepatree.results.summary import SUMMARY

    if host and host.resolve() == output.resolve():
        raise OutputError(f"The phantom would replace its host in {host}. Choose another folder.")
    check_writable(output, FILES, overwrite)
    look = Look(pixel_mm, slice_mm, contrast_hu, noise_hu, lesions)
    outdated = result_files(output, []) if earlier_record(output / SUMMARY) else outdated_by_new_masks(output)
    save_phantom(make_phantom(seed, read_case(host) if host else None, look), output, overwrite, outdated)
    typer.echo(f"The phantom is in {output}.")


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for everything.")] = Path("demo"),
    overwrite: Overwrite = False,
) -> None:
    """Make a phantom, segment it, and score the result against the truth."""
    from hepatree.evaluation.cohort import evaluate

    truth, result = output / "phantom", output / "result"
    phantom(truth, overwrite=overwrite)
    segment(truth / "ct.nii.gz", result, overwrite=overwrite)
    print_scores(evaluate(result / "vessels.nii.gz", truth / "vessels.nii.gz", within=["liver"]))
    command = shlex.join(["hepatree", "view", str(result), "--ct", str(truth / "ct.nii.gz")])
    typer.echo(f"To see it, plan an operation and correct it, run:\n{command}")
