"""One reader a format, and recognising which of them a folder or a file is in."""

import difflib
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import NamedTuple

from gazecast.core.errors import GazecastError
from gazecast.core.mistakes import require_data
from gazecast.data.files import parsing
from gazecast.data.formats import description, labels, plain
from gazecast.data.formats.class_folders import classed
from gazecast.data.formats.frame_labels import split_lists
from gazecast.data.formats.labels import LabelFile
from gazecast.data.formats.look_alikes import look_alike
from gazecast.data.formats.sheet import SHEET, SheetRow, sheet_rows, tied_video, unknown_columns
from gazecast.data.formats.source import Finder, Format, Options, Source, choice
from gazecast.data.formats.tree import Tree, name_key
from gazecast.data.formats.unused import unused_files
from gazecast.data.recording import Recording
from gazecast.data.timing import timing_of
from gazecast.data.video.reader import VIDEO_SUFFIXES

__all__ = ["Finder", "Format", "Options", "Source", "Tree", "find_sources", "read_gaze_for", "register", "survey"]

_BUILT_IN = (
    "plain",
    "egtea",
    "gtea_gaze",
    "gtea_gaze_plus",
    "ost",
    "hollywood2",
    "fixation_maps",
    "ego4d",
    "ego_exo4d",
    "pupil_cloud",
    "neon_native",
    "pupil_core",
    "tobii_g2",
    "tobii_g3",
    "glasses_tools",
    "begaze",
    "exports",
    "eyelink",
)
_GAZE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".asc", ".gz", ".raw", ".pldata", ".json", ".mat")
_MAX_REASONS_SHOWN = 10


class Survey(NamedTuple):
    sources: list[Source]
    remarks: list[str]
    unused: dict[str, str]  # why each such file is, by its path from the root


_registered: dict[str, Format] = {}


def register(format: Format) -> None:
    """Add a reader for this process. An installed package does so with a `gazecast.formats` entry point."""
    _registered[format.name] = format


def find_sources(root: Path, options: Options) -> list[Source]:
    return survey(root, options).sources


def survey(root: Path, options: Options) -> Survey:
    """The recordings under a folder, or those that a file belongs to, with their labels and `recordings.csv`."""
    require_data(root)
    tree = Tree(root)
    found = _recognise(tree, options) if root.is_dir() else _recognise_file(tree, options, root)
    _check_options(tree, options, [format for format, _ in found])
    with_gaze = _with_tied_videos(tree, [source for _, source in found])
    videos = _without_gaze(tree, root, with_gaze) if options.get("format", "plain") == "plain" else []
    files, remarks = labels.label_files(tree, with_gaze + videos, options)
    if not found and not any(files):
        _refuse_unread_gaze(tree, root)
        videos = videos if tree.unused else classed(videos)
    trackers = [source for format, source in found if format is not plain.FORMAT]
    # Trackers leave other videos about, so beside their files only labelled or listed ones count.
    wanted = {name_key(source.name) for source in (with_gaze if trackers else with_gaze + videos)}
    wanted |= sheet_rows(tree).keys()
    pairs = zip(with_gaze + videos, files, strict=True)
    kept = sorted(
        ((source, file) for source, file in pairs if file or name_key(source.name) in wanted),
        key=lambda pair: pair[0].name,
    )
    rows = _rows_of(tree, [source for source, _ in kept], complete=root.is_dir() and "format" not in options)
    sources = [_completed(source, row, file, options) for (source, file), row in zip(kept, rows, strict=True)]
    tree.claimed.update(file for source in sources for file in source.files)
    folders = {file.parent for source in trackers for file in source.files}
    unused = unused_files(tree, folders, options.get("format")) if root.is_dir() else {}
    if not sources:
        others = ", ".join(list(_formats())[1:])
        lines = [f"{root}: no recordings found; expected NAME.mp4 and NAME.gaze.csv, or one of: {others}"]
        lines += [f"{name}: {reason}" for name, reason in unused.items()][:_MAX_REASONS_SHOWN]
        raise GazecastError("\n".join(lines))
    return Survey(sources, unknown_columns(tree) + remarks, unused)


def read_gaze_for(video: Path, gaze_file: Path) -> Recording:
    """Read a plain gaze table or a tracker's own gaze file against `video`, wherever that lies."""
    video, gaze_file = video.absolute(), gaze_file.absolute()
    for path in (video, gaze_file):
        if not path.exists():
            raise GazecastError(f"{path}: no such file")
    if gaze_file.is_dir():
        raise GazecastError(f"{gaze_file}: is a folder; name the gaze file in it")
    tree = Tree(gaze_file, given_video=video)
    sources = [source for _, source in _recognise_file(tree, {}, gaze_file)]
    if len(sources) > 1:  # the trials of an export
        sources = [source for source in sources if video in source.files]
    if len(sources) > 1:  # the parts of a recording, each with a video of its own
        parts = _recognise_file(Tree(gaze_file), {}, gaze_file)
        sources = [source for _, source in parts if any(file.samefile(video) for file in source.files)]
    if len(sources) != 1:
        raise GazecastError(f"{gaze_file}: cannot tell which gaze in it belongs to {video.name}")
    recording = _completed(sources[0], _rows_of(tree, sources, complete=False)[0], None, {}).read()
    timing_of(recording := replace(recording, video=video))  # refuses gaze that does not fit
    return recording


def is_gaze_file(path: Path) -> bool:
    """As opposed to a video, which may have any other suffix."""
    return path.is_file() and path.suffix.lower() in _GAZE_SUFFIXES


