"""SMI BeGaze sample exports, in the layouts of versions 3.1 and 3.4."""

import re
from collections.abc import Set
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.files import cached_until_changed, parsing
from gazecast.data.formats.clock import frame_clock, probe_at
from gazecast.data.recording import Event, Gaze, Recording
from gazecast.data.tables import TextTable, first_lines, read_table

FPS = 24
FOV_DEG = (60.0, 46.0)
_EYES = "blr"  # both eyes where the export has that, else one
_COLUMNS = ("type", "frame", *(f"{eye}_{key}" for eye in _EYES for key in ("por_x_px", "por_y_px", "event_info")))


class _Samples(NamedTuple):
    frame: np.ndarray
    x: np.ndarray
    y: np.ndarray
    event: np.ndarray
    blink: np.ndarray
    stray: np.ndarray


def is_begaze(path: Path) -> bool:
    with path.open("rb") as file:
        return b"[BeGaze]" in file.read(64)


def read_begaze(name: str, path: Path, video: Path | None, frames: range | None = None) -> Recording:
    """A session, or the clip of it that `frames` are. The frame counter sets the time, as `Time` drifts."""
    samples = _read_samples(path)
    if frames:
        samples = _Samples(
            *(column[(samples.frame >= frames.start) & (samples.frame < frames.stop)] for column in samples)
        )
    frame = samples.frame - (frames.start if frames else 0)
    time_s, duration_s, invalid = frame_clock(frame, probe_at(video, FPS), FPS)
    invalid |= {"blink": samples.blink, "frame counter jumps": samples.stray}
    gaze = Gaze.from_samples(time_s, samples.x, samples.y, duration_s=duration_s, event=samples.event, invalid=invalid)
    length_s = float(np.nanmax(frame[~samples.stray], initial=0) + 1) / FPS
    return Recording(name, gaze, video, duration_s=length_s, aspect=4 / 3, fov_deg=FOV_DEG, published=True)


@cached_until_changed(128)  # a session serves hundreds of clips
def _read_samples(path: Path) -> _Samples:
    area = re.search(r"Calibration Area:\W+([1-9]\d*)\W+([1-9]\d*)", "\n".join(first_lines(path)))
    if not area:
        raise GazecastError(f"{path}: the BeGaze header gives no Calibration Area, so the pixels have no scale")
    table = read_table(
        path, lambda keys: "frame" in keys and bool(_eyes_in(keys)), "Frame, POR X, POR Y", _COLUMNS, "MSG"
    )
    if "type" in table:
        table = table.where(table.holds("type", "smp"))
    eye, frame = _eyes_in(set(table.columns))[0], _frame_numbers(table)
    event, blink, stray = np.zeros(len(table), np.uint8), np.zeros(len(table), bool), np.zeros(len(table), bool)
    if (events := f"{eye}_event_info") in table:
        event[table.holds(events, "fixation")] = Event.FIXATION
        event[table.holds(events, "saccade")] = Event.SACCADE
        blink = table.holds(events, "blink")
    stray[1:-1] = (frame[1:-1] > frame[2:] + 1) & (frame[:-2] <= frame[2:])
    x, y = table.numbers(f"{eye}_por_x_px") / int(area[1]), table.numbers(f"{eye}_por_y_px") / int(area[2])
    return _Samples(frame, x.astype(np.float32), y.astype(np.float32), event, blink, stray)


def _eyes_in(keys: Set[str]) -> list[str]:
    return [eye for eye in _EYES if {f"{eye}_por_x_px", f"{eye}_por_y_px"} <= keys]


def _frame_numbers(table: TextTable) -> np.ndarray:
    cells = table.text("frame")
    if not cells or ":" not in cells[0]:
        return table.numbers("frame")
    with parsing(table.path, "BeGaze, whose Frame is HH:MM:SS:FF"):
        return np.loadtxt(cells, delimiter=":", ndmin=2) @ np.array([3600 * FPS, 60 * FPS, FPS, 1])
