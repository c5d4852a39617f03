"""EyeLink's ASC files. pymovements reads the samples; the messages say where trials and videos lie."""

import re
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.files import cached_until_changed, parsing
from gazecast.data.formats.sheet import SheetRow, sheet_rows, tied_video
from gazecast.data.formats.source import Format, Options, Source
from gazecast.data.formats.tree import Tree, name_key, stem_of
from gazecast.data.formats.trials import Area, Size, area_of, own_video, trial_names, video_named, with_remarks
from gazecast.data.recording import Event, Gaze, Recording
from gazecast.data.video.reader import probe

_EDGE = re.compile(r"(START|END)\s+(\d+(?:\.\d+)?)")
_COORDS = re.compile(r"MSG\s.*(?:GAZE|DISPLAY)_COORDS[\s=]+" + r"\s+".join([r"(-?\d+(?:\.\d+)?)"] * 4))
_FRAME = re.compile(r"MSG\s+(\d+(?:\.\d+)?)\s+(-?\d+\s+)?!V\s+VFRAME\s+(\d+)\s+(-?\d+)\s+(-?\d+)\s+(.*\S)")


class _Trial(NamedTuple):
    """From START to END, or the showing of a video."""

    start_ms: float
    end_ms: float
    stimulus: str = ""
    corner: tuple[int, int] = (0, 0)
    frames: tuple[tuple[float, int], ...] = ()  # when each was shown, and its number


class _Messages(NamedTuple):
    screen: Size | None
    blocks: list[_Trial]
    showings: list[_Trial]


def find(tree: Tree, options: Options) -> Iterator[Source]:
    rows = sheet_rows(tree)
    for path, _ in tree.matching(r".+\.asc"):
        if path in tree.claimed:
            continue
        messages = _messages(path)
        if not messages.blocks:
            tree.pass_over(path, "has no START line followed by SAMPLES GAZE; convert the EDF with samples, as gaze")
        elif not find_spec("pymovements"):
            tree.pass_over(path, "EyeLink gaze, which needs: pip install 'gazecast[eyelink]'", is_gaze=True)
        else:
            yield from _sources(tree, path, messages, rows)


def _sources(tree: Tree, path: Path, messages: _Messages, rows: dict[str, SheetRow]) -> Iterator[Source]:
    trials = [(trial, video_named(tree, path, trial.stimulus)) for trial in messages.showings or messages.blocks]
    if len(messages.showings) == 1 and tree.given_video:
        trials = [(messages.showings[0], tree.given_video)]
    elif not any(video for _, video in trials) and (own := own_video(tree, path, [path.stem])):
        trials = [(_Trial(messages.blocks[0].start_ms, np.inf), own)]
    parts = [[stem_of(trial.stimulus) or f"trial{number}"] for number, (trial, _) in enumerate(trials, 1)]
    for name, (trial, video) in zip(trial_names(tree, path, parts), trials, strict=True):
        row = rows.get(name_key(name), SheetRow())
        video = tied_video(tree, row) or video
        if tree.has_gaze_for(name, video):
            tree.pass_over(path, f"{name} has its gaze from another file")
        else:
            yield Source.calling(_read, name, path, video, trial, messages.screen, row)


def _messages(path: Path) -> _Messages:
    screen, has_gaze = None, False
    blocks: list[_Trial] = []
    shown: list[list[re.Match[str]]] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in (line for line in file if line[0] in "MSE"):
            has_gaze |= line.split()[:2] == ["SAMPLES", "GAZE"]
            if match := _EDGE.match(line):
                if blocks and blocks[-1].end_ms == np.inf:
                    blocks[-1] = blocks[-1]._replace(end_ms=float(match[2]))
                if match[1] == "START":
                    blocks.append(_Trial(float(match[2]), np.inf))
            elif match := _COORDS.match(line):
                # Some programs give the last pixel, 1919, and others the size.
                sides = [round(float(match[axis + 2]) - float(match[axis])) for axis in (1, 2)]
                screen = (sides[0] + sides[0] % 2, sides[1] + sides[1] % 2) if min(sides) > 0 else None
            elif match := _FRAME.match(line):
                if not shown or shown[-1][-1][6] != match[6] or int(shown[-1][-1][3]) > int(match[3]):
                    shown.append([])
                shown[-1].append(match)
    return _Messages(screen, blocks if has_gaze else [], list(map(_showing, shown)))


