"""A trained classifier at work. Tables score what it gives here, and `label` writes the same."""

import operator
from functools import reduce
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d

from gazecast.core.distributed import ProcessGroup
from gazecast.core.runs import Run
from gazecast.data.labels import Tier
from gazecast.data.splits import Split
from gazecast.data.tracks import Track
from gazecast.evaluation.activity import Recognition, tallies
from gazecast.models.activity.classifier import Network
from gazecast.models.activity.decoding import SWITCH_COSTS_S, decoded, switch_costs_s
from gazecast.models.activity.loading import classifier_settings_of, load_classifier, own_gaze_run
from gazecast.models.activity.settings import ClassifierSettings
from gazecast.models.activity.temporal import TemporalClassifier
from gazecast.training.caching import fill_caches
from tasks.activity.anticipated import AnticipatedGaze
from tasks.activity.clips import ClipSource, span_of
from tasks.activity.objectives import Source
from tasks.activity.sequences import SequenceSource

_SMOOTHING_S = 0.25


def source_for(
    network: Network,
    run: Run,
    settings: ClassifierSettings,
    split: Split,
    anticipated: Track | None,
    group: ProcessGroup,
) -> Source:
    if isinstance(network, TemporalClassifier):
        return SequenceSource(run, settings, split, anticipated, group)
    return ClipSource(split, network.window, settings.gaze, anticipated, group, run.description["fixed_gaze"])


class Recogniser:
    def __init__(self, run: Run, split: Split, group: ProcessGroup) -> None:
        self._run, self._split, self._group = run, split, group
        self._settings, self._fps = classifier_settings_of(run)
        self.network: Any = load_classifier(run, group.device)
        self.anticipated, self._maps = None, None
        if self._settings.gaze == "anticipated":
            span = span_of(self.network, self._fps)
            self.anticipated = AnticipatedGaze(own_gaze_run(run), split, span, group.device)
            self._maps = self.anticipated.track()
        self.source = source_for(self.network, run, self._settings, split, self._maps, group)

    def prepare(self, *roles: str) -> None:
        """Compute what is cached, each recording on one rank."""
        for_maps = [*self.anticipated.inputs, self._maps] if self.anticipated else []
        recordings = self._split.recordings_in(*roles)
        fill_caches([(track, recordings) for track in (*for_maps, *self.source.tracks)], self._group)

    def recognise(self, role: str) -> list[Recognition]:
        """For each head, over all that the role's steps may read."""
        self.prepare(role)
        ranges, description = self._split.readable_ranges(role), self._run.description
        positions = np.concatenate([np.arange(steps.start, steps.stop) for steps in ranges])
        sizes = [len(classes) for classes in description["classes"].values()]
        by_head = self.source.probabilities(self.network, role, positions, sizes)
        return [
            Recognition(positions, each, self._timeline(each, ranges, cost_s))
            for each, cost_s in zip(by_head, switch_costs_s(self._run), strict=True)
        ]

    def best_switch_costs_s(self, tiers: list[Tier]) -> list[float]:
        """For each tier, the first with the best accuracy, edit score and F1@50 together on the validation split."""
        ranges = self._split.readable_ranges("val")

        def merit(recognition: Recognition, tier: Tier, cost_s: float) -> float:
            recognition = recognition._replace(timeline=self._timeline(recognition.probabilities, ranges, cost_s))
            scores = reduce(operator.add, (each for _, each in tallies(recognition, tier, self._split, "val"))).scores()
            return float(np.nansum([scores[key] for key in ("timeline_accuracy", "edit", "f1_50")]))

        return [
            SWITCH_COSTS_S[int(np.argmax([merit(recognition, tier, cost_s) for cost_s in SWITCH_COSTS_S]))]
            for recognition, tier in zip(self.recognise("val"), tiers, strict=False)
        ]

    def gflop_per_s(self) -> float:
        """For a second of the first training recording, in all networks. Decoding and motion are not counted."""
        first = self._split.stretches("train").firsts[:1]
        for_maps = self.anticipated.gflop_a_step(first) if self.anticipated else 0
        return (for_maps + self.source.gflop_a_step(self.network, first)) * self._fps

    def _timeline(self, probabilities: np.ndarray, ranges: list[range], cost_s: float) -> np.ndarray:
        """A temporal model's probabilities are decoded, and those of clips smoothed."""
        parts = np.split(probabilities, np.cumsum([len(steps) for steps in ranges])[:-1])
        if self._settings.is_pretrained:
            return np.concatenate([decoded(part, cost_s * self._fps, self._settings.is_causal) for part in parts])
        width = round(_SMOOTHING_S * self._fps) | 1
        return np.concatenate([uniform_filter1d(part, width, axis=0) for part in parts]).argmax(1)
