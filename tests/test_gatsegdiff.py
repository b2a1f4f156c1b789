from itertools import product

import numpy as np
import pytest
import skfmm
import torch
from torch.nn import functional
from torch_geometric.nn import GATv2Conv

from hepatree.evaluation.metrics import dice
from hepatree.models.architectures import GATSegDiffConfig
from hepatree.models.gatsegdiff.attention import LIIF3D, GATv2
from hepatree.models.gatsegdiff.encoder import CTEncoder
from hepatree.models.gatsegdiff.graph import OFFSETS, estimated_graph, label_graph, lattice, vessel_cells
from hepatree.models.gatsegdiff.method import GATSegDiff, blend_with_decoder
from hepatree.models.method import Batch

SMALL = {"method": "gatsegdiff", "size": 16, "widths": (8, 8, 8, 16), "blocks": 1, "groups": 2}
SMALL |= {"encoder_width": 4, "cell": 2}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def small(**changes):
    """With no weight at zero, so that every path counts."""
    method = GATSegDiff(GATSegDiffConfig(**SMALL | changes))
    for weights in method.parameters():
        weights.data += 0.05 * torch.randn_like(weights)
    return method


def pairs(graph):
    """The first block's edges as (heard, hearer), with nodes as (slice, row, column)."""
    return {
        (tuple(np.add(node, OFFSETS[k]).tolist()), tuple(node))
        for k, *node in graph.edges[:, 0].nonzero().tolist()
        if k
    }


def test_the_papers_network_has_the_published_size():
    with torch.device("meta"):
        method = GATSegDiff(GATSegDiffConfig(method="gatsegdiff"))

    def count(*words):
        return sum(w.numel() for name, w in method.named_parameters() if any(word in name for word in words))

    assert count("unet.") == 113_673_218
    assert count("encoder.stages", "encoder.mix", "encoder.last") == 14_143_776
    assert (count(".project"), count(".filter")) == (111_072, 3_047_424)
    # The authors leave two kinds of layer unregistered, and their LIIFs weigh offsets that cancel.
    assert count("") == 135_238_982 + 262_656 + 1_444 - 6 * 480 - 4 * 512


def test_the_lattice_is_the_papers():
    graph = lattice(torch.zeros(1, 3, 256, 256), 8)
    assert graph.positions.shape == (1, 3, 32, 32, 2)
    assert graph.positions[0, 1, 2, 5].tolist() == [43.5, 19.5]
    assert len(pairs(graph)) == 2 * 8000
    assert not pairs(lattice(torch.zeros(1, 3, 256, 256), 8, edges=False))


@pytest.mark.parametrize("seed", range(4))
def test_the_label_graph_joins_what_fast_marching_joins(seed):
    torch.manual_seed(seed)
    vessel = functional.avg_pool2d(torch.randn(1, 3, 34, 34), 3, 1) > 0.45
    label, speed = vessel[0].numpy(), vessel_cells(vessel, 4)[0].double().numpy()
    graph = label_graph(vessel, 4)

    def place(node):
        k, j, i = node
        y, x = np.argwhere(label[k, 4 * j : 4 * j + 4, 4 * i : 4 * i + 4]).mean(axis=0)
        return np.array([k, 4 * j + y, 4 * i + x])

    near, kept = set(), set()
    for node in map(tuple, np.argwhere(speed).tolist()):
        assert graph.positions[0][node].tolist() == pytest.approx(place(node)[:0:-1])
        start = np.ones_like(speed)
        start[node] = 0
        times = np.ma.filled(skfmm.travel_time(start, speed), np.inf)
        for other in {*map(tuple, np.argwhere(times < 1.2).tolist())} - {node}:
            near.add((other, node))
            if label[tuple(np.round(np.round((place(node) + place(other)) / 2, 5)).astype(int))]:
                kept.add((other, node))
    assert pairs(graph) == kept
    assert 20 < len(kept) < len(near)


def test_an_estimated_graph_joins_only_neighbours_that_are_both_vessel():
    is_vessel = torch.rand(1, 3, 4, 5) > 0.5
    whole = lattice(torch.zeros(1, 3, 8, 10), 2)
    graph = estimated_graph(whole, is_vessel)
    assert pairs(graph) == {(a, b) for a, b in pairs(whole) if is_vessel[0][a] and is_vessel[0][b]} != set()
    assert graph.edges[0].all()


