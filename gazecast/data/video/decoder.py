"""Calling decord and PyAV in a process of its own, which is kept for the next video."""

import atexit
import errno
import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from gazecast.core.errors import GazecastError

_SETTINGS = {
    "DECORD_EOF_RETRY_MAX": str(2**31 - 1),  # else a busy machine makes the last frames look damaged
    "DECORD_REWIND_RETRY_MAX": "0",
    "OPENBLAS_NUM_THREADS": "1",
}


class DecodingError(Exception):
    """Decoding failed at frame `position`, or ended without saying where."""

    def __init__(self, cause: str, position: int | None = None) -> None:
        super().__init__(cause)
        self.position = position


class Decoder:
    def __init__(self) -> None:
        self._pixels = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("decoder_process.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._pixels,
            env=os.environ | _SETTINGS,
            process_group=0 if os.name == "posix" else None,  # so the system ends it, if paused, when we are killed
        )
        try:
            self._answer()
        except DecodingError as error:
            self._pixels.seek(0)
            cause = self._pixels.read().decode(errors="replace").strip().rpartition("\n")[2]
            self.end()
            raise GazecastError(f"the video decoder did not start: {cause}") from error

    def call(self, method: str, *arguments: Any) -> Any:
        """Call a method of `decoder_process.Reader`."""
        self._signal("SIGCONT")
        with suppress(OSError):
            pickle.dump((method, arguments), self._process.stdin)
            self._process.stdin.flush()
        return self._answer()

    def frames(self, indices: list[int]) -> np.ndarray:
        """Frames `[n, height, width, 3]`. The process then pauses, or decord would fill memory with later ones."""
        shape = self.call("read", indices)
        self._signal("SIGSTOP")
        self._pixels.seek(0)
        return np.fromfile(self._pixels, np.uint8, math.prod(shape)).reshape(shape)

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def end(self) -> None:
        with suppress(OSError), self._pixels, self._process:
            self._process.kill()

    def _answer(self) -> Any:
        try:
            failure, value = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError) as error:
            raise DecodingError("the decoder hung or crashed") from error
        if failure and os.strerror(errno.ENOSPC) in failure:
            raise OSError(errno.ENOSPC, "No space left for decoding; free some, or set TMPDIR", tempfile.gettempdir())
        if failure:
            raise DecodingError(failure, value)
        return value

    def _signal(self, name: str) -> None:
        if hasattr(signal, name):
            self._process.send_signal(getattr(signal, name))


_idle: dict[int, list[Decoder]] = defaultdict(list)  # by process, as a fork must not share its parent's


@contextmanager
def borrowed_decoder() -> Iterator[Decoder]:
    """A decoder for one video. One that failed, or was left half-way, is not used again."""
    idle = _idle[os.getpid()]
    try:
        decoder = idle.pop()
    except IndexError:
        decoder = Decoder()
    if not decoder.is_alive():
        decoder.end()
        decoder = Decoder()
    try:
        yield decoder
        decoder.call("close")
    except BaseException:
        decoder.end()
        raise
    idle.append(decoder)


@atexit.register
def end_idle_decoders() -> None:
    for decoder in _idle.pop(os.getpid(), []):
        decoder.end()
