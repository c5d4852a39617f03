"""Finding each recording's label file, and reading it in whichever format its content shows."""

import math
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from pathlib import Path

from gazecast.core.errors import GazecastError, listed
from gazecast.core.outputs import is_output
from gazecast.data import drafts
from gazecast.data.files import parsing, read_text
from gazecast.data.formats import boris, boris_project, elan, elan_text
from gazecast.data.formats.description import OWN_FILE, LabelTable, found_in, label_table, own_keys, require_columns
from gazecast.data.formats.frame_labels import is_frame_labels, read_frame_labels, split_lists
from gazecast.data.formats.gtea_text import is_gtea_text, read_gtea_text
from gazecast.data.formats.label_tables import label_header, read_label_table, references_in
from gazecast.data.formats.references import References, video_stems
from gazecast.data.formats.sheet import SheetRow, sheet_rows
from gazecast.data.formats.source import Options, Source
from gazecast.data.formats.spans import Coding, picked
from gazecast.data.formats.tree import Tree, name_key, only
from gazecast.data.recording import Recording
from gazecast.data.tables import SHEET_COLUMN, header_of
from gazecast.data.workbooks import is_workbook

OPTIONS = ("tier", "observation", "subject", "label_fps")
_SUFFIXES = (".labels.csv", ".labels.tsv", ".labels.txt", ".labels.eaf", ".eaf")
_LABELS_ENDING = re.compile(r"\.(labels|timeline)$", re.IGNORECASE)


class Kind(IntEnum):
    """Where files of several kinds label a recording and none is named for it, the first kind counts."""

    BORIS = 1
    ELAN = 2
    TABLE = 3
    ELAN_TEXT = 4
    FRAMES = 5
    GTEA_TEXT = 6
    BORIS_PROJECT = 7


@dataclass(frozen=True)
class LabelFile:
    path: Path
    kind: Kind
    description: LabelTable
    column: str = ""  # of a table for many recordings
    references: tuple[str, ...] = ()  # by which it names this one
    split: str = ""


def label_files(tree: Tree, sources: list[Source], options: Options) -> tuple[list[LabelFile | None], list[str]]:
    """For each recording, the file named after it or its video, else one that names it. Also remarks."""
    description, references = label_table(tree, options), References(tree, sources)
    rows = sheet_rows(tree, {name_key(source.name) for source in sources})

    def counts(file: LabelFile, source: Source) -> bool:
        """A draft that nobody has touched gives way to any other file."""
        if rows.get(name_key(source.name), SheetRow()).is_checked or not _is_uncorrected(file, source, options):
            return True
        if not is_output(file.path):
            tree.pass_over(file.path, drafts.UNCORRECTED)
        return False

    named = []
    for source in sources:
        files_named = (
            LabelFile(path, _kind_of(path, description) or Kind.TABLE, description) for path in _named_for(tree, source)
        )
        named.append(only([file.path for file in files_named if counts(file, source)]))
    are_named = set(named)
    editors_files = [path for path, _ in tree.matching(r".+\.(eaf|boris)") if path not in tree.claimed]
    candidates: dict[int, list[LabelFile]] = defaultdict(list)
    own_files, remarks = {}, []
    for path in dict.fromkeys([*filter(None, named), *editors_files, *tree.spare_tables()]):
        kind = _kind_of(path, description)
        if path in are_named:
            own_files[path] = LabelFile(path, kind or Kind.TABLE, description)
        if kind is None or (path in are_named and kind != Kind.BORIS):
            continue
        if is_output(path) and not drafts.marks_in(path):
            continue
        try:
            files, absent = _recordings_labelled(LabelFile(path, kind, description), references, options)
        except GazecastError as error:
            if path not in are_named and not is_output(path):  # else it fails when its recording is read
                tree.pass_over(path, str(error).removeprefix(f"{path}: "))
            continue
        for index, file in files.items():
            if counts(file, sources[index]):
                candidates[index].append(file)
        if absent:
            remarks.append(
                f"{tree.name_of(path)} also labels {listed(absent)}, matching no recording here, or several."
            )

    chosen = []
    for index, own_path in enumerate(named):
        own = _own_rows(own_files[own_path], index, references) if own_path else None
        chosen.append(_best(tree, sources[index], own, candidates[index]))
    _require_description_used(tree, options, chosen)
    return _with_splits(tree, options, references, chosen), remarks


