"""The Object Search Task: the frames at which fixations start, and the paper's table of segments."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.files import parsing, require_unpacks_within_limit
from gazecast.data.formats.clock import folder_times, frame_clock, probe_at
from gazecast.data.formats.source import Format, Options, Source
from gazecast.data.formats.tree import Tree, only
from gazecast.data.recording import Gaze, Recording, Span

_FPS, _WIDTH, _HEIGHT = 10, 640, 480
_LAST_TEST_VIDEO = 7
_PROBABLE_COPY_OF = {9: 7, 56: 27, 32: 31, 34: 33}
_COPIES_NOTE = (
    "OST recordings 7 and 9, 27 and 56, 31 and 32, and 33 and 34 are probably duplicates. The published split tests "
    "on 7 and trains on 9, so it probably leaks; a split by subject keeps each pair together."
)


def find(tree: Tree, options: Options) -> Iterator[Source]:
    for gaze, match in tree.matching(r"gaze_(\d+)\.mat"):
        table = tree.one("OStable.mat") or tree.at(gaze.parent.parent / "OStable.mat")
        number = int(match[1])
        yield Source.calling(_read, f"video{number:02d}", gaze, _video(tree, number), table, number)


def _video(tree: Tree, number: int) -> Path | None:
    """`NNN.avi`, the frames in `NNN/`, or the video in the download's NNN-th folder by name."""
    if named := tree.videos_named(f"{number:03d}") or tree.image_folders_named(f"{number:03d}"):
        return only(named)
    videos = [video for video, _ in tree.matching(r".*\.avi") if video.parent.parent.name == "videos"]
    folders = sorted({video.parent for video in videos})
    return only([video for video in videos if [video.parent] == folders[number - 1 : number]])


def _read(name: str, path: Path, video: Path | None, table: Path | None, number: int) -> Recording:
    cells = _variable(path, "vxy").ravel()
    frames = np.flatnonzero([cell.size for cell in cells])
    x, y = np.array([cells[frame].ravel() for frame in frames], np.float64).reshape(len(frames), 2).T
    info = probe_at(video, _FPS)
    if info and abs(len(info.frame_times_s) - len(cells)) > _FPS:
        raise GazecastError(
            f"{video}: has {len(info.frame_times_s)} frames, but {path.name} counts {len(cells)}; "
            f"put the {_FPS} fps video of this recording beside it as {number:03d}.avi"
        )
    time_s, duration_s, invalid = frame_clock(frames, info, _FPS)
    gaze = Gaze.from_samples(
        time_s, (x - 0.5) / _WIDTH, (y - 0.5) / _HEIGHT, duration_s=duration_s, invalid=invalid, fixation_centres=True
    )
    rows = _variable(table, "OStable").astype(np.int64).tolist() if table else []
    listed = [(first, last) for owner, first, last in rows if owner == number]
    return Recording(
        name,
        gaze,
        video,
        folder_times(video, info),
        duration_s=len(cells) / _FPS,
        aspect=_WIDTH / _HEIGHT,
        fov_deg=(60, 46),
        subject=f"video{_PROBABLE_COPY_OF.get(number, number):02d}",
        split="test" if number <= _LAST_TEST_VIDEO else "train",
        segments=tuple(Span((first - 1) / _FPS, last / _FPS) for first, last in listed if first <= last),
        notes=(_COPIES_NOTE,) if number in _PROBABLE_COPY_OF else (),
        remarks=tuple(
            f"left out the segment from frame {first} back to {last}" for first, last in listed if first > last
        ),
        published=True,
    )


def _variable(path: Path, name: str) -> np.ndarray:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    with parsing(path, "a MATLAB file of OST"):
        require_unpacks_within_limit(path, _unpacked_blocks(path.read_bytes()))
        try:
            return np.asarray(loadmat(path)[name])
        except (MatReadError, NotImplementedError) as error:
            raise ValueError(error) from error


def _unpacked_blocks(content: bytes) -> Iterator[bytes]:
    """A MATLAB 5 file is a header and then elements, each with its type and length. Type 15 is deflated."""
    start, order = 128, "<" if content[126:128] == b"IM" else ">"
    while start + 8 <= len(content):
        kind, length = struct.unpack_from(f"{order}II", content, start)
        start += 8
        if kind == 15:
            inflate = zlib.decompressobj()
            for block in range(start, min(start + length, len(content)), 1 << 14):
                yield inflate.decompress(content[block : min(block + (1 << 14), start + length)])
        start += length


FORMAT = Format("ost", find)
