"""A trained classifier at work. Tables score what it gives here, and `label` writes the same."""

import numpy as np
import torch
from scipy.ndimage import uniform_filter1d

from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.runs import CONFIG, WEIGHTS, Run
from gazecast.data.splits import Split
from gazecast.evaluation.activity import Recognition
from gazecast.models.activity.classifier import build_classifier
from gazecast.models.activity.interface import ActivityModel
from gazecast.training.objective import fill_cache
from tasks.activity.anticipated import AnticipatedGaze, own_gaze_run
from tasks.activity.clips import ClipSource, span_of
from tasks.activity.objective import clip_probabilities
from tasks.activity.settings import ArmSettings

_SMOOTHING_S = 0.25


def load_classifier(run: Run, settings: ArmSettings, device: torch.device) -> ActivityModel:
    description, weights = run.description, run.load_tensors(WEIGHTS)
    classes = sum(map(len, description["classes"].values()))
    network = build_classifier(settings.activity, classes, settings.data.fps or 0, description["has_video"])
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise GazecastError(f"{run}: the weights do not fit the model in {CONFIG}") from error
    return network.to(device).eval()


def recognise(run: Run, settings: ArmSettings, split: Split, role: str, group: ProcessGroup) -> list[Recognition]:
    """For each tier, over all that the role's steps may read."""
    network, anticipated = load_classifier(run, settings, group.device), None
    if settings.activity.gaze == "anticipated":
        span = span_of(network.window, split.store.fps)
        anticipated = AnticipatedGaze(own_gaze_run(run), split, span, group.device).track()
        fill_cache(anticipated, split, group, (role,))
    source = ClipSource(split, network.window, settings.activity.gaze, anticipated, group.device)
    ranges = split.readable_ranges(role)
    positions = np.concatenate([np.array(steps) for steps in ranges])
    sizes = [len(classes) for classes in run.description["classes"].values()]
    edges, window = np.cumsum([len(steps) for steps in ranges])[:-1], round(_SMOOTHING_S * split.store.fps) | 1
    recognitions = []
    for probabilities in clip_probabilities(network, source, positions, sizes, group):
        smoothed = [uniform_filter1d(part, window, axis=0) for part in np.split(probabilities, edges)]
        recognitions.append(Recognition(positions, probabilities, np.concatenate(smoothed).argmax(1)))
    return recognitions
