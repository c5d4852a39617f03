import numpy as np
import pytest
import torch

import gazecast
from benchmarks.plain import PlainDFG, plain_discriminator
from gazecast import Stream
from gazecast.core import maps
from gazecast.core.distributed import ProcessGroup
from gazecast.models.dfg.published import Discriminator
from gazecast.models.dfg.quick_layers import as_blocks, rectified_as_blocks
from gazecast.models.interface import View
from gazecast.models.loading import build_model
from gazecast.models.settings import ModelSettings
from tests import tiny

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def dfg(width):
    return build_model(ModelSettings(network="dfg", width=width), 12)


def first_losses(trainer, rates):
    batches = (trainer.objective.sample(np.random.default_rng(seed), 4, slice(None)) for seed in range(len(rates)))
    return list(map(trainer.optimiser, batches, rates))


def test_dfg_has_the_outputs_and_gradients_of_the_plain_network():
    torch.manual_seed(0)
    tuned, plain = dfg(4).double(), PlainDFG(4).double()
    for layer in list(tuned.saliency)[:-1:2]:
        torch.nn.init.normal_(layer.bias, 0, 0.1)
    assert plain.load_state_dict(tuned.state_dict(), strict=False) == ([], ["fusion.weight"])
    frames, weights = torch.randn(2, 3, 64, 64).double(), torch.randn(2, 32, 4096)
    generated, pathways, _ = tuned.anticipate(View(None, None, frames, None), ["frame"], torch.arange(32))
    outputs = (generated.video, *(maps.normalised(part).flatten(2) for part in pathways["frame"])), plain(frames)
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=0, check_dtype=False)
    for video, saliency, prior in outputs:
        (video.square().sum() + (weights * (saliency + prior)).sum()).backward()
    for name, parameter in plain.named_parameters():
        torch.testing.assert_close(tuned.get_parameter(name).grad, parameter.grad, atol=1e-2, rtol=1e-3, msg=name)


def test_a_convolution_straight_into_blocks_equals_the_plain_one():
    torch.manual_seed(0)
    layer, clips = torch.nn.Conv3d(3, 5, 3, 1, 1).double(), torch.randn(2, 3, 4, 6, 8).double().requires_grad_()
    outputs = rectified_as_blocks(clips, layer.weight, layer.bias), as_blocks(layer(clips).relu(), 1)
    gradients = [torch.autograd.grad(output.square().sum(), [clips, *layer.parameters()]) for output in outputs]
    torch.testing.assert_close((outputs[0], gradients[0]), (outputs[1], gradients[1]))


def test_the_discriminator_has_the_outputs_and_gradients_of_the_plain_one():
    torch.manual_seed(0)
    tuned, plain = Discriminator(ModelSettings(network="dfg", width=4)).double(), plain_discriminator(4).double()
    plain.load_state_dict(tuned.layers.state_dict())
    clips = torch.randn(3, 3, 32, 64, 64).double().requires_grad_()
    odds = tuned(clips), -plain(clips).diff()[:, 0]
    torch.testing.assert_close(*odds, atol=1e-5, rtol=0, check_dtype=False)
    gradients = [
        torch.autograd.grad(odd.square().sum(), [clips, *discriminator.parameters()])
        for odd, discriminator in zip(odds, (tuned, plain), strict=True)
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@needs_cuda
def test_the_bf16_saliency_network_on_the_gpu_follows_the_plain_one():
    torch.manual_seed(0)
    tuned, plain = dfg(32).saliency.cuda(), PlainDFG(32).saliency[:-1].cuda()
    plain.load_state_dict(tuned.state_dict())
    clips, weights = torch.randn(2, 3, 32, 64, 64).cuda().requires_grad_(), torch.rand(2, 1, 32, 64, 64).cuda()
    with torch.autocast("cuda", torch.bfloat16):
        outputs = [tuned(clips)]
    outputs.append(plain(clips))
    results = [
        [output, *torch.autograd.grad((weights * output).sum(), [clips, *network.parameters()])]
        for output, network in zip(outputs, (tuned, plain), strict=True)
    ]
    for ours, theirs in zip(*results, strict=True):
        assert (ours - theirs).norm() < 0.15 * theirs.norm()  # rounding flips the ReLUs that are near zero


@needs_cuda
@pytest.mark.parametrize("name", ["dfg", "dfg-fast"])
def test_graphed_steps_follow_eager_ones(name, scene, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)  # a GAN amplifies the order of sums
    group, losses = ProcessGroup(torch.device("cuda")), []
    for graphed in (True, False):
        settings = {"train.precision": "fp32", "train.device": "cuda", "train.cuda_graphs": graphed}
        trainer = tiny.new_trainer(scene, tmp_path / str(graphed), name, settings, group=group)
        losses.append(first_losses(trainer, [1e-4 * iteration for iteration in range(8)]))
    torch.testing.assert_close(*losses, atol=0.02, rtol=0.02)


@needs_cuda
def test_streaming_on_the_gpu_matches_the_cpu(trained):
    streams, random = [Stream(str(trained), device=device) for device in ("cpu", "cuda")], np.random.default_rng(0)
    for _ in range(8):
        frame, gaze = random.integers(256, size=(64, 64, 3), dtype=np.uint8), random.random(2)
        np.testing.assert_allclose(*(stream.push(frame, gaze).log_density for stream in streams), atol=0.05)


@needs_cuda
def test_bf16_reaches_the_validation_score_of_fp32(real_data, tmp_path):
    bits = []
    for precision in ("bf16", "fp32"):
        settings = {"data.fps": 20, "train.steps": 1000, "train.precision": precision}
        run = gazecast.train(real_data / "mspacman", out=tmp_path / precision, settings=settings)
        bits.append(run.result.row("model/video")["info_gain_bits"])
    bf16, fp32 = bits
    print(f"validation bits: bf16 {bf16:.3f}, fp32 {fp32:.3f}")
    assert bf16 == pytest.approx(fp32, abs=0.06) and bf16 > 1.5


@pytest.mark.parametrize("name", ["dfg", "dfg-fast"])
def test_bf16_losses_are_near_those_of_fp32(name, scene, tmp_path):
    losses = [
        first_losses(tiny.new_trainer(scene, tmp_path / precision, name, {"train.precision": precision}), [1e-4] * 2)
        for precision in ("bf16", "fp32")
    ]
    torch.testing.assert_close(*losses, atol=0.05, rtol=0.02)
