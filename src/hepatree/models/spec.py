"""What a model is, apart from its weights. Nothing here imports PyTorch."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from hepatree.models.architectures import Architecture, GATSegDiffConfig, Sampling, Side
from hepatree.models.settings import Settings, Share
from hepatree.structures import LABEL_MAPS, STRUCTURES

Input = Literal["ct", "liver", "vessels_in_liver"]
"""A channel: the scan, the liver's mask, or the vessels' mask drawn into a faint liver."""
_USUAL: dict[str, dict[str, tuple[str, ...]]] = {
    "liver": {"inputs": ("ct",), "outputs": ("liver", "segments")},
    "vessels": {"inputs": ("ct",), "outputs": ("vessels",)},
    "veins": {"inputs": ("vessels_in_liver",), "outputs": ("portal",)},
    "tumours": {"inputs": ("ct", "liver"), "outputs": ("tumours",)},
    "segments": {"inputs": ("vessels_in_liver",), "outputs": ("cava", "segments")},
}
"""What a model for each of these tasks takes and gives, unless it says otherwise."""
Spacing = Annotated[float, Field(ge=0.25, le=10)]


class Preprocessing(Settings):
    """The network sees clip(HU - zero_hu, *range_hu) / scale_hu on an upright grid.

    A model that sees masks and no CT needs `spacing_mm` alone.
    """

    spacing_mm: Spacing | None = None
    slice_mm: Spacing | None = None
    """The spacing along S, where it differs from `spacing_mm`."""
    shape: Annotated[tuple[Side, ...], Field(min_length=2, max_length=3)] | None = None
    """In place of a spacing: the voxels that the box is resized to. With two, the slices stay as they are."""
    context_mm: Annotated[float, Field(ge=0, le=100)] = 12
    """How far past the liver's box it sees. A model for the liver sees the whole scan."""
    zero_hu: float | Literal["liver"] = 0.0
    """A fixed value, or the liver's median."""
    range_hu: tuple[float, float] = (0.0, 1.0)
    scale_hu: PositiveFloat = 1.0
    standardise: bool = False
    """Whether the image is then brought to zero mean and unit variance."""
    liver_only: bool = False
    """Whether the image and its labels are zero outside the liver."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.range_hu[0] >= self.range_hu[1]:
            raise ValueError("range_hu must run from low to high")
        if (self.spacing_mm is None) == (self.shape is None) or (self.shape and self.slice_mm):
            raise ValueError("give either spacing_mm, with slice_mm if you like, or shape")
        return self


class CleanUp(Settings):
    """From a vessel or tumour model's probabilities to its mask."""

    smoothing_mm: Annotated[float, Field(ge=0, le=5)] = 0.6
    """Rough walls give false spurs on the centreline."""
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5
    region: Literal["near_liver", "liver", "box"] = "near_liver"
    min_mm3: NonNegativeFloat = 30
    min_share: Share = 0
    """Of the largest piece."""
    min_peak: Share = 0
    """For tumours: a lesion stays only if its probability somewhere exceeds this."""
    connectivity: Literal[6, 26] = 26

    @property
    def touching_axes(self) -> int:
        return 1 if self.connectivity == 6 else 3


class ModelSpec(Settings):
    task: str
    """The stage that runs it."""
    inputs: Annotated[tuple[Input, ...], Field(min_length=1)]
    outputs: Annotated[tuple[str, ...], Field(min_length=1, max_length=2)]
    """The structure that it finds, and then any label map that it draws more coarsely beside it."""
    architecture: Architecture
    preprocessing: Preprocessing
    clean_up: CleanUp = CleanUp()

    @model_validator(mode="before")
    @classmethod
    def _with_the_usual_channels(cls, table: Any) -> Any:
        return _USUAL.get(str(table.get("task")), {}) | table if isinstance(table, dict) else table

    @model_validator(mode="after")
    def _has_known_channels(self) -> Self:
        structure, *division = self.outputs
        if structure not in ("vessels", *STRUCTURES) or not set(division) <= LABEL_MAPS.keys():
            raise ValueError(f"outputs must be a structure, then perhaps one of: {', '.join(LABEL_MAPS)}")
        if self.outputs != (usual := _USUAL.get(self.task, {}).get("outputs", self.outputs)):
            raise ValueError(f"the outputs of a model for the {self.task} are {', '.join(usual)}")
        if "ct" in self.inputs[1:]:
            raise ValueError("ct must be the first of the inputs")
        if self.sees_whole_scan and self.inputs != ("ct",):
            raise ValueError("a liver model takes the ct alone")
        if self.task == "vessels" and ("ct" not in self.inputs or "vessels_in_liver" in self.inputs):
            raise ValueError("a vessel model takes the ct, and perhaps the liver")
        if self.task in ("veins", "segments") and "ct" in self.inputs:
            raise ValueError(f"a model for the {self.task} takes masks alone, which may lack their scan")
        return self

    @model_validator(mode="after")
    def _suits_its_channels(self) -> Self:
        settings = self.preprocessing
        if "ct" in self.inputs and not {"zero_hu", "range_hu", "scale_hu"} <= settings.model_fields_set:
            raise ValueError("preprocessing needs zero_hu, range_hu and scale_hu")
        if (self.task != "vessels" or self.inputs[1:]) and self.architecture.method != "unet":
            raise ValueError(f"a model for the {self.task} from {' and '.join(self.inputs)} must be a unet")
        if self.sees_whole_scan and settings.zero_hu == "liver":
            raise ValueError("a liver model needs a number for zero_hu, since the liver is not yet known")
        if (self.sees_whole_scan or "ct" not in self.inputs) and (
            settings.shape or settings.slice_mm or settings.liver_only or settings.standardise
        ):
            raise ValueError("shape, slice_mm, standardise and liver_only are for vessel models and the like")
        return self

    @property
    def sees_whole_scan(self) -> bool:
        """Every model but the liver's own sees the liver's box."""
        return self.outputs[0] == "liver"

    @property
    def divisions(self) -> int:
        """The count of labels in its second output."""
        return sum(len(LABEL_MAPS[name]) for name in self.outputs[1:])

    def trained_part(self) -> dict[str, Any]:
        """The settings that the weights depend on."""
        return self.model_dump(exclude={"clean_up": True, "architecture": {"sampling", "step", "overlap"}})

    @property
    def sampling(self) -> Sampling | None:
        """None unless it is a diffusion model."""
        return self.architecture.sampling if isinstance(self.architecture, GATSegDiffConfig) else None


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
    processes: int = 1
    validation_dice: float | None
    hepatree_version: str
    started_from: TrainingRecord | None = None

    def stages(self) -> list[TrainingRecord]:
        """Every run behind the weights, from the first."""
        return [*(self.started_from.stages() if self.started_from else []), self]


class ModelInfo(Settings):
    """The metadata of a model file."""

    spec: ModelSpec
    card: Card
    training: TrainingRecord | None
    """None for a filter, which learns nothing."""

    def stages(self) -> list[TrainingRecord]:
        return self.training.stages() if self.training else []
