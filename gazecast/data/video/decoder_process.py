"""The program that runs decord and PyAV, apart from the caller so that a hang or a crash ends only this process.

It reads pickled calls of `Reader`'s methods from stdin and answers on stdout. Pixels go to the file given as stderr.
"""

import os
import pickle
import re
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import av
import numpy as np

_SPIN_LIMIT_S = 3  # of processor time for one frame
_STALL_LIMIT_S = 60
_TICK_S = 0.25
_INDEXED_BYTES_PER_LIMIT = 100e6
_FRAMES_PER_PAUSE = 32
_READ_AHEAD_BYTES = 400e6
_DECORD_CONTAINERS = ("mov", "matroska", "avi")  # in others, it miscounts frames
# ffmpeg reports these and carries on, with frames missing or painted over.
_DAMAGE = re.compile(
    rb"Read error|File ended prematurely|partial file|error while decoding|Error at MB|damaged|Invalid NAL unit"
)


class Watchdog(threading.Thread):
    """Ends the process when a native call does not return, as no signal or exception reaches one."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._call: tuple[float, float] | None = None

    @contextmanager
    def watching(self, allowance: float = 1) -> Iterator[None]:
        self._call = (time.process_time(), allowance)
        try:
            yield
        finally:
            self._call = None

    def run(self) -> None:
        watched, ticks = None, 0  # counted, as the clock also runs while the machine sleeps
        while True:
            time.sleep(_TICK_S)
            call = self._call
            watched, ticks = call, ticks + 1 if call is watched else 0
            if (
                call
                and max((time.process_time() - call[0]) / _SPIN_LIMIT_S, ticks * _TICK_S / _STALL_LIMIT_S) > call[1]
            ):
                os._exit(1)


class PyAvVideo:
    """What FFmpeg plays, upright and scaled to `width` and `height` unless those are -1."""

    def __init__(self, path: str, width: int, height: int, threads: int) -> None:
        self._path, self._size, self._threads = path, None if width < 0 else (width, height), threads
        with av.open(path) as file:
            stream = self._stream_of(file)
            self.container = file.format.name.partition(",")[0]
            self.average_fps = float(stream.average_rate or stream.guessed_rate or 0)
            self.quarter_turns = round(next(file.decode(stream)).rotation / 90) % 4
            self.pixel_aspect = float(stream.sample_aspect_ratio or 1) ** (-1 if self.quarter_turns % 2 else 1)
        self._remaining = self._frames()

    def stamps(self) -> Iterator[tuple[float, float]]:
        """Only decoding tells the frames, as a packet may hold half of one, or one that cannot be shown."""
        for frame in self._frames():
            start_s = np.nan if frame.time is None else frame.time
            yield start_s, start_s + float(frame.duration * (frame.time_base or 0))

    def next(self) -> av.VideoFrame:
        return next(self._remaining)

    def pixels_of(self, frame: av.VideoFrame) -> np.ndarray:
        width, height = frame.width, frame.height
        if self._size:
            width, height = self._size[::-1] if self.quarter_turns % 2 else self._size
        pixels = frame.to_ndarray(width=width, height=height, format="rgb24", interpolation="BICUBIC")
        return np.ascontiguousarray(np.rot90(pixels, self.quarter_turns))

    def _frames(self) -> Iterator[av.VideoFrame]:
        with av.open(self._path) as file:
            yield from file.decode(self._stream_of(file))

    def _stream_of(self, file: Any) -> Any:
        stream = file.streams.best("video")
        if stream is None:
            raise ValueError("no video stream")
        if stream.codec_context is None:
            raise ValueError("no decoder")
        stream.codec_context.thread_count, stream.codec_context.thread_type = self._threads, "AUTO"
        return stream


class Reader:
    """One video at a time: through decord where that reads it rightly, else through PyAV."""

    def __init__(self, decord: Any, pixels: IO[bytes], log: IO[bytes]) -> None:
        self._decord, self._pixels, self._log = decord, pixels, log
        self._watchdog = Watchdog()
        self._watchdog.start()
        self._video: Any = None
        self._frame = np.empty(0)
        self.position, self._threads = -1, 1

    def open(self, path: str, width: int, height: int, threads: int) -> tuple[float, bool]:
        """A stored pixel's width over its height in the upright frame, and whether decord would miss a rotation."""
        self.position, self._threads = -1, threads
        with self._watchdog.watching(threads + Path(path).stat().st_size / _INDEXED_BYTES_PER_LIMIT):
            self._video = played = PyAvVideo(path, width, height, threads)
            is_turned = played.quarter_turns != 0 and played.container != "mov"
            if played.container in _DECORD_CONTAINERS and not is_turned:
                with suppress(RuntimeError, self._decord.DECORDError):
                    # A fault_tol of exactly 0 would let decord repeat frames without limit.
                    self._video = self._decord.VideoReader(
                        path, width=width, height=height, num_threads=threads, fault_tol=1e-12
                    )
        self._check_log()
        return played.pixel_aspect, is_turned

    def stamps(self) -> tuple[np.ndarray, float]:
        """Each frame's start and end time, and the average rate."""
        if not isinstance(self._video, PyAvVideo):
            return self._video.get_frame_timestamp(np.arange(len(self._video))), self._video.get_avg_fps()
        stamps: list[tuple[float, float]] = []
        remaining = self._video.stamps()
        while True:
            with self._watchdog.watching():
                stamp = next(remaining, None)
            if stamp is None:
                self._check_log()
                return np.array(stamps) - np.nan_to_num(stamps[0][0]), self._video.average_fps
            stamps.append(stamp)

    def read(self, indices: list[int]) -> tuple[int, ...]:
        """Write the frames at these ascending indices, and return their array's shape."""
        self._pixels.seek(0)
        for index in indices:
            frame = None
            while self.position < index:
                frame = self._next()
            if isinstance(frame, av.VideoFrame):
                self._frame = self._video.pixels_of(frame)
            elif frame is not None:
                self._frame = _as_rgb(frame.asnumpy())
            self._pixels.write(self._frame.data)
        self._pixels.flush()
        self._check_log()
        return (len(indices), *self._frame.shape)

    def close(self) -> None:
        with self._watchdog.watching(self._threads):
            self._video = None
        self._log.seek(0)
        self._log.truncate()

    def _next(self) -> Any:
        self.position += 1
        if self.position % _FRAMES_PER_PAUSE == 1:
            _let_decoding_catch_up()
        with self._watchdog.watching(self._threads):  # each works on a frame of its own
            return self._video.next()

    def _check_log(self) -> None:
        self._log.seek(0)
        complaint = _DAMAGE.search(self._log.read())
        if complaint:
            raise RuntimeError(f"damaged: {complaint[0].decode()}")


