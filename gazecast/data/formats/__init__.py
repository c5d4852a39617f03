"""One reader a format, and recognising which of them a folder or a file is in."""

import difflib
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

from gazecast.core.errors import GazecastError
from gazecast.data.files import parsing
from gazecast.data.formats import labels, plain
from gazecast.data.formats.class_folders import classed
from gazecast.data.formats.look_alikes import refuse_look_alike
from gazecast.data.formats.sheet import SHEET, SheetRow, sheet_rows, unknown_columns
from gazecast.data.formats.source import Finder, Format, Options, Source, choice
from gazecast.data.formats.tree import Tree, name_key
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
)
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_MAX_TABLES_EXAMINED = 200

_registered: dict[str, Format] = {}


def register(format: Format) -> None:
    """Add a reader for this process. An installed package does so with a `gazecast.formats` entry point."""
    _registered[format.name] = format


def find_sources(root: Path, options: Options) -> list[Source]:
    return survey(root, options)[0]


def survey(root: Path, options: Options) -> tuple[list[Source], list[str]]:
    """The recordings under a folder, or those that a file belongs to, with their labels and `recordings.csv`.

    Also remarks on what was not used.
    """
    if not root.exists():
        raise GazecastError(f"{root}: no such folder or file")
    tree = Tree(root)
    found = _recognise(tree, options) if root.is_dir() else _recognise_file(tree, options, root)
    has_gaze = bool(found)
    if options.get("format", "plain") == "plain":
        found += [(plain.FORMAT, source) for source in _without_gaze(tree, root, found)]
    if not found:
        others = ", ".join(list(_formats())[1:])
        raise GazecastError(f"{root}: no recordings found; expected NAME.mp4 and NAME.gaze.csv, or one of: {others}")
    _check_options(options, [format for format, _ in found])
    sources = sorted((source for _, source in found), key=lambda source: source.name)
    rows = _rows_of(tree, sources, complete=root.is_dir() and "format" not in options)
    label_files = labels.label_files(tree, sources)
    if not has_gaze and not any(label_files):
        sources = classed(sources)
    completed = map(partial(_completed, options=options), sources, rows, label_files)
    return list(completed), unknown_columns(tree)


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
    if len(sources) > 1:  # the parts of a recording, each with a video of its own
        parts = _recognise_file(Tree(gaze_file), {}, gaze_file)
        sources = [source for _, source in parts if any(file.samefile(video) for file in source.files)]
    if len(sources) != 1:
        raise GazecastError(f"{gaze_file}: cannot tell which gaze in it belongs to {video.name}")
    recording = _completed(sources[0], _rows_of(tree, sources, complete=False)[0], None, {}).read()
    timing_of(recording := replace(recording, video=video))  # refuses gaze that does not fit
    return recording


def _formats() -> dict[str, Format]:
    """Every format by name; one of the user's replaces a built-in one of the same name."""
    built_in = [import_module(f"{__name__}.{module}").FORMAT for module in _BUILT_IN]
    installed = [entry.load() for entry in entry_points(group="gazecast.formats")]
    return {format.name: format for format in built_in + installed} | _registered


def _recognise(tree: Tree, options: Options) -> list[tuple[Format, Source]]:
    formats = _formats()
    chosen = [formats[choice(options, "format", list(formats))]] if "format" in options else formats.values()
    found = []
    for format in chosen:
        with parsing(tree.root, format.name):
            found += [(format, source) for source in format.find(tree, options)]
    return found


def _recognise_file(tree: Tree, options: Options, path: Path) -> list[tuple[Format, Source]]:
    """A file that no format claims is taken as a plain gaze table, whatever its name."""
    found = [(format, source) for format, source in _recognise(tree, options) if path in source.files]
    if found or path.suffix.lower() in VIDEO_SUFFIXES:
        return found
    return [(plain.FORMAT, plain.source_of(tree, path, path.with_suffix(""), sheet_rows(tree)))]


def _without_gaze(tree: Tree, root: Path, found: list[tuple[Format, Source]]) -> list[Source]:
    """Videos without gaze. Trackers leave other videos about, so beside their files only labelled or listed ones."""
    sources = list(plain.video_sources(tree, {file for _, source in found for file in source.files}))
    if not root.is_dir():
        return [source for source in sources if root in source.files and not found]
    if not found:
        _refuse_look_alikes(tree)
    if all(format is plain.FORMAT for format, _ in found):
        return sources
    names, rows = {name_key(source.name) for _, source in found}, sheet_rows(tree)
    sources = [source for source in sources if name_key(source.name) not in names]
    labelled = labels.label_files(tree, sources)
    return [source for source, file in zip(sources, labelled, strict=True) if file or name_key(source.name) in rows]


def _refuse_look_alikes(tree: Tree) -> None:
    tables = [file for file in tree.files if file.suffix.lower() in _TABLE_SUFFIXES]
    reasons = []
    for table in tables[:_MAX_TABLES_EXAMINED]:
        try:
            refuse_look_alike(table)
        except GazecastError as error:
            reasons.append(str(error))
    if reasons:
        raise GazecastError("\n".join(reasons[:10]))


def _check_options(options: Options, formats: list[Format]) -> None:
    known = sorted({"format", *labels.OPTIONS, *(key for format in formats for key in format.options)})
    if unknown := sorted(options.keys() - set(known)):
        raise GazecastError(f"unknown setting data.options.{unknown[0]}; this data takes {', '.join(known)}")


def _rows_of(tree: Tree, sources: list[Source], complete: bool) -> list[SheetRow]:
    """Each recording's row of `recordings.csv`. With `complete`, every row must have found its recording."""
    by_key: dict[str, Source] = {}
    for source in sources:
        if (other := by_key.setdefault(name_key(source.name), source)) is not source:
            raise GazecastError(
                f"two recordings would be named {source.name}: {other.files[0]} and {source.files[0]}; move one away"
            )
    rows = sheet_rows(tree, by_key.keys())
    if complete and (unknown := sorted(rows.keys() - by_key.keys())):
        close = difflib.get_close_matches(unknown[0], by_key, 1)
        hint = f"; did you mean {by_key[close[0]].name!r}?" if close else ""
        raise GazecastError(f"{tree.root / SHEET}: there is no recording named {unknown[0]!r}{hint}")
    return [rows.get(key, SheetRow()) for key in by_key]


def _completed(source: Source, row: SheetRow, label_file: Path | None, options: Options) -> Source:
    files = (*source.files, label_file) if label_file else source.files
    return Source(source.name, files, partial(_read, source, row, label_file, options), (source.facts, asdict(row)))


def _read(source: Source, row: SheetRow, label_file: Path | None, options: Options) -> Recording:
    with parsing(source.files[0], "a recording"):
        recording = row.apply(replace(source.read(), name=source.name, main_file=source.files[0]))
    return labels.with_labels(recording, label_file, options) if label_file else recording
