"""The gaze task's settings, and the presets that `--model` chooses."""

import math
from collections.abc import Set
from typing import Any

from gazecast.core.errors import GazecastError
from gazecast.core.plugins import is_import_path
from gazecast.core.sections import DataSettings, EvaluationSettings, RunSettings
from gazecast.core.settings import updated
from gazecast.models.settings import QUICK_FPS, GazeTrainSettings, ModelSettings

OF_THE_GENERATOR = ("model.two_streams", "model.discriminator", "model.saliency_on", "train.l1_weight")
# Windows without maps are cheap, and a saccade's speed tells its size only if that is not changed much.
_FOR_BELLS_ALONE = {
    "train.batch_size": 256,
    "train.learning_rate": 4e-3,
    "train.validation_windows": 2048,
    "train.validate_every": 500,
    "train.shift": 0,
    "train.zoom": 0.05,
}
_LEAST_REACH_S = 0.125
_NO_AUGMENTATION = {"flip": False, "colour": 0, "shift": 0, "zoom": 0}


class GazeDataSettings(DataSettings):
    labelled_only: bool = False


class GazeSettings(RunSettings):
    data: GazeDataSettings = GazeDataSettings()
    train: GazeTrainSettings = GazeTrainSettings()
    model: ModelSettings = ModelSettings()
    evaluation: EvaluationSettings = EvaluationSettings()


def dfg_fast() -> GazeSettings:
    return GazeSettings()


def dfg_paper() -> GazeSettings:
    """The published network and recipe."""
    model = {"network": "dfg", "width": 128, "fusion": "sum"}
    optimiser = {
        "optimiser": "adam",
        "learning_rate": 5e-5,
        "beta1": 0.5,
        "weight_decay": 0,
        "warmup_steps": 0,
        "weight_averaging": 0,
    }
    schedule = {"steps": 100_000, "batch_size": 32, "l1_weight": 0.1, "validate_every": 1000, "patience": 0}
    return updated(GazeSettings(), {"model": model, "train": optimiser | schedule | _NO_AUGMENTATION})


def dfg() -> GazeSettings:
    """The published network, narrow enough for a CPU, with a recipe that learns in minutes."""
    model = {"network": "dfg", "width": 8}
    optimiser = {"optimiser": "adam", "learning_rate": 1e-3, "beta1": 0.5, "weight_decay": 0, "weight_averaging": 0.99}
    schedule = {"steps": 2000, "batch_size": 8, "validation_windows": 96, "recipe": "shielded"}
    evaluation = {"windows": 1024, "calibration_windows": 256}
    train = optimiser | schedule | _NO_AUGMENTATION
    return updated(GazeSettings(), {"model": model, "train": train, "evaluation": evaluation})


PRESETS = {"dfg-fast": dfg_fast, "dfg": dfg, "dfg-paper": dfg_paper}


def preset(name: str | None) -> GazeSettings:
    if name is not None and is_import_path(name):
        return updated(GazeSettings(), {"model.network": name})
    if name is not None and name not in PRESETS:
        raise GazecastError(f"unknown model {name!r}; choose from {', '.join(PRESETS)}, or give MODULE:FACTORY")
    return PRESETS[name or "dfg-fast"]()


def suited_defaults(network: str, inputs: str, fps: float, named: Set[str]) -> dict[str, Any]:
    """What a preset leaves to the data, and to the settings that the user has `named`."""
    defaults: dict[str, Any] = {}
    horizon = math.ceil(_LEAST_REACH_S * fps)
    if horizon > ModelSettings().horizon and not {"model.horizon", "model.output_length"} & named:
        defaults |= {"model.horizon": horizon, "model.output_length": horizon}
    if network == "dfg-fast" and inputs == "gaze" and fps >= QUICK_FPS:
        defaults |= _FOR_BELLS_ALONE
    elif network == "dfg-fast" and inputs != "gaze" and named & {*OF_THE_GENERATOR}:
        defaults["model.generator"] = True
    return defaults
