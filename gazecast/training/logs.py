"""A run's history, as JSON lines and for TensorBoard."""

import json
import tempfile
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from gazecast.core.results import Curve
from gazecast.core.runs import Run

HISTORY = "history.jsonl"
_CHARTS = "tensorboard"
_POINTS = 200


class HistoryFiles:
    """Of a training that goes on after `iteration`."""

    def __init__(self, run: Run, iteration: int) -> None:
        self._run = run
        self._charted = iteration if run.folder.names(_CHARTS) else 0

    def write(self, history: list[dict[str, Any]]) -> None:
        self._run.outputs.write(HISTORY, "".join(json.dumps(record) + "\n" for record in history))
        if len(history) > self._charted:
            self._chart(history[self._charted :])
            self._charted = len(history)

    def _chart(self, records: list[dict[str, Any]]) -> None:
        """As a file of their own, since the run may be at an address where files cannot grow."""
        with tempfile.TemporaryDirectory() as scratch:
            with SummaryWriter(scratch, purge_step=records[0]["step"]) as writer:
                for record in records:
                    if record["step"] % 10 == 0 or "validation" in record:
                        for section in ("loss", "validation"):
                            for name, value in record.get(section, {}).items():
                                writer.add_scalar(f"{section}/{name}", value, record["step"])
            (events,) = Path(scratch).iterdir()
            name = f"events.out.tfevents.{records[0]['step']:010}.gazecast"  # TensorBoard reads them in this order
            self._run.folder.write(f"{_CHARTS}/{name}", events.read_bytes())


def learning_curves(history: list[dict[str, Any]], score_name: str) -> list[Curve]:
    curves = []
    thinned = history[:: max(1, len(history) // _POINTS)]
    for section, records, y_label in (("validation", history, score_name), ("loss", thinned, "loss")):
        lines: dict[str, tuple[list, list]] = {}
        for record in records:
            for name, value in record.get(section, {}).items():
                steps, values = lines.setdefault(name, ([], []))
                steps.append(record["step"])
                values.append(value)
        curves.append(Curve(f"{section.capitalize()} during training", "training step", y_label, lines))
    return curves
