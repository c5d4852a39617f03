"""Tokens of clips that end at a step, from a Hugging Face video model or a pytorchvideo network."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.core.batch import WindowSpec
from gazecast.core.errors import GazecastError
from gazecast.models.backbones.pretrained import digest_of_weights, first_line
from gazecast.models.backbones.tokens import TokenEncoder

# The clips that each was trained on: how many frames, and how far apart at 30 fps.
KINETICS_CLIPS = {
    "x3d_xs": (4, 12),
    "x3d_s": (13, 6),
    "x3d_m": (16, 5),
    "x3d_l": (16, 5),
    "slow_r50": (8, 8),
    "c2d_r50": (8, 8),
    "i3d_r50": (8, 8),
    "csn_r101": (32, 2),
    "r2plus1d_r50": (16, 4),
}
_KINETICS_MEAN, _KINETICS_STD = 0.45, 0.225
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_MODEL_TYPES = ("vjepa2", "videomae")
_TRANSFORMER_CLIP = (16, 4)


class KineticsEncoder(TokenEncoder):
    patch = 32

    def __init__(self, name: str) -> None:
        from pytorchvideo.models import hub

        try:
            network = getattr(hub, name)(pretrained=True)
        except (OSError, RuntimeError) as error:
            raise GazecastError(
                f"cannot load the Kinetics weights of {name}: {first_line(error)}. Without a network, copy "
                f"pytorchvideo's checkpoint into {torch.hub.get_dir()}/checkpoints"
            ) from error
        self._stages = nn.Sequential(*network.blocks[:-1]).eval().requires_grad_(False)
        self.name, self.digest, self.window = name, digest_of_weights(self._stages), _window(*KINETICS_CLIPS[name])
        self.channels = self.features(torch.zeros(1, len(self.window.frames_s), 32, 32, 3))[0].shape[1]

    def features(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        pixels = (clips.permute(0, 4, 1, 2, 3) / 255 - _KINETICS_MEAN) / _KINETICS_STD
        cells = self._stages.to(clips.device)(pixels).mean(2)
        return cells.amax((2, 3)), cells


class HuggingFaceEncoder(TokenEncoder):
    """These models take only square frames, and VideoMAE only those of one size."""

    def __init__(self, name: str) -> None:
        try:
            from transformers import AutoConfig, AutoModel
        except ImportError as error:
            raise GazecastError(f"{name} needs an extra: pip install 'gazecast[video]'") from error
        try:
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            if config.model_type not in _MODEL_TYPES:
                raise ValueError(f"it is of the type {config.model_type}, not {' or '.join(_MODEL_TYPES)}")
            model: Any = AutoModel.from_pretrained(name, dtype=torch.float32, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise GazecastError(
                f"cannot load the video model {name!r}: {first_line(error)}. Give its name on the Hugging Face hub "
                "or, without a network, its folder"
            ) from error
        self._model, self._is_jepa = model.eval().requires_grad_(False), config.model_type == "vjepa2"
        self.name, self.digest = name, digest_of_weights(model)
        self.channels, self.patch = config.hidden_size, config.patch_size
        frames, apart = _TRANSFORMER_CLIP
        self.window = _window(frames if self._is_jepa else config.num_frames, apart)

    def features(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        model = self._model.to(clips.device)
        mean, std = (torch.tensor(each, device=clips.device) for each in (_IMAGENET_MEAN, _IMAGENET_STD))
        frames = ((clips.flatten(0, 1) / 255 - mean) / std).permute(0, 3, 1, 2)
        side = math.sqrt(frames.shape[2] * frames.shape[3]) if self._is_jepa else model.config.image_size
        cells = round(side / self.patch)
        pixels = functional.interpolate(frames, cells * self.patch, mode="bilinear").unflatten(0, clips.shape[:2])
        if self._is_jepa:
            for layer in model.encoder.layer:  # by which it tells each token's row and column
                layer.attention.grid_size = cells
            tokens = model.get_vision_features(pixels)
        else:
            tokens = functional.layer_norm(model(pixels).last_hidden_state, (self.channels,))
        grid = tokens.unflatten(1, (-1, cells, cells)).mean(1).permute(0, 3, 1, 2)
        return grid.amax((2, 3)), grid


def _window(frames: int, apart: int) -> WindowSpec:
    return WindowSpec(tuple(-back * apart / 30 for back in reversed(range(frames))))
