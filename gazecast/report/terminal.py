"""Results and log messages on the console."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from rich import box
from rich.table import Table as RichTable

from gazecast.core.console import as_text, console, say
from gazecast.core.results import Result, Table, cell_text


class ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "yellow" if record.levelno > logging.INFO else "dim")


def show(result: Result) -> None:
    """What matters most, with the summary last, where the eye is when a command ends."""
    for table in (table for table in (*result.more_tables, result.table) if table.in_terminal):
        console.print()
        say(table.title, "bold")
        for part in _fitted(replace(table, columns=[column for column in table.columns if column.in_terminal])):
            console.print(rich_table(part))
    for note in result.notes:
        say(note, "dim")
    if result.summary:
        console.print()
        say(f"On {result.data_name}:", "bold")
    for sentence in result.summary:
        say(sentence)
    if result.advice:
        say(f"Next: {result.advice}")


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
        rich.add_column(as_text(column.arrowed_heading), justify="right" if column.format else "left", overflow="fold")
    for row in table.rows:
        cells = [str(row["name"]), *(cell_text(row, column, column.interval) for column in table.columns)]
        rich.add_row(*map(as_text, cells))
    return rich
