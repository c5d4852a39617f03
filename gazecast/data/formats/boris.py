"""BORIS exports: aggregated events, or tabular events whose starts and stops are separate rows."""

from collections.abc import Set
from pathlib import Path, PureWindowsPath

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.formats.spans import Coding, checked_spans, paired, picked
from gazecast.data.formats.tree import name_key
from gazecast.data.recording import Span
from gazecast.data.tables import TextTable, read_table
from gazecast.data.video.reader import probe

_MEDIA = ("media_file_name", "media_file_path", "media_file")
_TOTALS = ("total_length", "total_duration")
_MODIFIERS = tuple(f"modifier_{number}" for number in range(1, 33))
_COLUMNS = (
    "observation_id",
    "subject",
    "behavior",
    "behavior_type",
    "status",
    "start_s",
    "stop_s",
    "time",
    *_MEDIA,
    *_TOTALS,
    *_MODIFIERS,
    "modifiers",
)


def is_boris_header(keys: Set[str]) -> bool:
    return "behavior" in keys and ({"start_s", "stop_s"} <= keys or "time" in keys)


def videos_coded_in(path: Path) -> set[str]:
    """The `name_key` of each video's stem."""
    return set(_video_stems(_read_events(path)).tolist())


def read_boris(path: Path, video: Path, observation: str | None, subject: str | None) -> Coding:
    """The state events of one observation and subject. Where several videos were coded, `video` picks one."""
    table, stem = _read_events(path), name_key(video.stem)
    stems = _video_stems(table)
    if "observation_id" in table and stem in stems:
        observations = np.array(table.text("observation_id"))
        table = table.where(np.isin(observations, observations[stems == stem]))
    table = _narrowed(table, "observation_id", "observation", observation)
    start_s, end_s = _stretch_of(video, table)
    table = _narrowed(table, "subject", "subject", subject)
    kind = "status" if "status" in table else "behavior_type"
    points = table.holds(kind, "point") if kind in table else np.zeros(len(table), bool)
    table = table.where(~points)
    labels = _labels(table)
    if "stop_s" in table:
        events = list(zip(table.numbers("start_s").tolist(), table.numbers("stop_s").tolist(), labels, strict=True))
    elif kind in table:
        marks = zip(table.numbers("time").tolist(), labels, table.holds(kind, "start").tolist(), strict=True)
        events, unpaired = paired(sorted(marks))
        if unpaired:
            raise GazecastError(f"{path}: the starts and stops of {unpaired[0][0]!r} do not pair up")
    else:
        raise GazecastError(f"{path}: tabular events need the column Status or Behavior type")
    spans = [
        Span(first_s, last_s, label, f"modifier {number}" if number else "")
        for first_s, last_s, own in events
        for number, label in enumerate(own)
        if label
    ]
    inside = (span for span in checked_spans(path, spans) if span.end_s > start_s and span.start_s < end_s)
    spans = [
        span._replace(start_s=max(span.start_s - start_s, 0), end_s=min(span.end_s, end_s) - start_s) for span in inside
    ]
    remarks = [f"left out {points.sum()} point event(s)"] if points.any() else []
    if tiers := sorted({span.tier for span in spans} - {""}):
        remarks.append(f"modifiers were read as further tiers: {', '.join(tiers)}")
    return Coding(tuple(spans), tuple(remarks))


def _labels(table: TextTable) -> list[tuple[str, ...]]:
    """Each event's behaviour and then its modifiers, which older versions join in one cell."""
    if "modifiers" in table:
        modifiers = [cell.split("|") for cell in table.text("modifiers")]
    else:
        columns = [table.text(column) for column in _MODIFIERS if column in table]
        modifiers = [[column[row] for column in columns] for row in range(len(table))]
    return [
        (behaviour, *("" if modifier == "None" else modifier for modifier in own))
        for behaviour, own in zip(table.text("behavior"), modifiers, strict=True)
    ]


def _narrowed(table: TextTable, column: str, option: str, wanted: str | None) -> TextTable:
    if column not in table or not len(table):
        return table
    cells = table.text(column)
    return table.where(np.array(cells) == picked(table.path, option, wanted, sorted(set(cells))))


def _read_events(path: Path) -> TextTable:
    return read_table(path, is_boris_header, "Behavior, with Start (s) and Stop (s) or Time", _COLUMNS)


def _video_names(table: TextTable) -> list[str]:
    cells = next((table.text(column) for column in _MEDIA if column in table), [""] * len(table))
    return [PureWindowsPath("" if cell == "NA" else cell).name for cell in cells]


def _video_stems(table: TextTable) -> np.ndarray:
    return np.array([name_key(Path(name).stem) for name in _video_names(table)], str)


def _stretch_of(video: Path, table: TextTable) -> tuple[float, float]:
    """When `video` plays. An observation's time runs on across its videos, so the others' lengths are needed."""
    order = np.argsort(table.numbers("start_s" if "start_s" in table else "time"), kind="stable")
    played = [video.with_name(name) for name in dict.fromkeys(np.array(_video_names(table))[order].tolist()) if name]
    if len(played) < 2:
        return 0, np.inf
    if video in played and all(file.is_file() for file in played):
        edges_s = np.cumsum([0, *(probe(file).duration_s for file in played)]).tolist()
        totals = [table.numbers(column)[0] for column in _TOTALS if column in table]
        if totals and abs(totals[0] - edges_s[-1]) < 1:
            return edges_s[played.index(video)], edges_s[played.index(video) + 1]
    raise GazecastError(
        f"{table.path}: its times run on across several videos ({played[0].name}, {played[1].name}); keep them all in "
        "one folder, adding up to its Total length, or code each as an observation of its own"
    )
