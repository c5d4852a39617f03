"""GTEA's label files: `<verb><noun,noun> (first-last) [flag]`, with frames from 1."""

import re
from pathlib import Path

from gazecast.core.errors import GazecastError
from gazecast.data.files import read_text
from gazecast.data.formats.spans import checked_spans
from gazecast.data.recording import Span
from gazecast.data.tables import first_lines

_LINE = re.compile(r"\s*<([^>]*)>\s*(?:<([^>]*)>)?\s*\(\s*(\d+)\s*-\s*(\d+)\s*\)")


def is_gtea_text(path: Path) -> bool:
    return any(map(_LINE.match, first_lines(path)))


def read_gtea_text(path: Path, fps: float) -> tuple[Span, ...]:
    """The actions. A line with a lone `<noun>` says that an object is in view, and is left out."""
    spans = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        match = _LINE.match(line)
        if not match and "<" in line:
            raise GazecastError(f"{path}: line {number} is not <verb><noun> (first-last), but {line[:100]!r}")
        if match and match[2] is not None:
            spans.append(Span((int(match[3]) - 1) / fps, int(match[4]) / fps, f"{match[1]} {match[2]}".strip()))
    return checked_spans(path, spans)
