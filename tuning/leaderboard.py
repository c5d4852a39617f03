"""A sweep's records: kept on disk as they come, shown live, and ranked at the end."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.live import Live

from gazecast.core.console import console
from gazecast.core.errors import counted
from gazecast.core.results import Column, Curve, Result, Table
from gazecast.core.runs import Run
from gazecast.report.terminal import rich_table
from tuning.space import Range, Space
from tuning.trials import Record

_FILE = "trials.json"
_HEADINGS = {"train.l1_weight": "λ", "model.output_length": "K", "model.fusion": "fusion"}
_SCORE = Column(
    "score",
    "score",
    ".3f",
    meaning="For gaze, bits over the prior, averaged over what the model may see. For activity, top-1.",
    better="higher",
)

log = logging.getLogger(__name__)


class Leaderboard:
    def __init__(self, run: Run, space: Space) -> None:
        self._run, self._space = run, space
        saved = run.folder.read_json(_FILE) if run.folder.exists(_FILE) else []
        self.records: dict[str, Record] = {record["name"]: record for record in saved}
        self._live: Live | None = None

    def ended(self) -> list[Record]:
        return [record for record in self.records.values() if record["status"] != "running"]

    def best(self) -> Record | None:
        return next((record for record in self._ranked() if record["score"] is not None), None)

    def add(self, record: Record) -> None:
        if record == self.records.get(record["name"]):
            return
        self.records[record["name"]] = record
        self._run.write_json(_FILE, list(self.records.values()))
        if self._live:
            self._live.update(rich_table(self._table()), refresh=True)
        elif record["status"] != "running":
            outcome = record.get("error", "no score") if record["score"] is None else f"{record['score']:.3f}"
            log.info("%s %s (%s): %s", record["name"], record["status"], _settings_of(record), outcome)

    def end_running(self) -> None:
        for record in [record for record in self.records.values() if record["status"] == "running"]:
            self.add(record | {"status": "out of time"})

    @contextmanager
    def shown(self) -> Iterator[None]:
        with Live(console=console, transient=True, auto_refresh=False) as live:
            self._live = live if console.is_terminal else None
            yield
        self._live = None

    def result(self) -> Result:
        result = Result(self._table())
        result.notes += [f"{record['name']}: {record['error']}" for record in self._ranked() if "error" in record]
        scored = [record for record in self._ranked() if record["score"] is not None]
        groups = {"all trials, at their first validation": [(record, record["rung_scores"][0]) for record in scored]}
        groups["fully trained"] = [(record, record["score"]) for record in scored if record["status"] == "finished"]
        if self._space.search == "grid":
            groups = {"fully trained": groups["fully trained"]}
        for key, values in self._space.dimensions.items():
            numeric = all(type(record["config"][key]) in (int, float) for record in scored)
            lines = {
                name: (
                    [record["config"][key] if numeric else str(record["config"][key]) for record, _ in group],
                    [score for _, score in group],
                )
                for name, group in groups.items()
            }
            if isinstance(values, Range):
                wide = values.log
            else:
                wide = numeric and 0 < 100 * min(values) <= max(values)
            heading = _HEADINGS.get(key, key)
            result.curves.append(
                Curve(f"Score against {heading}", heading, "validation score", lines, wide, points_only=True)
            )
        if by_rule := [
            pair for record in scored if record["status"] == "finished" for pair in record["by_fusion"].items()
        ]:
            lines = {"fully trained": ([rule for rule, _ in by_rule], [score for _, score in by_rule])}
            result.curves.append(Curve("Score against fusion", "fusion", "validation score", lines, points_only=True))
        return result

    def verdict(self) -> list[str]:
        """The first trial has the default settings."""
        if (best := self.best()) is None:
            return []
        first = self.records[min(self.records)]
        sentence = f"Of {counted(len(self.records), 'trial')}, {best['name']} ({_settings_of(best)}) was best"
        if first is best:
            return [f"{sentence}. It is the trial of the default settings."]
        if first["status"] != "finished":
            return [f"{sentence}. The trial of the default settings did not train to the end."]
        return [f"{sentence}: it validated at {best['score']:.2f}, and the default settings at {first['score']:.2f}."]

    def _ranked(self) -> list[Record]:
        return sorted(self.records.values(), key=lambda record: (record["score"] is None, -(record["score"] or 0)))

    def _table(self) -> Table:
        keys = list(dict.fromkeys(key for record in self.records.values() for key in record["config"]))
        columns = [_SCORE, *(Column(key, _HEADINGS.get(key, key)) for key in keys)]
        columns += [Column("steps", "steps", "d"), Column("status", "status")]
        rows = [record | {key: _text(value) for key, value in record["config"].items()} for record in self._ranked()]
        return Table("Trials, by their score on the validation split", columns, rows)


def _settings_of(record: Record) -> str:
    return ", ".join(f"{_HEADINGS.get(key, key)} {_text(value)}" for key, value in record["config"].items())


def _text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
