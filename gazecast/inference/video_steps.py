"""A video, and any gaze recorded with it, as the steps that a model takes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from gazecast.data.align import first_step_from, frames_at_steps, gaze_array
from gazecast.data.formats import read_gaze_for
from gazecast.data.recording import Recording
from gazecast.data.timing import timing_of
from gazecast.data.video.reader import decode, probe

_BATCH = 8


class VideoSteps:
    def __init__(self, video: Path, fps: float, gaze_file: Path | None = None) -> None:
        self.video, self.fps, self.info = video, fps, probe(video)
        recording = read_gaze_for(video, gaze_file) if gaze_file else Recording(video.stem, video=video)
        self.timing = timing_of(recording)
        self.count = max(1, int(first_step_from(self.timing.duration_s, fps)))
        self.gaze = gaze_array(recording.gaze, self.count, fps)

    def batches(self, sizes: Sequence[tuple[int, int]]) -> Iterator[tuple[list[np.ndarray], np.ndarray]]:
        """A few steps at a time: their frames at each size, and the first observer's gaze."""
        assert self.timing.frame_times_s is not None
        shown = frames_at_steps(self.timing.frame_times_s, self.count, self.fps)
        decoders = [decode(self.video, shown, size) for size in sizes]
        for first in range(0, self.count, _BATCH):
            gaze = self.gaze[first : first + _BATCH, 0]
            yield [np.stack(list(islice(frames, len(gaze)))) for frames in decoders], gaze

    def write_overlay(self, shown: Iterable[tuple[str, np.ndarray | None]], path: Path) -> None:
        """The video at its mean frame rate, under a caption and any density for every step."""
        from gazecast.report.overlay import Annotation, write_overlay_by_step

        annotations = (Annotation(self.gaze[step], *own) for step, own in enumerate(shown))
        write_overlay_by_step(self.video, self.timing, annotations, self.count, self.fps, path)
