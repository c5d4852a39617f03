"""What the label readers share."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

from gazecast.core.errors import GazecastError
from gazecast.data.recording import Span

Label = TypeVar("Label")


class Coding(NamedTuple):
    spans: tuple[Span, ...] = ()
    remarks: tuple[str, ...] = ()  # on what was left out


def picked(path: Path, option: str, wanted: str | None, present: list[str]) -> str:
    """The tier or subject to read: the one that the user chose, else the only one."""
    if wanted is None and len(present) == 1:
        return present[0]
    if wanted is None or wanted not in present:
        problem = f"has no {option} {wanted!r}" if wanted else f"has {len(present)} {option}s"
        raise GazecastError(
            f"{path}: {problem}; choose with --set data.options.{option}= from {', '.join(present[:30])}"
        )
    return wanted


def checked_spans(path: Path, spans: Iterable[Span]) -> tuple[Span, ...]:
    """The spans in time order, each with both ends."""
    ordered = sorted(spans)
    for span in ordered:
        if not -math.inf < span.start_s <= span.end_s < math.inf:
            raise GazecastError(f"{path}: {span.label!r} runs from {span.start_s} s to {span.end_s} s")
    return tuple(ordered)


def paired(marks: Iterable[tuple[float, Label, bool]]) -> tuple[list[tuple[float, float, Label]], list[Label]]:
    """Join `(time, label, starts)` marks, in time order, into `(start, end, label)`. Also the labels left over."""
    spans, unpaired = [], []
    started: dict[Label, float] = {}
    for time_s, label, starts in marks:
        if starts == (label in started):
            unpaired.append(label)
        if starts:
            started[label] = time_s
        elif label in started:
            spans.append((started.pop(label), time_s, label))
    return spans, unpaired + list(started)
