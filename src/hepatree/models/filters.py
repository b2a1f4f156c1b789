"""Methods that need no weights, and so no file. Nothing here imports PyTorch."""

from hepatree.models.architectures import VesselnessConfig
from hepatree.models.spec import Card, CleanUp, ModelInfo, ModelSpec, Preprocessing

FILTERS = {
    "vesselness": ModelInfo(
        spec=ModelSpec(
            task="vessels",
            inputs=("ct",),
            outputs=("vessels",),
            architecture=VesselnessConfig(method="vesselness", sigmas=(1, 2, 3.5), strength=0.1),
            clean_up=CleanUp(threshold=0.2),
            # The floor keeps the liver's own edge from looking like a ridge.
            preprocessing=Preprocessing(spacing_mm=1.2, zero_hu="liver", range_hu=(-15, 180), scale_hu=60),
        ),
        card=Card(
            name="vesselness",
            description="Bright tubes, by Frangi's filter. It is a baseline for comparisons.",
            limits="Its threshold is fixed, so it misses faint veins and takes noise for twigs.",
        ),
        training=None,
    )
}
