"""What a plan leaves of the liver."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import BaseModel
from scipy import ndimage

from hepatree.anatomy.division import Division, divide, drains, territory_of
from hepatree.anatomy.margins import MARGIN_ERROR_MM, Fate, fates
from hepatree.anatomy.names import MAJORS
from hepatree.anatomy.operations import operation_name
from hepatree.anatomy.plan import Body, Plan
from hepatree.anatomy.removal import Removal
from hepatree.anatomy.territories import Anatomy
from hepatree.errors import InputError
from hepatree.findings import Finding
from hepatree.geometry import Volume, resample_labels
from hepatree.structures import LABEL_MAPS, PORTAL

NOT_CHECKED = "Arteries and bile ducts are not segmented, so the plan does not check them."
INTACT, REMOVED, NO_INFLOW, NO_DRAINAGE = (np.uint8(each.label) for each in LABEL_MAPS["resection"])

_CAUDATE = 1  # It drains straight into the vena cava, by veins too short to be found.
_APART_POINTS = 5.0  # Between the two remnants, as percentages of the liver.
_USURPED_SHARE = (
    0.25  # Of a missing vessel's segments. A territory with more of them is not the vessel's own.
)
_SMOOTHING_CELLS = 0.8  # The cut's steps on the lattice would add up to half to its area.


class Resection(BaseModel):
    segments: list[int]
    divided: list[int]
    removed_ml: float | None
    """With its tumours. The other volumes are without."""
    remnant_ml: float | None
    remnant_percent: float | None
    """Of the liver without its tumours; None if the scan cuts the liver."""
    without_inflow_ml: float | None
    without_drainage_ml: float | None
    intact_ml: float | None
    """The remnant that keeps both."""
    tumour_left_ml: float | None
    operation: str | None = None
    kept_vessels: list[str] = []
    divided_vessels: list[str] = []
    remnant_by_territory_ml: float | None = None
    cut_area_cm2: float | None = None
    standardised_remnant_percent: float | None = None
    remnant_to_body_weight_percent: float | None = None
    lesions: list[Fate] | None = None
    not_checked: str = NOT_CHECKED
    plan: Plan | None = None
    findings: list[Finding] = []


@dataclass(frozen=True)
class Outcome:
    """A plan carried out on the points of the parenchyma. What is unknown is None."""

    anatomy: Anatomy
    plan: Plan

    def __post_init__(self) -> None:
        anatomy, plan = self.anatomy, self.plan
        if not plan:
            raise InputError("Say what to resect: segments, an operation, a wedge, a plane, or vessels.")
        if plan.segments and anatomy.parenchyma.segments is None:
            raise InputError("To resect segments, give their mask with `segments`, or the scan with `ct`.")
        if absent := [number for number in plan.wedge if not 0 < number <= len(anatomy.lesions)]:
            known = f"They are numbered 1 to {len(anatomy.lesions)}, largest first."
            raise InputError(
                f"There is no lesion {absent[0]}. {known if anatomy.lesions else 'Give `tumour`.'}"
            )

    @cached_property
    def removal(self) -> Removal:
        return Removal(self.anatomy, self.plan, territory_of(self.anatomy, self.plan))

    @cached_property
    def division(self) -> Division:
        return divide(self.anatomy, self.removal)

    @cached_property
    def remnant(self) -> np.ndarray:
        return self.removal.left > 0

    @cached_property
    def feeders(self) -> np.ndarray | None:
        return None if self.anatomy.naming.missing(PORTAL) else self.anatomy.served_by.get(PORTAL)

    @cached_property
    def fed(self) -> np.ndarray | None:
        """The territories of the portal branches that stay, less what wedges and planes take."""
        return None if self.feeders is None else ~self.division.cut_off[self.feeders] & ~self.removal.carved

    @cached_property
    def starved(self) -> np.ndarray | None:
        return None if self.feeders is None else self.remnant & self.division.starved[self.feeders]

    @cached_property
    def congested(self) -> np.ndarray | None:
        veins = drains(self.anatomy, self.remnant, self.division.stays)
        if veins is None:
            return None
        congested = self.remnant.copy()
        congested[self.remnant] = self.division.cut_off[veins]
        return congested & (self.anatomy.parenchyma.segments != _CAUDATE)

    @cached_property
    def is_known(self) -> bool:
        """Not if a territory that is removed has grown into the room of a vessel that was not found."""
        segments, taken = self.anatomy.parenchyma.segments, self.removal.territory
        missing = self.anatomy.naming.missing(PORTAL) if segments is not None and taken.any() else ()
        rooms = (np.isin(np.asarray(segments), list(MAJORS[name].serves)) for name in missing)
        return all(taken[room].sum() <= _USURPED_SHARE * room.sum() for room in rooms)

    @cached_property
    def side(self) -> Volume:
        """From 0 in the remnant to 1 in what is removed, on the lattice. The cut is where it is one half."""
        removed = self.removal.on_lattice
        return removed.with_data(ndimage.gaussian_filter(removed.data.astype(np.float32), _SMOOTHING_CELLS))

    @cached_property
    def cut_area_mm2(self) -> float:
        """Across the cut `side` rises by 1, so its slope sums to the area."""
        lattice = self.anatomy.parenchyma.lattice
        slopes = np.linalg.norm(np.gradient(np.pad(self.side.data, 1, "edge")), axis=0)[1:-1, 1:-1, 1:-1]
        return float((slopes * lattice.data).sum() * lattice.grid.spacing_mm[0] ** 2)

    @cached_property
    def losses(self) -> Volume:
        """The label that each cell of the lattice has if it stays. Lack of inflow outranks congestion."""
        cells, labels = self.anatomy.parenchyma.cells, np.full(len(self.remnant), INTACT)
        for label, lost in ((NO_DRAINAGE, self.congested), (NO_INFLOW, self.starved)):
            labels[lost if lost is not None else []] = label
        return cells.with_data(labels[cells.data])

    def labels(self, tissue: Volume | None = None) -> Volume:
        """The label map `resection`, or its part on the grid of some of the liver's `tissue`."""
        tissue = tissue or self.anatomy.tissue
        fine = resample_labels(self.losses, tissue.grid).data
        return tissue.with_data(np.where(self.removal.mask(tissue).data, REMOVED, fine * tissue.data))


