"""Plans from options and from files."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from numpy.typing import ArrayLike

from hepatree.anatomy.plan import Plan, Plane, Words
from hepatree.errors import InputError, reading
from hepatree.io.markups import read_plane

type PlaneSource = str | os.PathLike[str] | ArrayLike

_MAX_BYTES = 16 * 2**20


def make_plan(
    stored: Plan | str | os.PathLike[str] | None = None,
    *,
    segments: Words = (),
    keep: Words = (),
    divide: Words = (),
    wedge: Words = (),
    planes: Iterable[PlaneSource] = (),
    sides: Iterable[str] = (),
    margin_mm: float | None = None,
) -> Plan:
    """A stored plan, amended by the rest. The `sides` belong to the `planes` in turn."""
    points = [
        read_plane(Path(p) if isinstance(p, os.PathLike) else p) if isinstance(p, str | os.PathLike) else p
        for p in planes
    ]
    if len(sides := list(sides)) not in (0, len(points)):
        raise InputError("Give one `side` for each `plane`, or none.")
    cuts = [Plane.of(points_mm=each, side=sides[i] if sides else None) for i, each in enumerate(points)]
    margin = {} if margin_mm is None else {"margin_mm": margin_mm}
    plan = Plan.of(segments=segments, keep=keep, divide=divide, wedge=wedge, planes=cuts, **margin)
    if stored is None:
        return plan
    return (stored if isinstance(stored, Plan) else read_plan(Path(stored))) + plan


def read_plan(path: Path) -> Plan:
    """A plan's own file, or an `analysis.json` that holds one."""
    with reading(f"{path} as a plan"):
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is over 16 MB, which no plan is.")
        table = json.loads(path.read_bytes())
        if "hepatree_version" in table and not (table := (table.get("resection") or {}).get("plan")):
            raise InputError(f"{path} holds no plan.")
        if table.get("schema_version", 1) != 1:
            raise InputError(f"{path} has plan format {table['schema_version']}. Upgrade hepatree.")
        if not (plan := Plan.of(**table)):
            raise InputError(f"The plan in {path} is empty.")
        return plan
