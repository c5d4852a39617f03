"""Tobii Pro Glasses 2, as the SD card holds a recording."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from gazecast.core.errors import GazecastError
from gazecast.data.files import read_json
from gazecast.data.formats.source import Format, Options, Source
from gazecast.data.formats.tobii import POINT, bare_name, gaze_files, points, read_lines, scene_video
from gazecast.data.formats.tree import Tree
from gazecast.data.recording import Gaze, Recording

_LINE = pa.schema({"ts": pa.int64(), "s": pa.int64(), "vts": pa.int64(), "gp": POINT})


def find(tree: Tree, options: Options) -> Iterator[Source]:
    """Each segment has a video of its own, and is a recording."""
    files = gaze_files(tree, r"livedata\.json(\.gz)?", rb'(?s)^\{\s*"ts":\s*\d+,\s*"s":.*"gp":')
    for path in files:
        segment = path.parent
        folder = segment.parent.parent if segment.parent.name == "segments" else segment
        stem = bare_name(path)
        name = tree.name_of(folder if stem.lower() == "livedata" else folder / stem)
        if segment != folder and segment.name != "1":
            name += f"-part{segment.name}"
        about = [tree.at(folder / "participant.json"), tree.at(folder / "recording.json")]
        video = scene_video(tree, path, re.sub("livedata", "fullstream", stem, flags=re.IGNORECASE), files)
        yield Source.calling(_read, name, path, video, *about)


def _read(name: str, path: Path, video: Path | None, participant: Path | None, about: Path | None) -> Recording:
    lines = read_lines(path, _LINE)
    sync, samples = lines.filter(pc.is_valid(lines["vts"])), lines.filter(pc.is_valid(lines["gp"]))
    if not len(sync):
        raise GazecastError(f"{path}: has no vts line, which would say when the video starts")
    video_start_us = np.median(sync["ts"].to_numpy() - sync["vts"].to_numpy())
    time_s, lost = (samples["ts"].to_numpy() - video_start_us) / 1e6, samples["s"].to_numpy() != 0
    x, y = points(samples["gp"])
    subject = read_json(participant).get("pa_info", {}).get("Name") or read_json(about).get("rec_participant", "")
    gaze = Gaze.from_samples(time_s, np.where(lost, np.nan, x), y)
    return Recording(name, gaze, video, aspect=16 / 9, fov_deg=(80, 51), subject=subject)


FORMAT = Format("tobii-g2", find)