@pytest.mark.parametrize(("graph", "leaks"), [("labels", True), ("estimated", False), ("lattice", False)])
def test_only_the_label_graph_depends_on_the_labels(graph, leaks):
    method, image, seen = small(graph=graph), torch.randn(4, 1, 3, 16, 16), []
    method.graph.register_forward_pre_hook(lambda module, inputs: seen.append(inputs[1].edges))
    edges = []
    for target in (image > 0, image < 0):
        torch.manual_seed(1)
        method(Batch(image, target.float(), torch.ones_like(image), image))
        edges.append(seen[-1])
    assert torch.equal(*edges) != leaks


def test_sampling_starts_each_sample_on_the_lattice_and_goes_on_with_its_estimate():
    method, seen = small(graph="estimated", sampling={"steps": 3, "samples": 2}).eval(), []
    method.graph.register_forward_pre_hook(lambda module, inputs: seen.append(pairs(inputs[1])))
    method.graph.classify.register_forward_hook(lambda module, inputs, out: (out[0] - out[0].median(), None))
    method.sample(ct := torch.randn(1, 3, 16, 16), None)
    assert seen[0] == seen[3] == pairs(lattice(ct, 2))
    assert set() < seen[1] == seen[2] < seen[0]


@pytest.mark.parametrize("kind", ["labels", "lattice", "edgeless"])
def test_gatv2_matches_pytorch_geometric(kind):
    vessel = torch.rand(1, 3, 8, 10) > 0.4
    graph = label_graph(vessel, 2) if kind == "labels" else lattice(vessel, 2, kind == "lattice")
    ours, theirs = GATv2(5, 7), GATv2Conv(5, 7)
    torch.nn.init.normal_(ours.bias)
    theirs.lin_l.load_state_dict(ours.source.state_dict())
    theirs.lin_r.load_state_dict(ours.target.state_dict())
    theirs.att.data, theirs.bias.data = ours.score.weight.data[None], ours.bias.data
    nodes, number = torch.randn(1, 3, 4, 5, 5), torch.arange(60).view(3, 4, 5)
    edges = torch.tensor([[number[a], number[b]] for a, b in pairs(graph)], dtype=torch.long).view(-1, 2).T
    torch.testing.assert_close(ours(nodes, graph.edges)[0].flatten(0, 3), theirs(nodes.flatten(0, 3), edges))


def test_liif_is_equation_5_written_out():
    liif, features, positions = LIIF3D(4), torch.randn(1, 12, 8, 8), 1.5 + 27 * torch.rand(1, 3, 2, 2, 2)
    nodes = liif(features, positions, size=32)
    unfolded = functional.unfold(features.view(3, 4, 8, 8), 3, padding=1).view(3, 36, 8, 8)
    offset_weights = torch.randn(4, 2)  # Whatever they are, they cancel.
    for plane, row, column in product(range(3), range(2), range(2)):
        point = (positions[0, plane, row, column] + 0.5) / 4 - 0.5
        expected = 0
        for step in product((0, 1), repeat=2):
            corner, opposite = point.floor() + torch.tensor(step), point.floor() + 1 - torch.tensor(step)
            u = unfolded[plane, :, int(corner[1]), int(corner[0])]
            g = liif.g.weight.flatten(1) @ u + offset_weights @ (point - corner) + liif.g.bias
            expected += (point - opposite).abs().prod() * g
        torch.testing.assert_close(nodes[0, plane, row, column], expected)


@pytest.mark.parametrize("changed", range(3))
def test_a_slice_changes_only_its_own_plane_of_nodes(changed):
    encoder, liif = CTEncoder(GATSegDiffConfig(**SMALL)).eval(), LIIF3D(8)
    ct, noisy = torch.randn(1, 3, 16, 16), [torch.randn(1, 8, side, side) for side in (8, 4)]
    other = ct.clone()
    other[:, changed] += 1
    before, after = (
        liif(encoder(encoder.begin(x), noisy).gated[1], lattice(x, 2).positions, 16) for x in (ct, other)
    )
    assert (before != after).flatten(2).any(dim=2)[0].tolist() == [plane == changed for plane in range(3)]


