from pathlib import Path
from typing import Annotated

import typer

from hepatree.cli.options import DeviceOption, LiverMask, Overwrite, ScanArgument, SeriesOption
from hepatree.errors import OutputError


def attention(
    scan: ScanArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The PNG file to write.")],
    index: Annotated[
        int | None,
        typer.Option("--slice", help="The axial slice, from 0. Default: the one richest in vessels."),
    ] = None,
    liver: LiverMask = None,
    model: Annotated[str, typer.Option(help="A GATSegDiff model: a name or a file.")] = "gatsegdiff",
    series: SeriesOption = None,
    device: DeviceOption = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Plot the attention along the edges of GATSegDiff's graph over one slice."""
    from io import BytesIO

    from hepatree.io.atomic import check_writable, write_bytes
    from hepatree.pipeline.attention import plot_attention

    if output.suffix.lower() != ".png":
        raise OutputError(f"The plot is a PNG file, so {output} should end in .png.")
    check_writable(output.parent, [output.name], overwrite)
    picture = plot_attention(scan, index=index, liver=liver, model=model, series=series, device=device)
    picture.save(content := BytesIO(), "PNG")
    write_bytes(output, content.getvalue(), overwrite)
    typer.echo(f"The plot is {output}.")
