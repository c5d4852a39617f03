"""Folders of numbered frames with binary fixation maps, as in DHF1K and its cuts of Hollywood2 and UCF Sports."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.formats import hollywood2
from gazecast.data.formats.clock import folder_times, frame_clock, probe_at
from gazecast.data.formats.plain import ASSUMED_RATE
from gazecast.data.formats.sheet import SheetRow, sheet_rows, split_named
from gazecast.data.formats.source import Format, Options, Source
from gazecast.data.formats.tree import Tree, name_key, only
from gazecast.data.recording import SPLITS, Gaze, Recording
from gazecast.data.video.images import numbered_images, read_image
from gazecast.data.video.reader import FRAME_FOLDER_FPS

_MAX_FIXATIONS = 500
_FILM_FPS = 24  # of Hollywood2's and UCF Sports' maps
_FILM_CLIP = re.compile(
    rf"{hollywood2.CLIP}|(Diving|Golf|Kicking|Lifting|Riding|Run|SkateBoarding|Swing|Walk)[-_]([A-Za-z]+[-_])*\d{{3}}$"
)
_LAST_DHF1K_TRAINING_VIDEO = 600
_OBSERVERS_NOTE = "Fixation maps do not say who looked where, so past gaze here is no one person's."
_DHF1K_NOTE = "DHF1K withholds its test labels, so its validation videos, 601 to 700, are the test split."


def find(tree: Tree, options: Options) -> Iterator[Source]:
    rows = sheet_rows(tree)
    for maps in (folder for folder in tree.image_folders if folder.name.lower() in ("fixation", "fixations")):
        clip = maps.parent
        name = tree.name_of(clip)
        stems = {clip.name, f"{int(clip.name):03d}"} if clip.name.isdecimal() else {clip.name}
        videos = sorted({video for stem in stems for video in tree.videos_named(stem)})
        fps = rows.get(name_key(name), SheetRow()).fps or (_FILM_FPS if _FILM_CLIP.match(clip.name) else None)
        yield Source.calling(_read, name, maps, only(videos) or tree.video_at(clip / "images"), fps)


def _read(name: str, folder: Path, video: Path | None, known_fps: float | None) -> Recording:
    fps = known_fps or FRAME_FOLDER_FPS
    maps = numbered_images(folder)
    # A later shot of a clip does not start at 1, and its frames are numbered like its maps.
    first = min(numbered_images(video)) if video and video.is_dir() else min(1, min(maps)) if video else min(maps)
    points = [_fixations(path) for path in maps.values()]
    info = probe_at(video, fps)
    time_s, duration_s, invalid = frame_clock(np.repeat(list(maps), list(map(len, points))) - first, info, fps)
    observer = np.concatenate([np.arange(len(frame)) for frame in points])
    x, y = np.concatenate(points).T
    height, width, _ = read_image(maps[min(maps)]).shape
    subject, split, notes = _origin(folder.parent)
    is_dhf1k = folder.parent.parent.name.lower() == "annotation"
    if not (known_fps or is_dhf1k or (video and video.is_file())):
        notes += (ASSUMED_RATE,)
    return Recording(
        name,
        Gaze.from_samples(
            time_s, x, y, observer=observer, duration_s=duration_s, invalid=invalid, fixation_centres=True
        ),
        video,
        folder_times(video, info),
        duration_s=(max(maps) - first + 1) / fps,
        aspect=None if video else width / height,
        subject=subject,
        split=split,
        notes=(_OBSERVERS_NOTE, *notes),
    )


def _fixations(path: Path) -> np.ndarray:
    """The lit pixels' centres, in 0-1. Moving points, unlike scaling the picture, erases none."""
    image = read_image(path)[..., 0]
    rows, columns = np.nonzero(image > image.max() // 2)
    if len(rows) > _MAX_FIXATIONS:
        raise GazecastError(
            f"{path}: {len(rows):,} pixels are lit; a fixation map has one for each fixation, unblurred"
        )
    return np.stack([(columns + 0.5) / image.shape[1], (rows + 0.5) / image.shape[0]], axis=-1)


def _origin(clip: Path) -> tuple[str, str, tuple[str, ...]]:
    """The subject, split and notes that a clip's place implies. The shots of one film clip stay together."""
    if match := re.match(hollywood2.CLIP, clip.name):
        return match[0], match[1], ()
    if clip.parent.name.lower() == "annotation" and re.fullmatch(r"0\d{3}", clip.name):
        return ("", "train", ()) if int(clip.name) <= _LAST_DHF1K_TRAINING_VIDEO else ("", "test", (_DHF1K_NOTE,))
    split = split_named(clip.parent.name)
    return "", split if split in SPLITS else "", ()


FORMAT = Format("fixation-maps", find)
