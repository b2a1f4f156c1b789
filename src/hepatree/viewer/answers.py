"""What the page is sent of an open case."""

from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from hepatree.anatomy.names import FULL_NAMES, NAMES
from hepatree.anatomy.operations import OPERATIONS, operation_name
from hepatree.errors import InputError
from hepatree.export.page.arrays import Json
from hepatree.export.page.pages import Pages, standard_operations
from hepatree.export.page.scene import describe_plan
from hepatree.export.registry import EXPORTERS
from hepatree.viewer.session import Session, Shown

PAGES = Pages("hepatree.viewer")
_OBVIOUS = ("plan_applied", "corrections_applied")  # The planner shows both in full.


def page(title: str, is_listed: bool) -> str:
    names = {name: (vein, FULL_NAMES[name]) for name, vein in NAMES.items() if name not in ("MPV", "IVC")}
    return PAGES.page("planner.html", "planner.js", title=title, is_listed=is_listed, names=names)


def state(session: Session, shown: Shown, known_scene: str | None) -> Json:
    """The scene is left out if the page has it."""
    now, drawing = shown.standing, shown.drawing
    analysis, plan = now.analysis, now.plan
    has_dicom = analysis.anatomy.case.has_dicom
    controls = PAGES.render(
        "controls.html",
        analysis,
        review=now.review,
        stated=plan,
        operation=operation_name(plan.segments),
        operations=OPERATIONS,
        obstacles=now.reviewing.corrected(now.review.corrections).obstacles,
        exports=[name for name, each in EXPORTERS.items() if has_dicom or not each.needs_dicom],
    )
    findings = [each for each in analysis.findings if each.code not in _OBVIOUS]
    return {
        "revision": shown.revision,
        "scene_key": drawing.key,
        "scene": None if known_scene == drawing.key else drawing.scene,
        "plan": shown.outcome and describe_plan(shown.outcome),
        "planes": [
            {"centre_mm": np.mean(plane.points_mm, axis=0).tolist(), "normal": normal.tolist()}
            for plane, normal in (
                zip(plan.planes, shown.outcome.removal.normals, strict=True) if shown.outcome else ()
            )
        ],
        "label": now.review.label,
        "can_undo": bool(session.done),
        "can_redo": bool(session.undone),
        "html": {
            "headline": PAGES.render("headline.html", analysis, findings=findings),
            "controls": controls,
        },
    }


def summary(shown: Shown) -> str:
    analysis = shown.standing.analysis
    operations = standard_operations(analysis)
    return PAGES.render("summary.html", analysis, operations=operations)


def slice_bytes(shown: Shown, axis: int, index: int) -> bytes:
    """Its HU as int16, its things as uint16, and its regions as bytes."""
    slices = shown.drawing.slices
    if axis > 2 or index >= slices.ct.grid.shape[axis]:
        raise InputError("There is no such slice.")
    ct = slices.ct.crop(tuple(slice(index, index + 1) if n == axis else slice(None) for n in range(3)))
    hu = ct.data if ct.data.dtype == np.int16 else np.rint(ct.data.clip(None, 2**15 - 1))
    planes = hu.astype("<i2"), slices.things(ct.grid).astype("<u2"), slices.regions(ct.grid, shown.outcome)
    return b"".join(plane.tobytes("F") for plane in planes)


def export(shown: Shown, kind: str) -> tuple[str, bytes]:
    """A file's name and content: the report, or a zip of all that `analyze` writes with that export."""
    analysis = shown.standing.analysis
    if kind == "report":
        return "report.html", analysis.exports(kind)["report.html"]
    with (
        TemporaryDirectory() as scratch,
        ZipFile(content := BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        analysis.save(folder := Path(scratch) / "export", export=kind.removeprefix("masks"))
        for path in sorted(folder.iterdir()):
            archive.write(path, path.name)
    return f"{kind}.zip", content.getvalue()
