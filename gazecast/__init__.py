"""Learn from video with eye tracking where a person will look next."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gazecast.errors import GazecastError
    from gazecast.inference.stream import Forecast, Stream

__version__ = "0.2.0"
__all__ = ["Forecast", "GazecastError", "Stream"]


def __getattr__(name: str) -> Any:
    """Imports torch only once it is needed."""
    if name in __all__:
        return getattr(import_module("gazecast.inference.stream"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
