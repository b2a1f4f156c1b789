import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from threadpoolctl import threadpool_info

from hepatree.errors import HepatreeError, InputError
from hepatree.geometry import Grid, Volume
from hepatree.inference.convolution import Layer, blank, inner
from hepatree.inference.device import choose_device, choose_precision
from hepatree.inference.models import TASKS
from hepatree.inference.numpy_unet import NumpyUNet
from hepatree.inference.predictor import Predictor
from hepatree.inference.torch_network import predict
from hepatree.models.file import open_model, save_model


@pytest.mark.parametrize("seed", range(16))
def test_a_layer_equals_pytorchs_wherever_it_is_wanted(seed):
    rng = np.random.default_rng(seed)
    side, doubles = [(3, False), (2, False), (2, True), (1, False)][seed % 4]
    inputs, outputs = int(rng.integers(1, 20)), int(rng.integers(1, 33)) + 32 * (seed >= 8)
    image = rng.standard_normal((*2 * rng.integers(1, 14, 3), inputs), np.float32)
    weights = rng.standard_normal((side, side, side, inputs, outputs), np.float32) / (side**3 * inputs) ** 0.5
    layer = Layer(weights, rng.standard_normal(outputs, np.float32), None, doubles)
    x, w, bias = (
        torch.from_numpy(image).movedim(-1, 0),
        torch.from_numpy(weights),
        torch.from_numpy(layer.bias),
    )
    if doubles:
        expected = torch.conv_transpose3d(x, w.permute(3, 4, 0, 1, 2), bias, 2)
    else:
        expected = torch.conv3d(x, w.permute(4, 3, 0, 1, 2), bias, 2 if side == 2 else 1, int(side == 3))
    wanted = rng.random(expected.shape[1:]) < 0.02
    wanted[-1, -1, -1] = True

    features = blank(image.shape[:3], inputs)
    inner(features)[:] = image * layer.needs(wanted)[..., None]
    found = layer(features, wanted)
    np.testing.assert_allclose(inner(found)[wanted], expected.movedim(0, -1)[wanted], atol=3e-4)
    assert np.count_nonzero(found) == np.count_nonzero(inner(found))


@pytest.mark.parametrize("task", TASKS)
def test_numpy_and_pytorch_give_the_same_probabilities(task, phantom):
    file, case = open_model(task), phantom.case
    channels = Predictor(file, "cpu").prepare(case.ct, case.liver, case.vessels)
    image = np.stack([channel.data.T for channel in channels])
    image = image[
        :, *(slice(n // 4, n // 4 + side) for n, side in zip(image.shape[1:], (32, 48, 32), strict=True))
    ]
    everywhere, part = np.ones(image.shape[1:], bool), np.zeros(image.shape[1:], bool)
    part[3:9, 20:, 11:14] = True
    network, blas = NumpyUNet(file.info.spec, file.weights()), threadpool_info()
    expected = predict(file.load().eval(), file.info.spec, image, everywhere)
    assert expected[0].max() > 0.5
    for found, values in zip(network(image, everywhere), expected, strict=True):
        np.testing.assert_allclose(found, values, atol=1e-3)
    found = network(image, part)[0][0]
    np.testing.assert_allclose(found[part], expected[0][0][part], atol=1e-3)
    assert not found[10:].any()
    assert threadpool_info() == blas


def test_a_cpu_segments_and_analyses_without_pytorch(phantom_folder):
    work = "hepatree.segment(sys.argv[1], device='cpu').analyze()"
    code = f"import sys, hepatree; {work}; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, phantom_folder / "ct.nii.gz"], check=True)


@pytest.mark.parametrize("other", ["liver", "tumours"])
def test_weights_that_do_not_fit_their_description_are_refused(other, tmp_path):
    save_model(tmp_path / "model", load_file(open_model(other).path), open_model("vessels").info)
    with pytest.raises(InputError, match="the weights in"):
        Predictor(open_model(tmp_path / "model"), "cpu")


def test_a_gpu_is_chosen_by_its_number(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert choose_device("cuda:1") == torch.device("cuda", 1)
    for name, message in (
        ("cuda:2", "finds 2"),
        ("cuda:", "no device"),
        ("cpu:1", "no device"),
        ("gpu", "no device"),
    ):
        with pytest.raises(InputError, match=message):
            Predictor(open_model("liver"), name)


def test_bfloat16_is_not_chosen_without_its_instructions(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    assert choose_precision(torch.device("cpu")) == torch.float32


def test_a_gpu_short_of_memory_gets_smaller_tiles_and_then_one_line(monkeypatch):
    image = np.random.default_rng(0).random((8, 8, 2000), np.float32)
    volume, predictor = (
        Volume(image, Grid(image.shape, np.eye(4))),
        Predictor(open_model("vessels"), "cpu", "bfloat16"),
    )

    def probabilities(self, tile, generator):
        if tile.numel() > room:
            raise torch.OutOfMemoryError(
                "CUDA out of memory. Tried to allocate 2 GiB.\nSee the documentation."
            )
        return [tile.float()]

    monkeypatch.setattr("hepatree.models.unet.UNet.probabilities", probabilities)
    room = image.size // 3
    np.testing.assert_allclose(predictor([volume], None, image.size).mask.data, image, atol=4e-3)
    room = image.size // 20
    with pytest.raises(HepatreeError, match=r"^The GPU is out of memory\. [^\n]*cpu\.$"):
        predictor([volume], None, image.size)
