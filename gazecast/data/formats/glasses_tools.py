"""The common format of glassesTools, into which it imports SMI, AdHawk, SeeTrue, Argus, Aria and others."""

from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.files import parsing, read_json
from gazecast.data.formats.clock import checked_stamps
from gazecast.data.formats.lens import field_of_view
from gazecast.data.formats.source import Format, Options, Source
from gazecast.data.formats.tree import Tree
from gazecast.data.recording import Gaze, Recording
from gazecast.data.tables import read_columns
from gazecast.data.timing import end_of_frames
from gazecast.data.video.reader import probe


def find(tree: Tree, options: Options) -> Iterator[Source]:
    for gaze in tree.named("gazeData.tsv"):
        folder = gaze.parent
        info = read_json(tree.at(folder / "recording_info.json"))
        video = tree.video_at(folder / "worldCamera")
        if not video and (file := info.get("scene_video_file")):
            video = tree.at(folder / file) or _source_video(tree, folder, info.get("source_directory"), file)
        stamps, calibration = tree.at(folder / "frameTimestamps.tsv"), tree.at(folder / "calibration.xml")
        yield Source.calling(
            _read, tree.name_of(folder), gaze, video, stamps, calibration, info.get("participant") or ""
        )


def _source_video(tree: Tree, folder: Path, directory: dict | str | None, file: str) -> Path | None:
    """A video that was not copied: where it was imported from, else in the only folder of that name here."""
    source = (next(iter(directory.values())) if isinstance(directory, dict) else directory) or ""
    moved = [video for video in tree.named(file) if video.parent.name == PureWindowsPath(source).name]
    return tree.at(folder / source / file) or (moved[0] if len(moved) == 1 else None)


def _read(
    name: str, path: Path, video: Path | None, stamps: Path | None, calibration: Path | None, subject: str
) -> Recording:
    if stamps is None:
        raise GazecastError(f"{path}: needs frameTimestamps.tsv beside it")
    frame_ms = checked_stamps(read_columns(stamps, ("frame_idx", "timestamp")).numbers("timestamp"), stamps)
    size, fov_deg = _camera(calibration) if calibration else (None, None)
    if not size and video:
        size = probe(video).width, probe(video).height
    if not size:
        raise GazecastError(f"{path}: pixels need the video, or its resolution in calibration.xml")
    # Not frame_idx, which piles the samples from outside the video on its first and last frame.
    table = read_columns(path, ("timestamp", "gaze_pos_vid_x", "gaze_pos_vid_y"), ("timestamp_vor",))
    time_ms = table.numbers("timestamp_vor" if "timestamp_vor" in table else "timestamp")
    x, y = table.numbers("gaze_pos_vid_x") / size[0], table.numbers("gaze_pos_vid_y") / size[1]
    frame_times_s = (frame_ms - frame_ms[0]) / 1000
    gaze = Gaze.from_samples((time_ms - frame_ms[0]) / 1000, x, y)
    remarks = () if video else ("its video was not copied, and is not found; give its video_file in recordings.csv",)
    duration_s, aspect = end_of_frames(frame_times_s), size[0] / size[1]
    return Recording(name, gaze, video, frame_times_s, duration_s, aspect, fov_deg, subject, remarks=remarks)


def _camera(path: Path) -> tuple[tuple[int, int] | None, tuple[float, float] | None]:
    with parsing(path, "an OpenCV calibration"):
        root = ElementTree.parse(path).getroot()
        resolution, matrix, distortion = (
            np.array((root.findtext(f"{key}/data") or root.findtext(key) or "").split(), float)
            for key in ("resolution", "cameraMatrix", "distCoeff")
        )
        if not len(resolution):
            return None, None
        size = int(resolution[0]), int(resolution[1])
        return size, field_of_view(matrix.reshape(3, 3), distortion, size) if len(matrix) and len(distortion) else None


FORMAT = Format("glassestools", find)
