"""Each stage's model, loaded once and only when it is needed. Importing this does not import PyTorch."""

import os
import threading
from collections.abc import Mapping

from hepatree.inference.predictor import Predictor
from hepatree.models.file import ModelFile, open_model

TASKS = ("liver", "vessels", "tumours", "veins", "segments")
"""Each has a bundled model of its name."""


class Models:
    """The chosen files are checked at once. Threads may share one of these."""

    def __init__(
        self,
        chosen: Mapping[str, str | os.PathLike[str]] | None = None,
        device: str = "auto",
        precision: str = "auto",
        sampling: Mapping[str, object] | None = None,
    ) -> None:
        """`chosen` names, by task, the models that replace the bundled ones."""
        self._files = {task: open_model(name, task) for task, name in (chosen or {}).items()}
        if sampling:
            self._files["vessels"] = self._file("vessels").with_sampling(sampling)
        self._device, self._precision = device, precision
        self._loaded: dict[str, Predictor] = {}
        self._lock = threading.Lock()

    @property
    def files(self) -> dict[str, ModelFile]:
        return {task: self._file(task) for task in TASKS}

    def _file(self, task: str) -> ModelFile:
        return self._files.get(task) or self._files.setdefault(task, open_model(task, task))

    def __getitem__(self, task: str) -> Predictor:
        with self._lock:
            if task not in self._loaded:
                self._loaded[task] = Predictor(self._file(task), self._device, self._precision)
            return self._loaded[task]

    def load(self) -> None:
        for task in TASKS:
            self[task]

    @classmethod
    def portable(cls) -> Models:
        """The bundled ones on the CPU in float32, which give one result on every machine."""
        return cls(device="cpu", precision="float32")
