"""The videos, gaze and label files that no recording uses, and why."""

import re
from collections.abc import Set
from pathlib import Path

from gazecast.core.errors import listed
from gazecast.core.outputs import is_output
from gazecast.data.formats import plain
from gazecast.data.formats.look_alikes import look_alike
from gazecast.data.formats.sheet import SHEET
from gazecast.data.formats.tree import Tree, name_key
from gazecast.data.tables import TABLE_SUFFIXES, has_header, unreadable_as_text
from gazecast.data.video.reader import VIDEO_SUFFIXES

_OLD_WORKBOOK = "a workbook in a format that is not read; save it as .xlsx or CSV"
_OTHER_LABELS = "labels in a format that is not read; import them into ELAN, or write start_s, end_s, label"
_REASON_BY_SUFFIX = {
    ".edf": "if it is EyeLink's, convert it with edf2asc",
    ".idf": "SMI's binary gaze; export it from BeGaze",
    ".vrs": "a Project Aria recording; import it with glassesTools",
    ".gz": "compressed, and no gaze of Tobii Glasses that is in use; unpack it",
    ".zip": "an archive; unpack it",
    **dict.fromkeys((".xls", ".ods"), _OLD_WORKBOOK),
    **dict.fromkeys((".textgrid", ".srt", ".vtt", ".anvil"), _OTHER_LABELS),
}
_NO_DATA = re.compile(
    r"(readme|licen[cs]e|citation)\b.*|(train|test)_split\d\.(txt|csv)|mapping\.txt|manifest\.csv", re.IGNORECASE
)
# What trackers keep beside their gaze.
_COMPANION = re.compile(
    r"(blinks|fixations|saccades|imu|3d_eye_states|sections|template|info|\w+_info|\w+_timestamps|pupil_positions)\.csv"
    r"|\w+_info\.txt|(imudata|eventdata|et\.tslv|mems\.tslv)\.gz",
    re.IGNORECASE,
)


def unused_files(tree: Tree, tracker_folders: Set[Path], format: str | None) -> dict[str, str]:
    """Reasons by the path from the root. A file of which only some is used is among them if its reader said so."""
    used_stems = {name_key(file.with_suffix("")) for file in tree.claimed if file.suffix.lower() in VIDEO_SUFFIXES}
    reasons = {}
    for file in sorted({*tree.files, *tree.unused}):
        if file in tree.unused:
            why = list(dict.fromkeys(tree.unused[file]))
            part = "in part, as " if file in tree.claimed else ""
            reasons[tree.name_of(file)] = part + (why[0] if len(why) == 1 else listed(why, 3))
        elif file not in tree.claimed and _may_be_data(file, tracker_folders) and (reason := _reason(file, used_stems)):
            reasons[tree.name_of(file)] = f"not of the format {format}" if format else reason
    return reasons


def _may_be_data(file: Path, tracker_folders: Set[Path]) -> bool:
    if file.parent in tracker_folders and _COMPANION.fullmatch(file.name):
        return False
    return not (name_key(file.name) == SHEET or _NO_DATA.fullmatch(file.name) or is_output(file))


def _reason(file: Path, used_stems: Set[str]) -> str | None:
    suffix = file.suffix.lower()
    if suffix in VIDEO_SUFFIXES:
        if name_key(file.with_suffix("")) in used_stems:
            return "a video of the same name is used"
        if plain.is_side_video(file):
            return "an overlay, or the hand masks of no recording"
        return "a video that no gaze or label file belongs to; to read it alone, list it in recordings.csv"
    if suffix not in TABLE_SUFFIXES:
        return _REASON_BY_SUFFIX.get(suffix)
    if has_header(file, plain.is_gaze_header):
        return "gaze in the plain layout; name it NAME.gaze.csv"
    unknown = "no known table of gaze or labels; if it is one, describe its columns in columns.yaml"
    return look_alike(file) or unreadable_as_text(file) or unknown
