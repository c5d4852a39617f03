"""A classifier and its backbone, from a run. That keeps the backbone's name and digest, and not its weights."""

import torch

from gazecast.core.errors import GazecastError
from gazecast.core.runs import Run
from gazecast.core.settings import updated
from gazecast.models.activity.classifier import Network, build_classifier
from gazecast.models.activity.settings import ClassifierSettings
from gazecast.models.backbones.loading import encoder_named
from gazecast.models.backbones.tokens import TokenEncoder


def main_arm(run: Run) -> Run:
    """What a comparison stands for: its first arm that needs no eye tracker."""
    return run.child(sorted(run.description["arms"], key=lambda arm: arm == "true")[0])


def own_gaze_run(run: Run) -> Run:
    """The copy of its gaze run that an `anticipated` classifier carries."""
    return run.child("gaze")


def classifier_settings_of(run: Run) -> tuple[ClassifierSettings, float]:
    """With the run's rate."""
    saved = run.saved_settings()
    own = {key.removeprefix("activity."): value for key, value in saved.items() if key.startswith("activity.")}
    return updated(ClassifierSettings(), own), float(saved["data.fps"])


def load_classifier(run: Run, device: torch.device) -> Network:
    description, (settings, fps) = run.description, classifier_settings_of(run)
    classes, channels = sum(map(len, description["classes"].values())), (description["backbone"] or {}).get("channels")
    with torch.random.fork_rng(devices=[]):  # new layers draw their weights
        network = build_classifier(settings, classes, fps, description["has_video"], channels)
    run.load_into(network)
    return network.to(device).eval()


def encoder_of(run: Run, name: str, without_blocks: int = 0) -> TokenEncoder:
    """The one that a run has learnt to read."""
    encoder = encoder_named(name)
    if encoder.digest != (run.description["backbone"] or {}).get("digest"):
        raise GazecastError(f"{run} was trained on another backbone than {name} now is")
    return encoder.cut(without_blocks)[0] if without_blocks else encoder


def is_exact(run: Run) -> bool:
    """Whether its backbone keeps to float32."""
    return run.saved_settings().get("train.precision") == "fp32"
