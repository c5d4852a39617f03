"""Text files with one label a frame, and their split lists, as in GTEA, 50Salads and Breakfast."""

import re
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.files import read_text
from gazecast.data.formats.clock import frame_edges
from gazecast.data.formats.source import Options, choice
from gazecast.data.formats.spans import Coding
from gazecast.data.formats.tree import Tree
from gazecast.data.recording import Recording, Span
from gazecast.data.tables import first_lines
from gazecast.data.timing import timing_of

_TOLERATED_S = 1.0


def is_frame_labels(path: Path) -> bool:
    lines = [line.strip() for line in first_lines(path) if line.strip()]
    repeats = sum(line == before for before, line in pairwise(lines))
    return repeats > len(lines) / 4 and not any(re.search(r"[\t,;\0]|^-?\d*\.\d", line) for line in lines)


def read_frame_labels(path: Path, recording: Recording, fps: float | None) -> Coding:
    labels = [line.strip() for line in read_text(path).splitlines()]
    while labels and not labels[-1]:
        labels.pop()
    runs = [(label, len(list(frames))) for label, frames in groupby(labels)]
    edges_s = frame_edges(path, np.cumsum([0, *(frames for _, frames in runs)]), recording, fps).tolist()
    duration_s = timing_of(recording).duration_s
    if not fps and abs(edges_s[-1] - duration_s) > min(_TOLERATED_S + 0.01 * duration_s, 0.15 * duration_s):
        raise GazecastError(
            f"{path}: has {len(labels):,} lines for {duration_s:.1f} s, which is not one for each frame of the video; "
            "give their rate with --set data.options.label_fps=N"
        )
    return Coding(tuple(Span(edges_s[run], edges_s[run + 1], label) for run, (label, _) in enumerate(runs) if label))


def split_lists(tree: Tree, options: Options) -> dict[Path, str]:
    """The files of the chosen split, such as `test.split1.bundle`, with their roles."""
    lists = list(tree.matching(r"(train|test)\.split(\d+)\.bundle"))
    numbers = sorted({match[2] for _, match in lists}, key=int)
    number = choice(options, "split", numbers) if lists else ""
    return {path: match[1].lower() for path, match in lists if match[2] == number}
