"""GTEA Gaze: Tobii's `NNN-Glasses-Data.tsv`, with the 30 fps video or the 15 fps frames."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.formats.clock import folder_times, probe_at
from gazecast.data.formats.gtea_text import is_gtea_text, read_gtea_text
from gazecast.data.formats.source import Format, Options, Source
from gazecast.data.formats.tree import Tree, only
from gazecast.data.recording import Gaze, Recording

_FRAMES_FPS, _WIDTH, _HEIGHT = 15, 640, 480
_HEADER_LINES = 22
_TEST_SEQUENCES = (2, 3, 5, 20)
_CORRECTION_PX = {8: (-40, 68)}  # applied by the data set's own loader
_SAMPLE = re.compile(rb"(\d+)\t([^\t]*)\t([^\t]*)")


def find(tree: Tree, options: Options) -> Iterator[Source]:
    for gaze, match in tree.matching(r"(\d+)-Glasses-Data\.tsv"):
        name = match[1]
        video = only(tree.videos_named(name) or tree.image_folders_named(name))
        labels = only([file for file in tree.named(f"{name}.txt") if is_gtea_text(file)])
        yield Source.calling(_read, name, gaze, video, labels)


def _read(name: str, path: Path, video: Path | None, labels: Path | None) -> Recording:
    rows = filter(None, map(_SAMPLE.match, path.read_bytes().splitlines()[_HEADER_LINES:]))
    samples = np.array([[float(cell.strip() or 0) for cell in row.groups()] for row in rows])
    if not len(samples):
        raise GazecastError(f"{path}: expected tab-separated time, x and y below {_HEADER_LINES} lines of header")
    time_ms, x, y = samples.T
    right, down = _CORRECTION_PX.get(int(name), (0, 0))
    lost = (x == 0) | (y == 0)
    return Recording(
        name,
        Gaze.from_samples(time_ms / 1000, np.where(lost, np.nan, x + right) / _WIDTH, (y + down) / _HEIGHT),
        video,
        folder_times(video, probe_at(video, _FRAMES_FPS)),
        aspect=_WIDTH / _HEIGHT,
        fov_deg=(56, 40),
        subject=name,
        split="test" if int(name) in _TEST_SEQUENCES else "train",
        segments=read_gtea_text(labels, _FRAMES_FPS) if labels else (),
        published=True,
    )


FORMAT = Format("gtea-gaze", find)
