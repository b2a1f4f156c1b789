from pathlib import Path
from typing import Annotated, Any

import typer

import hepatree
from hepatree.cli.measures import print_measures
from hepatree.cli.options import (
    Divide,
    ExportOption,
    Keep,
    Label,
    Margin,
    Overwrite,
    Resect,
    Results,
    SeriesOption,
    StoredPlan,
    Wedge,
    planning,
    print_findings,
)
from hepatree.errors import InputError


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
    resect: Resect = None,
    keep: Keep = None,
    divide: Divide = None,
    wedge: Wedge = None,
    margin: Margin = None,
    plane: Annotated[
        list[str] | None, planning('Three points as "L,P,S; L,P,S; L,P,S", or a .mrk.json of 3D Slicer.')
    ] = None,
    side: Annotated[
        list[str] | None,
        planning("The plane's side that goes: right, left, anterior, posterior, superior or inferior."),
    ] = None,
    plan: StoredPlan = None,
    save_plan: Annotated[Path | None, planning("Also write the plan to this JSON file.")] = None,
    height: Annotated[float | None, planning("The patient's, in cm, for the standardised remnant.")] = None,
    weight: Annotated[float | None, planning("The patient's, in kg.")] = None,
    recipient_weight: Annotated[float | None, planning("In kg. It gives the work-up of a donor.")] = None,
    tree: Annotated[
        Path | None, typer.Option(help="The tree.json that the ids come from. Default: the folder's.")
    ] = None,
    review: Annotated[
        bool, typer.Option(help="Whether the corrections and plans that view saved in the folder count.")
    ] = True,
    export: ExportOption = None,
    label: Label = None,
    overwrite: Overwrite = False,
) -> None:
    """Named vessels, territories, tumour margins and resection plans, from masks of any origin."""
    from hepatree.export.registry import analysis_files, parse_exports
    from hepatree.io.atomic import check_inputs_survive, check_writable, write_bytes
    from hepatree.io.masks import path_of
    from hepatree.io.scan import is_dicom
    from hepatree.results.analysis import MEASURES, PLAN_FILES
    from hepatree.results.plans import make_plan
    from hepatree.results.records import analysis_masks, to_json
    from hepatree.results.summary import SUMMARY
    from hepatree.results.tree import TREE

    exports = parse_exports(export or (), ct is not None and is_dicom(ct))
    check_writable(output, analysis_files(exports), overwrite)
    inputs = (path_of(mask) for mask in (liver, veins, portal, hepatic, vessels, segments, tumour) if mask)
    check_inputs_survive(
        output, [*analysis_masks(output), *(["veins.nii.gz"] if vessels else [])], ct, *inputs
    )
    stated = make_plan(
        plan,
        segments=resect or (),
        keep=keep or (),
        divide=divide or (),
        wedge=wedge or (),
        planes=plane or (),
        sides=[each.strip().lower() for each in side or ()],
        margin_mm=margin,
    )
    is_planned = bool(stated or resect or keep or divide or wedge or save_plan)
    check_writable(output, PLAN_FILES if is_planned else (), overwrite)
    if save_plan:
        if save_plan.suffix.lower() != ".json" or save_plan.name in (MEASURES, SUMMARY, TREE):
            raise InputError("`save_plan` takes a JSON file of its own, such as plan.json.")
        check_writable(save_plan.parent, [save_plan.name], overwrite)
    # Ids mean something only in the tree that they were read from.
    needs_tree = stated.has_ids and not stated.tree_sha256 and tree is None
    if needs_tree and not (folder and (tree := folder / TREE).exists()):
        raise InputError(
            f"{'--divide' if divide else '--keep'} needs the tree that the ids come from. "
            "Make it with --export tree; give it as --tree."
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
        margin_mm=stated.margin_mm if stated else stated.given_margin_mm,
        height_cm=height,
        weight_kg=weight,
        recipient_weight_kg=recipient_weight,
        review=review,
        label=label,
    )
    if is_planned and (stated or not result.measures.resection):
        result.measures.resection = result.resect(plan=stated)
    left = result.measures.resection
    result.save(output, export=export or (), overwrite=overwrite)
    if save_plan and left and left.plan:
        write_bytes(save_plan, to_json(left.plan), overwrite)
    print_measures(result.measures)
    print_findings(result.findings)
    typer.echo(f"Results are in {output}.")
