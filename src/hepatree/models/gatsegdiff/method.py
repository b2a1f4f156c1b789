"""The denoiser with its conditions, its loss, and ensembles of its samples.

Without the graph it is the paper's ablation A + B; without the encoder too, A, which is EnsemDiff.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from hepatree.models.architectures import SLICES, TIMESTEPS, GATSegDiffConfig
from hepatree.models.diffusion.samplers import SAMPLERS, draw_noise
from hepatree.models.diffusion.schedule import Schedule
from hepatree.models.diffusion.unet import DenoisingUNet
from hepatree.models.gatsegdiff.attention import GraphBranch, GraphFeatures
from hepatree.models.gatsegdiff.encoder import CTEncoder, Features, MaskDecoder
from hepatree.models.gatsegdiff.graph import Graph, estimated_graph, label_graph, lattice, vessel_cells
from hepatree.models.losses import entropy_loss, mask_loss, weighted_mean
from hepatree.models.method import Batch, Method

_CENTRE = slice(SLICES // 2, SLICES // 2 + 1)
_BACKGROUND_LOGIT = -3.0
_DECODER_WEIGHT = 10
_ESTIMATED = 0.75
"""The share of training samples that get an estimated graph. The others stand for a first pass."""


class Pass(NamedTuple):
    """What one pass of the network gives."""

    prediction: Tensor
    """The noise, or the mask's logits."""
    mask: Tensor
    v: Tensor
    features: Features | None
    graph: GraphFeatures | None


