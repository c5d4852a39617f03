"""The networks that name an activity, and how gaze enters them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.core import maps, plugins
from gazecast.core.batch import WindowSpec
from gazecast.models.activity.gaze_maps import gathering_places
from gazecast.models.activity.interface import ActivityModel, ActivitySpec, Clips
from gazecast.models.activity.settings import ClassifierSettings
from gazecast.models.activity.temporal import TemporalClassifier
from gazecast.models.backbones.video import build_backbone
from gazecast.models.gaze_mixture import SUMMARY_SIZE, summarise_gaze
from gazecast.models.layers import StepMaps, as_clip, block, channels_last

_HIDDEN = 128
_MOTION_GAIN = 8  # each frame's departure from the clip's mean is a further input, as small motion is slow to learn
_CROP = 0.5  # of the frame's side


class Heads(NamedTuple):
    logits: Tensor | None
    gaze_features: Tensor | None


Network = ActivityModel | TemporalClassifier


def build_classifier(
    settings: ClassifierSettings, classes: int, fps: float, has_video: bool, token_channels: int | None = None
) -> Network:
    if token_channels:
        return TemporalClassifier(settings, classes, fps, token_channels)
    window = WindowSpec(tuple(-lag / fps for lag in settings.clip_lags) if has_video else ())
    spec = ActivitySpec(classes, fps, window, has_gaze_maps=has_video and settings.gaze != "none")
    if settings.model:
        return plugins.build(settings.model, ActivityModel, spec, settings.options, "activity.options")
    network = VideoClassifier(spec, settings) if has_video else TrackClassifier(spec)
    channels_last(network)
    return network


class AttentionPool(nn.Module):
    """The maximum and an attended mean of a feature map. Attention is learned in every arm; gaze adds to its logits."""

    def __init__(self, channels: int, with_gaze: bool) -> None:
        super().__init__()
        self.score = nn.Linear(channels, 1)
        self.trust = nn.Parameter(torch.ones(())) if with_gaze else None

    def forward(self, features: Tensor, gaze_maps: Tensor | None) -> Tensor:
        cells = features.flatten(3).permute(0, 2, 3, 1)
        logits = self.score(cells)[..., 0].float()
        if self.trust is not None and gaze_maps is not None:
            pooled = functional.interpolate(gaze_maps[:, None], features.shape[2:], mode="area")[:, 0]
            logits = logits + self.trust * (pooled.flatten(2) + 1e-5).log()
        return torch.cat([(logits.softmax(-1)[:, :, None] @ cells)[:, :, 0], cells.max(2).values], -1).flatten(1)


class VideoClassifier(ActivityModel):
    is_static = True

    def __init__(self, spec: ActivitySpec, settings: ClassifierSettings) -> None:
        super().__init__(spec)
        self.entries = settings.entry.split("+") if spec.has_gaze_maps else []
        channels, classes = 7 if "channel" in self.entries else 6, spec.classes
        self.backbone = build_backbone(settings.backbone, channels, settings.width, settings.clip_frames)
        with torch.no_grad():
            stages = self.backbone.eval()(torch.zeros(1, channels, settings.clip_frames, 64, 64))
        shapes = [stage.shape for stage in stages]
        self.head = None
        if settings.heads != "gaze":
            self.pools = nn.ModuleList(AttentionPool(shape[1], "pooling" in self.entries) for shape in shapes)
            pooled = sum(2 * shape[1] * shape[2] for shape in shapes)
            self.head = nn.Sequential(
                nn.Linear(pooled, _HIDDEN), nn.LayerNorm(_HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, classes)
            )
        self.gaze_head = None
        if settings.heads != "activity":
            self.gaze_head = nn.Sequential(block(sum(shape[1] for shape in shapes), 32, 1), block(32, 32))
            self.gaze_maps = StepMaps(32, shapes[0][-1], settings.horizon)
        self.train()

    def forward(self, clips: Clips) -> Tensor:
        logits = self.heads(clips).logits
        assert logits is not None
        return logits

    def heads(self, clips: Clips) -> Heads:
        video, gaze = clips.video, clips.gaze_maps
        assert video is not None
        if gaze is not None and "crop" in self.entries:
            video = as_clip(_cropped(video.transpose(1, 2).flatten(1, 2), gaze))
        video = torch.cat([video, _MOTION_GAIN * (video - video.mean(2, keepdim=True))], 1)
        if gaze is not None and "channel" in self.entries:
            scaled = gaze / gaze.amax((-2, -1), keepdim=True).clamp_min(1e-6)
            video = torch.cat([video, 2 * functional.interpolate(scaled, maps.SIZE, mode="bilinear")[:, None]], 1)
        stages = self.backbone(video)
        logits, gaze_features = None, None
        if self.head is not None:
            logits = self.head(
                torch.cat([pool(stage, gaze) for pool, stage in zip(self.pools, stages, strict=True)], 1)
            )
        if self.gaze_head is not None:
            latest = [functional.interpolate(stage[:, :, -1], stages[0].shape[-1], mode="bilinear") for stage in stages]
            gaze_features = self.gaze_head(torch.cat(latest, 1))
        return Heads(logits, gaze_features)


def _cropped(frames: Tensor, gaze_maps: Tensor) -> Tensor:
    """Zoom in on where gaze gathers over the clip. One crop for all its frames keeps their motion."""
    centre = 2 * gathering_places(gaze_maps.mean(1)) - 1
    across, down = (centre[..., None] + _CROP * (2 * maps.centres(maps.SIZE, centre.device) - 1)).unbind(1)
    grid = torch.stack(torch.broadcast_tensors(across[:, None], down[..., None]), -1)
    return functional.grid_sample(frames, grid, align_corners=False)


class TrackClassifier(ActivityModel):
    """For data without video: an MLP on where gaze is and how it has moved."""

    is_static = True

    def __init__(self, spec: ActivitySpec) -> None:
        super().__init__(spec)
        hidden = (nn.Linear(SUMMARY_SIZE, _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.SiLU())
        self.layers = nn.Sequential(*hidden, nn.Linear(_HIDDEN, spec.classes))

    def forward(self, clips: Clips) -> Tensor:
        assert clips.past_gaze is not None
        uniform = clips.past_gaze.new_zeros(len(clips.past_gaze), 1, maps.SIZE, maps.SIZE)
        return self.layers(summarise_gaze(clips.past_gaze, uniform).features)
