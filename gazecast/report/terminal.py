"""Showing results and messages. Off a terminal, as in a job's log, everything is plain lines."""

import logging
import re
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.markup import escape
from rich.progress import track
from rich.table import Table as RichTable

from gazecast.core.results import Result, Table, cell_text

console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)


_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
PLAIN_LINE_EVERY_S = 15

Item = TypeVar("Item")
log = logging.getLogger(__name__)


def as_text(text: str) -> str:
    """With the characters that would steer a terminal spelt out."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(text: str, style: str | None = None) -> None:
    console.print(as_text(text), style=style, soft_wrap=True)


class ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "yellow" if record.levelno > logging.INFO else "dim")


def with_progress(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    if console.is_terminal:
        yield from track(items, escape(as_text(description)), total, console=console, transient=True)
        return
    said_at = 0.0
    for done, item in enumerate(items):
        if not done or time.monotonic() - said_at > PLAIN_LINE_EVERY_S:
            said_at = time.monotonic()
            log.info("%s: %d%%", description, 100 * done // total)
        yield item


def show(result: Result) -> None:
    for table in (*result.more_tables, result.table):
        console.print()
        say(table.title, "bold")
        for part in _fitted(table):
            console.print(rich_table(part))
    for note in result.notes:
        say(note, "dim")


def _fitted(table: Table) -> Iterator[Table]:
    """The table in as many parts as it takes for no column to be squeezed."""
    unbounded, columns = console.options.update_width(10_000), table.columns[:1]
    for column in table.columns[1:]:
        wider = rich_table(replace(table, columns=[*columns, column]))
        if console.measure(wider, options=unbounded).maximum > console.width:
            yield replace(table, columns=columns)
            console.print()
            columns = []
        columns.append(column)
    yield replace(table, columns=columns)


def rich_table(table: Table) -> RichTable:
    rich = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    rich.add_column("", no_wrap=True)
    for column in table.columns:
        rich.add_column(as_text(column.heading), justify="right" if column.format else "left", overflow="fold")
    for row in table.rows:
        cells = [str(row["name"]), *(cell_text(row, column, column.interval) for column in table.columns)]
        rich.add_row(*map(as_text, cells))
    return rich