@pytest.mark.parametrize(
    "switches",
    [
        {},
        {"graph": "lattice", "predicts": "mask", "dropout": 0.1, "recycle": 0.5},
        {"graph": "estimated"},
        {"graph": "estimated", "predicts": "mask", "recycle": 0.5},
        {"graph": "none"},
        {"graph": "none", "encoder": "none"},
        {"graph": "none", "encoder": "medsegdiff"},
    ],
)
def test_the_loss_trains_every_weight(switches):
    method, image = small(**switches), torch.randn(2, 1, 6, 16, 16)
    with torch.autocast("cpu", torch.bfloat16):
        loss = method(Batch(image, (image > 0).float(), torch.ones_like(image), image))
    loss.backward()
    assert [name for name, weights in method.named_parameters() if not weights.grad.any()] == []


def test_samples_are_seeded_and_an_ensemble_gives_their_mean_and_variance():
    sampling = {"sampler": "ddpm", "steps": 3, "samples": 3}
    method, image = small(sampling=sampling).eval(), torch.randn(2, 1, 3, 16, 16)
    with torch.no_grad():
        masks = torch.cat(method.sample(image[:, 0], torch.Generator().manual_seed(5))[0], dim=1)
        mean, variance = method.probabilities(image, torch.Generator().manual_seed(5))
        other = method.probabilities(image, torch.Generator().manual_seed(6))[0]
    torch.testing.assert_close(mean[:, 0, 0], masks.mean(dim=1))
    torch.testing.assert_close(variance[:, 0, 0], masks.var(dim=1, correction=0))
    assert variance.max() > 0.1
    assert not torch.equal(mean, other)


@pytest.mark.parametrize("switches", [{"graph": "edgeless"}, {"sampling": {"steps": 1, "edges": False}}])
def test_without_edges_a_node_attends_to_itself(switches):
    method = small(**{"sampling": {"steps": 1}} | switches).eval()
    _, last = method.sample(torch.randn(1, 3, 16, 16), None)
    assert all((scale[0] == 1).all() for scale in last.graph.attention)


def test_medsegdiff_trusts_its_decoder_where_the_two_disagree():
    decoded = torch.tensor([0.9, 0.8, 0.1, 0.1]).expand(2, 1, 1, 4)
    samples = torch.tensor([[1.0, 1, 0, 0], [0, 0, 1, 1]]).view(2, 1, 1, 4)
    expected = torch.tensor([[0.95, 0.9, 0.05, 0.05], [0.9, 0.8, 0.35, 0.35]])
    torch.testing.assert_close(blend_with_decoder(samples, decoded).view(2, 4), expected)


@pytest.mark.slow
def test_noise_prediction_learns_to_draw_what_the_ct_shows():
    def discs(count):
        places = 3 + 10 * torch.rand(2, count, 1, 1, 1, 1)
        y, x = torch.arange(16)[:, None] - places[0], torch.arange(16) - places[1]
        target = (x**2 + y**2 < 12).float().expand(-1, 1, 3, -1, -1)
        return Batch(2 * target + 0.3 * torch.randn(target.shape), target, torch.ones_like(target), target)

    sampling = {"sampler": "ddpm", "steps": 50}
    config = GATSegDiffConfig(**SMALL | {"widths": (8, 8, 8), "graph": "estimated", "sampling": sampling})
    method, unseen, steps = GATSegDiff(config), discs(16), 300

    def overlap():
        with torch.no_grad():
            found = method.eval().probabilities(unseen.image)[0][:, 0, 0]
        return dice(found.numpy() > 0.5, unseen.target[:, 0, 1].numpy() > 0.5)

    assert config.predicts == "noise"
    assert overlap() < 0.3
    optimiser = torch.optim.AdamW(method.train().parameters(), 1e-2, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(steps):
        method(discs(8)).backward()
        torch.nn.utils.clip_grad_norm_(method.parameters(), 1)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    assert overlap() > 0.8
