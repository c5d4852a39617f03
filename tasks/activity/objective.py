"""Training a classifier of clips, a gaze head or both."""

from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from gazecast.core.batch import Batch, Loss
from gazecast.core.devices import to_device
from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.data.labels import NOT_CODED, Tier
from gazecast.data.windows import Windows, windows_of
from gazecast.evaluation.fitting import fit_calibrations, fitted_prior
from gazecast.models.activity.classifier import VideoClassifier
from gazecast.models.activity.interface import ActivityModel, Clips
from gazecast.models.augment import NOISE_SIZE, Augmentation
from gazecast.models.losses import gaze_loss, spread_steps
from gazecast.models.predictor import Predictor
from gazecast.training.objective import Objective
from tasks.activity.clips import ClipSource, RawClips
from tasks.activity.examples import class_losses, draw_weighted, labelled_steps, top1, validation_steps
from tasks.activity.settings import ArmSettings

_GAZE_VALIDATION_WINDOWS = 128


class ClipBatch(NamedTuple):
    clips: RawClips
    classes: Tensor  # [batch, tiers]
    noise: Tensor
    steps: Tensor | None  # those that get a gaze loss
    crowd: Tensor | None


class ClipObjective(Objective):
    network: ActivityModel
    log_prior: Tensor

    def __init__(
        self, settings: ArmSettings, network: ActivityModel, source: ClipSource, tiers: list[Tier], group: ProcessGroup
    ) -> None:
        super().__init__()
        self.settings, self.network, self.source, self.tiers, self.group = settings, network, source, tiers, group
        activity, split = settings.activity, source.reader.split
        self.is_static, self.data_is_remote = network.is_static, split.store.folder.is_remote
        self.score_name = "validation bits" if activity.heads == "gaze" else "validation top-1"
        examples = [
            labelled_steps(tiers, number, split.mask("train"), activity.balance) for number in range(len(tiers))
        ]
        if activity.heads != "activity":
            labelled = np.concatenate([ends for ends, _, _ in examples])
            others = np.setdiff1d(windows_of(split, "train", activity.horizon).position, labelled)
            examples.append((others, np.full((len(others), len(tiers)), NOT_CODED), np.ones(len(others))))
            self.register_buffer("log_prior", fitted_prior(split))
        self._ends, self._classes, weights = map(np.concatenate, zip(*examples, strict=True))
        self._cumulative = weights.cumsum() / weights.sum()

    def sample(self, random: np.random.Generator, size: int, part: slice) -> ClipBatch:
        activity, device = self.settings.activity, self.group.device
        drawn = draw_weighted(random, self._cumulative, size)[part]
        ends, noise = self._ends[drawn], random.random((size, NOISE_SIZE), np.float32)[part]
        steps, crowd = None, None
        if activity.heads != "activity":
            steps = to_device(spread_steps(0, activity.horizon, random), device)
            crowd = self.source.reader.targets(Windows.at(ends), activity.horizon).crowd[:, steps]
        classes = to_device(self._classes[drawn], device)
        return ClipBatch(self.source.ending_at(ends), classes, to_device(noise, device), steps, crowd)

    def forward(self, batch: ClipBatch) -> dict[str, Loss]:
        augmentation, losses = Augmentation(batch.noise, self.settings.train), {}
        clips = batch.clips.seen(augmentation)
        if batch.crowd is None:
            return class_losses(logits_of(self.network, clips), batch.classes, self.tiers)
        network = cast(VideoClassifier, self.network)
        logits, features = network.heads(clips)
        if logits is not None:
            losses = class_losses(logits, batch.classes, self.tiers)
        log_prior = augmentation.moved(self.log_prior.expand(len(batch.crowd), 1, -1, -1), "border")
        log_maps = log_prior + network.gaze_maps(features, batch.steps)
        return losses | {"gaze": gaze_loss(log_maps, augmentation.targets(batch.crowd))}

    def validate(self, network: ActivityModel) -> dict[str, float]:
        """With both heads, top-1 chooses the weights, as it does for a classifier alone."""
        activity, reader, scores = self.settings.activity, self.source.reader, {}
        if activity.heads != "gaze":
            ends, classes = validation_steps(self.tiers, reader.split, self.settings.train.validation_windows)
            sizes = [tier.trained for tier in self.tiers]
            scores["top-1"] = top1(clip_probabilities(network, self.source, ends, sizes, self.group), classes)
        if activity.heads != "activity":
            windows = windows_of(reader.split, "val", activity.horizon).scattered(_GAZE_VALIDATION_WINDOWS)
            head = gaze_head_of(network, self.source, self.log_prior, activity.horizon)
            fits = fit_calibrations(head, {}, reader, windows, self.log_prior, activity.horizon, self.group)
            scores["gaze bits"] = fits["head"].gain_bits
        return {"score": next(iter(scores.values())), **scores}


def logits_of(network: ActivityModel, clips: Clips) -> Tensor:
    logits, size = network(clips), len(next(part for part in clips if part is not None))
    if not isinstance(logits, Tensor) or logits.shape != (size, network.spec.classes):
        found = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
        raise GazecastError(f"{type(network).__name__} must return logits {[size, network.spec.classes]}, not {found}")
    return logits


@torch.no_grad()
def clip_probabilities(
    network: ActivityModel, source: ClipSource, ends: np.ndarray, sizes: list[int], group: ProcessGroup
) -> list[np.ndarray]:
    """`[clips, classes]` for each tier. The ranks share the work, and all get the whole result."""
    gathered = torch.zeros(len(ends), sum(sizes), device=group.device)
    for part in group.own_batches(len(ends), 256 if group.device.type == "cuda" else 32):
        by_tier = logits_of(network, source.ending_at(ends[part]).seen()).split(sizes, 1)
        gathered[part] = torch.cat([logits.softmax(1) for logits in by_tier], 1)
    group.all_sum([gathered])
    return [each.numpy() for each in gathered.cpu().split(sizes, 1)]


def gaze_head_of(network: ActivityModel, source: ClipSource, log_prior: Tensor, horizon: int) -> Predictor:
    classifier, steps = cast(VideoClassifier, network), torch.arange(horizon, device=log_prior.device)

    def predict(batch: Batch) -> Tensor:
        features = classifier.heads(source.ending_at(batch.position.cpu().numpy()).seen()).gaze_features
        return log_prior + classifier.gaze_maps(features, steps)  # type: ignore[no-any-return]

    return Predictor.of({"head": predict})
