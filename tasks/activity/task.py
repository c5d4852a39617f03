"""Training a classifier, a gaze head or both on the common loop."""

from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.data.batches import Inputs, to_device
from gazecast.data.windows import Windows, windows_of
from gazecast.evaluation.fitting import fit_rows
from gazecast.models.baselines import fit_prior, gaze_counts
from gazecast.models.calibration import Anticipator
from gazecast.team import Team, own_batches
from gazecast.training.augment import NOISE_SIZE, Augmentation
from gazecast.training.losses import gaze_loss
from gazecast.training.task import Task, spread_steps
from tasks.activity.classifier import VideoClassifier
from tasks.activity.clips import Clips, ClipSource
from tasks.activity.config import ActivityConfig
from tasks.activity.labels import UNLABELLED, Labels

_GAZE_VALIDATION_WINDOWS = 128


class ActivityBatch(NamedTuple):
    clips: Clips
    classes: Tensor
    noise: Tensor
    steps: Tensor | None  # those that get a gaze loss
    crowd: Tensor | None


class ActivityTask(Task):
    log_prior: Tensor

    def __init__(
        self, config: ActivityConfig, network: nn.Module, source: ClipSource, labels: Labels, team: Team
    ) -> None:
        super().__init__()
        self.config, self.network, self.source, self.labels, self.team = config, network, source, labels, team
        settings, splits = config.activity, source.batcher.splits
        self.data_is_remote = splits.store.folder.is_remote
        self.score_name = "validation bits" if settings.heads == "gaze" else "validation top-1"
        segments = labels.of["train"]
        self._ends = np.concatenate(segments.positions)
        self._classes = np.repeat(segments.classes, [len(steps) for steps in segments.positions])
        weights = np.bincount(self._classes)[self._classes] ** -settings.balance
        weights /= weights.mean()
        if settings.heads != "activity":
            unlabelled = np.setdiff1d(windows_of(splits, "train", settings.horizon).position, self._ends)
            self._ends = np.concatenate([self._ends, unlabelled])
            self._classes = np.concatenate([self._classes, np.full(len(unlabelled), UNLABELLED)])
            weights = np.concatenate([weights, np.ones(len(unlabelled))])
            self.register_buffer("log_prior", fit_prior(gaze_counts(splits, "train"), gaze_counts(splits, "val")))
        self._cumulative = weights.cumsum() / weights.sum()

    def sample(self, random: np.random.Generator, size: int, part: slice) -> ActivityBatch:
        batcher, settings = self.source.batcher, self.config.activity
        drawn = self._cumulative[:-1].searchsorted((np.arange(size) + random.random(size)) / size)[part]
        ends, noise = self._ends[drawn], random.random((size, NOISE_SIZE), np.float32)[part]
        steps, crowd = None, None
        if settings.heads != "activity":
            steps = to_device(spread_steps(0, settings.horizon, random), batcher.device)
            crowd = batcher.targets(Windows(ends, np.zeros_like(ends)), settings.horizon).crowd[:, steps]
        classes = to_device(self._classes[drawn], batcher.device)
        return ActivityBatch(self.source.ending_at(ends), classes, to_device(noise, batcher.device), steps, crowd)

    def forward(self, batch: ActivityBatch) -> dict[str, Tensor]:
        augmentation, losses = Augmentation(batch.noise, self.config.train), {}
        logits, features = self.network(batch.clips, augmentation)
        if logits is not None:
            total = functional.cross_entropy(
                logits, batch.classes, ignore_index=UNLABELLED, reduction="sum", label_smoothing=0.1
            )
            losses["activity"] = total / (batch.classes != UNLABELLED).sum().clamp_min(1)
        if batch.crowd is not None:
            log_prior = augmentation.moved(self.log_prior.expand(len(features), 1, -1, -1), "border")
            log_maps = log_prior + cast(VideoClassifier, self.network).gaze_maps(features, batch.steps)
            losses["gaze"] = gaze_loss(log_maps, augmentation.targets(batch.crowd), (1, 1))
        return losses

    def validate(self, network: nn.Module) -> dict[str, float]:
        settings, batcher, scores = self.config.activity, self.source.batcher, {}
        if settings.heads != "gaze":
            ends, classes = self.labels.of["val"].steps()
            chosen = np.linspace(0, len(ends) - 1, min(len(ends), self.config.train.validation_windows)).astype(int)
            scores["top-1"] = float(
                (self.probabilities(network, ends[chosen]).argmax(1).numpy() == classes[chosen]).mean()
            )
        if settings.heads != "activity":
            windows = windows_of(batcher.splits, "val", settings.horizon).scattered(_GAZE_VALIDATION_WINDOWS)
            fits = fit_rows({"": self.anticipator(network)}, {}, batcher, windows, self.log_prior, settings.horizon)
            scores["gaze bits"] = fits[""].gain_bits
        return {"score": sum(scores.values()), **scores}

    @torch.no_grad()
    def probabilities(self, network: nn.Module, ends: np.ndarray) -> Tensor:
        """`[clips, classes]` on the CPU. The ranks share the work, and all get the whole result."""
        gathered = torch.zeros(len(ends), len(self.labels.names), device=self.team.device)
        for part in own_batches(len(ends), 256 if self.team.device.type == "cuda" else 32):
            gathered[part, : self.labels.trained] = network(self.source.ending_at(ends[part])).logits.softmax(1)
        self.team.add_up([gathered])
        return gathered.cpu()

    def anticipator(self, network: nn.Module) -> Anticipator:
        """The gaze head, behind the interface that the common evaluation takes."""
        steps = torch.arange(self.config.activity.horizon, device=self.team.device)

        def anticipate(inputs: Inputs) -> Tensor:
            features = network(self.source.ending_at(inputs.position.cpu().numpy())).gaze_features
            return self.log_prior + cast(VideoClassifier, network).gaze_maps(features, steps)

        return anticipate
