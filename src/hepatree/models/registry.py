"""Methods by their settings. Each is imported only when it is built."""

from importlib import import_module

from hepatree.models import architectures
from hepatree.models.method import Method
from hepatree.models.spec import ModelSpec

METHODS: dict[type, tuple[str, str]] = {
    architectures.UNetConfig: ("unet", "UNet"),
    architectures.GATSegDiffConfig: ("gatsegdiff.method", "GATSegDiff"),
    architectures.IBIMHAVConfig: ("ibimhav.network", "IBIMHAVNet"),
    architectures.BaselineConfig: ("baselines", "Baseline"),
    architectures.VesselnessConfig: ("vesselness", "Vesselness"),
}


def build(spec: ModelSpec) -> Method:
    """The untrained network."""
    module, name = METHODS[type(spec.architecture)]
    method = getattr(import_module(f"hepatree.models.{module}"), name)
    if isinstance(spec.architecture, architectures.UNetConfig):
        return method(spec.architecture, len(spec.inputs), spec.divisions)
    return method(spec.architecture)
