"""`dfg-fast`: DFG's design on 2D convolutions, for every input setting at once."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.core import maps
from gazecast.core.density import Bells
from gazecast.models.dfg import fast_parts as parts
from gazecast.models.dfg.fusion import Fusion
from gazecast.models.dfg.losses import FastLoss
from gazecast.models.dfg.network import Anticipation, DFGNetwork, Pathways
from gazecast.models.gaze_bells import HIDDEN, BellHead, TrailEncoder
from gazecast.models.gaze_mixture import GazeMixture, GazeSummary, summarise_gaze
from gazecast.models.interface import GazeLoss, GazeSpec, View
from gazecast.models.layers import StepMaps
from gazecast.models.settings import (
    KINDS_WITHIN,
    QUICK_FPS,
    FusionRule,
    GazeTrainSettings,
    InputKind,
    ModelSettings,
    sees_gaze,
)

_MIXTURE_HIDDEN = 128
_PAST_GAZE_S = 0.25  # which only a tracker of over 1,000 Hz needs asking for


class FastDFG(DFGNetwork):
    """DFG-P is the fitted prior plus a coarse residual or, given past gaze, a mixture around that gaze.

    Bells sharpen the maps from past gaze. From a fast tracker's gaze alone they need no map, which is quicker.
    """

    generated_size = parts.GENERATED_SIZE
    is_small = True

    def __init__(self, spec: GazeSpec, settings: ModelSettings) -> None:
        super().__init__(spec, settings)
        self.kinds = KINDS_WITHIN[settings.inputs or "video+gaze"]
        self.window = replace(self.window, frame_size=(settings.frame_size,) * 2, gaze_s=_PAST_GAZE_S)
        self.maps_gaze_alone = spec.fps < QUICK_FPS or not settings.bells
        width, length, feature_channels = settings.width, settings.output_length, spec.feature_channels
        if "frame" in self.kinds:
            self.encoder = parts.Encoder(width, feature_channels, settings.frame_size, settings.dropout)
            self.generator = parts.Generator(width, length, settings.two_streams) if settings.generator else None
            self.saliency = parts.SaliencyFeatures(width, length if settings.generator else 0)
            self.saliency_maps = StepMaps(width, 32, length)
            self.feature_maps = StepMaps(feature_channels, 16, length) if feature_channels else None
            self.prior_maps = StepMaps(4 * width, 8, length)
            self.fusion = Fusion(length, initial_weight=0.5)
        if "video+gaze" in self.kinds:
            self.mixture = GazeMixture(length, _MIXTURE_HIDDEN, 3 * width)
            self.gaze_saliency = parts.GazeSaliency(width, _MIXTURE_HIDDEN)
            self.gaze_saliency_maps = StepMaps(32, 16, length)
            self.gaze_fusion = Fusion(length, initial_weight=1.0)
            nn.init.constant_(self.gaze_fusion.weight[:, 0], 0.3)
            self.crop = parts.GazeCrop(3 * width) if settings.frame_size > maps.SIZE else None
        elif "gaze" in self.kinds and self.maps_gaze_alone:
            self.mixture = GazeMixture(length, _MIXTURE_HIDDEN, 0)
        if "gaze" in self.kinds and settings.bells:
            self.trail = TrailEncoder(self.window.gaze_history(spec.fps))
            self.bells = BellHead(length, settings.bells)
        if "video+gaze" in self.kinds and settings.bells:
            self.scene_to_trail = nn.Linear(_MIXTURE_HIDDEN, HIDDEN)
            self.bells_in_scene = BellHead(length, settings.bells)

    def anticipate(
        self,
        view: View,
        kinds: Sequence[InputKind],
        steps: Tensor,
        real: Tensor | None = None,
        sees_past: Tensor | None = None,
    ) -> Anticipation:
        """One pass serves `frame` or the video kinds. In training, `sees_past` mixes the two in a batch."""
        pathways: dict[InputKind, Pathways] = {}
        bells: dict[InputKind, Bells] = {}
        with _full_precision(steps):
            trail = self.trail(view.past_gaze) if self.settings.bells and any(map(sees_gaze, kinds)) else None
            if "gaze" in kinds and trail:
                bells["gaze"] = self.bells(trail, steps)
            maps_gaze_alone = "gaze" in kinds and self.maps_gaze_alone
            if maps_gaze_alone or "video+gaze" in kinds:
                summary = summarise_gaze(view.past_gaze, view.log_prior)
            if maps_gaze_alone:
                mixture = self.mixture(self.mixture.state(summary), summary, view.log_prior, steps)
                pathways["gaze"] = Pathways(None, mixture)
        if list(kinds) == ["gaze"]:
            return Anticipation(None, pathways, bells)

        assert view.frames is not None
        if sees_past is None:
            sees_past = torch.full_like(view.log_prior[..., :1, :1], float("frame" not in kinds))
        scene = self.encoder(view.frames, view.log_prior, sees_past, view.features)
        generated, change = None, None
        if self.generator:
            now = functional.avg_pool2d(view.frames[:, :3], self.settings.frame_size // self.generated_size)
            generated = self.generator(scene, now)
            change = parts.change_in(generated.video if real is None else real, now)
        fine, middle = self.saliency(scene, change)
        saliency = self.saliency_maps(fine, steps)
        if self.feature_maps is not None:  # doubled, as the fusion starts by halving it
            saliency = saliency + 2 * self.feature_maps(view.features, steps)
        for kind in kinds:
            if not sees_gaze(kind):
                prior = view.log_prior + self.prior_maps(scene.coarse, steps)
                pathways[kind] = Pathways(view.log_prior + saliency, prior)
        if "video+gaze" in kinds:
            pathways["video+gaze"], state = self._with_gaze(view, summary, fine, middle, saliency, steps)
            if trail:
                with _full_precision(steps):
                    in_scene = trail._replace(state=trail.state + self.scene_to_trail(state))
                    bells["video+gaze"] = self.bells_in_scene(in_scene, steps)
        return Anticipation(generated, pathways, bells)

    def _with_gaze(
        self, view: View, summary: GazeSummary, fine: Tensor, middle: Tensor, saliency: Tensor, steps: Tensor
    ) -> tuple[Pathways, Tensor]:
        """Also the mixture's state, which describes the scene around the latest gaze."""
        latest = summary.anchors[:, 0]
        with _full_precision(steps):
            context = torch.cat([_around(features.float(), latest) for features in (fine, middle)], 1)
            state = self.mixture.state(summary, context + self.crop(view.frames, latest) if self.crop else context)
            prior = self.mixture(state, summary, view.log_prior, steps)
        offered = self.gaze_saliency(middle, view.past_gaze, latest, state)
        return Pathways(saliency + self.gaze_saliency_maps(offered, steps), prior), state

    def fuse(self, pathways: Pathways, kind: InputKind, steps: Tensor, rule: FusionRule) -> Tensor:
        if kind == "gaze":
            return pathways.dfg_p
        return (self.gaze_fusion if kind == "video+gaze" else self.fusion)(*pathways, steps, rule)

    def make_discriminator(self) -> nn.Module:
        return parts.FastDiscriminator(self.settings.output_length)

    def make_loss(self, train: GazeTrainSettings) -> GazeLoss:
        return FastLoss(self, train)

    def saliency_read_out(self) -> nn.Module:
        return self.saliency_maps

    def first_saliency_filters(self) -> dict[str, Tensor]:
        """They are one pixel wide, and span the whole clip."""
        assert self.saliency.clip is not None
        weight = self.saliency.clip.weight
        return {"time, left to right": weight.reshape(len(weight), -1, 3).transpose(1, 2)[:, :, None]}


def _around(features: Tensor, place: Tensor) -> Tensor:
    """Features `[batch, channels]` averaged near a place."""
    size = features.shape[-1]
    across, down = maps.bell(place, 1 / size, size).unbind(1)
    return ((down[:, :, None] * across[:, None]).flatten(1)[:, None] @ features.permute(0, 2, 3, 1).flatten(1, 2))[:, 0]


def _full_precision(like: Tensor) -> torch.autocast:
    """bfloat16 is too coarse for places."""
    return torch.autocast(like.device.type, enabled=False)
