"""A sweep's settings: those of the task that it searches, and its own."""

from gazecast.core.settings import Settings, within
from tasks.activity.settings import ArmSettings
from tasks.gaze.settings import GazeSettings


class SearchSettings(Settings):
    space: str = "default"  # a YAML file, or a built-in one
    trials: int | None = within(1, 10_000, None)  # None is 12, or a whole grid
    at_once: int | None = within(1, 10_000, None)  # trials; None is as many as fit, and in a cluster at least 4
    total_minutes: float | None = within(1e-3, 1e6, None)  # for the whole sweep


class GazeSweepSettings(GazeSettings):
    sweep: SearchSettings = SearchSettings()


class ActivitySweepSettings(ArmSettings):
    sweep: SearchSettings = SearchSettings()


SweepSettings = GazeSweepSettings | ActivitySweepSettings
