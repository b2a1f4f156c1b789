from typing import Annotated, Literal

import typer

import hepatree
from hepatree.cli.options import (
    DeviceOption,
    ExportOption,
    Label,
    LiverMask,
    LiverModel,
    Overwrite,
    PrecisionOption,
    Results,
    ScanArgument,
    SegmentModel,
    SeriesOption,
    TumourModel,
    VeinModel,
    VesselModel,
    print_findings,
)


def _diffusion(text: str) -> object:
    return typer.Option(help=text, rich_help_panel="Diffusion models; the defaults are the model's own")


def segment(
    scan: ScanArgument,
    output: Results,
    liver: LiverMask = None,
    model: VesselModel = "vessels",
    liver_model: LiverModel = "liver",
    vein_model: VeinModel = "veins",
    tumour_model: TumourModel = "tumours",
    segment_model: SegmentModel = "segments",
    series: SeriesOption = None,
    export: ExportOption = None,
    label: Label = None,
    device: DeviceOption = "auto",
    precision: PrecisionOption = "auto",
    sampler: Annotated[Literal["ddpm", "ddim", "dpm++"] | None, _diffusion("The sampler.")] = None,
    steps: Annotated[int | None, _diffusion("The steps of each sample.")] = None,
    samples: Annotated[
        int | None, _diffusion("The size of the ensemble. From 2 it gives an uncertainty.")
    ] = None,
    seed: Annotated[int | None, _diffusion("The seed of the noise.")] = None,
    edges: Annotated[bool | None, _diffusion("Whether the graph has its edges.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the liver, its tumours, its Couinaud segments and its veins in a portal-venous CT."""
    from hepatree.export.registry import parse_exports
    from hepatree.io.atomic import check_inputs_survive, check_writable
    from hepatree.io.masks import path_of
    from hepatree.io.scan import is_dicom
    from hepatree.pipeline.segmentation import result_files

    exports = parse_exports(export or (), is_dicom(scan))
    names = result_files(output, exports)
    check_inputs_survive(output, names, scan, liver and path_of(liver))
    check_writable(output, names, overwrite)
    sampling = {"sampler": sampler, "steps": steps, "samples": samples, "seed": seed, "edges": edges}
    result = hepatree.segment(
        scan,
        liver=liver,
        model=model,
        liver_model=liver_model,
        vein_model=vein_model,
        tumour_model=tumour_model,
        segment_model=segment_model,
        series=series,
        device=device,
        precision=precision,
        sampling={key: value for key, value in sampling.items() if value is not None},
    )
    summary = result.save_with(output, exports, overwrite, label=label)

    if summary.scan.series is not None:
        typer.echo(f"Series    {summary.scan.series}. {summary.series_reason}")
    typer.echo(f"Liver     {summary.liver_ml:.0f} ml")
    typer.echo(
        "Segments  " + "  ".join(f"{label}: {ml:.0f}" for label, ml in summary.segments_ml.items()) + " ml"
    )
    veins = ", ".join(f"{name} {ml:.0f}" for name, ml in (summary.veins_ml or {}).items())
    typer.echo(f"Vessels   {summary.vessels_ml:.0f} ml: {veins}")
    typer.echo(f"Tumours   {summary.tumours_in_words()}")
    print_findings(summary.findings)
    typer.echo(f"Results are in {output}. Check {output / 'preview.png'} first.")
