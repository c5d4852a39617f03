"""Writing H.264 video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from gazecast.core.storage import replacing


@contextmanager
def video_writer(path: Path, fps: float, crf: int = 23) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends an RGB frame. Odd sides lose a pixel, as H.264 players need even ones."""
    with replacing(path) as scratch, av.open(str(scratch), "w") as container:
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate=rate, options={"crf": str(crf), "preset": "veryfast"})
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.thread_count = "yuv420p", 1
        written = 0

        def write(frame: np.ndarray) -> None:
            nonlocal written
            height, width = frame.shape[0] // 2 * 2, frame.shape[1] // 2 * 2
            if not written:
                encoder.width, encoder.height = width, height
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame[:height, :width]), format="rgb24")
            container.mux(stream.encode(picture))
            written += 1

        yield write
        container.mux(stream.encode())
