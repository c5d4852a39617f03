"""A trained classifier at work. Tables score what it gives here, and `label` writes the same."""

import operator
from functools import reduce

import numpy as np
import torch
from scipy.ndimage import uniform_filter1d

from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.runs import CONFIG, WEIGHTS, Run
from gazecast.data.labels import Tier
from gazecast.data.splits import Split
from gazecast.evaluation.activity import Recognition, tallies
from gazecast.models.activity.classifier import Network, build_classifier
from gazecast.models.activity.decoding import decoded
from gazecast.models.activity.temporal import TemporalClassifier
from gazecast.training.objective import fill_cache
from tasks.activity.anticipated import AnticipatedGaze, own_gaze_run
from tasks.activity.clips import ClipSource, span_of
from tasks.activity.objective import clip_probabilities
from tasks.activity.sequences import SequenceSource, sequence_probabilities
from tasks.activity.settings import ArmSettings

_SMOOTHING_S = 0.25
# A change of class must gain as much as this many seconds at one nat a step. Ties go to the first.
_SWITCH_COSTS_S = (0.5, 0.25, 0.1, 0)


def load_classifier(run: Run, settings: ArmSettings, device: torch.device) -> Network:
    description, weights = run.description, run.load_tensors(WEIGHTS)
    classes, channels = sum(map(len, description["classes"].values())), (description["backbone"] or {}).get("channels")
    network = build_classifier(settings.activity, classes, settings.data.fps or 0, description["has_video"], channels)
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise GazecastError(f"{run}: the weights do not fit the model in {CONFIG}") from error
    return network.to(device).eval()


def recognise(run: Run, settings: ArmSettings, split: Split, role: str, group: ProcessGroup) -> list[Recognition]:
    """For each tier, over all that the role's steps may read."""
    ranges = split.readable_ranges(role)
    positions = np.concatenate([np.array(steps) for steps in ranges])
    costs_s, recognitions = iter(run.description["switch_costs_s"] or ()), []
    for probabilities in _probabilities(run, settings, split, role, positions, group):
        timeline = _timeline(probabilities, ranges, settings, next(costs_s, _SWITCH_COSTS_S[0]))
        recognitions.append(Recognition(positions, probabilities, timeline))
    return recognitions


def choose_switch_costs(
    run: Run, settings: ArmSettings, split: Split, tiers: list[Tier], group: ProcessGroup
) -> list[float]:
    """For each tier, the one whose validation timelines have the best accuracy, edit score and F1@50 together."""
    ranges = split.readable_ranges("val")

    def merit(recognition: Recognition, tier: Tier, cost_s: float) -> float:
        recognition = recognition._replace(timeline=_timeline(recognition.probabilities, ranges, settings, cost_s))
        scores = reduce(operator.add, (tally for _, tally in tallies(recognition, tier, split, "val"))).scores()
        return float(np.nansum([scores[key] for key in ("timeline_accuracy", "edit", "f1_50")]))

    return [
        _SWITCH_COSTS_S[int(np.argmax([merit(recognition, tier, cost_s) for cost_s in _SWITCH_COSTS_S]))]
        for recognition, tier in zip(recognise(run, settings, split, "val", group), tiers, strict=False)
    ]


def _probabilities(
    run: Run, settings: ArmSettings, split: Split, role: str, positions: np.ndarray, group: ProcessGroup
) -> list[np.ndarray]:
    network, anticipated = load_classifier(run, settings, group.device), None
    sizes = [len(classes) for classes in run.description["classes"].values()]
    if settings.activity.gaze == "anticipated":
        anticipated = AnticipatedGaze(own_gaze_run(run), split, span_of(network, split.store.fps), group.device).track()
        fill_cache(anticipated, split, group, (role,))
    if isinstance(network, TemporalClassifier):
        sequences = SequenceSource(run, settings, split, anticipated, group)
        sequences.compute_features(role)
        return sequence_probabilities(network, sequences, role, positions, sizes)
    place = run.description["fixed_gaze"]
    clips = ClipSource(split, network.window, settings.activity.gaze, anticipated, group.device, place)
    return clip_probabilities(network, clips, positions, sizes, group)


def _timeline(probabilities: np.ndarray, ranges: list[range], settings: ArmSettings, cost_s: float) -> np.ndarray:
    """A temporal model's probabilities are decoded, and those of clips smoothed."""
    fps, parts = settings.data.fps or 0, np.split(probabilities, np.cumsum([len(steps) for steps in ranges])[:-1])
    if settings.activity.is_pretrained:
        return np.concatenate([decoded(part, cost_s * fps, settings.activity.causal) for part in parts])
    return np.concatenate([uniform_filter1d(part, round(_SMOOTHING_S * fps) | 1, axis=0) for part in parts]).argmax(1)
