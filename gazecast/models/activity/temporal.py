"""A classifier of every step of a sequence, on frozen appearance features and optical flow."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.core import maps
from gazecast.models.activity.settings import ClassifierSettings
from gazecast.models.backbones.flow import FLOW_GRID
from gazecast.models.backbones.tokens import GRID

MIN_FPS_FOR_FLOW = 4  # between frames further apart, it is only noise to learn by heart

_MOTION_GRID = (4, 8)
_MOTION_KERNEL = 5
_PLACE_GAIN = 5  # lets the attention's map of places learn within a short training
_SCENE_GAIN = 0.3
_APPEARANCE_DROPOUT, _MOTION_DROPOUT, _HIDDEN_DROPOUT = 0.7, 0.3, 0.2


class Scene(NamedTuple):
    """A recording's mean features. What departs from them carries over to other places better than the features do."""

    tokens: Tensor  # [batch, 1 + cells, channels]
    flow: Tensor | None = None  # [batch, FLOW_GRID, FLOW_GRID, FLOW_CHANNELS]


class Sequences(NamedTuple):
    """Appearance comes with the first of every `stride` steps."""

    tokens: Tensor  # [batch, steps / stride, 1 + cells, channels]
    has_tokens: Tensor  # [batch, steps / stride]
    flow: Tensor | None  # [batch, steps, FLOW_GRID, FLOW_GRID, FLOW_CHANNELS]
    gaze_maps: Tensor | None  # [batch, steps, FLOW_GRID, FLOW_GRID]: the arm's densities; None in the arm `none`
    present: Tensor  # [batch, steps]; false where padded
    scene: Scene  # zero for a causal model


