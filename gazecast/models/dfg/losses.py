"""How the DFG networks are trained."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.core.batch import Loss
from gazecast.models.dfg.network import DFGNetwork
from gazecast.models.interface import Example, GazeLoss, loss_of_kind
from gazecast.models.layers import channels_last
from gazecast.models.losses import bell_loss, gaze_loss
from gazecast.models.settings import GazeTrainSettings, InputKind


def pixel_loss(generated: Tensor, real: Tensor, counted: Tensor) -> Loss:
    """Mean absolute error over the frames that are `counted`, `[batch, steps]`."""
    return Loss.of((generated - real).abs().mean((1, 3, 4)), counted)


def adversarial_losses(discriminator: nn.Module, generated: Tensor, real: Tensor, present: Tensor) -> dict[str, Loss]:
    """Both players' losses, built so that one backward pass gives each only its own gradient."""
    padding = ~present[:, None, :, None, None]
    generated, real = (torch.lerp(clip, clip[:, :, :1], padding.to(clip.dtype)) for clip in (generated, real))
    frozen = {name: parameter.detach() for name, parameter in discriminator.named_parameters()}
    telling = functional.softplus(-discriminator(real)) + functional.softplus(discriminator(generated.detach()))
    fooling = functional.softplus(-torch.func.functional_call(discriminator, frozen, generated))
    return {"discriminator": Loss.of(telling), "adversarial": Loss.of(fooling)}


class DFGLoss(GazeLoss):
    def __init__(self, model: DFGNetwork, train: GazeTrainSettings) -> None:
        super().__init__(model)
        self.l1_weight, self.discriminator = train.l1_weight, None
        if model.settings.generates:
            self.clip_size = model.generated_size
            if model.settings.discriminator:
                self.discriminator = model.make_discriminator()
                channels_last(self.discriminator)


class PublishedLoss(DFGLoss):
    """The paper's losses: trained jointly, or in the three stages of the authors' code.

    `shielded` is joint, but with a sharp target, and DFG-P alone trains the encoder: the GAN's gradients drown its own.
    """

    _PUBLISHED_SIGMA_CELLS, _SHARP_SIGMA_CELLS = (5.0, 6.67), (1.5, 1.5)
    _PARTS = ("generator", "saliency", "prior")
    _STAGE_ENDS = (100 / 210, 200 / 210)  # the authors train 100, 100 and 10 epochs

    def __init__(self, model: DFGNetwork, train: GazeTrainSettings) -> None:
        super().__init__(model, train)
        self.stage_count = 3 if train.recipe == "three-stage" else 1
        self._is_shielded = train.recipe == "shielded"
        self._sigma_cells = self._SHARP_SIGMA_CELLS if self._is_shielded else self._PUBLISHED_SIGMA_CELLS
        self.enter_stage(model, 0)

    def steps_to_train(self, random: np.random.Generator) -> np.ndarray:
        return np.arange(self.step_count)

    def stage_at(self, progress: float) -> int:
        return sum(progress >= end for end in self._STAGE_ENDS[: self.stage_count - 1])

    def enter_stage(self, model: Any, stage: int) -> float:
        self._training = self._PARTS if self.stage_count == 1 else self._PARTS[stage : stage + 1]
        for part in (model.encoder, model.foreground, model.background):
            part.train("generator" in self._training)
        return 0.1 if stage else 1.0

    def forward(self, model: Any, example: Example) -> dict[str, Loss]:
        real, crowd, present, length = example.clip, example.crowd, example.present, self.step_count
        assert real is not None
        losses = {}
        with torch.set_grad_enabled("generator" in self._training):
            latent = model.encode(example.view)
            video = model.generate(latent.detach() if self._is_shielded else latent).video
        if "generator" in self._training:
            # Without a discriminator, only a pixel loss on every frame can teach the future ones.
            shown = 1 if self.discriminator else length
            losses["l1"] = pixel_loss(video[:, :, :shown], real[:, :, :shown], present[:, :shown]).times(self.l1_weight)
            if self.discriminator:
                losses |= adversarial_losses(self.discriminator, video, real, present)
        if self._training != ("generator",):
            with torch.set_grad_enabled("saliency" in self._training):
                dfg_g = model.saliency_of(real if model.settings.saliency_on == "real" else video)[:, :length]
        if "saliency" in self._training:
            losses["dfg-g"] = gaze_loss(dfg_g, crowd, self._sigma_cells)
        if "prior" in self._training:
            dfg_p = model.prior_of(latent)[:, :length]
            losses["dfg-p"] = gaze_loss(dfg_p, crowd, self._sigma_cells)
            fused = model.fusion(dfg_g.detach(), dfg_p.detach(), example.steps)  # reaches only the fusion's weights
            losses["fusion"] = gaze_loss(fused, crowd)
        return losses


class FastLoss(DFGLoss):
    """Trains every input setting at once, on the fused map and more lightly on each pathway."""

    _SINGLE_FRAME_SHARE = 0.35
    _PATHWAY_WEIGHT = 0.25
    _ADVERSARIAL_WEIGHT = 0.002

    def __init__(self, model: Any, train: GazeTrainSettings) -> None:
        super().__init__(model, train)
        self.reads_prior = model.kinds != ("gaze",) or model.maps_gaze_alone

    def forward(self, model: Any, example: Example) -> dict[str, Loss]:
        real, steps = example.clip, example.steps
        kinds: list[InputKind] = [kind for kind in model.kinds if kind != "video"]  # it shares `frame`'s pass
        sees_past = (example.chance > self._SINGLE_FRAME_SHARE) & ("video" in model.kinds)
        shown = real if model.settings.saliency_on == "real" else None
        flags = sees_past.float().view(-1, 1, 1, 1)
        generated, pathways, bells = model.anticipate(example.view, kinds, steps, shown, flags)

        losses = {}
        fused = {kind: model.fuse(pathways[kind], kind, steps, "learned") for kind in kinds if kind in pathways}
        for kind, log_maps in fused.items():
            loss = loss_of_kind(log_maps, kind, example)
            if kind == "frame":
                alone = sum(loss_of_kind(pathway, kind, example).mean for pathway in pathways[kind])
                losses["scene"] = Loss(loss.mean + self._PATHWAY_WEIGHT * alone, loss.terms)
            else:
                losses[kind] = loss
        for kind, own in bells.items():
            losses[f"{kind} bells"] = bell_loss(own, fused.get(kind), example.gaze[:, :, 0])
        if generated is not None and real is not None:
            future_error = pixel_loss(generated.video[:, :, 1:], real[:, :, 1:], example.present[:, 1:])
            losses["l1"] = future_error.times(self.l1_weight)
            if self.discriminator:
                losses |= adversarial_losses(self.discriminator, generated.video, real, example.present)
                losses["adversarial"] = losses["adversarial"].times(self._ADVERSARIAL_WEIGHT)
        return losses
