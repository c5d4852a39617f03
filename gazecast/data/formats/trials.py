"""What exports with several trials share: their names, their videos, and where on the screen those lay."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.formats.sheet import SheetRow
from gazecast.data.formats.tree import Tree, only, stem_of
from gazecast.data.recording import Recording
from gazecast.data.video.reader import probe

Size = tuple[float, float]
SIZE_ADVICE = "--set data.options.gaze_size=WIDTHxHEIGHT, or width_px and height_px in recordings.csv"
_FITTED_NOTE = (
    "Where an export does not say where its video lay on the screen, the video was taken to be fitted to it; "
    "if not, give left_px, top_px, width_px and height_px in recordings.csv."
)


class Area(NamedTuple):
    """The rectangle that becomes 0-1, in an export's pixels."""

    left: float
    top: float
    width: float
    height: float
    notes: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()

    def scaled(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (x - self.left) / self.width, (y - self.top) / self.height


def area_of(path: Path, screen: Size | None, video: Path | None, row: SheetRow, is_stimulus: bool) -> Area:
    """By the sheet, else the screen or a stimulus fitted to it, else the video's size."""
    if row.width_px and row.height_px:
        return Area(row.left_px, row.top_px, row.width_px, row.height_px)
    size = (probe(video).width, probe(video).height) if video else None
    if screen and size and is_stimulus and screen != size:
        scale = min(screen[0] / size[0], screen[1] / size[1])
        width, height = scale * size[0], scale * size[1]
        return Area((screen[0] - width) / 2, (screen[1] - height) / 2, width, height, notes=(_FITTED_NOTE,))
    if screen:
        return Area(0, 0, *screen)
    if size:
        remark = f"its pixels were taken as those of the video, {size[0]}x{size[1]}; if not, give {SIZE_ADVICE}"
        return Area(0, 0, *size, remarks=(remark,))
    raise GazecastError(f"{path}: does not say how large the screen or scene is; give {SIZE_ADVICE}")


def trial_names(tree: Tree, path: Path, parts: Sequence[Sequence[str]]) -> list[str]:
    """The file's name for a lone trial, else `FILE/` and those `parts` of each trial that tell them apart."""
    stem = tree.name_of(path.with_suffix(""))
    if len(parts) == 1:
        return [stem]
    varies = [len(set(cells)) > 1 for cells in zip(*parts, strict=True)]
    names, seen = [], Counter[str]()
    for own in parts:
        name = "-".join(part for part, counts in zip(own, varies, strict=True) if part and counts)
        name = re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", name)[:100].strip(". ") or "trial"
        seen[name.lower()] += 1
        names.append(f"{stem}/{name}" if seen[name.lower()] == 1 else f"{stem}/{name} ({seen[name.lower()]})")
    return names


def video_named(tree: Tree, export: Path, name: str) -> Path | None:
    """The video that a cell names, beside the export or else anywhere, in any container."""
    videos = [video for video in tree.videos_named(stem_of(name)) if video not in tree.unused] if name else []
    if tree.given_video and stem_of(name) != tree.given_video.stem:
        return None
    exact = [video for video in videos if video.name == PureWindowsPath(name).name] or videos
    return only([video for video in exact if video.parent == export.parent] or exact)


def own_video(tree: Tree, export: Path, names: Iterable[str]) -> Path | None:
    """A recording of the screen or scene under one of these names: beside the export, else the only one anywhere."""
    found = [
        [video for video in tree.videos_named(stem_of(name)) if video not in tree.unused] for name in names if name
    ]
    beside = [[video for video in videos if video.parent == export.parent] for videos in found]
    return next((videos[0] for videos in beside + found if len(videos) == 1), None)


def with_remarks(recording: Recording, area: Area, stimulus: str, remarks: Iterable[str]) -> Recording:
    """With what was assumed of the trial, and for one without video, how to tie it to one."""
    remarks = [*remarks, *area.remarks]
    if not recording.video:
        lack = f"no video is named like its stimulus, {stimulus}" if stimulus else "its export names no video"
        remarks.append(
            f"gaze only, as {lack}; to tie it to one, give its name, video_file and time_offset_s in recordings.csv"
        )
    aspect = None if recording.video else area.width / area.height
    return replace(recording, aspect=aspect, notes=area.notes, remarks=tuple(remarks))
