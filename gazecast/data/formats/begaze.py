"""SMI BeGaze sample exports that count the scene video's frames, in the layouts of versions 3.1 and 3.4."""

import re
from collections.abc import Iterator, Set
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.files import cached_until_changed, parsing
from gazecast.data.formats.clock import SampleTimes, frame_clock, probe_at
from gazecast.data.formats.gtea_text import is_gtea_text, read_gtea_text
from gazecast.data.formats.source import Format, Options, Source
from gazecast.data.formats.tree import Tree, only
from gazecast.data.recording import Event, Gaze, Recording
from gazecast.data.tables import TextTable, first_lines, has_header, header_of, read_table

GTEA_FPS = 24
_GTEA_FOV_DEG = (60.0, 46.0)
_EYES = "blr"  # both eyes where the export has that, else one
_COLUMNS = (
    "time",
    "type",
    "frame",
    *(f"{eye}_{key}" for eye in _EYES for key in ("por_x_px", "por_y_px", "event_info")),
)


class _Samples(NamedTuple):
    second: np.ndarray  # of a timecode, else 0
    frame: np.ndarray  # since that
    time_s: np.ndarray
    x: np.ndarray
    y: np.ndarray
    event: np.ndarray
    blink: np.ndarray
    aspect: float


def find(tree: Tree, options: Options) -> Iterator[Source]:
    """Exports of SMI's glasses that belong to no data set."""
    for gaze in tree.spare_tables():
        if gaze.suffix.lower() == ".txt" and is_begaze(gaze) and _counts_frames(gaze):
            name = re.sub(r"(_gaze| Samples)$", "", gaze.stem, flags=re.IGNORECASE)
            stimulus = _stated(gaze, "Stimulus")
            video = only(tree.videos_named(name)) or (tree.at(gaze.parent / stimulus) if stimulus else None)
            labels = only([file for file in tree.named(f"{name}.txt") if is_gtea_text(file)])
            if not tree.has_gaze_for(name, None):
                yield Source.calling(_read, name, gaze, video, labels)


def is_begaze(path: Path) -> bool:
    return "[BeGaze]" in "".join(first_lines(path)[:1]) and has_header(path, _is_header, "frame")


def read_gtea_session(name: str, path: Path, video: Path | None, frames: range | None = None) -> Recording:
    """A session of GTEA Gaze+ or EGTEA, or the clip of it that `frames` are."""
    return replace(_read_at(GTEA_FPS, name, path, video, frames), aspect=4 / 3, fov_deg=_GTEA_FOV_DEG, published=True)


def _counts_frames(path: Path) -> bool:
    """A screen tracker's export may have the column too, with nothing in it."""
    column = (header_of(path, _is_header) or ["frame"]).index("frame")
    rows = [line.split("\t") for line in first_lines(path)[:-1] if "\tSMP\t" in line]
    cells = {row[column].strip() for row in rows if len(row) > column}
    return len(rows) < 2 or (len(cells) > 1 and all(re.fullmatch(r"[\d:]+", cell) for cell in cells))


def _read(name: str, path: Path, video: Path | None, labels: Path | None) -> Recording:
    fps = _counter_fps(path, video)
    subject = _stated(path, "Subject") or (name.partition("_")[0] if "_" in name else "")
    recording = replace(_read_at(fps, name, path, video), subject=subject)
    return replace(recording, segments=read_gtea_text(labels, fps)) if labels else recording


def _read_at(fps: float, name: str, path: Path, video: Path | None, frames: range | None = None) -> Recording:
    """The frame counter sets the time, as `Time` drifts."""
    samples = _read_samples(path)
    frame = samples.second * fps + samples.frame
    stray = np.zeros(len(frame), bool)
    stray[1:-1] = (frame[1:-1] > frame[2:] + 1) & (frame[:-2] <= frame[2:])
    own = (frame >= frames.start) & (frame < frames.stop) if frames else slice(None)
    frame, stray = frame[own] - (frames.start if frames else 0), stray[own]
    time_s, duration_s, invalid = _times(frame, video, fps)
    invalid |= {"blink": samples.blink[own], "frame counter jumps": stray}
    gaze = Gaze.from_samples(
        time_s, samples.x[own], samples.y[own], duration_s=duration_s, event=samples.event[own], invalid=invalid
    )
    length_s = float(np.nanmax(frame[~stray], initial=0) + 1) / fps
    return Recording(name, gaze, video, duration_s=length_s, aspect=None if video else samples.aspect)


