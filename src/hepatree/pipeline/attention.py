"""What GATSegDiff's graph attends to on one slice of a scan."""

import os

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from hepatree.errors import InputError
from hepatree.export.attention import draw_attention
from hepatree.inference.device import choose_device
from hepatree.inference.prepare import inside, prepare
from hepatree.io.volumes import Source
from hepatree.models.architectures import SLICES
from hepatree.models.file import open_model
from hepatree.models.gatsegdiff.graph import OFFSETS
from hepatree.models.gatsegdiff.method import GATSegDiff
from hepatree.pipeline.segment import segment


def plot_attention(
    source: Source,
    *,
    index: int | None = None,
    liver: Source | None = None,
    model: str | os.PathLike[str] = "gatsegdiff",
    series: str | None = None,
    device: str = "auto",
) -> Image.Image:
    """Attention at the last step of sampling, on axial slice `index`, or the one richest in vessels."""
    file = open_model(model, "vessels")
    method = file.load()
    if not isinstance(method, GATSegDiff) or method.graph is None:
        raise InputError(f"{model} has no graph attention to plot. Give a GATSegDiff model with a graph.")
    result = segment(source, liver=liver, series=series, device=device)
    grid = result.liver.grid
    across = tuple(axis for axis in range(3) if axis != grid.slice_axis)
    shown = np.flatnonzero(result.liver.data.any(axis=across))
    if index is None:
        index = int(shown[(result.vessels.data & result.liver.data).sum(axis=across)[shown].argmax()])
    if index not in shown:
        raise InputError(f"Slice {index} shows no liver. It lies on slices {shown[0]} to {shown[-1]}.")

    (image,) = prepare(file.info.spec, result.scan.ct, result.liver)
    voxel = np.insert(
        np.argwhere(result.liver.data.take(index, grid.slice_axis)).mean(axis=0), grid.slice_axis, index
    )
    plane = int(
        np.clip(round(image.grid.world_to_index(grid.index_to_world(voxel))[2]), 0, image.grid.shape[2] - 1)
    )
    size, (width, height, _) = method.config.size, image.grid.shape
    padded = functional.pad(torch.from_numpy(image.data.T), (0, -width % size, 0, -height % size, 1, 1))
    block = padded[plane : plane + SLICES]
    tiles = block.unfold(1, size, size).unfold(2, size, size).permute(1, 2, 0, 3, 4)

    def joined(values: Tensor) -> np.ndarray:
        """From (tiles, h, w) to one plane."""
        return values.unflatten(0, tiles.shape[:2]).transpose(1, 2).flatten(2).flatten(0, 1).cpu().numpy()

    where = choose_device(device)
    with torch.inference_mode():
        generator = torch.Generator().manual_seed(method.config.sampling.seed)
        masks, last = method.eval().to(where).sample(tiles.flatten(0, 1).to(where), generator)
    assert last.graph is not None
    # A node without edges can only attend to itself, which shows nothing.
    scales = [
        {
            (dy, dx): joined(paid[:, SLICES // 2])
            for (dz, dy, dx), paid in zip(OFFSETS, scale * (scale.count_nonzero(0) > 1), strict=True)
            if not dz
        }
        for scale in last.graph.attention
    ]
    mask = joined(torch.stack(masks).mean(dim=0)[:, 0])[:height, :width] > file.info.spec.clean_up.threshold
    mask &= inside(result.liver, image.grid.crop(np.s_[:, :, plane : plane + 1]))[..., 0].T
    return draw_attention(image.data[..., plane].T, mask, scales, method.config.cell, f"Slice {index}")
