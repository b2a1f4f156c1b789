"""The recipe: everything that decides a training run."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from hepatree.errors import InputError, reading
from hepatree.models.spec import Card, ModelSpec, Settings, explain


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("a range must run from low to high")
    return pair


Share = Annotated[float, Field(ge=0, le=1)]
Factors = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(_rising)]


class Folders(Settings):
    """Case folders that a glob matches."""

    kind: Literal["folders"]
    path: str
    long_lobes: NonNegativeInt = 0
    """Further cases, copied from these in turn and given a long left lobe."""
    weight: PositiveFloat = 1.0


class Phantoms(Settings):
    """Simulated cases: in the real livers that `hosts` match, else in generated abdomens."""

    kind: Literal["phantoms"]
    count: PositiveInt
    seed: NonNegativeInt
    hosts: tuple[str, ...] = ()
    weight: PositiveFloat = 1.0


DataSource = Annotated[Folders | Phantoms, Field(discriminator="kind")]


class Augmentation(Settings):
    """Random changes to each patch. The defaults change nothing."""

    rotate_degrees: Annotated[float, Field(ge=0, le=180)] = 0
    mirror: bool = False
    scale: Factors = (1, 1)
    stretch: Annotated[float, Field(ge=1, le=3)] = 1
    warp_mm: NonNegativeFloat = 0
    contrast: Factors = (1, 1)
    shift_hu: NonNegativeFloat = 0
    noise_hu: NonNegativeFloat = 0
    thick_slices: Share = 0
    narrow_window: Share = 0
    fatty_liver: Share = 0
    tumours: Share = 0
    masses: Share = 0


class Training(Settings):
    start_from: str | None = None
    """A bundled model or a model file to fine-tune."""
    steps: PositiveInt
    minutes: PositiveFloat | None = None
    """A time budget. The learning rate reaches zero at whichever of `steps` and `minutes` comes first."""
    batch: PositiveInt
    patch: tuple[PositiveInt, PositiveInt, PositiveInt]
    """Voxels along L, P and S."""
    foreground: Share = 0.5
    """The share of patches that are centred near the structure."""
    vessel_weight: PositiveFloat = 1.0
    """What a vessel voxel counts for in the loss, against the background's 1."""
    thin_weight: PositiveFloat = 1.0
    """A further factor for thin vessels. A voxel deep in a trunk gets its inverse."""
    learning_rate: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 0.01
    ema: Annotated[float, Field(ge=0, lt=1)] = 0.995
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    seed: NonNegativeInt = 0
    validate_every: PositiveInt = 1000
    checkpoint_every: PositiveInt = 200


class Recipe(Settings):
    format_version: Literal[1] = 1
    card: Card
    model: ModelSpec
    data: Annotated[tuple[DataSource, ...], Field(min_length=1)]
    validation: tuple[DataSource, ...] = ()
    augmentation: Augmentation = Augmentation()
    training: Training

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        stride = self.model.architecture.stride
        if any(side % stride or side < 2 * stride for side in self.training.patch):
            raise ValueError(f"training.patch must be multiples of {stride}, from {2 * stride} up")
        changes = self.augmentation
        if self.model.task == "liver" and changes.mirror:
            raise ValueError("augmentation.mirror would swap the liver's left and right segments")
        if self.model.task != "liver" and (changes.fatty_liver or changes.tumours or changes.masses):
            raise ValueError("augmentation.fatty_liver, tumours and masses are for liver models")
        return self


def read_recipe(path: Path) -> Recipe:
    with reading(path):
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    try:
        return Recipe.model_validate(table)
    except ValidationError as error:
        raise InputError(f"{path} is not a valid recipe: {explain(error)}.") from error
