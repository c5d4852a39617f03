"""Training a temporal classifier, on every coded step of a sequence."""

import numpy as np
from torch import Tensor

from gazecast.core.batch import Loss
from gazecast.core.devices import to_device
from gazecast.data.labels import NOT_CODED, Tier
from gazecast.models.activity.temporal import Sequences, TemporalClassifier
from gazecast.training.objective import Objective
from tasks.activity.examples import class_losses, draw_weighted, labelled_steps, top1, validation_steps
from tasks.activity.sequences import SequenceSource, sequence_probabilities
from tasks.activity.settings import ArmSettings

_TEMPO = 0.3  # largest log change of speed


class SequenceObjective(Objective):
    score_name = "validation top-1"
    network: TemporalClassifier

    def __init__(
        self, settings: ArmSettings, network: TemporalClassifier, source: SequenceSource, tiers: list[Tier]
    ) -> None:
        super().__init__()
        self.settings, self.network, self.source, self.tiers = settings, network, source, tiers
        split, activity = source.split, settings.activity
        self.data_is_remote = split.store.folder.is_remote
        training = split.mask("train")
        examples = [labelled_steps(tiers, number, training, activity.balance) for number in range(len(tiers))]
        self._centres, _, weights = map(np.concatenate, zip(*examples, strict=True))
        self._cumulative = weights.cumsum() / weights.sum()
        self._class_at = np.stack([np.where(training, tier.class_at, NOT_CODED) for tier in tiers], 1).astype(np.int64)
        self._readable = np.array([(steps.start, steps.stop) for steps in split.readable_ranges("train")])
        half = max(2, round(1.5 * activity.context_s * split.store.fps / source.stride)) * source.stride
        self._offsets = np.arange(-half, half)

    def sample(self, random: np.random.Generator, size: int, part: slice) -> tuple[Sequences, Tensor]:
        centres = self._centres[draw_weighted(random, self._cumulative, size)[part]]
        tempo = np.exp(random.uniform(-_TEMPO, _TEMPO, (size, 1)))[part]
        positions = centres[:, None] + np.floor(tempo * self._offsets).astype(np.int64)
        firsts, ends = self._readable[self._readable[:, 0].searchsorted(centres, "right") - 1].T
        inside = positions.clip(firsts[:, None], ends[:, None] - 1)
        classes = np.where((inside == positions)[..., None], self._class_at[inside], NOT_CODED)
        return self.source.at(positions, firsts, ends), to_device(classes, self.source.group.device)

    def forward(self, batch: tuple[Sequences, Tensor]) -> dict[str, Loss]:
        sequences, classes = batch
        return class_losses(self.network(sequences).flatten(0, 1), classes.flatten(0, 1), self.tiers)

    def validate(self, network: TemporalClassifier) -> dict[str, float]:
        positions, classes = validation_steps(self.tiers, self.source.split, self.settings.train.validation_windows)
        sizes = [tier.trained for tier in self.tiers]
        score = top1(sequence_probabilities(network, self.source, "val", positions, sizes), classes)
        return {"score": score, "top-1": score}
