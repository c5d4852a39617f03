"""Neon's and Invisible's recordings as the phone stores them. Each part of the video is a recording."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from gazecast.core.errors import GazecastError
from gazecast.data.files import read_json, read_text
from gazecast.data.formats.clock import checked_stamps
from gazecast.data.formats.pupil_events import paired_events
from gazecast.data.formats.pupil_glasses import INVISIBLE, NEON, PHONE_STAMPS
from gazecast.data.formats.source import Format, Options, Source
from gazecast.data.formats.spans import Coding
from gazecast.data.formats.tree import Tree
from gazecast.data.recording import Event, Gaze, Recording, Span
from gazecast.data.timing import end_of_frames

_USED = re.compile(r"(gaze|worn|blinks|fixations)( ps\d+|_200hz)\.(raw|time)|event\.(txt|time)|(info|wearer)\.json")
_POINT = np.dtype(("<f4", 2))
_EVENT = [("type", "<i4"), ("start_ns", "<i8"), ("end_ns", "<i8")]
_BLINK, _MOVEMENT = np.dtype(_EVENT), np.dtype([*_EVENT, ("measures", "<f4", 10)])
_EVENT_BY_TYPE = {0: Event.SACCADE, 1: Event.FIXATION}

Files = dict[str, Path]


def find(tree: Tree, options: Options) -> Iterator[Source]:
    parts: dict[Path, dict[int, Path]] = defaultdict(dict)
    for stamps, match in tree.matching(PHONE_STAMPS):
        parts[stamps.parent][int(match[1])] = stamps
    for folder, stamp_files in parts.items():
        used = [file for file in tree.beside(folder / "info.json") if _USED.fullmatch(file.name)]
        files = {file.name: file for file in sorted(used, key=lambda file: not file.name.startswith("gaze"))}
        for part, stamps in stamp_files.items():
            name = f"{tree.name_of(folder)}-part{part}" if len(stamp_files) > 1 else tree.name_of(folder)
            yield Source.calling(_read, name, files, stamps, tree.video_at(stamps.with_suffix("")))


def _read(name: str, files: Files, stamps: Path, video: Path | None) -> Recording:
    glasses = NEON if stamps.name.lower().startswith("neon") else INVISIBLE
    frame_ns = checked_stamps(_records(stamps, "<i8"), stamps)
    frame_times_s = (frame_ns - frame_ns[0]) / 1e9
    end_s = end_of_frames(frame_times_s)
    time_ns, xy, worn = _gaze_stream(files, stamps.parent)
    shown = (time_ns >= frame_ns[0]) & (time_ns - frame_ns[0] < end_s * 1e9)
    time_ns, xy, worn = time_ns[shown], xy[shown], worn[shown]

    movements, event = _events(files, "fixations", _MOVEMENT), np.zeros(len(time_ns), np.uint8)
    for code, kind in _EVENT_BY_TYPE.items():
        event[_during(movements[movements["type"] == code], time_ns)] = kind
    invalid = {"not worn": worn == 0, "blink": _during(_events(files, "blinks", _BLINK), time_ns)}
    x, y = (np.where(np.isfinite(xy), xy, np.nan) / (glasses.width, glasses.height)).T
    gaze = Gaze.from_samples((time_ns - frame_ns[0]) / 1e9, x, y, event=event, invalid=invalid)

    info = {"wearer_name": read_json(files.get("wearer.json")).get("name"), **read_json(files.get("info.json"))}
    return glasses.recording(name, gaze, video, frame_times_s, info, _labels(files, frame_ns[0], end_s))


def _gaze_stream(files: Files, folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Stamps, places and the worn flag: the 200 Hz stream from the cloud if it is there, else the phone's."""
    live = [match[1] for name in files if (match := re.fullmatch(r"gaze( ps\d+)\.raw", name))]
    streams = []
    for part in ["_200hz"] if "gaze_200hz.raw" in files else live:
        time_ns, xy = _records(folder / f"gaze{part}.time", "<i8"), _records(files[f"gaze{part}.raw"], _POINT)
        worn = _records(files[f"worn{part}.raw"], "u1") if f"worn{part}.raw" in files else np.ones(len(xy), "u1")
        if not len(time_ns) == len(xy) == len(worn):
            raise GazecastError(
                f"{folder}: gaze{part}.raw, its .time and worn{part}.raw differ in length; one is cut short"
            )
        streams.append((time_ns, xy, worn))
    if not streams:
        raise GazecastError(f"{folder}: holds no gaze ps1.raw; gaze was not computed for this recording")
    time_ns, xy, worn = map(np.concatenate, zip(*streams, strict=True))
    order = np.argsort(time_ns, kind="stable")
    return time_ns[order], xy[order], worn[order]


def _events(files: Files, stream: str, record: np.dtype) -> np.ndarray:
    parts = [_records(path, record) for name, path in files.items() if re.fullmatch(rf"{stream} ps\d+\.raw", name)]
    return np.concatenate([np.empty(0, record), *parts])


def _during(events: np.ndarray, time_ns: np.ndarray) -> np.ndarray:
    started = np.searchsorted(np.sort(events["start_ns"]), time_ns, side="right")
    return started > np.searchsorted(np.sort(events["end_ns"]), time_ns, side="right")


def _labels(files: Files, start_ns: int, end_s: float) -> Coding:
    if not {"event.txt", "event.time"} <= files.keys():
        return Coding()
    times_s = (_records(files["event.time"], "<i8") - start_ns) / 1e9
    spans, remarks = paired_events(times_s, read_text(files["event.txt"]).splitlines())
    clipped = (Span(max(span.start_s, 0), min(span.end_s, end_s), span.label) for span in spans)
    return Coding(tuple(span for span in clipped if span.start_s < span.end_s), remarks)


def _records(path: Path, record: DTypeLike) -> np.ndarray:
    if path.stat().st_size % np.dtype(record).itemsize:
        raise GazecastError(f"{path}: is cut short, or from a version of the app whose records differ")
    return np.fromfile(path, record)


FORMAT = Format("neon-native", find)
