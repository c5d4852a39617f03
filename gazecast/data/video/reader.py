"""Decoding a video, or a folder of numbered frames: once, in order, and never by seeking."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import joblib
import numpy as np

from gazecast.core.background import in_background
from gazecast.core.errors import GazecastError
from gazecast.data.files import cached_until_changed
from gazecast.data.video.decoder import Decoder, DecodingError, borrowed_decoder
from gazecast.data.video.images import frame_files, read_image

USUAL_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg")
VIDEO_SUFFIXES = (
    *USUAL_SUFFIXES,
    *(".mts", ".m2ts", ".m2t", ".ts", ".wmv", ".asf", ".flv", ".f4v", ".ogv", ".3gp", ".3g2", ".mxf", ".vob", ".dv"),
    *(".qt", ".divx", ".rm", ".rmvb", ".y4m", ".m2v", ".h264", ".h265", ".hevc", ".ivf", ".nut"),
)
FRAME_FOLDER_FPS = 30
_BATCH_BYTES, _BATCH_FRAMES = 16 << 20, 64
_MOST_THREADS = 8
_CHECKED_TAIL_FRAMES = 300
_MAX_PIXEL_ASPECT = 10
_NO_TIMESTAMP = -1e9  # decord turns a missing one into a time below this
_REENCODE = "convert it with: ffmpeg -i IN -c:v libx264 -fps_mode passthrough OUT.mp4"
_CAUSE_BY_CLUE = {
    "no video stream": "has no video stream",
    "no decoder": "uses a codec that FFmpeg lacks; export it again as H.264",
}


@dataclass(frozen=True)
class VideoInfo:
    width: int  # of the upright frame, in square pixels
    height: int
    frame_times_s: np.ndarray
    duration_s: float
    is_reshaped: bool = False  # by the shape of its pixels, or by a rotation that decord does not apply


def probe(path: Path) -> VideoInfo:
    """A video's size and real frame times. A folder of frames is taken to run at `FRAME_FOLDER_FPS`."""
    if not path.exists():
        raise GazecastError(f"{path}: no such video")
    return _probe(path)


@cached_until_changed(2)
def _probe(path: Path) -> VideoInfo:
    if path.is_dir():
        files = frame_files(path)
        height, width, _ = read_image(files[0]).shape
        return VideoInfo(width, height, np.arange(len(files)) / FRAME_FOLDER_FPS, len(files) / FRAME_FOLDER_FPS)
    with _opened(path) as (decoder, pixel_aspect, is_turned):
        edges_s = _frame_edges(path, *decoder.call("stamps"))
        _, height, width, _ = decoder.frames([0]).shape
    if not 1 / _MAX_PIXEL_ASPECT <= pixel_aspect <= _MAX_PIXEL_ASPECT:
        raise GazecastError(f"{path}: says that its pixels are {pixel_aspect:g} times as wide as high; it is damaged")
    shown_width = max(1, round(width * pixel_aspect))
    return VideoInfo(shown_width, height, edges_s[:-1], float(edges_s[-1]), is_turned or shown_width != width)


def decode(path: Path, indices: np.ndarray, size: tuple[int, int] | None = None) -> Iterator[np.ndarray]:
    """Yield upright RGB frames `[height, width, 3]` for ascending `indices`, scaled to `size` (width, height)."""
    if not len(indices):
        return
    if (np.diff(indices) < 0).any():
        raise ValueError("frames are decoded in order, so indices must ascend")
    video = probe(path)
    last, size = len(video.frame_times_s) - 1, size or (video.width, video.height)
    if not 0 <= indices[0] <= indices[-1] <= last:
        raise GazecastError(f"{path}: has frames 0 to {last}, not {indices[0]} to {indices[-1]}")
    if path.is_dir():
        files = frame_files(path)
        yield from (read_image(files[index], size) for index in indices)
        return
    batch = min(_BATCH_FRAMES, max(1, _BATCH_BYTES // (3 * size[0] * size[1])))
    with _opened(path, size, _threads()) as (decoder, _, _):

        def frames_from(first: int) -> np.ndarray:
            frames = decoder.frames(indices[first : first + batch].tolist())
            if first + batch >= len(indices) and last - indices[-1] < _CHECKED_TAIL_FRAMES:
                decoder.frames([last])  # a frame that was dropped anywhere shows only as one missing at the end
            return frames

        frames = frames_from(0)
        for first in range(batch, len(indices), batch):
            following = in_background(partial(frames_from, first))  # while the caller works on these
            yield from frames
            frames = following.result()
        yield from frames


def _threads() -> int:
    """Ray and joblib tell each of their workers its share of the cores."""
    share = os.environ.get("OMP_NUM_THREADS", "")
    return min(max(1, int(share)) if share.isdecimal() else joblib.cpu_count(), _MOST_THREADS)


@contextmanager
def _opened(path: Path, size: tuple[int, int] = (-1, -1), threads: int = 1) -> Iterator[tuple[Decoder, float, bool]]:
    """A decoder on the video, and what opening it returned."""
    _check_length(path)
    try:
        with borrowed_decoder() as decoder:
            pixel_aspect, is_turned = decoder.call("open", str(path.absolute()), *size, threads)
            yield decoder, pixel_aspect, is_turned
    except DecodingError as error:
        raise GazecastError(f"{path}: {_cause(error)}") from error


def _frame_edges(path: Path, stamps: np.ndarray, average_fps: float) -> np.ndarray:
    """The time at which each frame starts and the last one ends."""
    is_stamped = (stamps >= _NO_TIMESTAMP).all()  # PyAV gives NaN
    if is_stamped:
        stamps = stamps[stamps[:, 0] >= 0]  # trimming without re-encoding leaves earlier packets, which are not shown
    if not len(stamps) or not 0 < average_fps < np.inf:
        raise GazecastError(f"{path}: has no frames, or no frame rate; {_REENCODE}")
    even = np.arange(len(stamps) + 1) / average_fps
    times = stamps[:, 0].astype(np.float64) - stamps[0, 0]
    if not is_stamped or np.allclose(times, even[:-1], rtol=3e-7, atol=1e-6):  # stamps are float32
        return even
    if (np.diff(times) < 0).any():
        raise GazecastError(f"{path}: its frames' times run backwards, as in files joined by hand; {_REENCODE}")
    last_length = float(stamps[-1, 1] - stamps[-1, 0])
    return np.append(times, times[-1] + (last_length if last_length > 0 else 1 / average_fps))


def _check_length(path: Path) -> None:
    """AVI and Matroska state their length. Cut between two frames, they would decode without complaint."""
    with path.open("rb") as file:
        head = file.read(128)
    stated = 0
    if head.startswith(b"RIFF") and head[4:8] != b"\xff" * 4:
        stated = int.from_bytes(head[4:8], "little")
    elif head.startswith(b"\x1aE\xdf\xa3") and (segment := head.partition(b"\x18S\x80g\x01")[2][:7]) != b"\xff" * 7:
        stated = int.from_bytes(segment, "big")
    if not head:
        raise GazecastError(f"{path}: the file is empty")
    if (size := path.stat().st_size) < stated:
        raise GazecastError(f"{path}: the video is cut short, to {size / stated:.0%} of its length")


def _cause(error: DecodingError) -> str:
    if error.position is None:
        return f"the video is damaged, and {error} on it; {_REENCODE}"
    if error.position >= 0:
        return f"the video is damaged or cut short; if it plays, {_REENCODE}"
    causes = (cause for clue, cause in _CAUSE_BY_CLUE.items() if clue in str(error))
    return next(causes, "not a video that can be decoded; it may be cut short")
