"""A run's history, as JSON lines and for TensorBoard."""

import json
import re
import tempfile
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from gazecast.core.results import Curve
from gazecast.core.runs import Run

HISTORY = "history.jsonl"
_CHARTS = "tensorboard"
_PART = re.compile(r"\.history-(\d{10})\.jsonl")
_MERGE_AT = 1.1  # times the steps that history.jsonl has, so that rewriting it takes linear time in all
_POINTS = 200

Record = dict[str, Any]  # of one iteration


class HistoryFiles:
    """Of a training that goes on after `iteration`.

    New records are written as a part, which replaces all records from its first on. Parts are merged now and then.
    """

    def __init__(self, run: Run, iteration: int) -> None:
        self._run, self._merged = run, 0
        self._charted = iteration if run.folder.names(_CHARTS) else 0

    def add(self, records: list[Record]) -> None:
        """Before the checkpoint that ends with them."""
        if records:
            name = f".history-{records[0]['step']:010}.jsonl"
            for later in (part for part in _parts_of(self._run) if part > name):
                self._run.folder.delete(later)
            self._run.folder.write(name, "".join(json.dumps(record) + "\n" for record in records))

    def publish(self, records: list[Record], is_final: bool) -> None:
        """After it."""
        if not records:
            return
        iteration = records[-1]["step"]
        if self._charted < records[0]["step"] - 1:
            records = list(read_history(self._run))
        if uncharted := [record for record in records if record["step"] > self._charted]:
            self._chart(uncharted)
            self._charted = iteration
        if is_final or iteration >= _MERGE_AT * self._merged:
            parts, self._merged = _parts_of(self._run), iteration
            self._run.outputs.write(HISTORY, b"".join(_lines_of(self._run)))
            for part in parts:
                self._run.folder.delete(part)

    def _chart(self, records: list[Record]) -> None:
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


def read_history(run: Run) -> Iterator[Record]:
    return map(json.loads, _lines_of(run))


def copy_history(source: Run, target: Run) -> None:
    HistoryFiles(target, 0).add(list(read_history(source)))


def _parts_of(run: Run) -> list[str]:
    return list(filter(_PART.fullmatch, run.folder.names()))


def _lines_of(run: Run) -> list[bytes]:
    lines = run.folder.read(HISTORY).splitlines(keepends=True) if run.folder.exists(HISTORY) else []
    for part in _parts_of(run):
        replaced = bisect_left(lines, int(_PART.sub(r"\1", part)), key=lambda line: json.loads(line)["step"])
        lines[replaced:] = run.folder.read(part).splitlines(keepends=True)
    return lines


def learning_curves(history: Iterable[Record], iterations: int, score_name: str) -> list[Curve]:
    stride = max(1, iterations // _POINTS)
    lines: dict[str, dict[str, tuple[list, list]]] = {"validation": {}, "loss": {}}
    for number, record in enumerate(history):
        for section in ("validation", "loss") if number % stride == 0 else ("validation",):
            for name, value in record.get(section, {}).items():
                steps, values = lines[section].setdefault(name, ([], []))
                steps.append(record["step"])
                values.append(value)
    return [
        Curve(f"{section.capitalize()} during training", "training step", y_label, lines[section])
        for section, y_label in (("validation", score_name), ("loss", "loss"))
    ]
