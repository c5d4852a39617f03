"""Named configs: what `--model` chooses."""

from gazecast.config import Config, updated
from gazecast.errors import GazecastError


def dfg_fast() -> Config:
    return Config()


def dfg_paper() -> Config:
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
    no_augmentation = {"flip": False, "colour": 0, "shift": 0, "zoom": 0}
    return updated(Config(), {"model": model, "train": optimiser | schedule | no_augmentation})


def dfg() -> Config:
    """The published network, narrow enough for a CPU, with augmentation."""
    model = {"network": "dfg", "width": 8, "fusion": "sum"}
    optimiser = {"optimiser": "adam", "learning_rate": 1e-3, "beta1": 0.5, "weight_decay": 0, "weight_averaging": 0.99}
    schedule = {"steps": 2000, "batch_size": 8, "validation_windows": 96}
    evaluation = {"windows": 1024, "calibration_windows": 256}
    return updated(Config(), {"model": model, "train": optimiser | schedule, "evaluation": evaluation})


PRESETS = {"dfg-fast": dfg_fast, "dfg": dfg, "dfg-paper": dfg_paper}


def preset(name: str | None) -> Config:
    if name is not None and name not in PRESETS:
        raise GazecastError(f"unknown model {name!r}; choose from {', '.join(PRESETS)}")
    return PRESETS[name or "dfg-fast"]()