def _showing(lines: list[re.Match[str]]) -> _Trial:
    """A number in front of a message says by how many milliseconds it came late."""
    frames = tuple((float(line[1]) - float(line[2] or 0), int(line[3])) for line in lines)
    start_ms, last_ms = frames[0][0], frames[-1][0]
    end_ms = last_ms + (last_ms - start_ms) / max(1, len(frames) - 1)
    return _Trial(start_ms, end_ms, lines[0][6], (int(lines[0][4]), int(lines[0][5])), frames)


def _read(name: str, path: Path, video: Path | None, trial: _Trial, screen: Size | None, row: SheetRow) -> Recording:
    samples = _samples(path)
    time_ms, x, y, event, blink = samples[:, (samples[0] >= trial.start_ms) & (samples[0] <= trial.end_ms)]
    time_s, remarks = (time_ms - trial.start_ms) / 1000, []
    area = area_of(path, screen, video, row, is_stimulus=False)
    if video and trial.frames:
        info = probe(video)
        shown_ms, numbers = np.array(trial.frames).T
        index = (numbers - min(1, numbers[0])).clip(max=len(info.frame_times_s) - 1).astype(int)
        time_s = time_ms / 1000 + np.interp(time_ms, shown_ms, info.frame_times_s[index] - shown_ms / 1000)
        if not row.width_px:
            area = Area(*trial.corner, info.width, info.height)
            if not screen or abs(2 * area.left + area.width - screen[0]) > 2:
                remarks.append(
                    f"{video.name} was taken to be shown at its own size; "
                    "if not, give left_px, top_px, width_px and height_px in recordings.csv"
                )
    elif video and not row.time_offset_s:
        remarks.append(f"{video.name} was taken to start at START; if not, give time_offset_s in recordings.csv")
    gaze = Gaze.from_samples(time_s, *area.scaled(x, y), event=event, invalid={"blink": blink > 0})
    return with_remarks(Recording(name, gaze, video, subject=path.stem), area, trial.stimulus, remarks)


@cached_until_changed(1)
def _samples(path: Path) -> np.ndarray:
    """Rows of time, x, y, event and blink. With two eyes, the mean of those that were seen."""
    import polars
    import pymovements

    with parsing(path, "EyeLink ASC"), warnings.catch_warnings(action="ignore"):
        try:
            read = pymovements.gaze.from_asc(path, patterns=[], events=True, encoding="latin-1")
        except polars.exceptions.PolarsError as error:
            raise ValueError(error) from error
        if not len(read.samples):
            raise GazecastError(f"{path}: has no samples")
        time_ms = read.samples["time"].to_numpy().astype(float)
        eyes = read.samples["pixel"].explode().to_numpy().astype(float).reshape(len(time_ms), -1, 2)
        x, y = np.nanmean(eyes, axis=1).T
        event, blink = np.zeros(len(time_ms)), np.zeros(len(time_ms))
        for kind, onset_ms, offset_ms in read.events.frame.select("name", "onset", "offset").iter_rows():
            during = slice(time_ms.searchsorted(onset_ms), time_ms.searchsorted(offset_ms, "right"))
            if kind.startswith("blink"):
                blink[during] = np.isnan(x[during])
            else:
                event[during] = Event.FIXATION if kind.startswith("fixation") else Event.SACCADE
    return np.stack([time_ms, x, y, event, blink])


FORMAT = Format("eyelink", find, takes_the_rest=True)
