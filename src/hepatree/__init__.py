"""The liver, its Couinaud segments and its vessels from a contrast CT."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hepatree.errors import HepatreeError

if TYPE_CHECKING:
    from hepatree.anatomy.plan import Plan
    from hepatree.cohort.run import batch
    from hepatree.evaluation.cohort import evaluate
    from hepatree.geometry import Grid, Volume
    from hepatree.pipeline.analysis import Analysis
    from hepatree.pipeline.analyze import analyze
    from hepatree.pipeline.segment import segment
    from hepatree.pipeline.segmentation import Segmentation
    from hepatree.pipeline.series import inspect

# Resolved on first use, so that `hepatree --help` imports neither NumPy nor PyTorch.
_HOMES = {
    "Grid": "geometry",
    "Volume": "geometry",
    "Segmentation": "pipeline.segmentation",
    "segment": "pipeline.segment",
    "Analysis": "pipeline.analysis",
    "analyze": "pipeline.analyze",
    "Plan": "anatomy.plan",
    "batch": "cohort.run",
    "inspect": "pipeline.series",
    "evaluate": "evaluation.cohort",
}
__all__ = ["HepatreeError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
