"""What a model is, apart from its weights. Nothing here imports PyTorch."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

COUINAUD_SEGMENTS = 8

Task = Literal["liver", "vessels"]


class Settings(BaseModel):
    """Frozen settings that refuse a key they do not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def explain(error: ValidationError) -> str:
    """Each fault with the key that holds it, on one line."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ").replace("Value error, ", "")
        for fault in error.errors()
    )


class Preprocessing(Settings):
    """The network sees clip(HU - zero_hu, *range_hu) / scale_hu on an upright, isotropic grid."""

    spacing_mm: Annotated[float, Field(ge=0.25, le=10)]
    zero_hu: float | Literal["liver"]
    """A fixed value, or the liver's median."""
    range_hu: tuple[float, float]
    scale_hu: PositiveFloat

    @model_validator(mode="after")
    def _range_rises(self) -> Self:
        if self.range_hu[0] >= self.range_hu[1]:
            raise ValueError("range_hu must run from low to high")
        return self


class UNetConfig(Settings):
    method: Literal["unet"]
    widths: Annotated[tuple[Annotated[PositiveInt, Field(le=1024)], ...], Field(min_length=2, max_length=6)]
    """Channels at each level. The first level has half the input's resolution."""

    @property
    def stride(self) -> int:
        return 2 ** len(self.widths)


Architecture = UNetConfig


class ModelSpec(Settings):
    task: Task
    architecture: Architecture
    preprocessing: Preprocessing

    @model_validator(mode="after")
    def _liver_is_not_its_own_reference(self) -> Self:
        if self.task == "liver" and self.preprocessing.zero_hu == "liver":
            raise ValueError("a liver model needs a number for zero_hu, since the liver is not yet known")
        return self

    @property
    def parts(self) -> int:
        """The classes that the mask is divided into."""
        return COUINAUD_SEGMENTS if self.task == "liver" else 0


class Card(Settings):
    """What a user should know before trusting a model."""

    name: str
    description: str = ""
    training_data: str = ""
    limits: str = ""
    licence: str | None = None


class TrainingRecord(Settings):
    """How the weights came about. The recipe is kept as written, so that it outlives changes of schema."""

    recipe: dict[str, Any]
    cases: tuple[str, ...]
    steps: int
    minutes: float
    hardware: str
    validation_dice: float | None
    hepatree_version: str
    started_from: "TrainingRecord | None" = None

    def stages(self) -> list["TrainingRecord"]:
        """Every run behind the weights, from the first."""
        return [*(self.started_from.stages() if self.started_from else []), self]


class ModelInfo(Settings):
    """The metadata of a model file."""

    spec: ModelSpec
    card: Card
    training: TrainingRecord
