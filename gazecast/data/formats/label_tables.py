"""Tables with a segment a row, for one recording or many, read by their description."""

from collections.abc import Collection, Set
from functools import partial
from pathlib import Path

import numpy as np

from gazecast.core.errors import GazecastError, listed
from gazecast.data.formats.clock import frame_edges
from gazecast.data.formats.description import (
    PER_SECOND,
    LabelTable,
    found_in,
    rows_meeting,
    ruled_by,
    unit_named_by,
)
from gazecast.data.formats.spans import Coding, checked_spans
from gazecast.data.recording import Recording, Span
from gazecast.data.tables import SHEET_COLUMN, TextTable, column_names, header_of, read_table
from gazecast.data.timing import timing_of

_EXPECTED = "start_s, end_s, label, or others as described in columns.yaml"
_ELAN_START = "begin_time_"  # its export with a column for each tier
_ELAN_OTHERS = ("begin_time", "end_time", "duration", "file")


def label_header(path: Path, description: LabelTable) -> list[str] | None:
    return header_of(path, partial(_is_header, description))


def references_in(path: Path, description: LabelTable) -> dict[str, list[str]]:
    """What each column holds that may name recordings, the likeliest column first."""
    table = _read(path, description)
    alternatives = (*description.recording, *description.subject)
    columns = [key for name in alternatives for key in found_in(table.columns, (name,))]
    return {column: table.codes(column)[0] for column in (*columns, SHEET_COLUMN) if column in table}


def read_label_table(
    path: Path,
    description: LabelTable,
    recording: Recording | None = None,
    fps: float | None = None,
    column: str = "",
    references: Collection[str] = (),
) -> Coding:
    """With a `column`, the rows in which that holds one of the `references`."""
    table = _read(path, description)
    if column:
        cells, codes = table.codes(column)
        if not references:
            raise GazecastError(f"{path}: its column {column} names {listed(cells, 3)}, and none is this recording")
        if "" in cells:
            raise GazecastError(f"{path}: some rows have no {column}; fill it in on every row")
        table = table.where(np.isin(cells, list(references))[codes])
    header, seconds = list(table.columns), partial(_seconds, table, description, recording, fps)
    (start,) = found_in(header, description.start)
    (end,) = found_in(header, description.end) or found_in(header, description.duration)
    is_duration = not found_in(header, description.end)
    start_s, end_s = seconds(start), seconds(end, start if is_duration else "", is_end=True)

    spans, blank = [], 0
    for tiers, labels in _labels(table, description):
        own = list(map(Span, start_s.tolist(), end_s.tolist(), labels, tiers))
        spans += [span for span in own if span.label or not span.tier]
        blank += sum(not span.label and not span.tier for span in own)
    remarks = [f"{blank} row(s) of {path.name} have no label, and are no class"] if blank else []
    if recording and len(table) and not _unit_of(table, description, start):
        if np.nanmax(end_s, initial=0) > timing_of(recording).duration_s + 1:
            raise GazecastError(
                f"{path}: column {start} names no unit, and in seconds the labels would end after {recording.name}; "
                "say which with --set data.options.labels_time_unit=s, ms or frame"
            )
        remarks.append(f"the times in {path.name} name no unit, and were taken as seconds")
    return Coding(checked_spans(path, spans), tuple(remarks))


def _is_header(description: LabelTable, keys: Set[str]) -> bool:
    header = sorted(keys)
    if not (start := found_in(header, description.start)):
        return False
    has_labels = found_in(header, (*description.label, *description.tiers)) or start[0].startswith(_ELAN_START)
    return bool(has_labels and found_in(header, (*description.end, *description.duration)))


def _read(path: Path, description: LabelTable) -> TextTable:
    header = label_header(path, description) or []
    names = [name for value in description.model_dump().values() if isinstance(value, tuple) for name in value]
    wanted = {key for name in names for key in found_in(header, (name,))}
    wanted.update(filter(None, ruled_by(header, description.keep)), _elan_tiers(header, description))
    table = read_table(path, partial(_is_header, description), _EXPECTED, wanted)
    (start,) = found_in(header, description.start)
    described = (description.start, description.end, description.label)
    is_filled = np.any([table.filled(key) for columns in described for key in found_in(header, columns)], axis=0)
    return table.where(is_filled & ~table.repeats_header(start) & rows_meeting(table, description.keep))


def _elan_tiers(header: list[str], description: LabelTable) -> list[str]:
    if (
        description.tiers
        or found_in(header, description.tier)
        or not any(key.startswith(_ELAN_START) for key in header)
    ):
        return []
    if found_in(header, description.label) and "begin_time_ss_msec" not in header:
        return []
    return [key for key in header if key and not key.startswith(_ELAN_OTHERS) and key != SHEET_COLUMN]


def _labels(table: TextTable, description: LabelTable) -> list[tuple[list[str], list[str]]]:
    """For the label and each further column: every row's tier and label. The parts of a joined label are tiers too."""
    header, unnamed = list(table.columns), [""] * len(table)
    elan = _elan_tiers(header, description)
    if len(elan) == 1:
        return [(unnamed, table.text(elan[0]))]
    parts = () if elan else found_in(header, description.label)
    further = [*elan, *(key for name in description.tiers for key in found_in(header, (name,)))]
    columns = []
    if parts:
        tier = found_in(header, description.tier)
        joined = [" ".join(filter(None, cells)) for cells in zip(*map(table.text, parts), strict=True)]
        columns.append((table.text(tier[0]) if tier else unnamed, joined))
    names = column_names(table.path, partial(_is_header, description))
    tiers = {key: names.get(key, key) for key in further} | {key: key for key in parts if len(parts) > 1}
    for key, name in tiers.items():
        columns.append(([name] * len(table), table.text(key)))
    return columns


def _unit_of(table: TextTable, description: LabelTable, column: str) -> str | None:
    if any(":" in cell for cell in table.codes(column)[0]):
        return "clock"
    return description.time_unit or unit_named_by(column)


def _seconds(
    table: TextTable,
    description: LabelTable,
    recording: Recording | None,
    fps: float | None,
    column: str,
    since: str = "",
    is_end: bool = False,
) -> np.ndarray:
    """A column of times, or of durations `since` those of another. A segment includes its last frame."""
    unit = _unit_of(table, description, column)
    if not unit and since:
        unit = _unit_of(table, description, since)
        unit = None if unit == "clock" else unit
    if unit == "frame":
        if since and _unit_of(table, description, since) != "frame":
            raise GazecastError(f"{table.path}: {listed([since, column])} must both count frames, or neither")
        frames = table.numbers(column) + (table.numbers(since) if since else is_end) - description.first_frame
        return frame_edges(table.path, frames, recording, fps)
    times_s = table.clock_times(column) if unit == "clock" else table.numbers(column) / PER_SECOND[unit or "s"]
    return times_s + _seconds(table, description, recording, fps, since) if since else times_s
