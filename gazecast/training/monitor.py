"""Showing a training's progress, and hearing Ctrl-C."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from gazecast.core.console import console, log_progress
from gazecast.core.storage import Folder


class Status(NamedTuple):
    iteration: int
    progress: float  # 0-1
    seconds: float
    clips_per_s: float
    losses: dict[str, float]
    best_score: float | None

    def as_metrics(self) -> dict[str, float]:
        """Flat numbers, as experiment trackers take them."""
        pace = {"progress": self.progress, "seconds": self.seconds, "clips_per_s": self.clips_per_s}
        best = {} if self.best_score is None else {"best_score": self.best_score}
        return {"step": self.iteration, **pace, **best} | {f"loss/{name}": loss for name, loss in self.losses.items()}

    @classmethod
    def from_metrics(cls, metrics: dict[str, float]) -> "Status":
        losses = {name.removeprefix("loss/"): loss for name, loss in metrics.items() if name.startswith("loss/")}
        pace = metrics["progress"], metrics["seconds"], metrics["clips_per_s"]
        return cls(int(metrics["step"]), *pace, losses, metrics.get("best_score"))


class Monitor:
    """Shows nothing and never asks to stop. The loop calls a monitor on every rank."""

    def begin(self, score_name: str) -> None:
        """The loop starts, and from now on hears a request to stop."""

    def update(self, status: Status) -> None:
        pass

    def validated(self, scores: dict[str, float]) -> None:
        pass

    def saved(self, checkpoints: Folder, best_score: float | None) -> None:
        pass

    def wants_stop(self) -> bool:
        return False


class Display(Monitor):
    def __init__(self, bar: Progress) -> None:
        self.interrupted, self.has_begun, self._score_name = False, False, "score"
        self._bar, self._line = bar, bar.add_task("", total=1, visible=False)

    def begin(self, score_name: str) -> None:
        self.has_begun, self._score_name = True, score_name

    def update(self, status: Status) -> None:
        left_s = round(status.seconds * (1 - status.progress) / max(status.progress, 1e-9))
        left = f"{left_s // 60}:{left_s % 60:02}"
        best = "" if status.best_score is None else f"; best on validation: {self._score_name} {status.best_score:.2f}"
        line = f"Training: step {status.iteration}, {left} left{best}"
        if console.is_terminal:
            self._bar.update(self._line, completed=status.progress, description=line, visible=True)
        else:
            log_progress(line)

    def wants_stop(self) -> bool:
        return self.interrupted


@contextmanager
def displayed() -> Iterator[Display]:
    """A display during which the first Ctrl-C or SIGTERM asks the loop to wrap up, and the second ends it."""
    columns = BarColumn(12), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        display = Display(bar)

        def interrupt(*_: object) -> None:
            if display.interrupted or not display.has_begun:
                raise KeyboardInterrupt
            display.interrupted = True

        signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        earlier = {number: signal.signal(number, interrupt) for number in signals}
        try:
            yield display
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
