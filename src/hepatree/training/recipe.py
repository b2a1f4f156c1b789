"""The recipe: everything that decides a training run."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from hepatree.datasets.sources import DataSource, Phantoms
from hepatree.datasets.splits import Split
from hepatree.errors import InputError, reading
from hepatree.models.file import open_model
from hepatree.models.filters import FILTERS
from hepatree.models.settings import Settings, Share, explain
from hepatree.models.spec import Card, ModelSpec


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("a range must run from low to high")
    return pair


Factors = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(_rising)]


class Augmentation(Settings):
    """Random changes to each patch. The defaults change nothing."""

    rotate_degrees: Annotated[float, Field(ge=0, le=180)] = 0
    turns_degrees: tuple[float, ...] = ()
    """Exact turns in the axial plane, of which each patch takes one."""
    translate_voxels: NonNegativeInt = 0
    mirror: bool = False
    scale: Factors = (1, 1)
    stretch: Annotated[float, Field(ge=1, le=3)] = 1
    warp_mm: NonNegativeFloat = 0
    contrast: Factors = (1, 1)
    shift_hu: NonNegativeFloat = 0
    noise_hu: NonNegativeFloat = 0
    thick_slices: Share = 0
    streaks: Share = 0
    """The share of patches with the streaks and shadows that arms cast across a body."""
    narrow_window: Share = 0
    fatty_liver: Share = 0
    tumours: Share = 0
    masses: Share = 0
    loose_liver: Share = 0
    """The share of patches whose liver mask, as an input, is made to err as an automatic one does."""

    @property
    def adds_disease(self) -> bool:
        return bool(self.fatty_liver or self.tumours or self.masses)

    @property
    def deforms(self) -> bool:
        return bool(self.rotate_degrees or self.warp_mm or self.scale != (1, 1) or self.stretch > 1)

    @property
    def changes_values(self) -> bool:
        shares = (self.thick_slices, self.streaks, self.narrow_window, self.adds_disease)
        return bool(self.contrast != (1, 1) or self.shift_hu or self.noise_hu or any(shares))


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
    """What a vessel or tumour voxel counts for in the loss, against the background's 1."""
    thin_weight: PositiveFloat = 1.0
    """A further factor for thin vessels and small lesions. A voxel deep in a large one gets its inverse."""
    learning_rate: PositiveFloat = 3e-3
    schedule: Literal["linear", "constant"] = "linear"
    clip_gradient: NonNegativeFloat = 5
    """The greatest norm of a step's gradient; 0 for no limit."""
    weight_decay: NonNegativeFloat = 0.01
    ema: Annotated[float, Field(ge=0, lt=1)] = 0.995
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    seed: NonNegativeInt = 0
    validate_every: PositiveInt = 1000
    checkpoint_every: PositiveInt = 200

    def weigh(self, target: Any, filled: Any) -> Any:
        """Each voxel's weight in the loss, from arrays or tensors of the target and of its local mean."""
        return (self.vessel_weight * self.thin_weight ** (1 - 2 * filled)) ** target


class Recipe(Settings):
    format_version: Literal[1] = 1
    card: Card
    model: ModelSpec
    data: Annotated[tuple[DataSource, ...], Field(min_length=1)]
    validation: tuple[DataSource, ...] = ()
    split: Split | None = None
    augmentation: Augmentation = Augmentation()
    training: Training
    pretraining: tuple[Recipe, ...] = ()
    """Runs that come first, in order. Each hands its weights to the next, and the last to this one."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if (method := self.model.architecture.method) in FILTERS:
            raise ValueError(f"{method} has nothing to learn; use it as the model '{method}'")
        self.model.architecture.check_patch(self.training.patch)
        if self.split and all(isinstance(source, Phantoms) for source in self.data):
            raise ValueError("a split needs real cases in [[data]]")
        changes, settings = self.augmentation, self.model.preprocessing
        if changes.changes_values and (settings.standardise or settings.liver_only):
            raise ValueError("augmentation in HU does not go with preprocessing.standardise or liver_only")
        if self.model.task not in ("vessels", "tumours") and changes.mirror:
            raise ValueError("augmentation.mirror would swap the liver's left and right")
        if "ct" not in self.model.inputs and (changes.changes_values or self.split):
            raise ValueError("a model that sees no ct takes no augmentation in HU, and no split")
        if changes.adds_disease and not (self.model.task == "liver" or self.finds_tumours):
            raise ValueError(
                "augmentation.fatty_liver, tumours and masses are for liver models, and for tumour models "
                "that take the ct and the liver"
            )
        starts = [*(run.training.start_from for run in self.pretraining), self.training.start_from]
        if any(starts[1:]):
            raise ValueError("with [[pretraining]], only the first of them may have training.start_from")
        if changes.loose_liver and "liver" not in self.model.inputs[1:]:
            raise ValueError("augmentation.loose_liver needs the liver as a further input")
        return self

    @property
    def finds_tumours(self) -> bool:
        """Whether the model learns tumours inside a liver mask that it is given."""
        return self.model.outputs[0] == "tumours" and "liver" in self.model.inputs[1:]

    def on_fold(self, fold: int) -> Recipe:
        if self.split is None:
            raise InputError("The recipe has no [split], so it has no folds.")
        split = self.split.model_copy(update={"fold": fold})
        earlier = tuple(run.on_fold(fold) if run.split else run for run in self.pretraining)
        return self.model_copy(update={"split": split, "pretraining": earlier})

    def difference(self, other: Recipe) -> str | None:
        """The first table in which the two differ in a way that changes the weights."""
        mine, theirs = self._trained_part(), other._trained_part()
        return next((key for key in mine if mine[key] != theirs[key]), None)

    def _trained_part(self) -> dict[str, Any]:
        earlier = [run._trained_part() for run in self.pretraining]
        return dict(self) | {"card": None, "model": self.model.trained_part(), "pretraining": earlier}


def read_table(path: Path) -> dict[str, Any]:
    with reading(path):
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Tables merge key by key, unless they name another `method` or `kind`. All else is replaced."""
    if any(key in new and new[key] != old.get(key) for key in ("method", "kind")):
        return new
    both = (key for key in new if isinstance(new[key], dict) and isinstance(old.get(key), dict))
    return old | new | {key: merged(old[key], new[key]) for key in both}


def to_recipe(table: dict[str, Any], source: object) -> Recipe:
    """When fine-tuning, [model] may be left out. Each [[pretraining]] holds what differs from the rest."""
    base = table["training"].get("start_from") if isinstance(table.get("training"), dict) else None
    if "model" not in table and isinstance(base, str):
        table = table | {"model": open_model(base).info.spec}
    try:
        last = Recipe.model_validate(table | {"pretraining": ()})
        earlier = TypeAdapter(list[dict[str, Any]]).validate_python(table.get("pretraining", []))
        return Recipe.model_validate(
            dict(last) | {"pretraining": [_earlier_run(table, changes) for changes in earlier]}
        )
    except ValidationError as error:
        raise InputError(f"{source} is not a valid recipe: {explain(error)}.") from error


def _earlier_run(table: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """It holds out the same cases, or a test case could be learned before the test."""
    run = merged(table, changes) | {"pretraining": (), "split": table.get("split")}
    is_simulated = isinstance(run["data"], list) and all(
        isinstance(source, dict) and source.get("kind") == "phantoms" for source in run["data"]
    )
    return run | {"split": None} if is_simulated else run


def read_recipe(path: Path) -> Recipe:
    table = read_table(path)
    if "methods" in table:
        raise InputError(f"{path} lists several methods. Run it with hepatree compare.")
    return to_recipe(table, path)
