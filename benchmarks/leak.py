"""Why GATSegDiff fails with the label graph. It trains six small models first, into `runs/`."""

from itertools import chain
from pathlib import Path

import numpy as np
import torch
from tables import heading, row

from hepatree.comparison.plan import read_plan
from hepatree.comparison.run import train_all
from hepatree.evaluation.metrics import dice
from hepatree.models.gatsegdiff.graph import label_graph
from hepatree.training.examples import held_out_cases, to_example
from hepatree.training.patches import draw_batch
from hepatree.training.recipe import Augmentation

COMPARISON = Path(__file__).parents[1] / "recipes/comparisons/development-leak.toml"
_TILES = 260


@torch.inference_mode()
def _dice(method, tiles, graph) -> float:
    ct, target, weight = (field[:, 0] for field in tiles[:3])
    found = method.sample(ct, torch.Generator().manual_seed(0), graph)[0][0][:, 0]
    known = weight[:, 1] > 0
    return 100 * dice(((found > 0.5) & known).numpy(), ((target[:, 1] > 0.5) & known).numpy())


def label_graph_at_inference(data: Path) -> None:
    plan = read_plan(COMPARISON)
    models = train_all(
        plan, Path("runs") / COMPARISON.stem, data, device="cpu", overwrite=False, report=lambda *news: None
    )
    size = plan.base.model.architecture.size
    training = plan.base.training.model_copy(update={"batch": _TILES, "patch": (size, size, 3)})
    plain = plan.base.model_copy(update={"training": training, "augmentation": Augmentation()})
    examples = [to_example(entry.read(), plain) for entry in chain(*held_out_cases(plain, data))]
    tiles = draw_batch(examples, plain, np.random.default_rng(0))

    heading(
        f"Dice over {_TILES} tiles of the development set", "Model", "As it is used", "Given the label graph"
    )
    for name, (file,) in models.items():
        method, config = file.load().eval(), file.info.spec.architecture
        told = label_graph(tiles.target[:, 0] > 0.5, config.cell)
        row(name, _dice(method, tiles, None), _dice(method, tiles, told) if config.graph == "labels" else "")
