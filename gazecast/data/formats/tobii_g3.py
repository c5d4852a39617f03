"""Tobii Pro Glasses 3, as the SD card holds a recording."""

import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from gazecast.core.errors import GazecastError
from gazecast.data.files import read_json
from gazecast.data.formats.source import Format, Options, Source
from gazecast.data.formats.tobii import POINT, bare_name, gaze_files, points, read_lines, scene_video
from gazecast.data.formats.tree import Tree
from gazecast.data.recording import Gaze, Recording

_LINE = pa.schema({"type": pa.string(), "timestamp": pa.float64(), "data": pa.struct({"gaze2d": POINT})})
_BURNED_IN_NOTE = "Some Tobii videos were recorded with the gaze drawn on them, which shows a model its target."


def find(tree: Tree, options: Options) -> Iterator[Source]:
    files = gaze_files(tree, r".*gazedata(\.gz)?", rb'^\{\s*"type":\s*"gaze",\s*"timestamp"')
    for path in files:
        folder, stem = path.parent, bare_name(path)
        own = re.sub(r"gazedata$", "", stem, flags=re.IGNORECASE).strip("._- ")
        video = scene_video(tree, path, re.sub("gazedata", "scenevideo", stem, flags=re.IGNORECASE), files)
        about = [tree.at(folder / "meta" / "participant"), tree.at(folder / "recording.g3")]
        yield Source.calling(_read, tree.name_of(folder / own), path, video, *about)


def _read(name: str, path: Path, video: Path | None, participant: Path | None, about: Path | None) -> Recording:
    lines = read_lines(path, _LINE)
    samples = lines.filter(pc.equal(lines["type"], "gaze"))
    if not len(samples):
        raise GazecastError(f"{path}: holds no gaze lines of Tobii Glasses 3")
    gaze = Gaze.from_samples(samples["timestamp"].to_numpy(), *points(pc.struct_field(samples["data"], "gaze2d")))
    notes = (_BURNED_IN_NOTE,) if read_json(about).get("scenecamera", {}).get("gaze-overlay") else ()
    subject = read_json(participant).get("name") or ""
    return Recording(name, gaze, video, aspect=16 / 9, fov_deg=(93, 61), subject=subject, notes=notes)


FORMAT = Format("tobii-g3", find)
