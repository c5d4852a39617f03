"""Tables that a tracker's software exports, or that the user describes. Each trial is a recording."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.formats.clock import SampleTimes, frame_clock
from gazecast.data.formats.description import (
    OWN_FILE,
    GazeTable,
    Place,
    found_in,
    gaze_tables,
    own_keys,
    require_columns,
    rows_meeting,
)
from gazecast.data.formats.export_table import ExportTable, Trial, describes, has_place, read_export, seconds_in
from gazecast.data.formats.sheet import SheetRow, sheet_rows, tied_video
from gazecast.data.formats.source import Format, Options, Source, failing
from gazecast.data.formats.tree import Tree, name_key, stem_of
from gazecast.data.formats.trials import SIZE_ADVICE, Area, area_of, own_video, trial_names, video_named, with_remarks
from gazecast.data.recording import Event, Gaze, Recording
from gazecast.data.tables import header_of
from gazecast.data.video.reader import probe


def find(tree: Tree, options: Options) -> Iterator[Source]:
    descriptions, own, rows = gaze_tables(tree, options), own_keys(tree, options, "gaze"), sheet_rows(tree)
    used = []
    wearers: dict[Path, str] = {}  # of the videos that are recordings' own
    for path, header in _tables(tree, descriptions):
        description = next(each for each in descriptions if describes(each, header))
        if description.other_files and path.name.lower().endswith(description.other_files):
            tree.pass_over(path, f"{description.name}'s summary of the samples, which are in another file")
            continue
        if "x" not in own or description is descriptions[0]:
            require_columns(path, header, "gaze", own)
            used.append(path)
        try:
            yield from list(_sources(tree, read_export(path, description), rows, wearers))
        except GazecastError as error:
            name = tree.name_of(path.with_suffix(""))
            if tree.has_gaze_for(name, None):
                tree.pass_over(path, f"{name} has its gaze from another file")
            else:
                yield failing(name, path, f"{error}\n{path.name} is {_kind_of(description, header)}.")
    if own and not used:
        where = tree.one(OWN_FILE) or "data.options"
        raise GazecastError(f"{tree.root}: no table fits the description of gaze in {where}; check time, x and y")


def _tables(tree: Tree, descriptions: list[GazeTable]) -> Iterator[tuple[Path, list[str]]]:
    for path in tree.spare_tables():
        if header := header_of(path, lambda keys: any(describes(each, sorted(keys)) for each in descriptions)):
            yield path, header


def _kind_of(description: GazeTable, header: list[str]) -> str:
    if all(place.fixations for place in description.places if has_place(header, place)):
        return f"a {description.name} export that lacks the gaze point columns; export it again with those"
    return f"read as {description.name}'s export"


def _sources(tree: Tree, export: ExportTable, rows: dict[str, SheetRow], wearers: dict[Path, str]) -> Iterator[Source]:
    path, description = export.table.path, export.description
    trials = list(_trials(tree, export))
    names = trial_names(tree, path, [(trial.subject, trial.name, stem_of(trial.stimulus)) for trial, _ in trials])
    for name, (trial, video) in zip(names, trials, strict=True):
        row = rows.get(name_key(name), SheetRow())
        is_own = video and not (trial.stimulus or row.video_file or tree.given_video)
        if video and is_own and wearers.setdefault(video, name) != name:
            raise GazecastError(
                f"{path}: {video.name} could be the video of {name} or {wearers[video]}; "
                "give each its video_file in recordings.csv"
            )
        video = tied_video(tree, row) or video
        place, x, _ = export.gaze_in(trial, on_stimulus=bool(video) and not row.width_px)
        if tree.has_gaze_for(name, video):
            tree.pass_over(path, f"{name} has its gaze from another file")
        elif not video and not np.isfinite(x).any():
            tree.pass_over(path, f"{name} has neither a video nor any valid gaze")
        elif not video and place.unit == "px" and not export.size_of(place, trial) and not row.width_px:
            lack = "has fixation points but no gaze points, and " if place.fixations else ""
            reason = f"{lack}says neither its video nor how large the screen or scene is; give {SIZE_ADVICE}"
            tree.pass_over(path, f"{description.name}'s export, which {reason} (for {name})", is_gaze=True)
        else:
            yield Source.calling(_read, name, path, video, description, trial, row)


def _trials(tree: Tree, export: ExportTable) -> Iterator[tuple[Trial, Path | None]]:
    """Each stimulus with its video. A recording with a video of its own, and none of a stimulus, stays whole.

    A table of several viewers on the video's clock may be named after the stimulus.
    """
    path, description = export.table.path, export.description
    recordings = list(export.recordings())
    names = [(export.cell(description.scene, whole.first), whole.name, whole.subject) for whole, _ in recordings]
    uses = Counter(name for own in names for name in set(own))
    has_only_viewers = len(recordings) > 1 and len({whole.name for whole, _ in recordings}) == 1
    for (whole, shown), own in zip(recordings, names, strict=True):
        if has_only_viewers and not shown and description.time_from == "video" and video_named(tree, path, path.stem):
            shown = [whole._replace(stimulus=path.stem)]
        videos = [video_named(tree, path, trial.stimulus) for trial in shown]
        if len(shown) == 1 and tree.given_video:
            videos = [tree.given_video]
        unshared = [name for name in own if uses[name] == 1 and not name.isdecimal()]
        unshared += [path.name.removesuffix(path.suffix)] if len(recordings) == 1 else []
        has_one_clock = description.time_from != "video" or len(shown) < 2
        if not any(videos) and has_one_clock and (video := own_video(tree, path, unshared)):
            yield whole, video
        elif shown:
            yield from zip(shown, videos, strict=True)
        else:
            yield whole, None


def _read(name: str, path: Path, video: Path | None, description: GazeTable, trial: Trial, row: SheetRow) -> Recording:
    export = read_export(path, description)
    rows = export.table.rows(trial.first, trial.end)
    place, x, y = export.gaze_in(trial, on_stimulus=bool(video) and not row.width_px)
    area, x, y = _placed(export, trial, place, x, y, video, row)
    time_s, duration_s, invalid = _times(export, trial, video, row)
    x = np.where(rows_meeting(rows, description.valid), x, np.nan)
    event = np.zeros(len(rows), np.uint8)
    for column in found_in(rows.columns, description.event):
        event[rows.holds(column, "fixation", "visual intake")] = Event.FIXATION
        event[rows.holds(column, "saccade")] = Event.SACCADE
        invalid["blink"] = rows.holds(column, "blink")
    gaze = Gaze.from_samples(
        time_s, x, y, duration_s=duration_s, event=event, invalid=invalid, fixation_centres=place.fixations
    )
    remarks = ["its export has no gaze points, so the fixation points were read"] if place.fixations else []
    if video and not trial.stimulus and not row.time_offset_s:
        remarks.append(f"{video.name} was taken to start with it; if not, give time_offset_s in recordings.csv")
    return with_remarks(Recording(name, gaze, video, subject=trial.subject), area, trial.stimulus, remarks)


def _times(export: ExportTable, trial: Trial, video: Path | None, row: SheetRow) -> SampleTimes:
    if export.unit != "frame":
        return SampleTimes(seconds_in(export, trial), np.zeros(trial.end - trial.first), {})
    if not video and not row.fps:
        raise GazecastError(f"{export.table.path}: frame numbers need the video, or an fps column in recordings.csv")
    return frame_clock(export.times[trial.first : trial.end] - trial.zero, probe(video) if video else None, row.fps)


def _placed(
    export: ExportTable, trial: Trial, place: Place, x: np.ndarray, y: np.ndarray, video: Path | None, row: SheetRow
) -> tuple[Area, np.ndarray, np.ndarray]:
    """The area of the video, and the places in 0-1 of that."""
    path, size = export.table.path, export.size_of(place, trial)
    if place.unit == "px" and np.isfinite(x).any() and np.nanmedian(np.maximum(abs(x), abs(y))) <= 1:
        raise GazecastError(f"{path}: x and y were described as pixels, but hold 0-1 values; give unit: norm")
    if place.unit == "norm" and not size:
        if row.left_px or row.top_px or row.width_px:
            raise GazecastError(f"{path}: pixels in recordings.csv need --set data.options.gaze_size=WIDTHxHEIGHT")
        filled = f"its video was taken to fill the screen; if not, give {SIZE_ADVICE.partition(',')[0]}"
        is_assumed = video and trial.stimulus and place.within == "screen"
        area, size = Area(0, 0, 1, 1, remarks=(filled,) if is_assumed else ()), (1, 1)
    else:
        area = area_of(path, size, video, row, is_stimulus=bool(trial.stimulus) and place.within == "screen")
    width, height = size or (area.width, area.height)
    if place.unit == "norm":
        x, y = x * width, y * height
    if place.origin == "bottom-left":
        y = height - y
    elif place.origin == "center":
        x, y = width / 2 + x, height / 2 - y
    return area, *area.scaled(x, y)


FORMAT = Format("export", find, takes_the_rest=True)
