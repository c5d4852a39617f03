"""Reading a run of format 1, as releases up to 0.2 saved it. Its split is rebuilt in `data/format_1.py`."""

import json
from typing import Any

from gazecast.core.errors import GazecastError
from gazecast.core.storage import Folder

# Every activity run saved these, and none used them.
_NEVER_USED_BY_ACTIVITY = {"train.l1_weight": "10.0", "train.recipe": "joint", "data.labelled_only": "false"}


def wrote(settings: dict[str, Any]) -> bool:
    """Whether flat settings are a whole `config.yaml` of format 1."""
    return "data.training_half" in settings and "data.validation" not in settings


def without_idle_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """A `config.yaml` of format 1 as the settings of a new run."""
    if "activity.gaze" not in settings:
        return settings
    return {key: value for key, value in settings.items() if _NEVER_USED_BY_ACTIVITY.get(key) != value}


def upgraded_settings(settings: dict[str, Any], description: dict[str, Any]) -> dict[str, Any]:
    settings = dict(settings)
    if settings.get("model.network") == "dfg-fast":
        settings |= _dfg_fast_as_it_was(settings)
    if description.get("folds"):
        settings["data.folds"] = "subject"
    if "activity.gaze" in settings:
        settings = {key: value for key, value in settings.items() if key not in _NEVER_USED_BY_ACTIVITY}
        settings |= {"train.init": None, "activity.background": False}
    if description["task"] == "activity":
        arms = description["arms"]
        with_gaze = [arm for arm in ("anticipated", "true", "center") if arm in arms] or ["none"]
        settings["activity.gaze"] = with_gaze[0] if len(with_gaze) == 1 else "all"
        settings |= {"activity.seeds": description.get("seeds", 1), "activity.joint": "joint" in arms}
    if description["task"] == "sweep":
        settings |= {"sweep.trials": description.get("trials"), "sweep.total_minutes": settings.get("train.minutes")}
        settings["train.minutes"] = None
    elif description["task"] == "ablation" or description.get("folds"):  # their models shared the minutes
        models = len(description.get("folds") or ()) or 4
        if settings.get("train.minutes", "null") != "null":
            settings["train.minutes"] = max(1e-3, float(settings["train.minutes"]) / models)
    return settings


def _dfg_fast_as_it_was(settings: dict[str, Any]) -> dict[str, Any]:
    """Of the settings that came later, those that this model has a use for."""
    inputs = settings.get("model.inputs")
    then: dict[str, Any] = {}
    if inputs not in ("frame", "video"):
        then["model.bells"] = 0
    if inputs != "gaze":
        then |= {"model.dropout": 0, "model.generator": True}
    if settings.get("model.encoder", "null") != "null":
        then["model.components"] = 32
    return then


def upgraded_description(saved: dict[str, Any], folder: Folder) -> dict[str, Any]:
    description = dict(saved)
    if "arms" in saved:
        description["arms"] = list(saved["arms"])
    elif saved["task"] == "activity":
        description |= {"task": "classifier", "classes": {"": saved.get("classes", [])}}

    if folder.exists("report.json"):
        description["state"] = "interrupted" if folder.read_json("report.json").get("interrupted") else "finished"
    elif folder.exists("scores.json" if description["task"] == "classifier" else "weights.safetensors"):
        description["state"] = "finished"
    if folder.exists("history.jsonl"):
        try:
            for line in folder.read("history.jsonl").splitlines()[-1:]:
                record = json.loads(line)
                description |= {"iterations": record["step"], "seconds": record["seconds"]}
        except (ValueError, KeyError, TypeError) as error:
            raise GazecastError(f"{folder}/history.jsonl is damaged: {error}") from error
    return description


def upgraded_checkpoint_key(key: str) -> str:
    """The discriminator has moved from the objective into its loss."""
    part, _, name = key.partition("/")
    return f"{part}/loss.{name}" if name.startswith("discriminator.") else key
