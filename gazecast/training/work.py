"""Work that every rank does, and doing it in this process."""

from collections.abc import Callable
from typing import TypeVar

from gazecast.core.devices import pick_device
from gazecast.core.distributed import ProcessGroup
from gazecast.core.sections import TrainSettings
from gazecast.training.monitor import Monitor, displayed

Outcome = TypeVar("Outcome")
Work = Callable[[ProcessGroup, Monitor], Outcome]


def run_here(work: Work[Outcome], settings: TrainSettings) -> Outcome:
    with displayed() as display:
        return work(ProcessGroup(pick_device(settings.device)), display)
