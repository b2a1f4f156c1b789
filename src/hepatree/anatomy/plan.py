"""A plan as a surgeon states it, and the patient whom its figures are set against."""

import math
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from hepatree.anatomy.names import NAMES
from hepatree.anatomy.operations import operation_name, parse_segments
from hepatree.errors import InputError
from hepatree.models.settings import explain

type Point = tuple[float, float, float]
type Side = Literal["right", "left", "anterior", "posterior", "inferior", "superior"]
"""Along L, P and S in turn, first the negative way."""
SIDES = get_args(Side.__value__)
type Words = str | int | Iterable[str | int]

_LEAST_AREA_MM2 = 5.0  # Of the triangle. Points that span less do not fix a plane.
_ARM_MM = 50.0  # From the centre of a plane that is given by its normal, to its points.
_HEIGHT_CM, _WEIGHT_KG = (45, 250), (2, 400)
_MASS_INDEX = (9, 100)  # In kg/m2. Inches for centimetres, or the two swapped, fall outside.
_LEAST_ADULT_M2 = 1.0  # Vauthey's line is for adults, and reaches zero at 0.63.


def _words(items: Words) -> list[str]:
    text = str(items) if isinstance(items, str | int) else ",".join(map(str, items))
    return re.findall(r"[^\s,;+]+", text)


def _segments(items: Words) -> tuple[str, ...]:
    return parse_segments([items] if isinstance(items, int) else items)


def _vessels(items: Words) -> tuple[int | str, ...]:
    words = [word.upper() for word in _words(items)]
    if unknown := [word for word in words if word not in NAMES and not word.isdecimal()]:
        raise InputError(
            f"There is no vessel {unknown[0]!r}. Give the ids of branches.csv, or any of: {', '.join(NAMES)}."
        )
    return (*sorted({int(word) for word in words if word.isdecimal()}), *(n for n in NAMES if n in words))


def _lesions(items: Words) -> tuple[int, ...]:
    if not all(word.isdecimal() for word in _words(items)):
        raise InputError("`wedge` takes the lesions' numbers, such as 1,2. The largest is 1.")
    return tuple(sorted(set(map(int, _words(items)))))


class Value(BaseModel):
    """It cannot change, and refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def of(cls, /, **fields: Any) -> Self:
        try:
            return cls(**fields)
        except ValidationError as error:
            raise InputError(f"The {cls.__name__.lower()} is not valid: {explain(error)}.") from error


class Plane(Value):
    points_mm: tuple[Point, Point, Point]
    """In LPS."""
    side: Side | None = None
    """The one that is removed. By default it is the one with the lesions."""

    @classmethod
    def facing(cls, centre_mm: ArrayLike, normal: ArrayLike) -> Plane:
        """The normal points to the side that is removed. The plane's own `normal` then does too."""
        way, axis = np.array(normal, float), int(np.abs(normal).argmax())
        first = np.cross(way, np.eye(3)[np.abs(way).argmin()])
        arms = np.array([first, np.cross(way, first)])
        arms *= _ARM_MM / np.linalg.norm(arms, axis=1, keepdims=True).clip(1e-9)
        points = np.array([arms[0], arms[1], -arms[0] - arms[1]]) + centre_mm
        return cls.of(points_mm=points.round(3).tolist(), side=SIDES[2 * axis + (way[axis] > 0)])

    @property
    def normal(self) -> np.ndarray:
        first, second, third = np.array(self.points_mm)
        return np.cross(second - first, third - first)

    @model_validator(mode="after")
    def _spans_a_plane(self) -> Self:
        if np.linalg.norm(self.normal) / 2 < _LEAST_AREA_MM2:
            raise ValueError("its three points lie on one line")
        return self


