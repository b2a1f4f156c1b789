"""The three networks, loaded once and only when they are needed. Importing this does not import PyTorch."""

import os
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

from hepatree.models.file import open_model
from hepatree.models.spec import Task

if TYPE_CHECKING:
    from hepatree.inference.predictor import Predictor


class Networks:
    """The model files are checked at once. Threads may share one of these."""

    def __init__(
        self,
        model: str | os.PathLike[str] = "vessels",
        liver_model: str | os.PathLike[str] = "liver",
        vein_model: str | os.PathLike[str] = "veins",
        device: str = "auto",
        precision: str = "auto",
        sampling: Mapping[str, object] | None = None,
    ) -> None:
        self.files = {
            "liver": open_model(liver_model, "liver"),
            "vessels": open_model(model, "vessels").with_sampling(sampling or {}),
            "veins": open_model(vein_model, "veins"),
        }
        self._device, self._precision = device, precision
        self._loaded: dict[Task, Predictor] = {}
        self._lock = threading.Lock()

    def __getitem__(self, task: Task) -> Predictor:
        with self._lock:
            if task not in self._loaded:
                from hepatree.inference.device import choose_device, choose_precision
                from hepatree.inference.predictor import Predictor

                file, where = self.files[task], choose_device(self._device)
                dtype = choose_precision(where, self._precision)
                self._loaded[task] = Predictor(file.load(), file.info.spec, where, dtype)
            return self._loaded[task]

    def load(self) -> None:
        for task in ("liver", "vessels", "veins"):
            self[task]

    @classmethod
    def portable(cls) -> Networks:
        """The bundled ones on the CPU in float32, which give one result on every machine."""
        return cls(device="cpu", precision="float32")