def resect(anatomy: Anatomy, plan: Plan, body: Body | None = None) -> Resection:
    outcome, body = Outcome(anatomy, plan), body or Body()
    left, starved, congested = outcome.removal.left, outcome.starved, outcome.congested

    def ml(points: np.ndarray | bool | None) -> float | None:
        return anatomy.sound_ml(left * points) if points is not None and outcome.is_known else None

    remnant_ml, percent = ml(True), anatomy.percent(ml(True))
    whole_ml = None if percent is None else remnant_ml
    lesions = fates(outcome.removal) if anatomy.case.get("tumours") else None
    result = Resection(
        segments=sorted({int(part[0]) for part in plan.segments}),
        divided=[vessel for vessel in plan.divide if isinstance(vessel, int)],
        removed_ml=round(anatomy.parenchyma.ml @ (1 - left), 1) if outcome.is_known else None,
        remnant_ml=remnant_ml,
        remnant_percent=percent,
        without_inflow_ml=ml(starved),
        without_drainage_ml=ml(congested),
        intact_ml=None if starved is None or congested is None else ml(~starved & ~congested),
        tumour_left_ml=None if lesions is None else round(sum(each.left_ml for each in lesions), 2),
        operation=operation_name(plan.segments),
        kept_vessels=outcome.division.kept_vessels,
        divided_vessels=outcome.division.divided_vessels,
        remnant_by_territory_ml=None if outcome.fed is None else anatomy.sound_ml(outcome.fed),
        cut_area_cm2=round(outcome.cut_area_mm2 / 100, 1),
        standardised_remnant_percent=percent_of(whole_ml, body.standard_liver_ml),
        remnant_to_body_weight_percent=percent_of(whole_ml, body.weight_kg and 1000 * body.weight_kg, 2),
        lesions=lesions,
        plan=plan,
    )
    result.findings = list(_findings(result, outcome))
    return result


def percent_of(part: float | None, whole: float | None, digits: int = 1) -> float | None:
    return round(100 * part / whole, digits) if part is not None and whole else None


def _findings(result: Resection, outcome: Outcome) -> Iterator[Finding]:
    anatomy, plan, lesions = outcome.anatomy, outcome.plan, result.lesions or []
    if left := [f"lesion {each.id} is {each.fate}" for each in lesions if each.fate != "removed"]:
        more = f", and {len(left) - 5} more" if len(left) > 5 else ""
        seen = f"{result.tumour_left_ml:.2f} ml of tumour stay in the remnant: {', '.join(left[:5])}{more}."
        yield Finding.of("tumour_left", seen)
    margins = {
        each.id: each.margin_mm for each in lesions if each.fate == "removed" and each.margin_mm is not None
    }
    if close := [
        f"{mm:g} mm at lesion {n}" for n, mm in margins.items() if mm < plan.margin_mm - MARGIN_ERROR_MM
    ]:
        yield Finding.of(
            "narrow_margin", f"The margin is under {plan.margin_mm:g} mm: {', '.join(close[:5])}."
        )
    by_planes, by_territory = result.remnant_percent, anatomy.percent(result.remnant_by_territory_ml)
    if plan.segments and by_planes and by_territory and abs(by_planes - by_territory) > _APART_POINTS:
        seen = f"The remnant is {by_planes:.0f}% by the planes and {by_territory:.0f}% by the territories."
        yield Finding.of("remnants_differ", seen)
    if buried := ", ".join(str(number) for number in plan.wedge if _is_buried(outcome, number)):
        yield Finding.of("wedge_buried", f"The wedge round lesion {buried} does not reach the surface.")


def _is_buried(outcome: Outcome, number: int) -> bool:
    parenchyma, removal = outcome.anatomy.parenchyma, outcome.removal
    is_open = parenchyma.is_on_surface | (removal.removed & ~removal.carved)
    reach_mm = outcome.plan.margin_mm + parenchyma.lattice.grid.spacing_mm[0]
    return not outcome.anatomy.lesions[number - 1].is_within(parenchyma.points_mm[is_open], reach_mm).any()
