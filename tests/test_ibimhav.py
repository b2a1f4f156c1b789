import pytest
import torch
from monai.losses import TverskyLoss

from hepatree.models.architectures import IBIMHAVConfig
from hepatree.models.ibimhav.attention import InductiveBiasedAttention, SwinBlock
from hepatree.models.ibimhav.layers import Expand, Merge
from hepatree.models.ibimhav.network import IBIMHAVNet
from hepatree.models.losses import soft_dice, weighted_dice_loss
from hepatree.models.method import Batch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def brute_force(layer, x):
    """Every token against every other, with no rolling and no padding."""
    shape = torch.tensor(x.shape[1:4])
    shifted = torch.cartesian_prod(*map(torch.arange, shape)) + 2 * ((shape > 4) & layer.shifted)
    window, place = shifted // 4, shifted % 4
    tokens = placed = x.flatten(1, 3)
    if layer.absolute is not None:
        placed = tokens + layer.absolute[place @ torch.tensor([16, 4, 1])]
    q, k, v = (
        part.unflatten(-1, (layer.heads, -1))
        for part in (*layer.query_key(placed).chunk(2, dim=-1), layer.value(tokens))
    )
    scores = torch.einsum("nihc,njhc->nhij", q, k) / q.shape[-1] ** 0.5
    if layer.relative is not None:
        dz, dy, dx = (place[:, None] - place + 3).unbind(-1)
        scores = scores + layer.relative.view(-1, 7, 7, 7)[:, dz, dy, dx]
    attention = scores.masked_fill((window[:, None] != window).any(dim=-1), -torch.inf).softmax(dim=-1)
    return layer.out(torch.einsum("nhij,njhc->nihc", attention, v).flatten(2)).view(x.shape)


@pytest.mark.parametrize("position", ["both", "absolute", "relative"])
@pytest.mark.parametrize("shifted", [False, True])
@pytest.mark.parametrize("shape", [(8, 8, 8), (6, 8, 8), (3, 4, 12), (5, 7, 9)])
def test_window_attention_matches_brute_force(shape, shifted, position):
    layer, x = InductiveBiasedAttention(8, 2, position, shifted), torch.randn(2, *shape, 8)
    if layer.relative is not None:
        torch.nn.init.normal_(layer.relative)
    torch.testing.assert_close(layer(x), brute_force(layer, x))


def test_the_papers_network_has_its_shapes():
    with torch.device("meta"):
        network = IBIMHAVNet(IBIMHAVConfig(method="ibimhav", drop_path=0))
        shapes = []
        for block in network.modules():
            if isinstance(block, SwinBlock):
                block.register_forward_hook(lambda _, __, x: shapes.append(x.shape[1:]))
        assert network.logits(torch.zeros(1, 1, 96, 128, 128)).shape == (1, 1, 96, 128, 128)
    levels = [(24, 32, 32, 128), (12, 16, 16, 256), (6, 8, 8, 512)]
    assert shapes == [levels[level] for level in (0, 0, 1, 1, 2, 2, 1, 1, 0, 0)]
    assert sum(weights.numel() for weights in network.parameters()) == pytest.approx(14e6, rel=0.03)


def test_the_loss_is_dice_at_beta_one_and_tversky_at_six():
    probability, target = torch.rand(2, 1, 20, 20, 20), (torch.rand(2, 1, 20, 20, 20) > 0.8).float()
    weight = torch.ones_like(target)
    dice = soft_dice(probability, target, weight).item()
    assert weighted_dice_loss(probability, target, weight, 1).item() == pytest.approx(1 - dice, abs=1e-3)
    expected = TverskyLoss(alpha=3, beta=3, batch=True)(probability, target).item()
    assert weighted_dice_loss(probability, target, weight, 6).item() == pytest.approx(expected, abs=1e-5)


def test_merging_gathers_each_block_and_expanding_undoes_it():
    x = torch.rand(2, 4, 6, 8, 3)
    torch.testing.assert_close(Merge()(x)[1, 1, 2, 3], x[1, 2:4, 4:6, 6:8].flatten())
    torch.testing.assert_close(Expand()(Merge()(x)), x)


SMALL = {"method": "ibimhav", "crop": (32, 32, 32), "width": 8, "heads": 1, "local_width": 4, "drop_path": 0}


@pytest.mark.parametrize(
    "switch",
    [
        {"position": "absolute"},
        {"position": "relative"},
        {"downsampling": "merging"},
        {"downsampling": "convolution3"},
        {"upsampling": "trilinear"},
        {"upsampling": "expanding"},
        {"local_path": False},
        {"depths": (2, 4)},
    ],
)
def test_each_ablation_is_another_network_whose_weights_all_learn(switch):
    network, usual = (IBIMHAVNet(IBIMHAVConfig(**SMALL | change)) for change in (switch, {}))
    assert [w.shape for w in network.parameters()] != [w.shape for w in usual.parameters()]
    image = torch.randn(1, 1, 32, 32, 32)
    network(Batch(image, (image > 1).float(), torch.ones_like(image), image)).backward()
    assert [name for name, weights in network.named_parameters() if not weights.grad.any()] == []
