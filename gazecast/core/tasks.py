"""The built-in tasks, by import paths, so that naming one imports nothing."""

from typing import NamedTuple

from gazecast.core.errors import GazecastError
from gazecast.core.plugins import is_import_path


class Task(NamedTuple):
    recipe: str
    settings: tuple[str, ...] = ()  # the classes, of which one takes its settings


_GAZE, _ACTIVITY = ("tasks.gaze.settings:GazeSettings",), ("tasks.activity.settings:ComparisonSettings",)
TASKS = {
    "gaze": Task("tasks.gaze.recipe:Gaze", _GAZE),
    "activity": Task("tasks.activity.comparison:Comparison", _ACTIVITY),
    "classifier": Task("tasks.activity.recipe:Classifier", _ACTIVITY),
    "ablation": Task("tasks.ablation.recipe:Ablation", _GAZE),
    "sweep": Task(
        "tuning.recipe:Sweep", ("tuning.settings:GazeSweepSettings", "tuning.settings:ActivitySweepSettings")
    ),
}


def task_named(name: str) -> Task:
    """The settings of a task of one's own are not known."""
    if name in TASKS:
        return TASKS[name]
    if not is_import_path(name):
        raise GazecastError(f"unknown task {name!r}; choose from {', '.join(TASKS)}, or give MODULE:RECIPE")
    return Task(name)
