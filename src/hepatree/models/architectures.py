"""The settings of each method. Defaults are the papers' own. Nothing here imports PyTorch."""

from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from hepatree.models.settings import Settings, Share

TIMESTEPS = 1000
SLICES = 3
"""A diffusion model sees a slice and its two neighbours."""

Width = Annotated[PositiveInt, Field(le=1024)]
Side = Annotated[PositiveInt, Field(le=1024)]
Voxels = tuple[int, int, int]
"""Along L, P and S."""


class Windows(NamedTuple):
    """How a network that sees a fixed size is slid over a volume."""

    size: Voxels
    step: Voxels
    context: int = 0
    """Further slices above and below a window, which are seen but not predicted."""


class Config(Settings):
    network: ClassVar[str]  # Its module and class in this package.

    @property
    def stride(self) -> int:
        """The sides of an input must be multiples of this."""
        return 1

    @property
    def windows(self) -> Windows | None:
        """None where the result does not depend on how a volume is cut."""
        return None

    def check_patch(self, patch: Voxels) -> None:
        if any(side % self.stride or side < 2 * self.stride for side in patch):
            raise ValueError(f"training.patch must be multiples of {self.stride}, from {2 * self.stride} up")


class UNetConfig(Config):
    network = "unet:UNet"
    method: Literal["unet"]
    widths: Annotated[tuple[Width, ...], Field(min_length=2, max_length=6)]
    """Channels at each level. The first level has half the input's resolution."""

    @property
    def stride(self) -> int:
        return 2 ** len(self.widths)


class Sampling(Settings):
    """How masks are drawn from a diffusion model. A slice takes `steps` times `samples` network passes."""

    sampler: Literal["ddpm", "ddim", "dpm++"] = "ddpm"
    steps: Annotated[int, Field(ge=1, le=TIMESTEPS)] = TIMESTEPS
    samples: Annotated[int, Field(ge=1, le=100)] = 1
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    edges: bool = True
    """Without them, each node of the graph attends to itself alone."""


