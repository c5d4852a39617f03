"""A video with gaze, heat maps and captions over it."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gazecast.core.console import with_progress
from gazecast.data.align import CLOCK_TOLERANCE_S, frames_at_steps
from gazecast.data.timing import Timing
from gazecast.data.video.reader import decode, probe
from gazecast.data.video.sound import has_sound, sound_of
from gazecast.data.video.writer import video_writer
from gazecast.report.captions import draw_caption
from gazecast.report.drawing import draw_gaze, with_heat

_SIDES_PX = (480, 1280)  # the longer side is scaled into this range
_MAX_FPS = 60


class Annotation(NamedTuple):
    gaze: np.ndarray  # [observers, 2]
    caption: str
    density: np.ndarray | None = None


def write_overlay_by_step(
    video: Path, timing: Timing, by_step: Iterable[Annotation], steps: int, steps_per_s: float, path: Path
) -> None:
    """The video at its mean frame rate, each frame under the annotation of its step."""
    frame_times_s, duration_s = timing.frame_times_s, timing.duration_s
    assert frame_times_s is not None
    fps = min(_MAX_FPS, len(frame_times_s) / duration_s)
    count = max(1, round(fps * duration_s))
    step_of = ((np.arange(count) / fps + CLOCK_TOLERANCE_S) * steps_per_s).astype(int).clip(max=steps - 1)
    frames_in_step = np.bincount(step_of, minlength=steps)
    annotations = (annotation for step, annotation in enumerate(by_step) for _ in range(frames_in_step[step]))
    write_overlay(video, frames_at_steps(frame_times_s, count, fps), fps, annotations, path)


def write_overlay(video: Path, indices: np.ndarray, fps: float, annotations: Iterable[Annotation], path: Path) -> None:
    """Write those frames of a video, each under its annotation, with their sound."""
    info = probe(video)
    longer = max(info.width, info.height)
    scale = np.clip(longer, *_SIDES_PX) / longer
    width, height = (max(2, round(side * scale / 2) * 2) for side in (info.width, info.height))
    distinct, first_shown = np.unique(indices, return_index=True)
    sound = sound_of(video, info.frame_times_s[distinct], first_shown / fps) if has_sound(video) else None
    with video_writer(path, fps, sound=sound) as write:
        frames = zip(decode(video, indices, (width, height)), annotations, strict=True)
        for number, (decoded, (gaze, caption, density)) in enumerate(
            with_progress(frames, len(indices), f"Drawing on {video.name}")
        ):
            frame = decoded.copy() if density is None else with_heat(decoded, density)
            draw_gaze(frame, gaze)
            draw_caption(frame, f"{number / fps:.2f} s", caption)
            write(frame)