def with_labels(recording: Recording, file: LabelFile, options: Options, is_checked: bool = False) -> Recording:
    """The recording with the file's segments in place of its own."""
    spans, remarks = _segments(file, recording, options)
    if any(span.label for span in recording.segments):
        remarks += (f"{file.path.name} replaces its own {len(recording.segments)} segment(s)",)
    recording = replace(recording, segments=spans, codes_gaps=True, remarks=recording.remarks + remarks)
    marks = drafts.marks_in(file.path)
    return drafts.as_far_as_corrected(recording, marks, is_checked) if marks else recording


def _segments(file: LabelFile, recording: Recording, options: Options) -> Coding:
    with parsing(file.path, "labels"):
        spans, remarks = _read(file, recording, options)
    if drafts.marks_in(file.path):
        spans = drafts.without_comments(spans)
    tiers = sorted({span.tier for span in spans})
    if "tier" in options and any(tiers):
        tier = picked(file.path, "tier", options["tier"], list(filter(None, tiers)))
        spans = tuple(span._replace(tier="") for span in spans if span.tier == tier)
    return Coding(spans, remarks)


def _is_uncorrected(file: LabelFile, source: Source, options: Options) -> bool:
    with suppress(GazecastError):  # it fails when its recording is read
        if marks := drafts.marks_in(file.path):
            return all(drafts.unchanged(_segments(file, Recording(source.name), options).spans, marks))
    return False


def _read(file: LabelFile, recording: Recording, options: Options) -> Coding:
    path = file.path
    match file.kind:
        case Kind.BORIS:
            video = recording.video or Path(f"{recording.name}.mp4")
            return boris.read_boris(path, video, options.get("observation"), options.get("subject"), file.references)
        case Kind.BORIS_PROJECT:
            observation, subject = options.get("observation"), options.get("subject")
            return boris_project.read_boris_project(path, observation, subject, file.references)
        case Kind.ELAN:
            return elan.read_elan(path, options.get("tier"))
        case Kind.ELAN_TEXT:
            return elan_text.read_elan_text(path)
        case Kind.FRAMES:
            return read_frame_labels(path, recording, _label_fps(options))
        case Kind.GTEA_TEXT:
            return Coding(read_gtea_text(path, _gtea_fps(path, options)))
    return read_label_table(path, file.description, recording, _label_fps(options), file.column, file.references)


def _named_for(tree: Tree, source: Source) -> list[Path]:
    own = {tree.root / source.name, source.files[0].with_name(Path(source.name).name)}
    stems = own | set(video_stems(source))
    return sorted({file for stem in stems for suffix in _SUFFIXES if (file := tree.at(Path(f"{stem}{suffix}")))})


def _kind_of(path: Path, description: LabelTable) -> Kind | None:
    if path.suffix.lower() == ".eaf":
        return Kind.ELAN
    if path.suffix.lower() == ".boris":
        return Kind.BORIS_PROJECT
    header = header_of(path, boris.is_boris_header)
    if header and not (found_in(header, description.recording) and label_header(path, description)):
        return Kind.BORIS
    if label_header(path, description):
        return Kind.TABLE
    tests = {Kind.GTEA_TEXT: is_gtea_text, Kind.ELAN_TEXT: elan_text.is_elan_text, Kind.FRAMES: is_frame_labels}
    return next((kind for kind, is_kind in tests.items() if is_kind(path)), None)


