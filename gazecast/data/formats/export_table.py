"""The samples and trials of a tracker's exported table, read by its description."""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.files import parsing, stamp
from gazecast.data.formats.description import (
    PER_SECOND,
    SIZE,
    Columns,
    GazeTable,
    Place,
    found_in,
    rows_meeting,
    ruled_by,
    unit_named_by,
)
from gazecast.data.formats.trials import Size
from gazecast.data.tables import TextTable, first_lines, header_of, read_table

MAX_TRIALS = 20_000
_LONGEST_INTERVAL_MS = 300  # no tracker is slower, and none so fast that this many microseconds would do


class Trial(NamedTuple):
    """Rows of one subject and trial, and of one stimulus if they show several."""

    first: int
    end: int
    zero: float  # on the table's clock
    subject: str
    name: str
    stimulus: str


@dataclass(frozen=True)
class ExportTable:
    """The rows that are samples, ordered by subject, trial and time."""

    description: GazeTable
    table: TextTable
    times: np.ndarray
    unit: str
    begins: list[np.ndarray]  # for each recording, the times of the rows at which a stimulus starts
    edges: list[int]  # of the recordings' rows
    preamble: str

    def cell(self, columns: Columns, row: int) -> str:
        found = found_in(self.table.columns, columns)
        return " x ".join(self.table.rows(row, row + 1).text(column)[0] for column in found)

    def recordings(self) -> Iterator[tuple[Trial, list[Trial]]]:
        """Each subject's trial as a whole, and its stretches that show a stimulus."""
        description = self.description
        stimuli, codes = _codes(self.table, description.stimulus)
        places = ((description.subject_above, self.preamble), (description.subject_in_name, self.table.path.name))
        stated = next((match for pattern, text in places if pattern and (match := re.search(pattern, text))), None)
        for (first, end), begins in zip(pairwise(self.edges), self.begins, strict=True):
            subject = self.cell(description.subject, first) or (stated[1].strip() if stated else "")
            zero = self.times[first] if description.time_from == "first-row" else 0
            whole = Trial(first, end, float(zero), subject, self.cell(description.trial, first), "")
            changes = (first + 1 + np.flatnonzero(np.diff(codes[first:end]))).tolist()
            _require_few(self.table.path, len(changes))
            shown = []
            for start, stop in pairwise([first, *changes, end]):
                if stimulus := stimuli[codes[start]]:
                    after = self.times[start - 1] if start > first else -np.inf
                    marks = begins[(begins >= after) & (begins < self.times[stop - 1])]
                    zero = 0 if description.time_from == "video" else next(iter(marks), self.times[start])
                    shown.append(whole._replace(first=start, end=stop, zero=float(zero), stimulus=stimulus))
            yield whole, shown

    def gaze_in(self, trial: Trial, on_stimulus: bool) -> tuple[Place, np.ndarray, np.ndarray]:
        """The best of the places that hold any gaze in this trial, with its x and y."""
        rows = self.table.rows(trial.first, trial.end)
        places = [place for place in self.description.places if has_place(list(rows.columns), place)]
        if not trial.stimulus:
            places = [place for place in places if place.within == "screen"] or places
        places.sort(key=lambda place: (place.fixations, (place.within == "stimulus") != on_stimulus))
        for place in places:
            x, y = _mean_of_eyes(rows, place)
            if np.isfinite(x).any():
                break
        return place, x, y

    def size_of(self, place: Place, trial: Trial) -> Size | None:
        stated = (*place.size, self.cell(place.size, trial.first))
        match = next(filter(None, map(SIZE.fullmatch, stated)), None)
        if not match and self.description.size_above:
            match = re.search(self.description.size_above, self.preamble)
        return (int(match[1]), int(match[2])) if match and int(match[1]) and int(match[2]) else None


def describes(description: GazeTable, header: list[str]) -> bool:
    return bool(found_in(header, description.time)) and any(has_place(header, place) for place in description.places)


def has_place(header: list[str], place: Place) -> bool:
    return bool(found_in(header, place.x) and found_in(header, place.y))


def read_export(path: Path, description: GazeTable) -> ExportTable:
    return _read_export(path, description, tuple(stamp(path)))


