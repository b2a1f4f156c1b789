from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import hepatree
from hepatree.cli.options import ExportOption, Overwrite, Results, SeriesOption, print_findings
from hepatree.errors import InputError

if TYPE_CHECKING:
    from hepatree.anatomy.lesions import Nearness
    from hepatree.results.analysis import Measures


def _mask(text: str, *names: str) -> Any:
    return typer.Option(
        *names,
        help=text,
        rich_help_panel="Masks, each a FILE or FILE:LABEL, in place of the folder's or beside them",
    )


def analyze(
    output: Results,
    folder: Annotated[Path | None, typer.Argument(help="A folder that segment or analyze wrote.")] = None,
    liver: Annotated[Path | None, _mask("The liver.")] = None,
    veins: Annotated[
        Path | None, _mask("Vessels as 1 portal, 2 hepatic, 3 undetermined, 4 vena cava.")
    ] = None,
    portal: Annotated[Path | None, _mask("The portal vein alone.")] = None,
    hepatic: Annotated[Path | None, _mask("The hepatic veins alone.")] = None,
    vessels: Annotated[Path | None, _mask("Both veins in one mask, to be split here.")] = None,
    segments: Annotated[Path | None, _mask("Couinaud segments 1 to 8.")] = None,
    tumour: Annotated[Path | None, _mask("The tumours.", "--tumour", "--tumor")] = None,
    tumours: Annotated[
        bool,
        typer.Option("--tumours/--no-tumours", " /--no-tumors", help="Whether the folder's tumours count."),
    ] = True,
    ct: Annotated[
        Path | None,
        typer.Option(help="The scan, for the report's slices, the DICOM exports, gaps and missing segments."),
    ] = None,
    series: SeriesOption = None,
    margin: Annotated[float, typer.Option(help="List the branches within these mm of a tumour.")] = 10.0,
    resect: Annotated[
        list[str] | None,
        typer.Option(help='Segments such as 5-8, or an operation such as "right hepatectomy".'),
    ] = None,
    divide: Annotated[
        list[str] | None, typer.Option(help="Branches to divide, by their ids, such as 3,17.")
    ] = None,
    tree: Annotated[
        Path | None, typer.Option(help="The tree.json that the ids come from. Default: the folder's.")
    ] = None,
    export: ExportOption = None,
    overwrite: Overwrite = False,
) -> None:
    """Trees, territories, tumour margins and the remnant, from masks of any origin."""
    from hepatree.anatomy.operations import parse_segments
    from hepatree.export.registry import analysis_files, parse_exports
    from hepatree.io.atomic import check_inputs_survive, check_writable
    from hepatree.io.masks import path_of
    from hepatree.io.scan import is_dicom
    from hepatree.results.records import analysis_masks

    exports = parse_exports(export or (), ct is not None and is_dicom(ct))
    check_writable(output, analysis_files(exports), overwrite)
    inputs = (path_of(mask) for mask in (liver, veins, portal, hepatic, vessels, segments, tumour) if mask)
    check_inputs_survive(
        output, [*analysis_masks(output), *(["veins.nii.gz"] if vessels else [])], ct, *inputs
    )
    chosen, words = parse_segments(resect or ()), ",".join(divide or ()).replace(",", " ").split()
    if not all(word.isdecimal() for word in words):
        raise InputError(f"--divide takes the ids of branches.csv, such as 3,17, not {' '.join(words)!r}.")
    # Ids mean something only in the tree that they were read from.
    if words and tree is None and not (folder and (tree := folder / "tree.json").exists()):
        raise InputError(
            "--divide needs the tree that the ids come from. Make it with --export tree; give it as --tree."
        )
    result = hepatree.analyze(
        folder,
        liver=liver,
        veins=veins,
        portal=portal,
        hepatic=hepatic,
        vessels=vessels,
        segments=segments,
        tumour=tumour,
        tumours=tumours,
        ct=ct,
        series=series,
        tree=tree,
        margin_mm=margin,
    )
    if resect or divide:
        result.measures.resection = result.resect(chosen, map(int, words))
    result.save(output, export=export or (), overwrite=overwrite)
    _print_measures(result.measures)
    typer.echo(f"Results are in {output}.")


def _print_measures(measures: Measures) -> None:
    from hepatree.results.summary import NONE_FOUND

    def ml(value: float | None) -> str:
        return "unknown" if value is None else f"{value:.0f} ml"

    def near(vessel: Nearness | None) -> str:
        return f"{vessel.distance_mm:.1f} mm (branch {vessel.branch})" if vessel else "none"

    sides = "".join(f", {side} {ml(value)}" for side, value in (measures.hemilivers_ml or {}).items())
    typer.echo(f"Liver     {ml(measures.liver_ml)}{sides}")
    for name, tree in (("Portal", measures.portal), ("Hepatic", measures.hepatic)):
        if tree:
            size = f"{tree.branches} branches, {tree.length_mm / 10:.0f} cm"
            typer.echo(f"{name:<9} {size}, {tree.attached_percent:.0f}% attached to the root")
    if measures.tumour_source == "model" and not measures.lesions:
        typer.echo(f"Tumours   {NONE_FOUND}")
    for lesion in measures.lesions or ():
        place = f" in segment {', '.join(map(str, lesion.segments_ml))}" if lesion.segments_ml else ""
        vessels = f"major portal {near(lesion.nearest_portal)}, hepatic {near(lesion.nearest_hepatic)}"
        typer.echo(
            f"Lesion {lesion.id:<2} {lesion.ml:.1f} ml, {lesion.axial_diameter_mm:.0f} mm{place}; {vessels}"
        )
    if left := measures.resection:
        share = "" if left.remnant_percent is None else f" ({left.remnant_percent:.0f}%)"
        losses = (
            f"without inflow {ml(left.without_inflow_ml)}, without drainage {ml(left.without_drainage_ml)}"
        )
        tumour = f"; tumour left {left.tumour_left_ml:.2f} ml" if left.tumour_left_ml else ""
        typer.echo(f"Remnant   {ml(left.remnant_ml)}{share}; {losses}{tumour}")
    print_findings(measures.findings)