def read_gaze_alone(gaze_file: Path) -> Recording:
    """Read a plain gaze table or a tracker's own gaze file. Any video beside it gives only its clock and size."""
    sources = find_sources(gaze_file.absolute(), {})
    if len(sources) != 1:
        raise GazecastError(f"{gaze_file}: holds {len(sources)} recordings; give the gaze of one")
    return sources[0].read()


def _formats() -> dict[str, Format]:
    """Every format by name; one of the user's replaces a built-in one of the same name."""
    built_in = [import_module(f"{__name__}.{module}").FORMAT for module in _BUILT_IN]
    installed = [entry.load() for entry in entry_points(group="gazecast.formats")]
    return {format.name: format for format in built_in + installed} | _registered


def _recognise(tree: Tree, options: Options) -> list[tuple[Format, Source]]:
    formats = _formats()
    chosen = [formats[choice(options, "format", list(formats))]] if "format" in options else formats.values()
    found = []
    for format in sorted(chosen, key=lambda format: format.takes_the_rest):
        with parsing(tree.root, format.name):
            sources = list(format.find(tree, options))
        found += [(format, source) for source in sources]
        tree.claimed.update(file for source in sources for file in source.files)
        tree.names.update(name_key(source.name) for source in sources)
    return found


def _recognise_file(tree: Tree, options: Options, path: Path) -> list[tuple[Format, Source]]:
    """A file that no format claims is taken as a plain gaze table, whatever its name."""
    found = [(format, source) for format, source in _recognise(tree, options) if path in source.files]
    if path in tree.unused and not found:
        raise GazecastError(f"{path}: {tree.unused[path][0]}")
    if found or path.suffix.lower() in VIDEO_SUFFIXES:
        return found
    return [(plain.FORMAT, plain.source_of(tree, path, path.with_suffix(""), sheet_rows(tree)))]


def _with_tied_videos(tree: Tree, sources: list[Source]) -> list[Source]:
    """With the videos that `recordings.csv` gives them."""
    rows = sheet_rows(tree, {name_key(source.name) for source in sources})
    tied = []
    for source in sources:
        video = tied_video(tree, rows.get(name_key(source.name), SheetRow()))
        if video and video not in source.files:
            source = replace(source, files=(*source.files, video), read=partial(_read_with, source, video))
            tree.claimed.add(video)
        tied.append(source)
    return tied


def _read_with(source: Source, video: Path) -> Recording:
    return replace(source.read(), video=video)


def _without_gaze(tree: Tree, root: Path, with_gaze: list[Source]) -> list[Source]:
    videos = [source for source in plain.video_sources(tree) if name_key(source.name) not in tree.names]
    return videos if root.is_dir() else [source for source in videos if root in source.files and not with_gaze]


def _refuse_unread_gaze(tree: Tree, root: Path) -> None:
    """Videos are of no use alone if their gaze is there and could not be read."""
    reasons = [f"{path}: {tree.unused[path][0]}" for path in sorted(tree.unused_gaze)]
    reasons += [f"{path}: {reason}" for path in tree.spare_tables() if (reason := look_alike(path))]
    if reasons and root.is_dir():
        raise GazecastError("\n".join(reasons[:_MAX_REASONS_SHOWN]))


def _check_options(tree: Tree, options: Options, formats: list[Format]) -> None:
    known = {"format", *labels.OPTIONS, *(key for format in formats for key in format.options)}
    known |= {"split"} if split_lists(tree, {}) else set()
    if unknown := sorted(options.keys() - known - set(description.OPTIONS)):
        close = difflib.get_close_matches(unknown[0], description.OPTIONS, 1)
        hint = f"did you mean {close[0]}?" if close else f"this data takes {', '.join(sorted(known))}"
        raise GazecastError(f"unknown setting data.options.{unknown[0]}; {hint}")


def _rows_of(tree: Tree, sources: list[Source], complete: bool) -> list[SheetRow]:
    """Each recording's row of `recordings.csv`. With `complete`, every row must have found its recording."""
    by_key: dict[str, Source] = {}
    for source in sources:
        if (other := by_key.setdefault(name_key(source.name), source)) is not source:
            raise GazecastError(
                f"two recordings would be named {source.name}: {other.files[0]} and {source.files[0]}; move one away"
            )
    rows = sheet_rows(tree, by_key.keys())
    # An export that cannot be read stands in for its trials, and says why itself.
    unknown = sorted(key for key in rows if key not in by_key and key.rpartition("/")[0] not in by_key)
    if complete and unknown:
        close = difflib.get_close_matches(unknown[0], by_key, 1)
        hint = f"; did you mean {by_key[close[0]].name!r}?" if close else ""
        raise GazecastError(f"{tree.root / SHEET}: there is no recording named {unknown[0]!r}{hint}")
    return [rows.get(key, SheetRow()) for key in by_key]


def _completed(source: Source, row: SheetRow, label_file: LabelFile | None, options: Options) -> Source:
    files = (*source.files, label_file.path) if label_file else source.files
    facts = (source.facts, asdict(row), label_file)
    return Source(source.name, files, partial(_read, source, row, label_file, options), facts)


def _read(source: Source, row: SheetRow, label_file: LabelFile | None, options: Options) -> Recording:
    with parsing(source.files[0], "a recording"):
        recording = replace(source.read(), name=source.name, main_file=source.files[0])
        if label_file and label_file.split:
            recording = replace(recording, split=label_file.split)
        recording = row.apply(recording)
    return labels.with_labels(recording, label_file, options, row.is_checked) if label_file else recording
