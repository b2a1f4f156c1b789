"""The state of a run, in one safetensors file that is replaced atomically."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load
from torch import Tensor, nn

from hepatree.errors import InputError, reading
from hepatree.models.file import read_metadata, write_tensors
from hepatree.models.settings import Settings
from hepatree.training.recipe import Recipe

FORMAT_VERSION = 1


class Position(Settings):
    """How far a run has come, and which run it is."""

    recipe: Recipe
    cases: tuple[str, ...]
    step: int
    seconds: float


@dataclass(frozen=True)
class TrainingState:
    """What changes as a run goes on. Random numbers need no saving: they are seeded by the step."""

    network: nn.Module
    average: nn.Module
    optimiser: torch.optim.Optimizer

    def save(self, path: Path, position: Position) -> None:
        groups = {"network": self.network.state_dict(), "average": self.average.state_dict()}
        groups |= {f"optimiser.{i}": state for i, state in self.optimiser.state_dict()["state"].items()}
        tensors = {f"{group}/{key}": value for group, state in groups.items() for key, value in state.items()}
        write_tensors(path, tensors, "checkpoint", FORMAT_VERSION, position.model_dump_json())

    def restore(self, path: Path) -> None:
        with reading(path):
            groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
            # Not mapped, since Windows would then refuse to replace the file.
            for name, tensor in load(path.read_bytes()).items():
                group, _, key = name.partition("/")
                groups[group][key] = tensor
            self.network.load_state_dict(groups.pop("network"))
            self.average.load_state_dict(groups.pop("average"))
            moments: dict[int, Any] = {int(group.partition(".")[2]): state for group, state in groups.items()}
            self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        # The fused optimiser walks memory directly, so each moment must be laid out as its parameter is.
        for parameter, state in self.optimiser.state.items():
            for key in ("exp_avg", "exp_avg_sq"):
                state[key] = torch.empty_like(parameter).copy_(state[key])


def read_position(path: Path, recipe: Recipe) -> Position:
    """Where the checkpoint stands. It must come from a recipe that gives the same weights."""
    with reading(path):
        position = Position.model_validate_json(read_metadata(path, "checkpoint", FORMAT_VERSION))
    if changed := recipe.difference(position.recipe):
        raise InputError(
            f"{path} comes from a recipe with other [{changed}] settings. "
            "Choose another folder, or pass `overwrite` to start again."
        )
    return position
