"""Training a network to anticipate gaze: batches, losses and validation."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from gazecast.config import Config, FusionRule, InputKind
from gazecast.data.batches import Batcher, DeviceRows, Inputs, Targets, to_device
from gazecast.data.windows import blocks_at, windows_of
from gazecast.evaluation.fitting import CalibrationFit
from gazecast.models.dfg import DFG
from gazecast.models.fast import FastDFG
from gazecast.models.forecaster import Baselines, baseline_of
from gazecast.models.network import Network, View, as_channels, as_clip, channels_last
from gazecast.team import own_batches
from gazecast.training.augment import NOISE_SIZE, Augmentation
from gazecast.training.losses import adversarial_losses, gaze_loss, pixel_loss
from gazecast.training.task import Task, draw_evenly, spread_steps


class GazeBatch(NamedTuple):
    inputs: Inputs
    targets: Targets
    noise: Tensor  # [batch, NOISE_SIZE + 1]
    steps: Tensor  # those that get a gaze loss


class GazeTask(Task):
    score_name = "validation bits"
    network: Network
    log_prior: Tensor

    def __init__(self, config: Config, network: Network, baselines: Baselines, batcher: Batcher) -> None:
        super().__init__()
        self.config, self.network, self.batcher = config, network, batcher
        self.fusion_rules: Sequence[FusionRule] = (config.model.fusion,)
        self._baseline_rows = baselines.rows()
        self.register_buffer("log_prior", baselines.log_prior, persistent=False)
        splits, horizon = batcher.splits, config.model.horizon
        self.data_is_remote = splits.store.folder.is_remote
        self.windows = windows_of(splits, "train", horizon)
        self._validation = windows_of(splits, "val", horizon).scattered(config.train.validation_windows)
        self._blocks = blocks_at(splits, self._validation.position)[0]
        self._future, self.discriminator = None, None
        if batcher.frames:
            size = network.generated_size
            same_size = size == splits.store.frames().shape[0]
            self._future = (
                batcher.frames if same_size else DeviceRows(splits.store.frames(size), splits, batcher.device)
            )
            if config.model.discriminator:
                self.discriminator = network.make_discriminator()
                channels_last(self.discriminator)

    def sample(self, random: np.random.Generator, size: int, part: slice) -> GazeBatch:
        windows = self.windows[draw_evenly(random, len(self.windows), size)[part]]
        noise = random.random((size, NOISE_SIZE + 1), np.float32)[part]
        return GazeBatch(
            self.batcher.inputs(windows),
            self.batcher.targets(windows, self.config.model.output_length, self._future),
            to_device(noise, self.batcher.device),
            to_device(self._steps_to_train(random), self.batcher.device),
        )

    def _steps_to_train(self, random: np.random.Generator) -> np.ndarray:
        return np.arange(self.config.model.output_length)

    def augmented(self, batch: GazeBatch) -> tuple[View, Tensor | None, Augmentation]:
        """What the network sees, the real clip that follows it, and the change that was applied to both."""
        augmentation, frames = Augmentation(batch.noise, self.config.train), batch.targets.frames
        real = None if frames is None else as_clip(augmentation.frames(as_channels(frames)))
        return augmentation.view(View.of(batch.inputs, self.log_prior)), real, augmentation

    def validate(self, network: nn.Module) -> dict[str, float]:
        """Calibrated information gain for each input setting. The score is their mean, under the best fusion rule."""
        network, horizon, device = cast(Network, network), self.config.model.horizon, self.batcher.device
        steps = to_device(np.unique(spread_steps(1, horizon)), device)
        fits = {rule: {kind: CalibrationFit(horizon, device) for kind in network.kinds} for rule in self.fusion_rules}
        for part in own_batches(len(self._validation), 64 if device.type == "cuda" else 16):
            windows, blocks = self._validation[part], to_device(self._blocks[part], device)
            inputs, gaze = self.batcher.inputs(windows), self.batcher.targets(windows, horizon).gaze[:, steps]
            view = View.of(inputs, self.log_prior)
            for kinds in filter(None, (network.kinds[:1], network.kinds[1:])):  # `frame` needs a pass of its own
                for kind, pathways in network(view, kinds, steps).pathways.items():
                    floor = self._baseline_rows[baseline_of(kind)](inputs)[:, steps]
                    for rule in self.fusion_rules:
                        fused = network.fuse(pathways, kind, steps, rule)
                        fit = fits[rule][kind]
                        fit.update(fit.digest(fused, floor, self.log_prior, gaze, steps, blocks))
        gains = {rule: {f"model/{kind}": fit.fit().gain_bits for kind, fit in fits[rule].items()} for rule in fits}
        means = {rule: sum(gains[rule].values()) / len(network.kinds) for rule in gains}
        best = max(means, key=lambda rule: means[rule])
        compared = {f"fusion/{rule}": mean for rule, mean in means.items() if len(means) > 1}
        return {"score": means[best], **gains[best], **compared}


class PublishedTask(GazeTask):
    """The paper's losses: trained jointly, or in the three stages of the authors' code."""

    _SIGMA_CELLS = (5.0, 6.67)
    _STAGE_ENDS = (100 / 210, 200 / 210)  # the authors train 100, 100 and 10 epochs
    network: DFG

    def __init__(self, config: Config, network: Network, baselines: Baselines, batcher: Batcher) -> None:
        super().__init__(config, network, baselines, batcher)
        self.stage_count = 3 if config.train.recipe == "three-stage" else 1
        self.enter_stage(0)

    def stage_at(self, progress: float) -> int:
        return sum(progress >= end for end in self._STAGE_ENDS[: self.stage_count - 1])

    def enter_stage(self, stage: int) -> float:
        parts = ("generator", "saliency", "prior")
        self._training = parts if self.stage_count == 1 else parts[stage : stage + 1]
        self.train()
        for part in (self.network.encoder, self.network.foreground, self.network.background):
            part.train("generator" in self._training)
        return 0.1 if stage else 1.0

    def forward(self, batch: GazeBatch) -> dict[str, Tensor]:
        network, model, present = self.network, self.config.model, batch.targets.present
        view, real, augmentation = self.augmented(batch)
        assert real is not None
        crowd, losses = augmentation.targets(batch.targets.crowd), {}
        with torch.set_grad_enabled("generator" in self._training):
            latent = network.encode(view)
            video = network.generate(latent).video
        if "generator" in self._training:
            # Without a discriminator, only a pixel loss on every frame can teach the future ones.
            shown = 1 if self.discriminator else model.output_length
            losses["l1"] = self.config.train.l1_weight * pixel_loss(
                video[:, :, :shown], real[:, :, :shown], present[:, :shown]
            )
            if self.discriminator:
                losses |= adversarial_losses(self.discriminator, video, real, present)
        if self._training != ("generator",):
            with torch.set_grad_enabled("saliency" in self._training):
                saliency = network.saliency_of(real if model.saliency_on == "real" else video)[:, : model.output_length]
        if "saliency" in self._training:
            losses["dfg-g"] = gaze_loss(saliency, crowd, self._SIGMA_CELLS)
        if "prior" in self._training:
            prior = network.prior_of(latent)[:, : model.output_length]
            losses["dfg-p"] = gaze_loss(prior, crowd, self._SIGMA_CELLS)
            fused = network.fusion(saliency.detach(), prior.detach(), batch.steps)  # reaches only the fusion's weights
            losses["fusion"] = gaze_loss(fused, crowd, (1, 1))
        return losses


class FastTask(GazeTask):
    """Trains every input setting at once, on the fused map and more lightly on each pathway."""

    _SINGLE_FRAME_SHARE = 0.35
    _PATHWAY_WEIGHT = 0.25
    _ADVERSARIAL_WEIGHT = 0.002
    network: FastDFG

    def _steps_to_train(self, random: np.random.Generator) -> np.ndarray:
        return spread_steps(0, self.config.model.output_length, random)

    def forward(self, batch: GazeBatch) -> dict[str, Tensor]:
        network, model, steps, targets = self.network, self.config.model, batch.steps, batch.targets
        view, real, augmentation = self.augmented(batch)
        kinds: list[InputKind] = [kind for kind in network.kinds if kind != "video"]  # it shares `frame`'s pass
        sees_past = ((batch.noise[:, -1] > self._SINGLE_FRAME_SHARE) & ("video" in network.kinds)).float()[
            :, None, None, None
        ]
        generated, pathways = network(view, kinds, steps, real if model.saliency_on == "real" else None, sees_past)

        losses: dict[str, Tensor] = {}
        for kind in kinds:
            own = "gaze" in kind  # past gaze says where this observer looks next; frames say where anyone does
            crowd = augmentation.targets((targets.gaze[:, :, None] if own else targets.crowd)[:, steps])
            sigma = (0.2, 0.2) if own else (1, 1)
            loss = gaze_loss(network.fuse(pathways[kind], kind, steps, "learned"), crowd, sigma)
            if kind == "frame":
                loss = loss + self._PATHWAY_WEIGHT * sum(gaze_loss(pathway, crowd, sigma) for pathway in pathways[kind])
            losses["scene" if kind == "frame" else kind] = loss
        if generated is not None and real is not None:
            future_error = pixel_loss(generated.video[:, :, 1:], real[:, :, 1:], targets.present[:, 1:])
            losses["l1"] = self.config.train.l1_weight * future_error
            if self.discriminator:
                losses |= adversarial_losses(self.discriminator, generated.video, real, targets.present)
                losses["adversarial"] = self._ADVERSARIAL_WEIGHT * losses["adversarial"]
        return losses