@lru_cache(1)  # one file may serve hundreds of trials
def _read_export(path: Path, description: GazeTable, _stamp: tuple) -> ExportTable:
    def is_header(keys: Set[str]) -> bool:
        return describes(description, sorted(keys))

    header = header_of(path, is_header) or []
    named = [description.time, description.video_time, description.event, description.scene]
    named += [description.subject, description.trial, description.stimulus]
    named += [columns for place in description.places for columns in (place.x, place.y, place.size)]
    wanted = {key for columns in named for key in found_in(header, columns)}
    wanted.update(filter(None, ruled_by(header, (*description.keep, *description.valid, *description.begins))))
    table = read_table(path, is_header, f"of {description.name}", wanted, description.aside)

    clock = found_in(header, description.time)[0]
    table = table.where(~table.repeats_header(clock))
    times = table.numbers(clock)
    is_sample = rows_meeting(table, description.keep)
    if len(untimed := np.flatnonzero(is_sample & ~np.isfinite(times))):
        raise GazecastError(f"{path}: column {clock} has no time in data row {untimed[0] + 1}")
    if not is_sample.any():
        rules = f" that meet {', '.join(description.keep)}" if description.keep and len(table) else ""
        raise GazecastError(f"{path}: has no samples{rules}")
    is_begin = rows_meeting(table, description.begins) & any(ruled_by(header, description.begins))
    recording = np.zeros(len(table), np.int64)
    for columns in (description.subject, description.trial):
        for column in found_in(header, columns):
            table.require_one_spelling(column)
        cells, codes = _codes(table, columns)
        recording = recording * len(cells) + codes
    # A clock that starts anew with each stimulus cannot order them.
    within = _codes(table, description.stimulus)[1] if description.time_from == "video" else np.zeros(len(table))
    order = np.lexsort((times, within, recording))
    order, begins = order[is_sample[order]], order[is_begin[order]]
    numbers, firsts = np.unique(recording[order], return_index=True)
    _require_few(path, len(numbers))
    return ExportTable(
        description,
        table.taken(order),
        times[order],
        _unit_of(path, description, clock, times[order]),
        [times[begins[recording[begins] == number]] for number in numbers],
        [*firsts.tolist(), len(order)],
        "\n".join(first_lines(path)),
    )


def seconds_in(export: ExportTable, trial: Trial) -> np.ndarray:
    """From the trial's start. A clock that strays from the frames' own times follows those."""
    from scipy.ndimage import median_filter

    time_s = (export.times[trial.first : trial.end] - trial.zero) / PER_SECOND[export.unit]
    rows = export.table.rows(trial.first, trial.end)
    for column in found_in(rows.columns, export.description.video_time):
        with parsing(rows.path, "times of frames"):
            frame_s = rows.clock_times(column)
            known = np.isfinite(frame_s)
            if known.any() and np.ptp(frame_s[known]) > 0:
                late_s = median_filter((frame_s - time_s)[known], 121, mode="reflect")
                if abs(late_s).max() > 0.05:
                    time_s = time_s + np.interp(time_s, time_s[known], late_s)
    return np.asarray(time_s)


def _unit_of(path: Path, description: GazeTable, clock: str, times: np.ndarray) -> str:
    unit = description.time_unit
    if unit in (None, "ms-or-us"):
        unit = unit_named_by(clock) or unit  # type: ignore[assignment]
    if unit is None:
        raise GazecastError(f"{path}: {clock} does not name its unit; give time_unit: s, ms, us, ns or frame")
    if unit == "ms-or-us":
        intervals = np.diff(times)
        return "us" if (intervals > 0).any() and np.median(intervals[intervals > 0]) > _LONGEST_INTERVAL_MS else "ms"
    return unit


def _codes(table: TextTable, columns: Columns) -> tuple[list[str], np.ndarray]:
    found = found_in(table.columns, columns)
    return table.codes(found[0]) if found else ([""], np.zeros(len(table), np.int64))


def _mean_of_eyes(rows: TextTable, place: Place) -> tuple[np.ndarray, np.ndarray]:
    """Trackers mark a lost eye with one number on both axes, such as 0, -1 or -32768."""
    x, y = (np.array([rows.numbers(key) for key in found_in(rows.columns, axis)]) for axis in (place.x, place.y))
    if len(x) != len(y):
        raise GazecastError(f"{rows.path}: x and y must name as many columns")
    seen = np.isfinite(x) & np.isfinite(y)
    if place.origin != "center":
        seen &= (x != y) | (x > 0)
    eyes = np.where(seen.any(axis=0), seen.sum(axis=0), np.nan)
    return np.where(seen, x, 0).sum(axis=0) / eyes, np.where(seen, y, 0).sum(axis=0) / eyes


def _require_few(path: Path, trials: int) -> None:
    if trials > MAX_TRIALS:
        raise GazecastError(f"{path}: has over {MAX_TRIALS:,} trials; check its subject, trial and stimulus columns")