class Plan(Value):
    """All that it names is removed together."""

    schema_version: Literal[1] = 1
    segments: Annotated[tuple[str, ...], BeforeValidator(_segments)] = ()
    keep: Annotated[tuple[int | str, ...], BeforeValidator(_vessels)] = ()
    divide: Annotated[tuple[int | str, ...], BeforeValidator(_vessels)] = ()
    """Names, or the ids of branches. A portal vessel takes its territory with it."""
    wedge: Annotated[tuple[int, ...], BeforeValidator(_lesions)] = ()
    planes: tuple[Plane, ...] = ()
    margin_mm: Annotated[float, Field(ge=0)] = 10.0
    tree_sha256: str | None = None
    tumours_sha256: str | None = None
    """The fingerprints of what its ids and its lesions' numbers come from."""

    def __bool__(self) -> bool:
        return bool(self.segments or self.keep or self.divide or self.wedge or self.planes)

    @property
    def has_ids(self) -> bool:
        return any(isinstance(vessel, int) for vessel in (*self.keep, *self.divide))

    @property
    def given_margin_mm(self) -> float | None:
        return self.margin_mm if "margin_mm" in self.model_fields_set else None

    def __add__(self, other: Plan) -> Plan:
        """Where the two disagree about a vessel, the other has the last word."""
        return Plan(
            segments=self.segments + other.segments,
            keep=(*(vessel for vessel in self.keep if vessel not in other.divide), *other.keep),
            divide=(*(vessel for vessel in self.divide if vessel not in other.keep), *other.divide),
            wedge=self.wedge + other.wedge,
            planes=self.planes + other.planes,
            margin_mm=(self if other.given_margin_mm is None else other).margin_mm,
            tree_sha256=self.tree_sha256 or other.tree_sha256,
            tumours_sha256=self.tumours_sha256 or other.tumours_sha256,
        )

    def __str__(self) -> str:
        def listed(items: Iterable[object]) -> str:
            return ", ".join(map(str, items))

        name = operation_name(self.segments)
        parts = [f"{name}{' with segment 1' * ('1' in self.segments)}"] if name else []
        parts += [f"segmentectomy {listed(self.segments)}"] if self.segments and not name else []
        parts += [f"wedge round lesion {listed(self.wedge)} at {self.margin_mm:g} mm"] if self.wedge else []
        parts += ["cut along a plane"] * len(self.planes)
        parts += [f"dividing {listed(self.divide)}"] if self.divide else []
        text = "; ".join(parts + ([f"keeping {listed(self.keep)}"] if self.keep else []))
        return text[:1].upper() + text[1:]


class Body(Value):
    height_cm: float | None = None
    weight_kg: float | None = None
    recipient_weight_kg: float | None = None
    """Makes the patient a donor."""

    @model_validator(mode="after")
    def _is_human(self) -> Self:
        for what, value, (least, most), unit in (
            ("height", self.height_cm, _HEIGHT_CM, "centimetres"),
            ("weight", self.weight_kg, _WEIGHT_KG, "kilograms"),
            ("recipient's weight", self.recipient_weight_kg, _WEIGHT_KG, "kilograms"),
        ):
            if value is not None and not least <= value <= most:
                raise InputError(
                    f"A {what} of {value:g} is not possible. Give {unit}, from {least} to {most}."
                )
        if self.height_cm and not self.weight_kg:
            raise InputError("The standardised remnant needs the `weight` beside the `height`.")
        index = self.height_cm and self.weight_kg and self.weight_kg / (self.height_cm / 100) ** 2
        if index and not _MASS_INDEX[0] <= index <= _MASS_INDEX[1]:
            raise InputError(f"Nobody has {self.height_cm:g} cm and {self.weight_kg:g} kg. Check the units.")
        return self

    @property
    def standard_liver_ml(self) -> float | None:
        """By Vauthey, from Mosteller's body surface area."""
        area_m2 = math.sqrt((self.height_cm or 0) * (self.weight_kg or 0) / 3600)
        return -794.41 + 1267.28 * area_m2 if area_m2 >= _LEAST_ADULT_M2 else None