class GATSegDiffConfig(Config):
    network = "gatsegdiff.method:GATSegDiff"
    method: Literal["gatsegdiff"]
    size: Side = 256
    """The side of the square that the network sees. Larger slices are cut into tiles."""
    overlap: Annotated[int, Field(ge=0)] = 0
    widths: Annotated[tuple[Width, ...], Field(min_length=3, max_length=7)] = (128, 128, 256, 256, 512, 512)
    blocks: Annotated[int, Field(ge=1, le=4)] = 2
    groups: PositiveInt = 32
    """In each GroupNorm."""
    encoder: Literal["grouped", "medsegdiff", "none"] = "grouped"
    encoder_width: Annotated[PositiveInt, Field(le=128)] = 32
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    graph: Literal["labels", "estimated", "lattice", "edgeless", "none"] = "labels"
    """A model that is trained on the labels' graph predicts on the lattice. The others keep their own."""
    cell: PositiveInt = 8
    predicts: Literal["noise", "mask"] = "noise"
    soft_labels: bool = False
    recycle: Share = 0
    """The share of training samples whose x_t holds the network's own first estimate, not the label."""
    variance_weight: NonNegativeFloat = 1
    node_weight: NonNegativeFloat = 1
    sampling: Sampling = Sampling()

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        stride = 2 ** (len(self.widths) - 1)
        if self.size % stride or self.size < 2 * stride or self.size % self.cell:
            raise ValueError(f"size must be a multiple of cell and of {stride}, from {2 * stride} up")
        if any(width % self.groups or width % 2 for width in self.widths):
            raise ValueError("widths must be even, and multiples of groups")
        if self.overlap > self.size // 2:
            raise ValueError("overlap must be at most half of size")
        if self.graph != "none" and self.encoder != "grouped":
            raise ValueError('the graph reads the grouped encoder; set graph = "none" to do without it')
        return self

    @property
    def windows(self) -> Windows:
        step = self.size - self.overlap
        return Windows((self.size, self.size, 1), (step, step, 1), context=SLICES // 2)

    def check_patch(self, patch: Voxels) -> None:
        if patch[:2] != (self.size, self.size) or patch[2] % SLICES:
            raise ValueError(f"training.patch must be [{self.size}, {self.size}, a multiple of {SLICES}]")


class _Cropped(Config):
    """A 3D network that learns from crops, and is slid over a volume in windows of the same size."""

    crop: tuple[Side, Side, Side] = (128, 128, 96)
    step: PositiveInt = 24

    @model_validator(mode="after")
    def _crop_fits(self) -> Self:
        if any(side % self.stride or side < 2 * self.stride for side in self.crop):
            raise ValueError(f"crop must be multiples of {self.stride}, from {2 * self.stride} up")
        if self.step > min(self.crop):
            raise ValueError("step must not exceed crop, or voxels would be missed")
        return self

    @property
    def windows(self) -> Windows:
        return Windows(self.crop, (self.step,) * 3)

    def check_patch(self, patch: Voxels) -> None:
        if patch != self.crop:
            raise ValueError(f"training.patch must be the model's crop, {list(self.crop)}")


class IBIMHAVConfig(_Cropped):
    network = "ibimhav.network:IBIMHAVNet"
    method: Literal["ibimhav"]
    width: Annotated[Width, Field(multiple_of=4)] = 128
    heads: PositiveInt = 4
    """At the first level. Width and heads double with each further one."""
    depths: Annotated[tuple[Annotated[int, Field(ge=1, le=18)], ...], Field(min_length=1, max_length=5)] = (
        2,
        2,
        2,
    )
    """Blocks at each level. The decoder repeats all but the last."""
    position: Literal["both", "absolute", "relative"] = "both"
    downsampling: Literal["convolution", "convolution3", "merging"] = "convolution"
    upsampling: Literal["transposed", "trilinear", "expanding"] = "transposed"
    local_path: bool = True
    local_width: Width = 16
    drop_path: Annotated[float, Field(ge=0, lt=1)] = 0.2
    beta: PositiveFloat = 6
    entropy_weight: NonNegativeFloat = 0

    @model_validator(mode="after")
    def _heads_divide(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self

    @property
    def stride(self) -> int:
        return 2 ** (len(self.depths) + 1)


class BaselineConfig(_Cropped):
    """A network that the papers compare theirs with."""

    network = "baselines:Baseline"
    method: Literal["fcn", "unet3d", "vnet", "resunet", "swinunetr", "dynunet"]
    width: Annotated[PositiveInt, Field(le=192)] | None = None
    """Channels at the first level. By default, as the network was published."""
    loss: Literal["dice_entropy", "huang"] = "dice_entropy"

    @model_validator(mode="after")
    def _width_fits(self) -> Self:
        if self.method == "vnet" and self.width not in (None, 16):
            raise ValueError("the width of vnet is fixed at 16")
        if self.method == "swinunetr" and self.width and self.width % 12:
            raise ValueError("the width of swinunetr must be a multiple of 12")
        return self

    @property
    def stride(self) -> int:
        return 32 if self.method == "swinunetr" else 16


class FilterConfig(Config):
    """A method that has nothing to learn. Each builds on Frangi's filter."""

    sigmas: Annotated[tuple[Annotated[float, Field(ge=0.5, le=8)], ...], Field(min_length=1, max_length=10)]
    """In voxels."""
    strength: PositiveFloat
    """Frangi's c, in the input's units: weaker structure counts as noise."""


class VesselnessConfig(FilterConfig):
    network = "vesselness:Vesselness"
    method: Literal["vesselness"]


class GraphCutsConfig(FilterConfig):
    network = "graph_cuts:GraphCuts"
    method: Literal["graph-cuts"]
    tube_weight: NonNegativeFloat
    """What a vesselness of 1 adds to a voxel's evidence, which runs from -1 to 1 by intensity."""
    smoothness: NonNegativeFloat
    """The cost of a border between two neighbours that are alike."""


Architecture = Annotated[
    UNetConfig | GATSegDiffConfig | IBIMHAVConfig | BaselineConfig | VesselnessConfig | GraphCutsConfig,
    Field(discriminator="method"),
]
