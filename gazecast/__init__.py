"""Learn from video, eye tracking and coded activities what a person is doing, and where they will look."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gazecast.api import dataset, evaluate, label, predict, prepare, train
    from gazecast.core.batch import WindowSpec
    from gazecast.core.errors import GazecastError
    from gazecast.inference.activity_stream import Activity
    from gazecast.inference.forecast import Forecast
    from gazecast.inference.stream import Stream
    from gazecast.models.activity.interface import ActivityModel
    from gazecast.models.interface import GazeModel

__version__ = "0.3.0"
__all__ = [
    "Activity",
    "ActivityModel",
    "Forecast",
    "GazeModel",
    "GazecastError",
    "Stream",
    "WindowSpec",
    "dataset",
    "evaluate",
    "label",
    "predict",
    "prepare",
    "train",
]
_MODULES = {
    "Activity": "inference.activity_stream",
    "ActivityModel": "models.activity.interface",
    "Forecast": "inference.forecast",
    "GazeModel": "models.interface",
    "GazecastError": "core.errors",
    "Stream": "inference.stream",
    "WindowSpec": "core.batch",
}


def __getattr__(name: str) -> Any:
    """Imports torch only once it is needed."""
    if name in __all__:
        return getattr(import_module(f"gazecast.{_MODULES.get(name, 'api')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
