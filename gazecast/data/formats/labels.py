"""Label files that lie beside a recording of any format, recognised by their content."""

import math
import re
from dataclasses import replace
from pathlib import Path

from gazecast.core.errors import GazecastError
from gazecast.data.formats.boris import is_boris_header, read_boris, videos_coded_in
from gazecast.data.formats.elan import read_elan
from gazecast.data.formats.gtea_text import is_gtea_text, read_gtea_text
from gazecast.data.formats.plain import read_labels
from gazecast.data.formats.source import Options, Source
from gazecast.data.formats.spans import Coding
from gazecast.data.formats.tree import Tree, name_key, only
from gazecast.data.recording import Recording
from gazecast.data.tables import has_header
from gazecast.data.video.reader import VIDEO_SUFFIXES

OPTIONS = ("tier", "observation", "subject", "label_fps")
_EXPORT = re.compile(r".+(?<!\.gaze)\.[ct]sv", re.IGNORECASE)
_SUFFIXES = (".labels.csv", ".labels.tsv", ".labels.txt", ".labels.eaf", ".eaf")


def label_files(tree: Tree, sources: list[Source]) -> list[Path | None]:
    """For each recording, the file named after it or its video, else a BORIS export that codes the video."""
    tables = [file for file in tree.beside(tree.root / "*") if _EXPORT.fullmatch(file.name)]
    exports = {file: videos_coded_in(file) for file in tables if has_header(file, is_boris_header, "behavior")}
    found = []
    for source in sources:
        videos = {file.with_suffix("") for file in source.files if file.suffix.lower() in VIDEO_SUFFIXES}
        stems = {tree.root / source.name, source.files[0].with_name(Path(source.name).name), *videos}
        named = sorted({file for stem in stems for suffix in _SUFFIXES if (file := tree.at(Path(f"{stem}{suffix}")))})
        unique = {name_key(video.name) for video in videos if len(tree.videos_named(video.name)) == 1}
        found.append(only(named or [file for file, coded in exports.items() if coded & unique]))
    return found


def with_labels(recording: Recording, path: Path, options: Options) -> Recording:
    """The recording with the file's segments in place of its own."""
    spans, remarks = read_label_file(path, recording.video or Path(f"{recording.name}.mp4"), options)
    return replace(recording, segments=spans, codes_gaps=True, remarks=recording.remarks + remarks)


def read_label_file(path: Path, video: Path, options: Options) -> Coding:
    if path.suffix.lower() == ".eaf":
        return read_elan(path, options.get("tier"))
    if has_header(path, is_boris_header):
        return read_boris(path, video, options.get("observation"), options.get("subject"))
    if is_gtea_text(path):
        return Coding(read_gtea_text(path, _label_fps(path, options)))
    return Coding(read_labels(path))


def _label_fps(path: Path, options: Options) -> float:
    text = options.get("label_fps", "")
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < math.inf:
        raise GazecastError(f"{path}: counts frames; give their rate with --set data.options.label_fps=N")
    return float(text)
