"""A run's history as JSON lines and for TensorBoard. Both are rewritten whole, so no step is ever repeated."""

import json
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from gazecast.results import Curve
from gazecast.storage import Folder

HISTORY = "history.jsonl"
_POINTS = 200


class HistoryFiles:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._charted = 0

    def write(self, history: list[dict[str, Any]]) -> None:
        self._folder.write(HISTORY, "".join(json.dumps(record) + "\n" for record in history))
        # TensorBoard reads a file only once, so each stretch of steps gets its own, named after its first step.
        name = f"events.out.tfevents.{self._charted:010}.gazecast"
        if not self._charted:
            for stale in self._folder.names("tensorboard"):
                self._folder.delete(f"tensorboard/{stale}")
        with self._folder.writing(f"tensorboard/{name}") as path, path.open("wb") as file:
            writer = RecordWriter(file)
            for record in history[self._charted :]:
                if record["step"] % 10 == 0 or "validation" in record:
                    writer.write(_event(record).SerializeToString())
        self._charted = len(history)


def _event(record: dict[str, Any]) -> Any:
    scalars = {
        f"{group}/{name}": value for group in ("loss", "validation") for name, value in record.get(group, {}).items()
    }
    values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
    return Event(step=record["step"], wall_time=record["seconds"], summary=Summary(value=values))


def learning_curves(history: list[dict[str, Any]], score_name: str) -> list[Curve]:
    curves = []
    thinned = history[:: max(1, len(history) // _POINTS)]
    for group, records, y_label in (("validation", history, score_name), ("loss", thinned, "loss")):
        lines: dict[str, tuple[list, list]] = {}
        for record in records:
            for name, value in record.get(group, {}).items():
                steps, values = lines.setdefault(name, ([], []))
                steps.append(record["step"])
                values.append(value)
        curves.append(Curve(f"{group.capitalize()} during training", "step", y_label, lines))
    return curves
