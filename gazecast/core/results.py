"""What every command yields: rows, curves and pictures, for the terminal, JSON and HTML to render."""

import json
import math
import re
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np


class Column(NamedTuple):
    key: str
    heading: str
    format: str = ""  # a format specification, such as ".3f"
    interval: bool = False  # show the row's `intervals[key]` in the terminal too
    meaning: str = ""
    better: Literal["higher", "lower", ""] = ""
    in_terminal: bool = True  # else only a report has it

    @property
    def arrowed_heading(self) -> str:
        return self.heading + {"higher": "\N{NO-BREAK SPACE}↑", "lower": "\N{NO-BREAK SPACE}↓", "": ""}[self.better]

    def text(self, value: Any) -> str:
        """Formatted, and never as a negative zero."""
        return format(value, re.sub(r"^\+?", r"\g<0>z", self.format) if isinstance(value, float) else self.format)


@dataclass
class Table:
    """Each row has a `name`, and may have `intervals`: column key to its low and high ends."""

    title: str
    columns: list[Column]
    rows: list[dict[str, Any]]
    in_terminal: bool = True


@dataclass
class Curve:
    title: str
    x_label: str
    y_label: str
    lines: dict[str, tuple[list, list]]  # name to its x and y values
    log_x: bool = False
    points_only: bool = False


@dataclass
class Picture:
    title: str
    image: np.ndarray  # RGB, uint8
    caption: str = ""


@dataclass
class Result:
    table: Table
    notes: list[str] = field(default_factory=list)
    more_tables: list[Table] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # further top-level keys of the JSON
    data_name: str = ""
    summary: list[str] = field(default_factory=list)  # plain sentences on what the tables come to
    advice: str = ""  # what to try next
    row_meanings: dict[str, str] = field(default_factory=dict)  # by a row's name, or what that starts with

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The main table's rows, as in `--json`."""
        return list(_without_nan(self.table.rows))

    def row(self, name: str) -> dict[str, Any]:
        return next(row for row in self.table.rows if row["name"] == name)

    def to_json(self) -> str:
        document = {
            "title": self.table.title,
            "data": self.data_name,
            "summary": self.summary,
            **self.facts,
            "rows": self.table.rows,
            "notes": self.notes,
            "tables": [{"title": table.title, "rows": table.rows} for table in self.more_tables],
            "curves": [asdict(curve) for curve in self.curves],
        }
        return json.dumps(_without_nan(document), indent=1, ensure_ascii=False)


def verdict_on(gain: float, interval: list[float] | None) -> str:
    """Words for how something compares with what follows them."""
    if interval is None:
        return "perhaps (the data is too little to tell) better than" if gain > 0 else "no better than"
    if interval[0] > 0:
        return "clearly better than"
    return "worse than" if interval[1] < 0 else "not clearly better than"


def cell_text(row: dict[str, Any], column: Column, with_interval: bool) -> str:
    value = _without_nan(row.get(column.key))
    if value is None:
        return "-"
    interval = row.get("intervals", {}).get(column.key) if with_interval else None
    text = value if isinstance(value, str) else column.text(value)
    return f"{text} [{column.text(interval[0])}, {column.text(interval[1])}]" if interval else text


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