class GATSegDiff(Method):
    def __init__(self, config: GATSegDiffConfig) -> None:
        super().__init__()
        self.config, self.schedule = config, Schedule.linear()
        bottom = config.widths[-1]
        self.unet = DenoisingUNet(SLICES + 1, 2, config.widths, config.blocks, config.groups)
        self.encoder = None if config.encoder == "none" else CTEncoder(config)
        widths = self.encoder.widths if self.encoder else []
        self.graph = None if config.graph == "none" else GraphBranch(widths, bottom, config.size)
        self.decoder = MaskDecoder(widths, bottom) if config.encoder == "medsegdiff" else None
        self.to(memory_format=torch.channels_last)

    def conditioned(self, ct: Tensor) -> Callable[[Tensor, Tensor, Graph], Pass]:
        """The network for one (N, 3, H, W) block of CT, as a function of x_t, t and the graph."""
        ct = ct.contiguous(memory_format=torch.channels_last)
        begun = self.encoder.begin(ct) if self.encoder else None

        def run(noisy: Tensor, t: Tensor, graph: Graph) -> Pass:
            x = torch.cat([ct, noisy.to(ct.dtype)], 1).contiguous(memory_format=torch.channels_last)
            encoding = self.unet.encode(x, t)
            bottom, features, attended = encoding.bottom, None, None
            if self.encoder:
                features = self.encoder(begun, encoding.downsampled)
                bottom = bottom + features.bottom
                if self.graph:
                    attended = self.graph(features.gated, graph, bottom.shape[-1])
                    bottom = bottom + attended.condition
            prediction, v = (
                self.unet.decode(encoding._replace(bottom=bottom)).float().contiguous().split(1, 1)
            )
            if self.config.predicts == "noise":
                mask = self.schedule.mask_from_noise(noisy, prediction, t)
            else:
                prediction = prediction + _BACKGROUND_LOGIT
                mask = prediction.sigmoid()
            return Pass(prediction, mask, v, features, attended)

        return run

    def loss(self, batch: Batch) -> Tensor:
        """Eq. 9, with the variational term that learning the variance needs."""
        config = self.config
        ct, target, weight = (field.reshape(-1, SLICES, config.size, config.size) for field in batch[:3])
        vessel = target > 0.5
        mask = (target if config.soft_labels else vessel.float())[:, _CENTRE]
        counts = weight[:, _CENTRE]
        t, noise = torch.randint(TIMESTEPS, (len(ct),)), torch.randn_like(mask)
        source, graph = self._after_first_pass(ct, mask)
        if config.graph == "labels":
            graph = label_graph(vessel, config.cell)
        noisy = self.schedule.add_noise(source, noise, t)
        result = self.conditioned(ct)(noisy, t, graph)

        if config.predicts == "noise":
            loss = weighted_mean((result.prediction - noise).square(), counts)
        else:
            loss = mask_loss(result.prediction, mask, counts)
        bits = self.schedule.variational_bits(source, noisy, t, result.mask, result.v)
        loss = loss + config.variance_weight * weighted_mean(bits, counts)
        if result.graph:
            logits = self._node_logits(result, graph)
            known = vessel_cells(counts > 0, config.cell).expand_as(logits)
            loss = loss + config.node_weight * entropy_loss(logits, vessel_cells(vessel, config.cell), known)
        if self.decoder:
            error = (self.decoder(result.features) - mask).square()
            loss = loss + _DECODER_WEIGHT * weighted_mean(error, counts)
        return loss

    @torch.no_grad()
    def _after_first_pass(self, ct: Tensor, mask: Tensor) -> tuple[Tensor, Graph]:
        """The labels and the lattice, with the first few replaced by what sampling would go on from.

        A loss that favours vessels thickens whatever x_t shows. A network that has seen only labels in x_t
        does that anew at every step of sampling; one that has seen its own estimates does not.
        """
        whole = self._lattice(ct)
        recycled = round(self.config.recycle * len(ct))
        estimated = round(_ESTIMATED * len(ct)) if self.config.graph == "estimated" else 0
        if not (count := max(recycled, estimated)):
            return mask, whole
        part = self._lattice(ct[:count])
        first = self.conditioned(ct[:count])(
            torch.randn_like(mask[:count]), torch.tensor([TIMESTEPS - 1]), part
        )
        graph = whole
        if estimated:
            is_vessel = torch.ones_like(whole.positions[..., 0], dtype=torch.bool)
            is_vessel[:estimated] = self._node_logits(first, part)[:estimated] > 0
            graph = estimated_graph(whole, is_vessel)
        torch.clear_autocast_cache()  # The weights that it cast just now have no gradient.
        return torch.cat([first.mask[:recycled], mask[recycled:]]), graph

    def _lattice(self, ct: Tensor, edges: bool = True) -> Graph:
        return lattice(ct, self.config.cell, edges and self.config.graph != "edgeless")

    def _node_logits(self, result: Pass, graph: Graph) -> Tensor:
        assert self.graph
        assert result.graph
        return self.graph.classify(result.graph.nodes, graph.edges)[0][..., 0].float()

    def sample(
        self, ct: Tensor, generator: Generator | None, given: Graph | None = None
    ) -> tuple[list[Tensor], Pass]:
        """The ensemble's masks of the centre slices, and the network's last pass."""
        sampling, run = self.config.sampling, self.conditioned(ct)
        whole = graph = given or self._lattice(ct, sampling.edges)
        last: list[Pass] = []

        def denoise(noisy: Tensor, t: int) -> tuple[Tensor, Tensor]:
            nonlocal graph
            is_first = t == TIMESTEPS - 1
            last[:] = [run(noisy, torch.tensor([t]), whole if is_first else graph)]
            if is_first and self.config.graph == "estimated":
                graph = estimated_graph(whole, self._node_logits(last[0], whole) > 0)
            return last[0].mask, last[0].v

        masks = []
        for _ in range(sampling.samples):
            noise = draw_noise(ct[:, _CENTRE], generator)
            mask = SAMPLERS[sampling.sampler](denoise, noise, self.schedule, sampling.steps, generator)
            if self.decoder:
                mask = blend_with_decoder(mask, self.decoder(last[0].features))
            masks.append(mask.clamp(0, 1))
        return masks, last[0]

    def probabilities(self, image: Tensor, generator: Generator | None = None) -> list[Tensor]:
        masks = torch.stack(self.sample(image[:, 0], generator)[0], dim=1)
        mean = masks.mean(dim=1, keepdim=True)
        return [mean, (masks - mean).square().mean(dim=1, keepdim=True)] if masks.shape[1] > 1 else [mean]


def blend_with_decoder(sample: Tensor, decoded: Tensor) -> Tensor:
    """MedSegDiff's output: their mean, unless the sample disagrees with the decoder's mask."""
    a, b = sample > 0.5, decoded > 0.5
    both, total = (x.sum((1, 2, 3), keepdim=True) for x in (a & b, a.int() + b))
    return torch.where(2 * both < 0.65 * total, decoded + 0.25 * sample, (decoded + sample) / 2)
