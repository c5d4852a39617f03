"""A classifier of every step of a sequence, on frozen appearance features and motion."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.core import maps
from gazecast.models.activity.settings import ClassifierSettings
from gazecast.models.activity.streams import MOTION_KERNEL, PATCH_CHANNELS, Appearance, Flow, OverTime, Patches
from gazecast.models.backbones.loading import encoder_named
from gazecast.models.backbones.motion import FLOW_CHANNELS, FLOW_GRID, Motion
from gazecast.models.backbones.tokens import GRID, TOKENS
from gazecast.models.layers import StepMaps, block

MIN_FPS_FOR_MOTION = 4  # between frames further apart, it is only noise to learn by heart

_HIDDEN_DROPOUT = 0.2
_GAZE_CHANNELS = 32


class Scene(NamedTuple):
    """A recording's mean features. What departs from them carries over to other places better than the features do."""

    tokens: Tensor | None = None  # [batch, tokens, channels]
    motion: Tensor | None = None  # [batch, MOTION_SIZE]


class Sequences(NamedTuple):
    """Appearance comes with the first of every `stride` steps."""

    tokens: Tensor  # [batch, steps / stride, TOKENS and then any crop's, channels]
    has_tokens: Tensor  # [batch, steps / stride]
    motion: Tensor | None  # [batch, steps, MOTION_SIZE]
    gaze_maps: Tensor | None  # [batch, steps, FLOW_GRID, FLOW_GRID]: the arm's densities; None in the arm `none`
    present: Tensor  # [batch, steps]; false where padded
    scene: Scene = Scene()


class TemporalClassifier(nn.Module):
    """Logits `[batch, steps, classes]`. Each reads `reach` steps back and, unless causal, ahead."""

    def __init__(self, settings: ClassifierSettings, classes: int, fps: float, channels: int) -> None:
        super().__init__()
        hidden, causal, with_gaze = settings.hidden, settings.is_causal, settings.gaze != "none"
        self.stride, self.has_motion = settings.appearance_stride(fps), fps >= MIN_FPS_FOR_MOTION
        self.tuned = encoder_named(settings.backbone).cut(settings.tuned_blocks)[1] if settings.tuned_blocks else None
        self.appearance = Appearance(channels, hidden, with_gaze, bool(settings.crop_side), settings.is_centred)
        if self.has_motion:
            self.flow, self.patches = Flow(hidden, causal, with_gaze), Patches(hidden, causal, with_gaze)
        dilations = [2**layer for layer in range(math.floor(math.log2(settings.context_s * fps + 1)))]
        self.blocks = nn.ModuleList(
            nn.Sequential(
                OverTime(hidden, hidden, 3, dilation, causal),
                nn.GELU(),
                nn.Dropout(_HIDDEN_DROPOUT),
                nn.Linear(hidden, hidden),
            )
            for dilation in dilations
        )
        for layers in self.blocks:  # context starts with no say
            nn.init.zeros_(layers.get_parameter("3.weight"))
        self.head = nn.Linear(hidden, classes)
        if settings.heads != "activity":
            self.gaze_head = GazeHead(channels, hidden, self.has_motion, settings.horizon)
        self.reach = (2 if causal else 1) * (sum(dilations) + MOTION_KERNEL // 2) + self.stride

    def forward(self, sequences: Sequences) -> Tensor:
        return self.head(self._trunk(sequences)[0])  # type: ignore[no-any-return]

    def with_gaze(self, sequences: Sequences, at: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        """Also log maps `[batch x places, steps, 64, 64]` for `steps` ahead of the places `at` in each sequence."""
        hidden, tokens = self._trunk(sequences)
        tokens = (tokens * sequences.has_tokens[..., None, None])[:, at // self.stride]
        motion, patch_features = None, None
        if sequences.motion is not None:
            motion = Motion.unpacked(sequences.motion[:, at].flatten(0, 1))
            patch_features = self.patches.features(motion)
        log_maps = self.gaze_head(hidden[:, at].flatten(0, 1), tokens.flatten(0, 1), motion, patch_features, steps)
        return self.head(hidden), log_maps

    def _trunk(self, sequences: Sequences) -> tuple[Tensor, Tensor]:
        """The hidden state of each step, and the tokens after any tuned blocks."""
        tokens, has_tokens, rows, gaze_maps, present, scene = sequences
        tokens, usual_tokens = self._finished(tokens), None if scene.tokens is None else self._finished(scene.tokens)
        present, motion = present[..., None], None if rows is None else Motion.unpacked(rows)
        speed_at_tokens = None if motion is None else motion.flow[:, :: self.stride, ..., 2]
        gaze_at_tokens = None if gaze_maps is None else gaze_maps[:, :: self.stride]
        appearance = self.appearance(tokens, usual_tokens, speed_at_tokens, gaze_at_tokens)
        hidden = (appearance * has_tokens[..., None]).repeat_interleave(self.stride, 1)
        if motion is not None:
            usual_flow = None if scene.motion is None else Motion.unpacked(scene.motion).flow
            hidden = hidden + self.flow(motion.flow, usual_flow, gaze_maps, present)
            hidden = hidden + self.patches(motion, gaze_maps, present)
        for layers in self.blocks:
            hidden = hidden + layers(hidden * present)
        return hidden, tokens

    def _finished(self, tokens: Tensor) -> Tensor:
        """A crop's tokens have been through the whole frozen backbone already."""
        if self.tuned is None:
            return tokens.float()
        return torch.cat([self.tuned(tokens[..., :TOKENS, :].float()), tokens[..., TOKENS:, :].float()], -2)


class GazeHead(nn.Module):
    """Lays one step's tokens, flow and patches out on a grid, and reads maps off that in the light of the trunk."""

    def __init__(self, channels: int, hidden: int, has_motion: bool, horizon: int) -> None:
        super().__init__()
        self.from_tokens = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, _GAZE_CHANNELS))
        self.from_trunk = nn.Linear(hidden, _GAZE_CHANNELS)
        if has_motion:
            self.from_motion = nn.Linear(FLOW_CHANNELS + PATCH_CHANNELS, _GAZE_CHANNELS)
        self.layers = nn.Sequential(block(_GAZE_CHANNELS, _GAZE_CHANNELS, 1), block(_GAZE_CHANNELS, _GAZE_CHANNELS))
        self.maps = StepMaps(_GAZE_CHANNELS, FLOW_GRID, horizon)

    def forward(
        self, hidden: Tensor, tokens: Tensor, motion: Motion | None, patch_features: Tensor | None, steps: Tensor
    ) -> Tensor:
        grid = self.from_tokens(tokens[:, 1:TOKENS]).transpose(1, 2).unflatten(2, GRID)
        grid = functional.interpolate(grid, FLOW_GRID, mode="bilinear") + self.from_trunk(hidden)[..., None, None]
        if motion is not None:
            across, down = maps.bell(motion.places, 0.5 / FLOW_GRID, FLOW_GRID).unbind(-2)
            spread = torch.einsum("bpy,bpx,bpc->byxc", down, across, patch_features)
            grid = grid + self.from_motion(torch.cat([motion.flow, spread], -1)).permute(0, 3, 1, 2)
        return self.maps(self.layers(grid), steps)  # type: ignore[no-any-return]
