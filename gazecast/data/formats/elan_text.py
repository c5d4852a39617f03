"""ELAN's tab-delimited export without a header: tier, participant, times in the formats that were ticked, value."""

import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from gazecast.core.errors import GazecastError
from gazecast.data.files import read_text
from gazecast.data.formats.spans import Coding, checked_spans
from gazecast.data.recording import Span
from gazecast.data.tables import TextTable, first_lines

# In the order of ELAN's columns. Whole milliseconds could also be a participant, who is in the second column.
_TIMES = {"clock": r"\d+:\d\d:\d\d[.,]\d+", "s": r"\d+[.,]\d+", "ms": r"\d+"}
_MEDIA = re.compile(r'"?#(.*?) -- offset')


def is_elan_text(path: Path) -> bool:
    rows = _rows(first_lines(path)[:-1] or first_lines(path))
    return bool(rows) and _layout(rows) is not None


def media_in(path: Path) -> list[str]:
    """The files that the lines above the annotations name."""
    return [unquote(match[1]) for line in first_lines(path) if (match := _MEDIA.match(line))]


def read_elan_text(path: Path) -> Coding:
    rows = _rows(read_text(path).splitlines())
    if not (layout := _layout(rows)):
        raise GazecastError(f"{path}: not every line has a tier, a begin time, an end time and a value")
    kind, begin, end, value = layout
    sources = {row[value + 1] for row in rows if len(row) > value + 1 and row[value + 1].endswith(".eaf")}
    if len(sources) > 1:
        raise GazecastError(f"{path}: joins {len(sources)} ELAN files; use those, or export a column for each tier")
    places = {"tier": 0, "begin": begin, "end": end, "value": value}
    cells = {key: [row[place] if place < len(row) else "" for row in rows] for key, place in places.items()}
    table = TextTable(path, {key: pa.chunked_array([column]) for key, column in cells.items()}, "\t")
    if kind == "clock":
        begin_s, end_s = table.clock_times("begin"), table.clock_times("end")
    else:
        numbers = np.array([[cell.replace(",", ".") for cell in cells[key]] for key in ("begin", "end")], float)
        begin_s, end_s = numbers / (1000 if kind == "ms" else 1)
    tiers = table.text("tier") if len(set(cells["tier"])) > 1 else [""] * len(rows)
    spans = [span for span in map(Span, begin_s.tolist(), end_s.tolist(), table.text("value"), tiers) if span.label]
    remarks = (f"left out {len(rows) - len(spans)} annotation(s) without a value",) if len(spans) < len(rows) else ()
    return Coding(checked_spans(path, spans), remarks)


def _rows(lines: list[str]) -> list[list[str]]:
    kept = (line for line in lines if line.strip() and not _MEDIA.match(line))
    return [[cell.strip() for cell in line.split("\t")] for line in kept]


def _layout(rows: list[list[str]]) -> tuple[str, int, int, int] | None:
    """A format of the times, and the columns of its begin and end, and of the value."""
    width = min(map(len, rows))
    if any(re.fullmatch(r"[\d.,:+-]*", row[0]) for row in rows):
        return None
    for kind, pattern in _TIMES.items():
        first = 2 if kind == "ms" else 1
        columns = [at for at in range(first, width) if all(re.fullmatch(pattern, row[at]) for row in rows)]
        if len(columns) < 2 or columns[0] > 2:
            continue
        begin, end = columns[:2]
        after = 2 * end - begin  # the duration if it was ticked, else the value
        has_duration = after in columns and (kind == "clock" or all(_is_duration(row, begin, end) for row in rows))
        value = after + (end - begin) * has_duration
        return (kind, begin, end, value) if value < max(map(len, rows)) else None
    return None


def _is_duration(row: list[str], begin: int, end: int) -> bool:
    first, last, length = (float(row[at].replace(",", ".")) for at in (begin, end, 2 * end - begin))
    return abs(last - first - length) < 0.002
