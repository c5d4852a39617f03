import numpy as np
import pytest
import torch

from benchmarks.plain import PlainDFG, plain_discriminator
from gazecast import Stream
from gazecast.config import ModelConfig, updated
from gazecast.data.prepare import open_store
from gazecast.models import maps
from gazecast.models.dfg import Discriminator
from gazecast.models.forecaster import build_network
from gazecast.models.network import View
from gazecast.models.quick_layers import as_blocks, rectified_as_blocks
from gazecast.presets import preset
from gazecast.runs import Run
from gazecast.team import Team
from gazecast.training.gaze import build_task, start_run, train_gaze
from gazecast.training.step import Stepper

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_dfg_has_the_outputs_and_gradients_of_the_plain_network():
    torch.manual_seed(0)
    tuned, plain = build_network(ModelConfig("dfg", 4)).double(), PlainDFG(4).double()
    for layer in list(tuned.saliency)[:-1:2]:
        torch.nn.init.normal_(layer.bias, 0, 0.1)
    assert plain.load_state_dict(tuned.state_dict(), strict=False) == ([], ["fusion.weight"])
    frames, weights = torch.randn(2, 3, 64, 64).double(), torch.randn(2, 32, 4096)
    generated, pathways = tuned(View(None, None, frames, None), ["frame"], torch.arange(32))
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
    tuned, plain = Discriminator(ModelConfig("dfg", 4)).double(), plain_discriminator(4).double()
    plain.load_state_dict(tuned.layers.state_dict())
    clips = torch.randn(3, 3, 32, 64, 64).double().requires_grad_()
    odds = tuned(clips), -plain(clips).diff()[:, 0]
    torch.testing.assert_close(*odds, atol=1e-5, rtol=0, check_dtype=False)
    gradients = [
        torch.autograd.grad(odd.square().sum(), [clips, *judge.parameters()])
        for odd, judge in zip(odds, (tuned, plain), strict=True)
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@needs_cuda
def test_the_bf16_saliency_network_on_the_gpu_follows_the_plain_one():
    torch.manual_seed(0)
    tuned, plain = build_network(ModelConfig("dfg", 32)).saliency.cuda(), PlainDFG(32).saliency[:-1].cuda()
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
def test_graphed_steps_follow_eager_ones(name, tiny, store, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)  # a GAN amplifies the order of sums
    run, team = Run(tmp_path / "run"), Team(torch.device("cuda"))
    config = start_run(tiny(name, {"train.precision": "fp32", "train.device": "cuda"}), store, run)
    losses = []
    for graphed in (True, False):
        task = build_task(config, store, run, team)[0].cuda()
        stepper = Stepper(task, updated(config.train, {"cuda_graphs": graphed}), team)
        steps = [stepper(task.sample(np.random.default_rng(step), 4, slice(None)), 1e-4 * step) for step in range(8)]
        losses.append(steps)
    torch.testing.assert_close(*losses, atol=0.02, rtol=0.02)


@needs_cuda
def test_streaming_on_the_gpu_matches_the_cpu(trained):
    streams, random = [Stream(str(trained), device=device) for device in ("cpu", "cuda")], np.random.default_rng(0)
    for _ in range(8):
        frame, gaze = random.integers(256, size=(64, 64, 3), dtype=np.uint8), random.random(2)
        np.testing.assert_allclose(*(stream.push(frame, gaze).log_density for stream in streams), atol=0.05)


@needs_cuda
def test_bf16_reaches_the_validation_score_of_fp32(real_data, tmp_path):
    config = updated(preset("dfg-fast"), {"data.path": real_data / "mspacman", "data.fps": 20, "train.steps": 1000})
    store = open_store(config.data)
    results = [
        train_gaze(updated(config, {"train.precision": name}), store, Run(tmp_path / name)) for name in ("bf16", "fp32")
    ]
    bf16, fp32 = (result.row("model/video")["info_gain_bits"] for result in results)
    print(f"validation bits: bf16 {bf16:.3f}, fp32 {fp32:.3f}")
    assert bf16 == pytest.approx(fp32, abs=0.06) and bf16 > 1.5


@pytest.mark.parametrize("name", ["dfg", "dfg-fast"])
def test_bf16_losses_are_near_those_of_fp32(name, tiny, store, tmp_path):
    run, team = Run(tmp_path / "run"), Team(torch.device("cpu"))
    config, losses = start_run(tiny(name), store, run), []
    for precision in ("bf16", "fp32"):
        task = build_task(config, store, run, team)[0]
        stepper = Stepper(task, updated(config.train, {"precision": precision}), team)
        losses.append([stepper(task.sample(np.random.default_rng(step), 4, slice(None)), 1e-4) for step in range(2)])
    torch.testing.assert_close(*losses, atol=0.05, rtol=0.02)