def _recordings_labelled(
    file: LabelFile, references: References, options: Options
) -> tuple[dict[int, LabelFile], list[str]]:
    """By what the file names, else by its own name. Also what a file for many recordings names in vain."""
    path = file.path
    if file.kind == Kind.GTEA_TEXT:
        _gtea_fps(path, options)
    by_column = _names_in(file)
    own = references.recordings(_LABELS_ENDING.sub("", path.stem), path)
    for column, names in by_column.items():
        is_weak = column and not found_in([column], file.description.recording)
        if own and (is_weak or column == SHEET_COLUMN):
            continue
        meant = {name: references.recordings(name, path) for name in names if name}
        names_of = defaultdict(list)
        for name, indices in meant.items():
            for index in indices:
                names_of[index].append(name)
        if names_of:
            files = {index: replace(file, column=column, references=tuple(own)) for index, own in names_of.items()}
            is_for_many = file.kind in (Kind.TABLE, Kind.BORIS, Kind.BORIS_PROJECT)
            return files, [name for name, indices in meant.items() if not indices and is_for_many]
    if own:
        return dict.fromkeys(own, file), []
    names = [name for name in next(iter(by_column.values()), []) if name]
    if names and next(iter(by_column)) != SHEET_COLUMN:
        raise GazecastError(f"labels for {listed(names, 3)}, matching no recording here, or several")
    raise GazecastError("labels that name no recording; name the file NAME.labels.csv, or add a column `recording`")


def _names_in(file: LabelFile) -> dict[str, list[str]]:
    """The recordings or videos that a file names; for a table, by column."""
    with parsing(file.path, "labels"):
        if file.kind == Kind.BORIS:
            return {"": boris.videos_coded_in(file.path)}
        if file.kind == Kind.BORIS_PROJECT:
            return {"": boris_project.media_of_project(file.path)}
        if file.kind == Kind.ELAN:
            return {"": elan.videos_of(file.path)}
        columns = references_in(file.path, file.description) if file.kind == Kind.TABLE else {}
        return columns or {"": elan_text.media_in(file.path)[:1]}


def _own_rows(file: LabelFile, index: int, references: References) -> LabelFile:
    """A file that is named for a recording may be a copy of a table for many."""
    with suppress(GazecastError):  # it fails when its recording is read
        for column, names in _names_in(file).items() if file.kind == Kind.TABLE else ():
            if found_in([column], file.description.recording) and len(set(names) - {""}) > 1:
                own = tuple(name for name in names if index in references.recordings(name, file.path))
                return replace(file, column=column, references=own)
    return file


def _best(tree: Tree, source: Source, named: LabelFile | None, candidates: list[LabelFile]) -> LabelFile | None:
    """The named file, else the one that is first in kind, nearest to the top and no workbook."""

    def rank(file: LabelFile) -> tuple[int, int, bool]:
        return file.kind, len(file.path.parts), is_workbook(file.path)

    if named:
        best = [next((file for file in candidates if file.path == named.path), named)]
    else:
        best = [file for file in candidates if rank(file) == min(map(rank, candidates))]
    names = [tree.name_of(file.path) for file in best]
    if len(best) > 1:
        for file in candidates:
            tree.pass_over(file.path, f"{listed(names, 3)} could each label {source.name}; keep one")
        return None
    for file in candidates:
        if file not in best:
            tree.pass_over(file.path, f"{source.name} has its labels from {names[0]}")
    return best[0] if best else None


def _require_description_used(tree: Tree, options: Options, chosen: list[LabelFile | None]) -> None:
    if not (own := own_keys(tree, options, "labels")):
        return
    tables = {file.path: file.description for file in chosen if file and file.kind == Kind.TABLE}
    if not tables:
        where = tree.one(OWN_FILE) or "data.options"
        raise GazecastError(f"{tree.root}: no table fits the description of labels in {where} and names a recording")
    for path, description in tables.items():
        if header := label_header(path, description):
            require_columns(path, header, "labels", own)


def _with_splits(
    tree: Tree, options: Options, references: References, chosen: list[LabelFile | None]
) -> list[LabelFile | None]:
    split_of: dict[int, str] = {}
    for path, split in split_lists(tree, options).items():
        for indices in map(partial(references.recordings, named_in=path), read_text(path).split()):
            split_of |= dict.fromkeys(indices, split)
    return [file and replace(file, split=split_of.get(index, "")) for index, file in enumerate(chosen)]


def _label_fps(options: Options) -> float | None:
    if (text := options.get("label_fps")) is None:
        return None
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < math.inf:
        raise GazecastError(f"data.options.label_fps cannot be {text!r}; it is a number of frames a second")
    return float(text)


def _gtea_fps(path: Path, options: Options) -> float:
    if not (fps := _label_fps(options)):
        raise GazecastError(f"{path}: counts frames; give their rate with --set data.options.label_fps=N")
    return fps