def _times(frame: np.ndarray, video: Path | None, fps: float) -> SampleTimes:
    """A video that was converted to another rate no longer has the frames that were counted."""
    info = probe_at(video, fps)
    has_them = info and abs(len(info.frame_times_s) / info.duration_s / fps - 1) < 0.03
    return frame_clock(frame, info if has_them else None, fps)


def _counter_fps(path: Path, video: Path | None) -> float:
    """The scene camera's rate: where a timecode rolls over, else by the clock, else the video's."""
    samples = _read_samples(path)
    if len(samples.frame) and np.ptp(samples.second) > 1:
        return float(samples.frame.max() + 1)
    known = np.isfinite(samples.frame + samples.time_s) & (samples.second == samples.second[:1])
    frames, time_s = samples.frame[known], samples.time_s[known]
    half = len(frames) // 2
    info = probe_at(video, GTEA_FPS)
    video_fps = round(len(info.frame_times_s) / info.duration_s) if info else None
    if half and (elapsed_s := np.median(time_s[-half:] - time_s[:half])) > 0.25:
        fps = float(np.median(frames[-half:] - frames[:half]) / elapsed_s)
        if fps >= 1:
            return video_fps if video_fps and abs(fps / video_fps - 1) < 0.1 else round(fps)
    if not video_fps:
        raise GazecastError(f"{path}: does not show the rate of its frame counter; keep its video beside it")
    return video_fps


def _stated(path: Path, key: str) -> str:
    matches = (re.match(rf"## {key}:\s*(.*\S)", line) for line in first_lines(path))
    return next((match[1] for match in matches if match), "")


@cached_until_changed(128)  # a session serves hundreds of clips
def _read_samples(path: Path) -> _Samples:
    area = re.search(r"Calibration Area:\W+([1-9]\d*)\W+([1-9]\d*)", "\n".join(first_lines(path)))
    if not area:
        raise GazecastError(f"{path}: the BeGaze header gives no Calibration Area, so the pixels have no scale")
    table = read_table(path, _is_header, "Frame, POR X, POR Y", _COLUMNS, "MSG")
    if "type" in table:
        table = table.where(table.holds("type", "smp"))
    eye = _eyes_in(set(table.columns))[0]
    event, blink = np.zeros(len(table), np.uint8), np.zeros(len(table), bool)
    if (events := f"{eye}_event_info") in table:
        event[table.holds(events, "fixation", "visual intake")] = Event.FIXATION
        event[table.holds(events, "saccade")] = Event.SACCADE
        blink = table.holds(events, "blink")
    x, y = table.numbers(f"{eye}_por_x_px") / int(area[1]), table.numbers(f"{eye}_por_y_px") / int(area[2])
    time_s = table.numbers("time") / 1e6 if "time" in table else np.full(len(table), np.nan)
    second, frame = _frame_counter(table)
    return _Samples(
        second, frame, time_s, x.astype(np.float32), y.astype(np.float32), event, blink, int(area[1]) / int(area[2])
    )


def _is_header(keys: Set[str]) -> bool:
    return "frame" in keys and bool(_eyes_in(keys))


def _eyes_in(keys: Set[str]) -> list[str]:
    return [eye for eye in _EYES if {f"{eye}_por_x_px", f"{eye}_por_y_px"} <= keys]


def _frame_counter(table: TextTable) -> tuple[np.ndarray, np.ndarray]:
    cells = table.text("frame")
    if not cells or ":" not in cells[0]:
        return np.zeros(len(cells)), table.numbers("frame")
    with parsing(table.path, "BeGaze, whose Frame is HH:MM:SS:FF"):
        hours, minutes, seconds, frames = np.loadtxt(cells, delimiter=":", ndmin=2).T
    return 3600 * hours + 60 * minutes + seconds, frames


FORMAT = Format("begaze", find, takes_the_rest=True)
