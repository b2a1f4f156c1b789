"""Where a recipe's cases come from."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from hepatree.io.cases import LabelledScan
from hepatree.models.settings import Settings, Share


class Entry(NamedTuple):
    """A case that is found but not yet read."""

    name: str
    path: Path
    read: Callable[[], LabelledScan]


class _Source(Settings):
    weight: PositiveFloat = 1.0


class Folders(_Source):
    """Case folders that a glob matches."""

    kind: Literal["folders"]
    path: str
    within: tuple[str, ...] = ()
    """Further masks in each folder. Vessel labels count only inside all of them."""
    long_lobes: NonNegativeInt = 0
    """Further cases, copied from these in turn and given a long left lobe."""
    shapes: tuple[str, ...] = ()
    """Globs of folders with a liver and its segments. For each, one of these cases is bent to that shape."""


class Ircad(_Source):
    kind: Literal["ircad"]
    path: str = "."
    scope: Literal["liver", "box"] = "liver"


class LabelMaps(_Source):
    """imagesTr, labelsTr and dataset.json: the Decathlon's layout, and nnU-Net's raw one."""

    kind: Literal["task08", "nnunet"]
    path: str = "."
    vessels: tuple[str, ...] = ()
    """The names of the labels that are vessel, where they are not evident."""


class Livs(_Source):
    kind: Literal["livs"]
    path: str = "."
    images: str = "images"
    labels: str = "labels"
    turned: bool | None = None
    """Whether the headers are wrong by 180 degrees in the axial plane. By default each liver tells."""
    hu_per_unit: PositiveFloat = 1
    min_slices: PositiveInt = 30
    thinner_than_mm: PositiveFloat = 5


class Phantoms(_Source):
    """Simulated cases: in the real livers that `hosts` match, else in generated abdomens."""

    kind: Literal["phantoms"]
    count: PositiveInt
    seed: NonNegativeInt
    hosts: tuple[str, ...] = ()
    faint_hepatic: Share = 0
    """The share whose hepatic veins have only begun to enhance."""
    real_texture: Share = 0
    """The share that keep their host's own noise, and its tumours where those are labelled."""


RealSource = Folders | Ircad | LabelMaps | Livs
DataSource = Annotated[RealSource | Phantoms, Field(discriminator="kind")]
