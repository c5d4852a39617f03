"""Pupil Cloud's "Timeseries Data + Scene Video" download, from Neon or Invisible, and Neon Player's export."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.files import read_json
from gazecast.data.formats.clock import checked_stamps
from gazecast.data.formats.pupil_events import paired_events
from gazecast.data.formats.pupil_glasses import DRAWN_ON, INVISIBLE, NEON, PHONE_STAMPS, Glasses
from gazecast.data.formats.source import Format, Options, Source
from gazecast.data.formats.spans import Coding
from gazecast.data.formats.tree import Tree, only
from gazecast.data.recording import Event, Gaze, Recording
from gazecast.data.tables import has_header, read_columns
from gazecast.data.video.reader import probe

_CLOCK = "timestamp_ns"
_COLUMNS = (_CLOCK, "gaze_x_px", "gaze_y_px")


def find(tree: Tree, options: Options) -> Iterator[Source]:
    for gaze in tree.named("gaze.csv"):
        # Enrichments repeat these columns, without the frame times that tie them to a video.
        scene_stamps = tree.at(gaze.with_name("scene_timestamps.csv"))
        stamps = scene_stamps or tree.at(gaze.with_name("world_timestamps.csv"))
        if not (stamps and has_header(gaze, set(_COLUMNS).issubset)):
            continue
        events, info = tree.at(gaze.with_name("events.csv")), tree.at(gaze.with_name("info.json"))
        videos = [file for file in tree.beside(gaze) if file.suffix.lower() == ".mp4" and "overlay" not in file.name]
        drawn_on = [video for video in videos if re.match(r"world(?![a-z])", video.name, re.IGNORECASE)]
        for file in drawn_on:
            tree.pass_over(file, f"{DRAWN_ON}; export the raw scene video, scene.mp4")
        if (scene_stamps or drawn_on or tree.at(gaze.with_name("export_info.csv"))) and _has_original(tree, info):
            for file in (gaze, *videos):
                tree.pass_over(file, "a Player's export of a recording that is read from the phone's own files")
            continue
        others = [video for video in videos if video not in drawn_on]
        video = tree.video_at(gaze.with_name("scene")) if scene_stamps else tree.given_video or only(others)
        yield Source.calling(_read, tree.name_of(gaze.parent), gaze, video, stamps, events, info)


def _has_original(tree: Tree, info: Path | None) -> bool:
    originals = (tree.at(stamps.with_name("info.json")) for stamps, _ in tree.matching(PHONE_STAMPS))
    own = read_json(info).get("recording_id")
    return bool(own) and any(read_json(original).get("recording_id") == own for original in originals)


def _read(
    name: str, path: Path, video: Path | None, stamps: Path, events: Path | None, about: Path | None
) -> Recording:
    info = read_json(about)
    glasses = _glasses(path, info, video)
    frame_ns = checked_stamps(read_columns(stamps, (_CLOCK,)).integers(_CLOCK), stamps)
    table = read_columns(path, _COLUMNS, ("worn", "blink_id", "fixation_id"))
    invalid = {}
    if "worn" in table:
        invalid["not worn"] = table.holds("worn", "0", "0.0", "0,0", "false")
    if "blink_id" in table:
        invalid["blink"] = table.filled("blink_id")
    gaze = Gaze.from_samples(
        (table.integers(_CLOCK) - frame_ns[0]) / 1e9,
        table.numbers("gaze_x_px") / glasses.width,
        table.numbers("gaze_y_px") / glasses.height,
        event=np.where("fixation_id" in table and table.filled("fixation_id"), Event.FIXATION, Event.UNKNOWN),
        invalid=invalid,
    )
    labels = Coding()
    if events:
        marks = read_columns(events, (_CLOCK, "name"))
        labels = paired_events((marks.integers(_CLOCK) - frame_ns[0]) / 1e9, marks.text("name"))
    return glasses.recording(name, gaze, video, (frame_ns - frame_ns[0]) / 1e9, info, labels)


def _glasses(path: Path, info: dict, video: Path | None) -> Glasses:
    """Pixels are those of the scene camera, even where the video has been scaled since."""
    for glasses, key in ((NEON, "module_serial_number"), (INVISIBLE, "glasses_serial_number")):
        if key in info:
            return glasses
    for glasses in (NEON, INVISIBLE):
        if video and abs(probe(video).width / probe(video).height - glasses.width / glasses.height) < 0.02:
            return glasses
    raise GazecastError(f"{path}: cannot tell Neon from Invisible; keep the export's info.json or video beside it")


FORMAT = Format("pupil-cloud", find)
