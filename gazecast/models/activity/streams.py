"""The streams that meet in a temporal classifier. Each pools what it is given into `[batch, steps, hidden]`."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.core import maps
from gazecast.models.backbones.motion import FLOW_GRID, PATCH_VALUES, Motion
from gazecast.models.backbones.tokens import GRID

MOTION_KERNEL = 5
PATCH_CHANNELS = 32

_FLOW_GRID = (4, 8)
_PATCH_POOLS = 2
_PLACE_GAIN = 5  # lets the attention's map of places learn within a short training
_UNCENTRED_GAIN = 0.3
_LEAST_MOTION_VARIANCE = 1e-3  # else the first motion where training had none would swamp all else
_APPEARANCE_DROPOUT, _FLOW_DROPOUT, _PATCH_DROPOUT = 0.7, 0.3, 0.1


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

    def __init__(self, features: int, dropout: float, least_variance: float = 1e-5) -> None:
        super().__init__(features, least_variance, affine=False)
        self._dropout = dropout

    def forward(self, sequence: Tensor) -> Tensor:
        scaled = super().forward(sequence.flatten(0, 1)).view_as(sequence)
        return scaled * functional.dropout(torch.ones_like(scaled[:, :1]), self._dropout, self.training)


class Appearance(nn.Module):
    """The whole frame's token, the grid pooled by attention and where things move, and any crop's tokens.

    Attention is learnt in every arm, by content and by place. Gaze adds to its logits.
    """

    def __init__(self, channels: int, hidden: int, with_gaze: bool, with_crop: bool, centred: bool) -> None:
        super().__init__()
        self.by_content = nn.Parameter(torch.zeros(channels))
        self.by_place = nn.Parameter(torch.zeros(math.prod(GRID)))
        self.trust = nn.Parameter(torch.ones(())) if with_gaze else None
        features = (5 if with_crop else 3) * channels
        self.own, self.uncentred = self._projection(features, hidden), None
        if centred:
            self.uncentred = self._projection(features, hidden)
            nn.init.zeros_(self.uncentred.get_parameter("1.weight"))

    def forward(self, tokens: Tensor, scene: Tensor | None, speed: Tensor | None, gaze_maps: Tensor | None) -> Tensor:
        """Tokens are `[batch, steps, TOKENS and any of a crop, channels]`, and the scene is their mean."""
        cells = math.prod(GRID)
        logits = (tokens @ self.by_content)[..., 1 : 1 + cells] / math.sqrt(tokens.shape[-1])
        logits = logits + _PLACE_GAIN * self.by_place
        if self.trust is not None and gaze_maps is not None:
            logits = logits + self.trust * _log_on_grid(gaze_maps)
        moving = torch.zeros_like(logits) if speed is None else _log_on_grid(speed.square().square())
        count = tokens.shape[2]
        pools = functional.pad(torch.stack([logits, moving], 2).softmax(-1), (1, count - 1 - cells))
        as_they_are = torch.eye(count, device=tokens.device)[[0, *range(1 + cells, count)]]
        weights = torch.cat([as_they_are.expand(*pools.shape[:2], -1, -1), pools], 2)
        own = (weights @ tokens).flatten(2)
        if self.uncentred is None:
            return self.own(own)  # type: ignore[no-any-return]
        usual = torch.einsum("btpc,bcd->btpd", weights, scene).flatten(2)
        # The scene itself is no input: it hardly varies over a few recordings, so a new one would be far out of scale.
        return self.own(own - usual) + _UNCENTRED_GAIN * self.uncentred(own)  # type: ignore[no-any-return]

    @staticmethod
    def _projection(features: int, hidden: int) -> nn.Module:
        return nn.Sequential(Standardise(features, _APPEARANCE_DROPOUT), nn.Linear(features, hidden))


class Movements(nn.Module):
    """Short movements in features of single steps."""

    def __init__(self, features: int, hidden: int, dropout: float, causal: bool) -> None:
        super().__init__()
        self.standardise = Standardise(features, dropout, _LEAST_MOTION_VARIANCE)
        self.layers = nn.Sequential(
            OverTime(features, hidden, MOTION_KERNEL, 1, causal), nn.GELU(), nn.Linear(hidden, hidden)
        )

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        return self.layers(self.standardise(features) * present)  # type: ignore[no-any-return]


class Flow(nn.Module):
    """The flow on a coarse grid, the camera's, and the place and direction of what moves most, also at gaze."""

    def __init__(self, hidden: int, causal: bool, with_gaze: bool) -> None:
        super().__init__()
        features = 3 * math.prod(_FLOW_GRID) + 2 + (15 if with_gaze else 5)
        self.movements = Movements(features, hidden, _FLOW_DROPOUT, causal)

    def forward(self, flow: Tensor, scene: Tensor | None, gaze_maps: Tensor | None, present: Tensor) -> Tensor:
        own, camera = flow[..., :3], flow[:, :, 0, 0, 3:]
        rows, columns = _FLOW_GRID
        departure = flow if scene is None else flow - scene[:, None]
        coarse = departure.unflatten(3, (columns, -1)).unflatten(2, (rows, -1)).mean(3).mean(4)[..., :3].flatten(2)

        axis = maps.centres(FLOW_GRID, flow.device)
        places = torch.cartesian_prod(axis, axis)
        energy = own[..., 2].square().square()
        weights = [energy] if gaze_maps is None else [energy, energy * gaze_maps, gaze_maps]
        shares = functional.normalize(torch.stack(weights, 2).flatten(3), p=1, dim=-1, eps=1e-6)
        pooled = [(shares @ own.flatten(2, 3)).flatten(2), (shares @ places).flatten(2)]
        return self.movements(torch.cat([coarse, camera, *pooled], -1), present)  # type: ignore[no-any-return]


