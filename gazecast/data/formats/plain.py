"""The plain folder layout: `NAME.mp4`, `NAME.gaze.csv`, or both."""

from collections.abc import Iterator, Set
from pathlib import Path

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.core.outputs import is_output
from gazecast.data.formats.clock import SampleTimes, folder_times, frame_clock, probe_at
from gazecast.data.formats.description import label_table
from gazecast.data.formats.label_tables import read_label_table
from gazecast.data.formats.look_alikes import refuse_look_alike
from gazecast.data.formats.sheet import SheetRow, sheet_rows, tied_video
from gazecast.data.formats.source import Format, Options, Source
from gazecast.data.formats.tree import Tree, name_key
from gazecast.data.recording import MIN_CONFIDENCE, Gaze, Recording, Span
from gazecast.data.tables import TextTable, has_header, read_table
from gazecast.data.video.reader import FRAME_FOLDER_FPS, VIDEO_SUFFIXES, VideoInfo

LABEL_COLUMNS = ("start_s", "end_s", "label")
_SIDE_FILES = {"hands": ".hands.mp4", "points": ".points.csv"}
ASSUMED_RATE = f"Folders of frames were taken as {FRAME_FOLDER_FPS} fps; give their fps in recordings.csv."
_CLOCKS = ("time_s", "time_ms", "frame")
_COLUMNS = (*_CLOCKS, "x", "y", "x_norm", "y_norm", "observer", "duration_ms", "confidence")


def find(tree: Tree, options: Options) -> Iterator[Source]:
    rows = sheet_rows(tree)
    for gaze, match in tree.matching(r"(.+)\.gaze\.(?:csv|tsv)"):
        yield source_of(tree, gaze, gaze.with_name(match[1]), rows)


def source_of(tree: Tree, gaze: Path, stem: Path, rows: dict[str, SheetRow]) -> Source:
    side_files = {kind: file for kind, suffix in _SIDE_FILES.items() if (file := tree.at(Path(f"{stem}{suffix}")))}
    name = tree.name_of(stem)
    row = rows.get(name_key(name), SheetRow())
    return Source.calling(_read, name, gaze, tied_video(tree, row) or tree.video_at(stem), side_files, row)


def video_sources(tree: Tree) -> Iterator[Source]:
    """The videos and labelled folders of frames that belong to no other recording, as recordings without gaze."""
    rows = sheet_rows(tree)
    videos = [file for file in tree.files if file.suffix.lower() in VIDEO_SUFFIXES and not is_side_video(file)]
    stems = [video.with_suffix("") for video in videos]
    stems += [folder for folder in tree.image_folders if tree.at(Path(f"{folder}.labels.csv"))]
    claimed_stems = {
        name_key(path if path.is_dir() else path.with_suffix(""))
        for path in (*tree.claimed, *tree.unused)
        if path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES
    }
    for stem in dict.fromkeys(stems):
        if name_key(stem) not in claimed_stems:
            name = tree.name_of(stem)
            yield Source.calling(_read, name, None, tree.video_at(stem), {}, rows.get(name_key(name), SheetRow()))


def is_side_video(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith((_SIDE_FILES["hands"], ".overlay.mp4")) or name == "overlay.mp4" or is_output(path)


def _read(name: str, gaze: Path | None, video: Path | None, side_files: dict[str, Path], row: SheetRow) -> Recording:
    info = probe_at(video, row.fps or FRAME_FOLDER_FPS)
    assumed_rate = video and video.is_dir() and not row.fps
    return Recording(
        name,
        read_gaze(gaze, info, row) if gaze else Gaze.absent(),
        video,
        folder_times(video, info),
        aspect=row.width_px / row.height_px if row.width_px and row.height_px and not video else None,
        side_files=side_files,
        notes=(ASSUMED_RATE,) if assumed_rate else (),
    )


def read_gaze(path: Path, video: VideoInfo | None, row: SheetRow | None = None) -> Gaze:
    row = row or SheetRow()
    if not has_header(path, is_gaze_header):
        refuse_look_alike(path)
    expected = "frame, time_s or time_ms, with x and y or x_norm and y_norm"
    table = read_table(path, is_gaze_header, expected, _COLUMNS)
    time_s, duration_s, invalid = _times(table, video, row)
    if "duration_ms" in table:
        duration_s = table.numbers("duration_ms").clip(0) / 1000
    if "confidence" in table:
        invalid["low confidence"] = _confidence(table) < MIN_CONFIDENCE
    return Gaze.from_samples(
        time_s,
        *_places(table, video, row),
        observer=table.names("observer") if "observer" in table else None,
        duration_s=duration_s,
        invalid=invalid,
        fixation_centres="duration_ms" in table,
    )


def read_labels(path: Path) -> tuple[Span, ...]:
    return read_label_table(path, label_table()).spans


def is_gaze_header(keys: Set[str]) -> bool:
    return not keys.isdisjoint(_CLOCKS) and ({"x", "y"} <= keys or {"x_norm", "y_norm"} <= keys)


def _times(table: TextTable, video: VideoInfo | None, row: SheetRow) -> SampleTimes:
    for column, per_second in (("time_s", 1), ("time_ms", 1000)):
        if column in table:
            return SampleTimes(table.numbers(column) / per_second, np.zeros(len(table)), {})
    frames = table.numbers("frame")
    if (frames != frames.round())[~np.isnan(frames)].any():
        raise GazecastError(f"{table.path}: frame numbers must be whole; for seconds, name the column time_s")
    if video is None and not row.fps:
        raise GazecastError(f"{table.path}: frame numbers need the video, or an fps column in recordings.csv")
    return frame_clock(frames, video, row.fps)


def _confidence(table: TextTable) -> np.ndarray:
    confidence = table.numbers("confidence")
    if (confidence > 1).any():
        raise GazecastError(f"{table.path}: confidence must be from 0 to 1, but reaches {np.nanmax(confidence):g}")
    return confidence


def _places(table: TextTable, video: VideoInfo | None, row: SheetRow) -> tuple[np.ndarray, np.ndarray]:
    if "x_norm" in table and "y_norm" in table:
        return _without_markers(table.numbers("x_norm"), table.numbers("y_norm"))
    x, y = _without_markers(table.numbers("x"), table.numbers("y"))
    reach = np.maximum(abs(x), abs(y))[(x > 0) & (y > 0)]
    if len(reach) and np.median(reach) <= 1:
        raise GazecastError(f"{table.path}: x and y are pixels, but hold 0-1 values; name them x_norm and y_norm")
    width, height = row.width_px, row.height_px
    if video and not (width and height):
        width, height = video.width, video.height
    if not (width and height):
        raise GazecastError(f"{table.path}: pixels need the video, or width_px and height_px in recordings.csv")
    return (x - row.left_px) / width, (y - row.top_px) / height


def _without_markers(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Trackers mark lost gaze with one negative number on both axes, such as -1 or -32768."""
    lost = (x == y) & (x < 0)
    return np.where(lost, np.nan, x), np.where(lost, np.nan, y)


FORMAT = Format("plain", find)
