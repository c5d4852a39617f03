"""Learn from video, eye tracking and coded activities what a person is doing, and where they will look."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gazecast.api import dataset, evaluate, predict, prepare, train
    from gazecast.core.batch import WindowSpec
    from gazecast.core.errors import GazecastError
    from gazecast.inference.stream import Forecast, Stream
    from gazecast.models.activity.interface import ActivityModel
    from gazecast.models.interface import GazeModel

__version__ = "0.3.0"
__all__ = [
    "ActivityModel",
    "Forecast",
    "GazeModel",
    "GazecastError",
    "Stream",
    "WindowSpec",
    "dataset",
    "evaluate",
    "predict",
    "prepare",
    "train",
]
_MODULES = {
    "ActivityModel": "models.activity.interface",
    "Forecast": "inference.stream",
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
