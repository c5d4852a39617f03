"""Pupil Labs events. They are instants, so `NAME.begin` and `NAME.end` are paired into a segment."""

import re
from collections.abc import Sequence

import numpy as np

from gazecast.data.formats.spans import Coding, paired
from gazecast.data.recording import Span

_STARTS = ("begin", "start", "onset")
_EDGE = "(?P<edge>begin|start|onset|end|stop|offset)"
_PATTERNS = (rf"(?P<label>.+?)[._ :-]+{_EDGE}", rf"{_EDGE}[._ :-]+(?P<label>.+)")


def paired_events(times_s: np.ndarray, names: Sequence[str]) -> Coding:
    marks = []
    for time_s, name in sorted(zip(times_s.tolist(), names, strict=True), key=lambda event: event[0]):
        matches = (re.fullmatch(pattern, name, re.IGNORECASE) for pattern in _PATTERNS)
        match = next(filter(None, matches), None)
        if not match:
            marks.append((time_s, name, False))
        elif match["label"] != "recording":
            marks.append((time_s, match["label"], match["edge"].lower() in _STARTS))
    spans, unpaired = paired(marks)
    remark = f"{len(unpaired)} event(s) mark no segment, as they lack a partner: {', '.join(sorted(set(unpaired))[:5])}"
    return Coding(tuple(sorted(Span(*span) for span in spans)), (remark,) if unpaired else ())
