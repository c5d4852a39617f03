"""A video, and any gaze recorded with it, as the steps that a model takes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from gazecast.data.align import CLOCK_TOLERANCE_S, first_step_from, frames_at_steps, gaze_at_steps
from gazecast.data.formats import read_gaze_for
from gazecast.data.timing import timing_of
from gazecast.data.video.reader import decode, probe

_BATCH = 8
_MAX_OVERLAY_FPS = 60


class VideoSteps:
    def __init__(self, video: Path, fps: float, gaze_file: Path | None = None) -> None:
        self.video, self.fps, self.info = video, fps, probe(video)
        self.frame_times_s, duration_s = self.info.frame_times_s, self.info.duration_s
        recording = read_gaze_for(video, gaze_file) if gaze_file else None
        if recording:
            timing = timing_of(recording)
            assert timing.frame_times_s is not None
            self.frame_times_s, duration_s = timing.frame_times_s, timing.duration_s
        self.duration_s = duration_s
        self.count = max(1, int(first_step_from(duration_s, fps)))
        self.gaze = np.full((self.count, len(recording.gaze.observers) if recording else 1, 2), np.nan, np.float32)
        if recording:
            aligned = gaze_at_steps(recording.gaze, self.count, fps)
            self.gaze[aligned.step, aligned.observer] = aligned.xy

    def batches(self, sizes: Sequence[tuple[int, int]]) -> Iterator[tuple[list[np.ndarray], np.ndarray]]:
        """A few steps at a time: their frames at each size, and the first observer's gaze."""
        shown = frames_at_steps(self.frame_times_s, self.count, self.fps)
        decoders = [decode(self.video, shown, size) for size in sizes]
        for first in range(0, self.count, _BATCH):
            gaze = self.gaze[first : first + _BATCH, 0]
            yield [np.stack(list(islice(frames, len(gaze)))) for frames in decoders], gaze

    def write_overlay(self, shown: Iterable[tuple[str, np.ndarray | None]], path: Path) -> None:
        """The video at its mean frame rate, under a caption and any density for every step."""
        from gazecast.report.overlay import Annotation, write_overlay

        fps = min(_MAX_OVERLAY_FPS, len(self.frame_times_s) / self.duration_s)
        count = max(1, round(fps * self.duration_s))
        step_of = ((np.arange(count) / fps + CLOCK_TOLERANCE_S) * self.fps).astype(int).clip(max=self.count - 1)
        frames_in_step = np.bincount(step_of, minlength=self.count)
        annotations = (
            Annotation(self.gaze[step], caption, density)
            for step, (caption, density) in enumerate(shown)
            for _ in range(frames_in_step[step])
        )
        write_overlay(self.video, frames_at_steps(self.frame_times_s, count, fps), fps, annotations, path)