class TemporalClassifier(nn.Module):
    """Logits `[batch, steps, classes]`. Each reads `reach` steps back and, unless causal, ahead."""

    def __init__(self, settings: ClassifierSettings, classes: int, fps: float, channels: int) -> None:
        super().__init__()
        hidden, self.stride = settings.hidden, settings.appearance_stride(fps)
        self.appearance = Appearance(channels, hidden, with_gaze=settings.gaze != "none")
        self.motion = Motion(hidden, settings.causal, settings.gaze != "none") if fps >= MIN_FPS_FOR_FLOW else None
        dilations = [2**layer for layer in range(math.floor(math.log2(settings.context_s * fps + 1)))]
        self.blocks = nn.ModuleList(
            nn.Sequential(
                OverTime(hidden, hidden, 3, dilation, settings.causal),
                nn.GELU(),
                nn.Dropout(_HIDDEN_DROPOUT),
                nn.Linear(hidden, hidden),
            )
            for dilation in dilations
        )
        for block in self.blocks:  # context starts with no say
            nn.init.zeros_(block.get_parameter("3.weight"))
        self.head = nn.Linear(hidden, classes)
        self.reach = (2 if settings.causal else 1) * (sum(dilations) + _MOTION_KERNEL // 2) + self.stride

    def forward(self, sequences: Sequences) -> Tensor:
        tokens, has_tokens, flow, gaze_maps, present, scene = sequences
        present, flow = present[..., None], None if flow is None else flow.float()
        speed_at_tokens = None if flow is None else flow[:, :: self.stride, ..., 2]
        gaze_at_tokens = None if gaze_maps is None else gaze_maps[:, :: self.stride]
        appearance = self.appearance(tokens.float(), scene.tokens, speed_at_tokens, gaze_at_tokens)
        hidden = (appearance * has_tokens[..., None]).repeat_interleave(self.stride, 1)
        if self.motion:
            hidden = hidden + self.motion(flow, scene.flow, gaze_maps, present)
        for block in self.blocks:
            hidden = hidden + block(hidden * present)
        return self.head(hidden)  # type: ignore[no-any-return]


class OverTime(nn.Conv1d):
    """A convolution of `[batch, steps, channels]` that keeps the number of steps."""

    def __init__(self, channels_in: int, channels_out: int, kernel: int, dilation: int, causal: bool) -> None:
        super().__init__(channels_in, channels_out, kernel, dilation=dilation)
        span = dilation * (kernel - 1)
        self._margins = (span, 0) if causal else (span // 2, span // 2)

    def forward(self, sequence: Tensor) -> Tensor:
        return super().forward(functional.pad(sequence.transpose(1, 2), self._margins)).transpose(1, 2).contiguous()


class Standardise(nn.BatchNorm1d):
    """Scales each feature of `[batch, steps, features]`. Training drops some, for a whole sequence at a time."""

    def __init__(self, features: int, dropout: float) -> None:
        super().__init__(features, affine=False)
        self._dropout = dropout

    def forward(self, sequence: Tensor) -> Tensor:
        scaled = super().forward(sequence.flatten(0, 1)).view_as(sequence)
        return scaled * functional.dropout(torch.ones_like(scaled[:, :1]), self._dropout, self.training)


class Appearance(nn.Module):
    """The whole frame's token, and the grid pooled by attention and where things move or, without flow, evenly.

    Attention is learnt in every arm, by content and by place. Gaze adds to its logits.
    """

    def __init__(self, channels: int, hidden: int, with_gaze: bool) -> None:
        super().__init__()
        self.by_content = nn.Parameter(torch.zeros(channels))
        self.by_place = nn.Parameter(torch.zeros(math.prod(GRID)))
        self.trust = nn.Parameter(torch.ones(())) if with_gaze else None
        self.departure, self.scene = (
            nn.Sequential(Standardise(3 * channels, _APPEARANCE_DROPOUT), nn.Linear(3 * channels, hidden))
            for _ in range(2)
        )
        nn.init.zeros_(self.scene.get_parameter("1.weight"))

    def forward(self, tokens: Tensor, scene: Tensor, speed: Tensor | None, gaze_maps: Tensor | None) -> Tensor:
        logits = (tokens @ self.by_content)[..., 1:] / math.sqrt(tokens.shape[-1]) + _PLACE_GAIN * self.by_place
        if self.trust is not None and gaze_maps is not None:
            logits = logits + self.trust * _log_on_grid(gaze_maps)
        moving = torch.zeros_like(logits) if speed is None else _log_on_grid(speed.square().square())
        weights = torch.stack([logits, moving], 2).softmax(-1)
        weights = functional.pad(weights, (1, 0, 1, 0))
        weights[..., 0, 0] = 1  # the whole frame's token is taken as it is
        own, usual = (weights @ tokens).flatten(2), torch.einsum("btpc,bcd->btpd", weights, scene).flatten(2)
        return self.departure(own - usual) + _SCENE_GAIN * self.scene(usual)  # type: ignore[no-any-return]


class Motion(nn.Module):
    """The flow on a coarse grid, the camera's, and the place and direction of what moves most, also at gaze."""

    def __init__(self, hidden: int, causal: bool, with_gaze: bool) -> None:
        super().__init__()
        features = 3 * math.prod(_MOTION_GRID) + 2 + (15 if with_gaze else 5)
        self.standardise = Standardise(features, _MOTION_DROPOUT)
        self.layers = nn.Sequential(
            OverTime(features, hidden, _MOTION_KERNEL, 1, causal), nn.GELU(), nn.Linear(hidden, hidden)
        )

    def forward(self, flow: Tensor, scene: Tensor, gaze_maps: Tensor | None, present: Tensor) -> Tensor:
        own, camera = flow[..., :3], flow[:, :, 0, 0, 3:]
        rows, columns = _MOTION_GRID
        departure = (flow - scene[:, None]).unflatten(3, (columns, -1)).unflatten(2, (rows, -1))
        coarse = departure.mean(3).mean(4)[..., :3].flatten(2)

        axis = maps.centres(FLOW_GRID, flow.device)
        places = torch.cartesian_prod(axis, axis)
        energy = own[..., 2].square().square()
        weights = [energy] if gaze_maps is None else [energy, energy * gaze_maps, gaze_maps]
        shares = functional.normalize(torch.stack(weights, 2).flatten(3), p=1, dim=-1, eps=1e-6)
        pooled = [(shares @ own.flatten(2, 3)).flatten(2), (shares @ places).flatten(2)]
        features = self.standardise(torch.cat([coarse, camera, *pooled], -1))
        return self.layers(features * present)  # type: ignore[no-any-return]


def _log_on_grid(values: Tensor) -> Tensor:
    return (functional.adaptive_avg_pool2d(values, GRID).flatten(2) + 1e-8).log()
