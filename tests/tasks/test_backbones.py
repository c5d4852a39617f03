"""All weights are random."""

import numpy as np
import pytest
import timm
import torch
from pytorchvideo.models import hub
from timm.models import save_for_hf
from transformers import BertConfig, VideoMAEConfig, VideoMAEModel, VJEPA2Model

from gazecast import GazecastError
from gazecast.core.devices import CPU
from gazecast.models.backbones.loading import encoder_named
from gazecast.models.backbones.motion import Motion, motion_between
from gazecast.models.backbones.tokens import TOKENS


def clips_for(encoder, width, height):
    return np.random.default_rng(0).integers(256, size=(2, len(encoder.window.frames_s), height, width, 3), dtype="u1")


@pytest.mark.parametrize("name", ["test_vit", "test_convnext", "test_resnet", "test_efficientnet"])
def test_frames_keep_their_aspect_in_any_kind_of_timm_model(name, tmp_path):
    save_for_hf(timm.create_model(name), tmp_path, safe_serialization=True)
    encoder = encoder_named(str(tmp_path))
    assert encoder.frame_size(aspect=4, side=128) == (256, 64)
    assert encoder(clips_for(encoder, 256, 64), CPU).shape == (2, TOKENS, encoder.channels)


def test_the_blocks_that_are_cut_off_finish_the_frozen_features(backbone):
    whole = encoder_named(str(backbone))
    first, last = whole.cut(2)
    clips = clips_for(whole, 8 * whole.patch, 6 * whole.patch)  # so that the grid pools nothing
    finished = last(torch.from_numpy(first(clips, CPU, is_exact=True)).float())
    np.testing.assert_allclose(finished.detach(), whole(clips, CPU, is_exact=True), atol=0.01)
    with pytest.raises(GazecastError, match="tune fewer"):
        whole.cut(60)


def test_jepa_at_another_size_equals_one_that_was_built_for_it(video_model):
    encoder = encoder_named(str(video_model))
    clips = clips_for(encoder, 48, 48)
    pixels = (clips / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    built = VJEPA2Model.from_pretrained(video_model, crop_size=48)
    expected = built.get_vision_features(torch.from_numpy(pixels).float().permute(0, 1, 4, 2, 3))
    cells = encoder.features(torch.from_numpy(clips))[1]
    torch.testing.assert_close(cells.flatten(2).mT, expected.unflatten(1, (8, 9)).mean(1), atol=1e-4, rtol=0)


def test_videomae_takes_frames_of_any_shape(tmp_path):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    VideoMAEModel(VideoMAEConfig(image_size=32, num_frames=4, **sizes)).save_pretrained(tmp_path)
    encoder = encoder_named(str(tmp_path))
    assert encoder(clips_for(encoder, 80, 48), CPU).shape == (2, TOKENS, 16) and len(encoder.window.frames_s) == 4
    with pytest.raises(GazecastError, match="plain vision transformers"):
        encoder.cut(1)


def test_a_model_that_is_not_for_video_is_refused(tmp_path):
    BertConfig().save_pretrained(tmp_path)
    with pytest.raises(GazecastError, match="of the type bert"):
        encoder_named(str(tmp_path))


def test_a_kinetics_network_is_read_from_torchs_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    network = hub.x3d_xs().eval()
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save({"model_state": network.state_dict()}, tmp_path / "hub/checkpoints/X3D_XS.pyth")
    encoder = encoder_named("x3d_xs")
    assert encoder.window.frame_lags(30).tolist() == [36, 24, 12, 0]
    clips = torch.from_numpy(clips_for(encoder, 96, 64))
    expected = torch.nn.Sequential(*network.blocks[:-1])((clips.permute(0, 4, 1, 2, 3) / 255 - 0.45) / 0.225)
    torch.testing.assert_close(encoder.features(clips)[1], expected.mean(2))


def test_patches_are_centred_on_what_changed():
    before = np.zeros((64, 128, 3), np.uint8)
    after = before.copy()
    after[9:12, 99:102, 0], after[39:42, 19:22, 2] = 255, 128
    assert not motion_between(None, before, 12).any()
    motion = Motion.unpacked(torch.from_numpy(motion_between(before, after, 12)))
    assert motion.has_patch.tolist() == [1, 1, 0, 0, 0, 0, 0, 0]
    np.testing.assert_allclose(motion.places[:2] * torch.tensor([128, 64]), [(100.5, 10.5), (20.5, 40.5)], atol=0.1)
    assert motion.patches[:2].view(2, 8, 8, 6)[:, 4, 4].argmax(1).tolist() == [0, 2]
