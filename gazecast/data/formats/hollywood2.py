"""Hollywood2 with the gaze of Actions in the Eye: many observers a clip, in the pixels of their screen."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.files import parsing, read_text
from gazecast.data.formats.source import Format, Options, Source
from gazecast.data.formats.tree import Tree, only
from gazecast.data.recording import Event, Gaze, Recording, Span
from gazecast.data.video.reader import probe

CLIP = r"actionclip(?:auto)?(train|test)\d+"
_FOV_X_DEG = 38.4
_SAMPLE = np.dtype([("time_us", float), ("x", float), ("y", float), ("event", "U1")])


def find(tree: Tree, options: Options) -> Iterator[Source]:
    observers: dict[tuple[str, str], dict[str, Path]] = defaultdict(dict)
    for path, match in tree.matching(rf"(\d+)_({CLIP})(?:\.avi)?\.txt"):
        observers[match[2], match[3].lower()][match[1]] = path
    if not observers:
        return
    screen, sizes, actions = _screen(tree), _clip_sizes(tree), _actions(tree)
    for (name, split), files in observers.items():
        video = only(tree.videos_named(name))
        yield Source.calling(_read, name, files, video, screen, sizes.get(name), actions[name], split)


def _screen(tree: Tree) -> tuple[float, float]:
    if not (path := tree.one("geometry.txt")):
        return 1280, 1024
    with parsing(path, "five numbers that end with the screen's size"):
        *_, width, height = map(float, read_text(path).split())
    return width, height


def _clip_sizes(tree: Tree) -> dict[str, tuple[float, float]]:
    if not (path := tree.one("resolution.txt")):
        return {}
    rows = (line.split() for line in read_text(path).splitlines() if line.startswith("actionclip"))
    with parsing(path, "rows of name, width and height"):
        return {name.removesuffix(".avi"): (float(width), float(height)) for name, width, height, *_ in rows}


def _actions(tree: Tree) -> dict[str, list[str]]:
    """`ClipSets/Action_train.txt` marks each clip with 1 or -1."""
    actions = defaultdict(list)
    for path, match in tree.matching(r"([a-z]+)_(?:train|autotrain|test)\.txt"):
        tree.claimed.add(path)
        if match[1] != "actions":
            for fields in map(str.split, read_text(path).splitlines()):
                if fields[1:] == ["1"]:
                    actions[fields[0]].append(match[1])
    return actions


def _read(
    name: str,
    files: dict[str, Path],
    video: Path | None,
    screen: tuple[float, float],
    size: tuple[float, float] | None,
    actions: list[str],
    split: str,
) -> Recording:
    info = probe(video) if video else None
    if info and not size:
        size = info.width, info.height
    if not size:
        raise GazecastError(f"{name}: screen pixels need the clip's size, from its video or resolution.txt")
    parts = [_samples(path) for path in files.values()]
    samples = np.concatenate(parts)
    aspect = size[0] / size[1]
    shown_height = screen[0] / aspect  # the film filled the screen's width, between black bars
    gaze = Gaze.from_samples(
        samples["time_us"] / 1e6,
        samples["x"] / screen[0],
        (samples["y"] - (screen[1] - shown_height) / 2) / shown_height,
        observer=np.repeat(list(files), [len(part) for part in parts]),
        event=np.select([samples["event"] == "F", samples["event"] == "S"], [Event.FIXATION, Event.SACCADE]),
        invalid={"blink": samples["event"] == "B"},
    )
    end_s = info.duration_s if info else float(gaze.time_s.max(initial=0))
    fov_y_deg = 2 * math.degrees(math.atan(math.tan(math.radians(_FOV_X_DEG / 2)) / aspect))
    segments = tuple(Span(0, end_s, action) for action in actions)
    return Recording(
        name,
        gaze,
        video,
        aspect=aspect,
        fov_deg=(_FOV_X_DEG, fov_y_deg),
        split=split,
        segments=segments,
        published=True,
    )


def _samples(path: Path) -> np.ndarray:
    rows = [line for line in read_text(path).splitlines() if line.lstrip()[:1].isdigit()]
    with parsing(path, "Actions in the Eye samples"):
        return np.loadtxt(rows, _SAMPLE, usecols=(0, 3, 4, 5), ndmin=1) if rows else np.empty(0, _SAMPLE)


FORMAT = Format("hollywood2", find)
