"""Writing H.264 video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from gazecast.core.storage import replacing
from gazecast.data.video.sound import RATE_HZ


@contextmanager
def video_writer(
    path: Path, fps: float, crf: int = 23, sound: Iterator[np.ndarray] | None = None
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends an RGB frame. Odd sides lose a pixel, as H.264 players need even ones.

    `sound` is as `sound_of` gives it, and ends with the frames.
    """
    with replacing(path) as scratch, av.open(str(scratch), "w") as container:
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate=rate, options={"crf": str(crf), "preset": "veryfast"})
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.thread_count = "yuv420p", 1
        audio = container.add_stream("aac", rate=RATE_HZ, options={"aac_coder": "fast"}) if sound else None
        written, samples = 0, 0

        def write_sound() -> None:
            nonlocal samples
            while sound and audio and samples < written / fps * RATE_HZ and (block := next(sound, None)) is not None:
                frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block), format="fltp", layout="stereo")
                frame.sample_rate, frame.pts = RATE_HZ, samples
                container.mux(audio.encode(frame))
                samples += frame.samples

        def write(frame: np.ndarray) -> None:
            nonlocal written
            height, width = frame.shape[0] // 2 * 2, frame.shape[1] // 2 * 2
            if not written:
                encoder.width, encoder.height = width, height
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame[:height, :width]), format="rgb24")
            container.mux(stream.encode(picture))
            written += 1
            write_sound()

        yield write
        container.mux(stream.encode())
        if audio:
            container.mux(audio.encode())
