"""Methods by name."""

from collections.abc import Callable

from hepatree.models.method import Method
from hepatree.models.spec import ModelSpec
from hepatree.models.unet import UNet

METHODS: dict[str, Callable[[ModelSpec], Method]] = {"unet": UNet}


def build(spec: ModelSpec) -> Method:
    """The untrained network."""
    return METHODS[spec.architecture.method](spec)
