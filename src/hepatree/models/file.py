"""The model file: one safetensors file that describes itself. Nothing is unpickled or downloaded."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import ValidationError
from safetensors import safe_open
from safetensors.numpy import load_file

from hepatree.errors import InputError, reading
from hepatree.io.atomic import write_bytes
from hepatree.models.architectures import Sampling
from hepatree.models.filters import FILTERS
from hepatree.models.settings import explain
from hepatree.models.spec import ModelInfo, ModelSpec

if TYPE_CHECKING:
    from torch import Tensor

    from hepatree.models.method import Method

FORMAT_VERSION = 1
BUNDLED = Path(__file__).parents[1] / "weights"


@dataclass(frozen=True)
class ModelFile:
    path: Path | None
    """None for a filter, which has no weights."""
    info: ModelInfo
    sha256: str

    def weights(self) -> dict[str, np.ndarray]:
        """In float32."""
        assert self.path
        with reading(f"the weights in {self.path}"):
            weights = {name: values.astype(np.float32) for name, values in load_file(self.path).items()}
        if not all(np.isfinite(values).all() for values in weights.values()):
            raise InputError(f"{self.path} is damaged: some of its weights are not finite.")
        return weights

    def load(self) -> Method:
        """The network with its weights, in float32 on the CPU."""
        import torch

        from hepatree.models.registry import build

        method = build(self.info.spec)
        if self.path:
            with reading(f"the weights in {self.path}"):
                method.load_state_dict({name: torch.from_numpy(w) for name, w in self.weights().items()})
        return method

    def with_sampling(self, changes: Mapping[str, object]) -> ModelFile:
        """The same diffusion model, sampled in another way."""
        if not changes:
            return self
        spec = self.info.spec
        if spec.sampling is None:
            raise InputError(
                f"{self.info.card.name} is not a diffusion model, so it takes no {' or '.join(changes)}. "
                "Set `model` to gatsegdiff."
            )
        try:
            sampling = Sampling.model_validate({**dict(spec.sampling), **changes})
        except ValidationError as error:
            raise InputError(f"Cannot sample that way: {explain(error)}.") from error
        architecture = spec.architecture.model_copy(update={"sampling": sampling})
        return self.with_spec(spec.model_copy(update={"architecture": architecture}))

    def with_spec(self, spec: ModelSpec) -> ModelFile:
        return replace(self, info=self.info.model_copy(update={"spec": spec}))


def bundled_names() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.safetensors"))


def model_names() -> list[str]:
    """All that `open_model` takes by name."""
    return [*bundled_names(), *FILTERS]


def open_model(name_or_path: str | os.PathLike[str], task: str | None = None) -> ModelFile:
    """Read and check the description of a bundled model or a file. This does not import PyTorch."""
    if isinstance(name_or_path, str) and (info := FILTERS.get(name_or_path)):
        file = ModelFile(None, info, hashlib.sha256(info.spec.model_dump_json().encode()).hexdigest())
    else:
        file = _open_file(name_or_path)
    if task is not None and file.info.spec.task != task:
        raise InputError(f"{name_or_path} is a model for the {file.info.spec.task}, not for the {task}.")
    return file


def _open_file(name_or_path: str | os.PathLike[str]) -> ModelFile:
    is_bundled = name_or_path in bundled_names()
    path = BUNDLED / f"{name_or_path}.safetensors" if is_bundled else Path(name_or_path)
    if not path.is_file():
        raise InputError(
            f"There is no model {name_or_path}. Give a model file or one of: {', '.join(model_names())}."
        )
    try:
        info = ModelInfo.model_validate_json(read_metadata(path, "model", FORMAT_VERSION))
    except ValidationError as error:
        raise InputError(f"{path} has an invalid description: {explain(error)}.") from error
    return ModelFile(path, info, hashlib.sha256(path.read_bytes()).hexdigest())


def save_model(path: Path, weights: dict[str, Tensor], info: ModelInfo) -> None:
    """Weights are stored as float16 where they fit, which halves the file."""
    small = {name: w.half() if w.ndim > 1 and w.abs().max() < 6e4 else w for name, w in weights.items()}
    write_tensors(path, small, "model", FORMAT_VERSION, info.model_dump_json())


def read_metadata(path: Path, kind: str, version: int) -> str:
    """The JSON that `write_tensors` stored, once the file's kind and format version are checked."""
    with reading(f"{path} as a safetensors file"), safe_open(path, "np") as file:
        metadata = file.metadata() or {}
        if f"hepatree_{kind}" not in metadata:
            raise InputError(f"{path} is not a hepatree {kind}.")
        if metadata["format_version"] != str(version):
            raise InputError(
                f"{path} has {kind} format {metadata['format_version']}, and this hepatree reads "
                f"format {version}. Upgrade hepatree."
            )
        return metadata[f"hepatree_{kind}"]


def write_tensors(path: Path, tensors: dict[str, Tensor], kind: str, version: int, description: str) -> None:
    from safetensors.torch import save

    metadata = {"format_version": str(version), f"hepatree_{kind}": description}
    content = save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, metadata)
    write_bytes(path, content, overwrite=True)
