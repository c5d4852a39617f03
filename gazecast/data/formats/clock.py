"""Putting samples that are counted in frames, or stamped on a tracker's clock, on the video's time."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.recording import OUTSIDE_VIDEO, Recording
from gazecast.data.timing import timing_of
from gazecast.data.video.reader import VideoInfo, probe


class SampleTimes(NamedTuple):
    time_s: np.ndarray
    duration_s: np.ndarray
    invalid: dict[str, np.ndarray]


def frame_clock(frames: np.ndarray, video: VideoInfo | None, fps: float) -> SampleTimes:
    """A sample given by frame, from 0, holds while that frame is shown. `fps` stands in for a missing video."""
    if video is None:
        return SampleTimes(frames / fps, np.full(len(frames), 1 / fps), {})
    inside = (frames >= 0) & (frames < len(video.frame_times_s))
    index = np.where(inside, frames, 0).astype(np.int64)
    lengths = np.diff(video.frame_times_s, append=video.duration_s)
    times = np.where(inside, video.frame_times_s[index], np.nan)
    return SampleTimes(times, lengths[index], {OUTSIDE_VIDEO: ~inside & ~np.isnan(frames)})


def frame_edges(path: Path, frames: np.ndarray, recording: Recording | None, fps: float | None) -> np.ndarray:
    """When the frames start that a label file counts, from 0: at `fps` if that is given, else in the video."""
    if fps:
        return frames / fps
    timing = timing_of(recording) if recording else None
    if timing is None or timing.frame_times_s is None:
        raise GazecastError(f"{path}: counts frames; give their rate with --set data.options.label_fps=N")
    edges_s, count = np.append(timing.frame_times_s, timing.duration_s), len(timing.frame_times_s)
    beyond_s = (frames - count).clip(0) * timing.duration_s / count
    return np.asarray(np.interp(frames, np.arange(count + 1), edges_s) + beyond_s)


def probe_at(video: Path | None, fps: float) -> VideoInfo | None:
    """Probe a video if there is one. A folder of frames has no rate of its own and takes `fps`."""
    if video is None:
        return None
    info = probe(video)
    if not video.is_dir():
        return info
    frames = len(info.frame_times_s)
    return VideoInfo(info.width, info.height, np.arange(frames) / fps, frames / fps)


def folder_times(video: Path | None, info: VideoInfo | None) -> np.ndarray | None:
    """A recording's `frame_times_s`, which only a folder of frames needs."""
    return info.frame_times_s if video and info and video.is_dir() else None


def checked_stamps(stamps: np.ndarray, path: Path) -> np.ndarray:
    """A tracker's frame stamps, which must be there and in order."""
    if stamps.ndim != 1 or not len(stamps):
        raise GazecastError(f"{path}: holds no frame times")
    if not (np.isfinite(stamps).all() and (np.diff(stamps) >= 0).all()):
        raise GazecastError(f"{path}: frame times are missing or out of order; use the file as it was exported")
    return stamps
