"""Methods that need no weights, and so no file. Nothing here imports PyTorch."""

from hepatree.models.architectures import GraphCutsConfig, VesselnessConfig
from hepatree.models.spec import Card, CleanUp, ModelInfo, ModelSpec, Preprocessing


def _filter(
    config: VesselnessConfig | GraphCutsConfig, threshold: float, description: str, limits: str
) -> ModelInfo:
    spec = ModelSpec(
        task="vessels",
        inputs=("ct",),
        outputs=("vessels",),
        architecture=config,
        clean_up=CleanUp(threshold=threshold),
        # The floor keeps the liver's own edge from looking like a ridge.
        preprocessing=Preprocessing(spacing_mm=1.2, zero_hu="liver", range_hu=(-15, 180), scale_hu=60),
    )
    return ModelInfo(
        spec=spec, card=Card(name=config.method, description=description, limits=limits), training=None
    )


FILTERS = {
    "vesselness": _filter(
        VesselnessConfig(method="vesselness", sigmas=(1, 2, 3.5), strength=0.1),
        threshold=0.2,
        description="Bright tubes, by Frangi's filter. It is a baseline for comparisons.",
        limits="Its threshold is fixed, so it misses faint veins and takes noise for twigs.",
    ),
    "graph-cuts": _filter(
        GraphCutsConfig(method="graph-cuts", sigmas=(1, 2, 3.5), strength=0.1, tube_weight=7, smoothness=0.2),
        threshold=0.5,
        description="Bright tubes, by a minimum cut on intensity and vesselness. It is a baseline.",
        limits="It approximates Sangsefidi et al.'s method. It may take bright tumours for vessel.",
    ),
}