class Patches(nn.Module):
    """The changed patches, pooled twice by learnt attention. Gaze adds to the logits of the first."""

    def __init__(self, hidden: int, causal: bool, with_gaze: bool) -> None:
        super().__init__()
        self.pixels, self.place = nn.Linear(PATCH_VALUES, PATCH_CHANNELS), nn.Linear(2, PATCH_CHANNELS)
        self.mix = nn.Sequential(nn.GELU(), nn.Linear(PATCH_CHANNELS, PATCH_CHANNELS), nn.GELU())
        self.attention = nn.Linear(PATCH_CHANNELS, _PATCH_POOLS)
        self.trust = nn.Parameter(torch.eye(_PATCH_POOLS)[0]) if with_gaze else None
        self.movements = Movements(_PATCH_POOLS * (PATCH_CHANNELS + 2), hidden, _PATCH_DROPOUT, causal)

    def features(self, motion: Motion) -> Tensor:
        """`[..., PATCHES, PATCH_CHANNELS]`"""
        features = self.mix(self.pixels(motion.patches) + self.place(4 * motion.places - 2))
        return features * motion.has_patch[..., None]  # type: ignore[no-any-return]

    def forward(self, motion: Motion, gaze_maps: Tensor | None, present: Tensor) -> Tensor:
        features = self.features(motion)
        logits = self.attention(features) + (motion.has_patch[..., None] + 1e-12).log()
        if self.trust is not None and gaze_maps is not None:
            column, row = (motion.places * FLOW_GRID).long().clamp(max=FLOW_GRID - 1).unbind(-1)
            gaze = gaze_maps.flatten(2).gather(2, row * FLOW_GRID + column)
            logits = logits + self.trust * (gaze[..., None] + 1e-4).log()
        pooled = logits.transpose(2, 3).softmax(-1) @ torch.cat([features, motion.places], -1)
        return self.movements(pooled.flatten(2), present)  # type: ignore[no-any-return]


def _log_on_grid(values: Tensor) -> Tensor:
    return (functional.adaptive_avg_pool2d(values, GRID).flatten(2) + 1e-8).log()
