"""The console, and progress on it. Off a terminal, as in a job's log, everything is plain lines."""

import logging
import multiprocessing
import re
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import track

console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LINE_EVERY_S = 10
_next_line_at = 0.0

Item = TypeVar("Item")
log = logging.getLogger(__name__)


def as_text(text: str) -> str:
    """With the characters that would steer a terminal spelt out."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(text: str, style: str | None = None) -> None:
    console.print(as_text(text), style=style, soft_wrap=True)


def log_progress(line: str) -> None:
    """Unless another such line was logged just now."""
    global _next_line_at
    if time.monotonic() > _next_line_at:
        _next_line_at = time.monotonic() + _LINE_EVERY_S
        log.info("%s", line)


def with_progress(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    if console.is_terminal and multiprocessing.current_process().name == "MainProcess":  # workers share its screen
        yield from track(items, escape(as_text(description)), total, console=console, transient=True)
        return
    for done, item in enumerate(items):
        log_progress(f"{description}: {100 * done // total}%")
        yield item