def _as_rgb(frame: np.ndarray) -> np.ndarray:
    """decord takes the padding behind the rows of a narrow frame for further channels."""
    height, width, _ = frame.shape
    return np.ascontiguousarray(frame.reshape(height, -1)[:, : 3 * width]).reshape(height, width, 3)


def _let_decoding_catch_up() -> None:
    """Wait for decord's thread. Asked for a frame that is not ready, decord reads the file into memory until it is.

    Only Linux tells whether a thread is busy; elsewhere memory can grow by the size of the file.
    """
    started = time.monotonic()
    with suppress(OSError), ExitStack() as files:
        tasks = [task for task in Path("/proc/self/task").iterdir() if task.name != str(os.getpid())]
        paths = (Path("/proc/self/statm"), *(task / "stat" for task in tasks))
        memory, *threads = (files.enter_context(path.open("rb", 0)).fileno() for path in paths)
        while (waited := time.monotonic() - started) < 2 and _resident_bytes(memory) < _READ_AHEAD_BYTES:
            if not any(b") R " in os.pread(thread, 64, 0) for thread in threads):
                return
            time.sleep(0.0005 + waited / 40)


def _resident_bytes(statm: int) -> int:
    return int(os.pread(statm, 64, 0).split()[1]) * os.sysconf("SC_PAGE_SIZE")


def serve() -> None:
    import decord

    av.logging.restore_default_callback()
    with (
        os.fdopen(os.dup(1), "wb") as answers,
        os.fdopen(os.dup(2), "wb") as pixels,
        tempfile.TemporaryFile(buffering=0) as log,
    ):
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        reader = Reader(decord, pixels, log)
        answer: tuple[str | None, Any] = (None, None)
        while True:
            pickle.dump(answer, answers)
            answers.flush()
            method, arguments = pickle.load(sys.stdin.buffer)
            try:
                answer = None, getattr(reader, method)(*arguments)
            except Exception as error:
                answer = repr(error), reader.position


if __name__ == "__main__":
    with suppress(EOFError):
        serve()
