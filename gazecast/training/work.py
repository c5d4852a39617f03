"""Work that every rank does."""

from collections.abc import Callable
from typing import TypeVar

from gazecast.core.distributed import ProcessGroup
from gazecast.training.monitor import Monitor

Outcome = TypeVar("Outcome")
Work = Callable[[ProcessGroup, Monitor], Outcome]
