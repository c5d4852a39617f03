"""Training a classifier, a gaze head or both: on clips, or on every coded step of a sequence."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gazecast.core.batch import Batch, Loss
from gazecast.core.devices import to_device
from gazecast.data.batches import SplitReader
from gazecast.data.labels import NOT_CODED, Tier
from gazecast.data.splits import TRAIN
from gazecast.data.windows import Windows, windows_of
from gazecast.evaluation.fitting import fit_calibrations, fitted_prior
from gazecast.models.activity.temporal import Sequences
from gazecast.models.augment import NOISE_SIZE, Augmentation
from gazecast.models.losses import gaze_loss, spread_steps
from gazecast.models.predictor import Predictor
from gazecast.training.objective import Objective
from tasks.activity.clips import ClipSource, RawClips, logits_of
from tasks.activity.examples import Examples, class_losses, classes_at, top1, validation_steps
from tasks.activity.sequences import SequenceSource
from tasks.activity.settings import ArmSettings

_GAZE_VALIDATION_WINDOWS = 128
_GAZE_PLACES = 4  # in each sequence, from which gaze is anticipated
_TEMPO = 0.3  # largest log change of speed

Source = ClipSource | SequenceSource


def gaze_head_of(network: Any, source: Source, log_prior: Tensor, horizon: int) -> Predictor:
    steps = torch.arange(horizon, device=log_prior.device)

    def predict(batch: Batch) -> Tensor:
        return log_prior + source.gaze_maps(network, batch.position.cpu().numpy(), steps)

    return Predictor.of({"head": predict})


class GazeTargets(NamedTuple):
    steps: Tensor  # ahead: those that get a loss
    crowd: Tensor


class ActivityObjective(Objective):
    """What both kinds share: which steps are drawn, and the validation."""

    network: Any
    log_prior: Tensor

    def __init__(self, settings: ArmSettings, network: Any, source: Any, tiers: list[Tier]) -> None:
        super().__init__()
        self.settings, self.network, self.source, self.tiers = settings, network, source, tiers
        activity, split, self._device = settings.activity, source.split, source.group.device
        self._reader = SplitReader(split, self._device)
        self.score_name = "bits over prior" if activity.heads == "gaze" else "accuracy"
        with_gaze = None
        if activity.heads != "activity":
            with_gaze = windows_of(split, "train", activity.horizon).steps
            self._gaze_validation = windows_of(split, "val", activity.horizon).scattered(_GAZE_VALIDATION_WINDOWS)
            self.register_buffer("log_prior", fitted_prior(split))
        self._examples = Examples(tiers, split.stretches("train"), activity.balance, with_gaze)

    def validate(self, network: Any) -> dict[str, float]:
        """With both heads, top-1 chooses the weights, as it does for a classifier alone."""
        activity, scores = self.settings.activity, {}
        if activity.heads != "gaze":
            positions, classes = validation_steps(self.tiers, self.source.split, self.settings.train.validation_windows)
            sizes = [tier.trained for tier in self.tiers]
            scores["top-1"] = top1(self.source.probabilities(network, "val", positions, sizes), classes)
        if activity.heads != "activity":
            windows = self._gaze_validation
            head, group = gaze_head_of(network, self.source, self.log_prior, activity.horizon), self.source.group
            fits = fit_calibrations(head, {}, self._reader, windows, self.log_prior, activity.horizon, group)
            scores["gaze bits"] = fits["head"].gain_bits
        return {"score": next(iter(scores.values())), **scores}

    def _gaze_targets(self, random: np.random.Generator, positions: np.ndarray) -> GazeTargets | None:
        activity = self.settings.activity
        if activity.heads == "activity":
            return None
        steps = to_device(spread_steps(0, activity.horizon, random), self._device)
        return GazeTargets(steps, self._reader.targets(Windows.at(positions), activity.horizon).crowd[:, steps])


class ClipBatch(NamedTuple):
    clips: RawClips
    classes: Tensor  # [batch, tiers]
    noise: Tensor
    gaze: GazeTargets | None


class ClipObjective(ActivityObjective):
    source: ClipSource

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.is_static = self.network.is_static

    def sample(self, random: np.random.Generator, size: int, part: slice) -> ClipBatch:
        ends, classes = (drawn[part] for drawn in self._examples.draw(random, size))
        noise = to_device(random.random((size, NOISE_SIZE), np.float32)[part], self._device)
        gaze = self._gaze_targets(random, ends)
        return ClipBatch(self.source.ending_at(ends), to_device(classes, self._device), noise, gaze)

    def forward(self, batch: ClipBatch) -> dict[str, Loss]:
        augmentation = Augmentation(batch.noise, self.settings.train)
        clips = batch.clips.seen(augmentation)
        if batch.gaze is None:
            return class_losses(logits_of(self.network, clips), batch.classes, self.tiers)
        logits, features = self.network.heads(clips)
        losses = {} if logits is None else class_losses(logits, batch.classes, self.tiers)
        log_prior = augmentation.moved(self.log_prior.expand(len(features), 1, -1, -1), "border")
        log_maps = log_prior + self.network.gaze_maps(features, batch.gaze.steps)
        return losses | {"gaze": gaze_loss(log_maps, augmentation.targets(batch.gaze.crowd))}


class SequenceBatch(NamedTuple):
    sequences: Sequences
    classes: Tensor  # [batch, steps, tiers]
    gaze: GazeTargets | None


class SequenceObjective(ActivityObjective):
    source: SequenceSource

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        split, stride = self.source.split, self.source.stride
        self._trained = np.array([tier.trained for tier in self.tiers])
        self._readable = np.array([(steps.start, steps.stop) for steps in split.readable_ranges("train")])
        half = max(2, round(1.5 * self.settings.activity.context_s * split.store.fps / stride)) * stride
        self._offsets = np.arange(-half, half)
        self._gaze_places = np.linspace(half, 2 * half - 1, _GAZE_PLACES).astype(np.int64)

    def sample(self, random: np.random.Generator, size: int, part: slice) -> SequenceBatch:
        centres = self._examples.draw(random, size)[0][part]
        tempo = np.exp(random.uniform(-_TEMPO, _TEMPO, (size, 1)))[part]
        positions = centres[:, None] + np.floor(tempo * self._offsets).astype(np.int64)
        firsts, ends = self._readable[self._readable[:, 0].searchsorted(centres, "right") - 1].T
        inside = positions.clip(firsts[:, None], ends[:, None] - 1)
        is_taught = (inside == positions) & (self.source.split.role_at[inside] == TRAIN)
        classes = classes_at(self.tiers, inside)
        classes = np.where(is_taught[..., None] & (classes < self._trained), classes, NOT_CODED)

        gaze = self._gaze_targets(random, inside[:, self._gaze_places].ravel())
        if gaze:
            gaze.crowd[to_device(~is_taught[:, self._gaze_places].ravel(), self._device)] = torch.nan
        return SequenceBatch(self.source.at(positions, firsts, ends), to_device(classes, self._device), gaze)

    def forward(self, batch: SequenceBatch) -> dict[str, Loss]:
        classes = batch.classes.flatten(0, 1)
        if batch.gaze is None:
            return class_losses(self.network(batch.sequences).flatten(0, 1), classes, self.tiers)
        places = to_device(self._gaze_places, self._device)
        logits, log_maps = self.network.with_gaze(batch.sequences, places, batch.gaze.steps)
        losses = {}
        if self.settings.activity.heads == "both":
            losses = class_losses(logits.flatten(0, 1), classes, self.tiers)
        return losses | {"gaze": gaze_loss(self.log_prior + log_maps, batch.gaze.crowd)}
