"""A video's sound, in time with frames that were picked from it."""

import logging
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

RATE_HZ = 48_000
_TOLERATED_LAG_S = 0.08  # less is not heard, and mending it would click

log = logging.getLogger(__name__)


def has_sound(video: Path) -> bool:
    if video.is_dir():
        return False
    try:
        with av.open(str(video)) as container:
            return bool(container.streams.audio)
    except av.FFmpegError:
        return False


def sound_of(video: Path, frame_times_s: np.ndarray, shown_at_s: np.ndarray) -> Iterator[np.ndarray]:
    """Stereo blocks `[2, samples]`, for a copy that shows the frames of `frame_times_s` from `shown_at_s` on.

    Where the two clocks part, as when a tracker dropped frames, sound is left out or silence put in.
    """
    written = 0
    try:
        for time_s, block in _blocks(video):
            due_s = time_s + np.interp(time_s, frame_times_s, shown_at_s - frame_times_s)
            lag = round(due_s * RATE_HZ) - written
            if abs(lag) > _TOLERATED_LAG_S * RATE_HZ or not written:
                for silent in range(lag, 0, -RATE_HZ):
                    yield np.zeros((2, min(silent, RATE_HZ)), np.float32)
                written, block = written + max(0, lag), block[:, max(0, -lag) :]
            if block.size:
                written += block.shape[1]
                yield block
    except (av.FFmpegError, ValueError) as error:
        log.warning("%s: its sound cannot be read from %.1f s on (%s).", video, written / RATE_HZ, error)


def _blocks(video: Path) -> Iterator[tuple[float, np.ndarray]]:
    """Each with its time from the first frame."""
    with av.open(str(video)) as container:
        pictures, resampler = container.streams.video[0], av.AudioResampler("fltp", "stereo", RATE_HZ)
        first_frame_s, time_s = float((pictures.start_time or 0) * (pictures.time_base or 0)), 0.0
        for decoded in container.decode(audio=0):
            for block in resampler.resample(decoded):
                if block.time is not None:
                    time_s = block.time - first_frame_s
                yield time_s, block.to_ndarray()
                time_s += block.samples / RATE_HZ
