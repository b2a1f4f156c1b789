"""Methods by their settings. Each is imported only when it is built."""

from pkgutil import resolve_name

from hepatree.models.architectures import UNetConfig
from hepatree.models.method import Method
from hepatree.models.spec import ModelSpec


def build(spec: ModelSpec) -> Method:
    """The untrained network."""
    channels = (len(spec.inputs), spec.divisions) if isinstance(spec.architecture, UNetConfig) else ()
    return resolve_name(f"hepatree.models.{spec.architecture.network}")(spec.architecture, *channels)
