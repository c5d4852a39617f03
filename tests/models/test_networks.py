import copy
from typing import get_args

import pytest
import torch
from torch import nn

from gazecast.core import maps
from gazecast.core.batch import Batch
from gazecast.models.dfg.fusion import Fusion
from gazecast.models.dfg.quick_layers import Upsample
from gazecast.models.folding import fold_batch_norm
from gazecast.models.interface import FRAME_LAGS, View
from gazecast.models.loading import build_model
from gazecast.models.settings import FusionRule, ModelSettings
from tasks.gaze.settings import preset


def build(network, width, length, **settings):
    return build_model(
        ModelSettings(network=network, width=width, horizon=4, output_length=length, generator=True, **settings), 12
    )


def random_view(size=2):
    frames = torch.randint(256, (size, len(FRAME_LAGS), 64, 64, 3), dtype=torch.uint8)
    batch = Batch(torch.arange(size), torch.rand(size, 256, 2), frames, None)
    return View.of(batch, torch.full((64, 64), maps.LOG_UNIFORM))


def test_the_paper_preset_has_the_published_size():
    with torch.device("meta"):
        network = build_model(preset("dfg-paper").model, 12)
        parts = network.encoder, network.foreground, network.background, network.saliency, network.prior
        counts = [
            sum(weight.numel() for weight in part.parameters()) for part in (*parts, network.make_discriminator())
        ]
    assert counts == [11_021_696, 46_175_876, 46_167_683, 5_663_745, 46_151_297, 44_135_810]


@pytest.mark.parametrize("two_streams", [True, False])
@pytest.mark.parametrize("length", [5, 37])
@pytest.mark.parametrize("name", ["dfg", "dfg-fast"])
def test_any_output_length_works(name, length, two_streams):
    network = build(name, 2, length, two_streams=two_streams)
    generated, pathways, _ = network.anticipate(random_view(), ["frame"], torch.arange(length))
    assert [tuple(log_maps.shape) for log_maps in pathways["frame"]] == [(2, length, 64, 64)] * 2
    assert generated.video.shape[:3] == (2, 3, length)
    assert network.make_discriminator()(generated.video).shape == (2,)


def test_the_saliency_relu_starts_alive():
    network = build("dfg", 4, 8)
    assert (
        network.anticipate(random_view(), ["frame"], torch.arange(8)).pathways["frame"].dfg_g > 0
    ).float().mean() > 0.99


def test_thin_upsampling_has_the_outputs_and_gradients_of_the_plain_layer():
    thin, plain = Upsample(5, 3), nn.ConvTranspose3d(5, 3, 4, 2, 1)
    plain.load_state_dict(thin.state_dict())
    x, weights = torch.randn(2, 5, 3, 4, 6, requires_grad=True), torch.randn(2, 3, 6, 8, 12)
    results = [
        (layer(x), *torch.autograd.grad((layer(x) * weights).sum(), (x, *layer.parameters())))
        for layer in (thin, plain)
    ]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["dfg", "dfg-fast"])
def test_folding_batch_norm_changes_no_output(name):
    network, view, steps = build(name, 4, 8), random_view(), torch.arange(8)
    for parameter in network.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    network.anticipate(view, network.kinds[-1:], steps)
    folded = copy.deepcopy(network.eval())
    fold_batch_norm(folded)
    outputs = [model.anticipate(view, network.kinds[-1:], steps).pathways for model in (network, folded)]
    assert not any(isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d) for module in folded.modules())
    torch.testing.assert_close(*outputs, atol=1e-3, rtol=1e-3)


def test_fusion_rules_on_three_cells():
    saliency, prior = torch.tensor([[[[0.6, 0.3, 0.1]]]]).log(), torch.tensor([[[[0.1, 0.2, 0.7]]]]).log()
    fused = {rule: Fusion(1, 0.5)(saliency, prior, torch.arange(1), rule).flatten() for rule in get_args(FusionRule)}
    expected = {
        "sum": [1, 0.4 + 1 / 6, 1],
        "max": [1, 0.4, 1],
        "product": [0.06, 0.06, 0.07],
        "learned": [0.06**0.5, 0.06**0.5, 0.07**0.5],
        "dfg-g": [0.6, 0.3, 0.1],
        "dfg-p": [0.1, 0.2, 0.7],
    }
    for rule, values in expected.items():
        assert fused[rule].exp().tolist() == pytest.approx(values, abs=1e-4), rule
    assert (fused["log-sum"] / fused["log-sum"][0]).tolist() == pytest.approx([1, 0.6131 + 0.3562, 1], abs=1e-3)
