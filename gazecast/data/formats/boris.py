"""BORIS exports: aggregated events, or tabular events whose starts and stops are separate rows."""

import re
from collections.abc import Collection, Set
from pathlib import Path, PureWindowsPath

import numpy as np

from gazecast.core.errors import GazecastError, listed
from gazecast.data.formats.spans import Coding, checked_spans, paired, picked
from gazecast.data.formats.tree import name_key, stem_of
from gazecast.data.recording import Span
from gazecast.data.tables import TextTable, first_lines, read_table
from gazecast.data.video.reader import probe

_MEDIA = ("media_file_name", "media_file_path", "media_file")
_TOTALS = ("total_length", "total_duration")
_MODIFIERS = tuple(f"modifier_{number}" for number in range(1, 33))
_COLUMNS = (
    *("observation_id", "source", "time_offset_s", "media_duration_s", *_MEDIA, *_TOTALS),
    *("subject", "behavior", "modifiers", *_MODIFIERS, "behavior_type", "status", "start_s", "stop_s", "time"),
)
# Older tabular exports have these as rows above the header.
_PLAYER_ROW = re.compile(r'"?Player #(\d+)"?[\t,;]"?([^\t"]*?)"?[\t,;]*$')
_OFFSET_ROW = re.compile(r'"?Time offset \(s\)"?(?:,"?(-?[\d.]+)|[\t;,]"?(-?[\d.,]+))')

Players = list[list[str]]  # the files that each player shows, one after the other
State = tuple[float, float, tuple[str, ...]]  # its start, its end, and its behaviour with any modifiers


def is_boris_header(keys: Set[str]) -> bool:
    return "behavior" in keys and ({"start_s", "stop_s"} <= keys or "time" in keys)


def videos_coded_in(path: Path) -> list[str]:
    observations = _observations(_read_events(path)).values()
    return list(dict.fromkeys(file for events in observations for files in _players(events) for file in files))


def read_boris(
    path: Path, video: Path, observation: str | None, subject: str | None, references: Collection[str] = ()
) -> Coding:
    """The state events of one observation and subject in a video, which the file knows by name or as `references`."""

    def is_meant(file: str) -> bool:
        return file in references if references else name_key(stem_of(file)) == name_key(video.stem)

    observations = _observations(_read_events(path))
    if not observations:
        return Coding(remarks=(f"{path.name} has no events",))
    showing = [
        name for name, events in observations.items() if any(any(map(is_meant, own)) for own in _players(events))
    ]
    names = showing or list(observations)
    table = observations[names[0] if names == [""] else picked(path, "observation", observation, sorted(names))]
    players = _players(table)
    player = next((number for number, files in enumerate(players) if any(map(is_meant, files))), 0)
    place = next((place for place, file in enumerate(players[player]) if is_meant(file)), None)
    stretch = _stretch_of(video, table, players[player], player, place)
    offset_s = _offset_s(table)

    if "subject" in table:
        subjects = table.text("subject")
        table = table.where(np.array(subjects) == picked(path, "subject", subject, sorted(set(subjects))))
    spans, remarks = coding_within(path, *_events(table), offset_s, stretch)
    if player:
        remarks += (f"BORIS does not export the offset of player {player + 1}, which was taken as 0",)
    return Coding(spans, remarks)


def coding_within(
    path: Path, events: list[State], points: int, offset_s: float, stretch: tuple[float, float]
) -> Coding:
    """Timed from the start of the `stretch` of an observation for which a video plays."""
    start_s, end_s = stretch
    spans = checked_spans(
        path,
        (
            Span(first_s - offset_s, last_s - offset_s, label, f"modifier {number}" if number else "")
            for first_s, last_s, labels in events
            for number, label in enumerate(labels)
            if label
        ),
    )
    inside = tuple(
        span._replace(start_s=max(span.start_s - start_s, 0), end_s=min(span.end_s, end_s) - start_s)
        for span in spans
        if span.end_s > start_s and span.start_s < end_s
    )
    remarks = [f"left out {points} point event(s)"] if points else []
    if early := sum(span.end_s <= 0 and not span.tier for span in spans):
        remarks.append(f"left out {early} event(s) that end before the video starts")
    if tiers := sorted({span.tier for span in inside} - {""}):
        remarks.append(f"modifiers were read as further tiers: {', '.join(tiers)}")
    return Coding(inside, tuple(remarks))


def _read_events(path: Path) -> TextTable:
    return read_table(path, is_boris_header, "Behavior, with Start (s) and Stop (s) or Time", _COLUMNS)


def _observations(table: TextTable) -> dict[str, TextTable]:
    table = table.where(~table.repeats_header("start_s" if "start_s" in table else "time"))
    if "observation_id" not in table:
        return {"": table} if len(table) else {}
    names, codes = table.codes("observation_id")
    return {name: table.where(codes == code) for code, name in enumerate(names)}


def _events(table: TextTable) -> tuple[list[State], int]:
    """The states, and the number of point events."""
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
            raise GazecastError(f"{table.path}: the starts and stops of {unpaired[0][0]!r} do not pair up")
    else:
        raise GazecastError(f"{table.path}: tabular events need the column Status or Behavior type")
    return events, int(points.sum())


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


def _offset_s(table: TextTable) -> float:
    """BORIS adds it to the time of every event."""
    if "time_offset_s" in table:
        return float(np.nan_to_num(table.numbers("time_offset_s")[0]))
    match = next(filter(None, map(_OFFSET_ROW.match, first_lines(table.path))), None)
    return float((match[1] or match[2]).replace(",", ".")) if match else 0


def _players(table: TextTable) -> Players:
    """From `Source`, else from the rows above the header, else the files in which there are events."""
    if "source" in table and (players := re.split(r"\|?player #\d+: ?", table.text("source")[0])[1:]):
        return [[file.strip() for file in files.split(";")] for files in players]
    above: dict[str, list[str]] = {}
    for match in filter(None, map(_PLAYER_ROW.match, first_lines(table.path))):
        above.setdefault(match[1], []).append(match[2])
    if above:
        return list(above.values())
    files = next((table.text(column) for column in _MEDIA if column in table), [])
    order = np.argsort(_times(table)[: len(files)], kind="stable")
    played = (PureWindowsPath(files[row]).name for row in order)
    return [[file for file in dict.fromkeys(played) if file not in ("", "NA", "Not found")]]


def _times(table: TextTable) -> np.ndarray:
    return table.numbers("start_s" if "start_s" in table else "time")


def _stretch_of(video: Path, table: TextTable, files: list[str], player: int, place: int | None) -> tuple[float, float]:
    """When the video plays. An observation's time runs on across its videos, so the others' lengths are needed."""
    total_s = next((table.numbers(column)[0] for column in _TOTALS if column in table), np.nan)
    if len(files) < 2:
        # An older export names only the videos that have events.
        others_s = total_s - probe(video).duration_s if video.exists() and np.isfinite(total_s) else 0
        if others_s < 1 or _times(table).min() - _offset_s(table) < others_s:
            return 0, np.inf
    elif place is not None and (lengths_s := _lengths_s(video, table, files, player, total_s)):
        edges_s = [0, *np.cumsum(lengths_s[:-1]).tolist(), np.inf]
        return edges_s[place], edges_s[place + 1]
    names = listed([PureWindowsPath(file).name for file in files])
    raise GazecastError(
        f"{table.path}: its times run on across several videos, and it does not say when {video.name} plays among "
        f"them; keep {names} under those names in one folder, or export it with a current version of BORIS"
    )


def _lengths_s(video: Path, table: TextTable, files: list[str], player: int, total_s: float) -> list[float]:
    if "media_duration_s" in table:
        stated = table.text("media_duration_s")[0].split("|")[player : player + 1]
        lengths = re.findall(r"\d+(?:[.,]\d+)?", "".join(stated))
        if len(lengths) == len(files):
            return [float(length.replace(",", ".")) for length in lengths]
    paths = [video.with_name(PureWindowsPath(file).name) for file in files]
    lengths_s = [probe(path).duration_s for path in paths if path.is_file()]
    is_whole = "source" in table or abs(sum(lengths_s) - total_s) < 1
    return lengths_s if is_whole and len(lengths_s) == len(files) else []
