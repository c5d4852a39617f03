"""Pupil Core: a recording's own `world.mp4`, with its latest exported gaze, else post-hoc gaze, else `gaze.pldata`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.data.files import parsing
from gazecast.data.formats.clock import checked_stamps
from gazecast.data.formats.lens import field_of_view
from gazecast.data.formats.pupil_events import paired_events
from gazecast.data.formats.pupil_glasses import DRAWN_ON, PHONE_STAMPS
from gazecast.data.formats.source import Format, Options, Source
from gazecast.data.formats.spans import Coding
from gazecast.data.formats.tree import Tree
from gazecast.data.recording import MIN_CONFIDENCE, Gaze, Recording, Span
from gazecast.data.tables import read_columns, read_table
from gazecast.data.timing import end_of_frames

_EXPORTED_GAZE = "gaze_positions.csv"
_MAPPERS = "offline_data/gaze_mappers.msgpack"
_CLOCKS = ("gaze_timestamp", "timestamp")  # the second in older exports
_PLACES = ("norm_pos_x", "norm_pos_y")


class Positions(NamedTuple):
    time_s: np.ndarray
    x: np.ndarray
    y: np.ndarray
    invalid: dict[str, np.ndarray]

    @classmethod
    def from_pupil(cls, time_s: np.ndarray, x: np.ndarray, y: np.ndarray, confidence: np.ndarray) -> "Positions":
        """Pupil's y points up."""
        return cls(
            time_s, np.where((x == 0) & (y == 0), np.nan, x), 1 - y, {"low confidence": confidence < MIN_CONFIDENCE}
        )


def find(tree: Tree, options: Options) -> Iterator[Source]:
    for exported, _ in tree.matching(r"world(_\w+)?\.mp4"):
        if tree.at(exported.with_name("export_info.csv")) and exported not in tree.unused:
            tree.pass_over(exported, DRAWN_ON)
    for folder, gaze in _gaze_by_folder(tree).items():
        post_hoc = [*folder.glob(_MAPPERS), *sorted(folder.glob("offline_data/gaze-mappings/*.pldata"))]
        parts = sorted(folder.glob("world_timestamps.npy")) + sorted(folder.glob("world_[0-9]*_timestamps.npy"))
        others = {name: file for name in ("user_info.csv", "world.intrinsics") if (file := tree.at(folder / name))}
        annotations = tree.at(gaze.with_name("annotations.csv"))
        for number, stamps in enumerate(parts or [folder / "world_timestamps.csv"], 1):
            # The video that Player exports has the gaze drawn on it.
            is_export = gaze.name == _EXPORTED_GAZE and gaze.parent == folder and (folder / "export_info.csv").exists()
            video = tree.given_video if is_export else tree.video_at(folder / stamps.stem.removesuffix("_timestamps"))
            name = f"{tree.name_of(folder)}-part{number}" if len(parts) > 1 else tree.name_of(folder)
            yield Source.calling(_read, name, gaze, video, tree.at(stamps), annotations, others, post_hoc, is_export)


def _gaze_by_folder(tree: Tree) -> dict[Path, Path]:
    """Without the copies that a Player makes of a phone's recording."""
    gaze_by_folder = {path.parent.parent: path for path in tree.named(Path(_MAPPERS).name)}
    gaze_by_folder |= {path.parent: path for path in tree.named("gaze.pldata")}
    for export in tree.named(_EXPORTED_GAZE):  # in order, so the latest stays
        recording = export.parent.parent.parent
        folder = recording if (recording / "world_timestamps.npy").is_file() else export.parent
        if (earlier := gaze_by_folder.get(folder)) and earlier.name == _EXPORTED_GAZE:
            tree.pass_over(earlier, "a later export is read")
        gaze_by_folder[folder] = export
    phones = {stamps.parent for stamps, _ in tree.matching(PHONE_STAMPS)}
    copies = [folder for folder in gaze_by_folder if folder in phones or folder.parent in phones]
    for folder in copies:
        gaze = gaze_by_folder.pop(folder)
        for file in filter(None, (gaze, tree.at(folder / "world.mp4"))):
            tree.pass_over(file, "a Player's copy of a recording that is read from the phone's own files")
    return gaze_by_folder


def read_positions(path: Path, clocks: Sequence[str]) -> Positions:
    """A table of `norm_pos_x`, `norm_pos_y` and `confidence`, timed by the first of `clocks` that it has."""
    needed = (*_PLACES, "confidence")
    table = read_table(
        path,
        lambda keys: keys >= set(needed) and not keys.isdisjoint(clocks),
        ", ".join((clocks[0], *needed)),
        (*clocks, *needed),
    )
    clock = next(clock for clock in clocks if clock in table)
    return Positions.from_pupil(*map(table.numbers, (clock, *needed)))


def _read(
    name: str,
    path: Path,
    video: Path | None,
    stamps: Path | None,
    annotations: Path | None,
    others: dict[str, Path],
    post_hoc: list[Path],
    is_export: bool,
) -> Recording:
    if stamps is None:
        raise GazecastError(f"{path}: needs the recording's world_timestamps.npy, or the export's world_timestamps.csv")
    frame_s = checked_stamps(_frame_stamps(stamps), stamps)
    mappings = _active_mappings(post_hoc)
    is_table = path.suffix.lower() == ".csv"
    if not is_table and not mappings and path.suffix != ".pldata":
        raise GazecastError(f"{path}: no active gaze mapper has any gaze, and the recording has no gaze.pldata")
    time_s, x, y, invalid = read_positions(path, _CLOCKS) if is_table else _read_pldata(mappings or [path])
    spans, remarks = _annotations(annotations, frame_s[0]) if annotations else Coding()
    if mappings and is_table:
        remarks += ("its exported gaze is read; if the post-hoc calibration has changed since, export it again",)
    elif mappings:
        remarks += (f"post-hoc gaze replaces the recorded: {', '.join(file.name for file in mappings)}",)
    if is_export and not video:
        remarks += ("an export's video has the gaze drawn on it and is not used; name the recording's own folder",)
    aspect, fov_deg = _camera(others["world.intrinsics"]) if "world.intrinsics" in others else (None, None)
    return Recording(
        name,
        Gaze.from_samples(time_s - frame_s[0], x, y, invalid=invalid),
        video,
        frame_s - frame_s[0],
        duration_s=end_of_frames(frame_s - frame_s[0]),
        aspect=aspect,
        fov_deg=fov_deg,
        subject=_wearer(others["user_info.csv"]) if "user_info.csv" in others else "",
        segments=spans,
        remarks=remarks,
    )


def _frame_stamps(path: Path) -> np.ndarray:
    if path.suffix != ".npy":
        return read_columns(path, ("timestamps_seconds",)).numbers("timestamps_seconds")
    with parsing(path, "frame times"):
        return np.asarray(np.load(path), np.float64)


def _active_mappings(post_hoc: list[Path]) -> list[Path]:
    """The list of mappers comes first. Each has its id as item 0, and as item 8 whether it is active."""
    import msgpack

    if not post_hoc or post_hoc[0].suffix != ".msgpack":
        return []
    with parsing(post_hoc[0], "a list of gaze mappers"):
        active = tuple(mapper[0] for mapper in msgpack.unpackb(post_hoc[0].read_bytes())["data"] if mapper[8])
        return [file for file in post_hoc[1:] if file.stem.endswith(active) and file.stat().st_size]


def _read_pldata(paths: list[Path]) -> Positions:
    import msgpack

    parts = []
    for path in paths:
        with parsing(path, "Pupil Core gaze"), path.open("rb") as file:
            samples = (msgpack.unpackb(payload, strict_map_key=False) for _, payload in msgpack.Unpacker(file))
            rows = ((sample["timestamp"], *sample["norm_pos"], sample["confidence"]) for sample in samples)
            parts.append(np.fromiter(rows, np.dtype((float, 4))))
    return Positions.from_pupil(*np.concatenate(parts).T)


def _annotations(path: Path, start_s: float) -> Coding:
    """One with a duration is a segment; the others pair up by name."""
    table = read_columns(path, ("timestamp", "label", "duration"))
    lasting, instants = table.where(table.numbers("duration") > 0), table.where(~(table.numbers("duration") > 0))
    starts = lasting.numbers("timestamp") - start_s
    timed = map(Span, starts.tolist(), (starts + lasting.numbers("duration")).tolist(), lasting.text("label"))
    spans, remarks = paired_events(instants.numbers("timestamp") - start_s, instants.text("label"))
    return Coding(tuple(sorted((*timed, *spans))), remarks)


def _camera(path: Path) -> tuple[float | None, tuple[float, float] | None]:
    """The aspect and field of view, if the file describes just one resolution."""
    import msgpack

    with parsing(path, "camera intrinsics"):
        cameras = [entry for entry in msgpack.unpackb(path.read_bytes()).values() if isinstance(entry, dict)]
        if len(cameras) != 1:
            return None, None
        (width, height), fisheye = cameras[0]["resolution"], cameras[0]["cam_type"] == "fisheye"
        return width / height, field_of_view(
            cameras[0]["camera_matrix"], cameras[0]["dist_coefs"], (width, height), fisheye
        )


def _wearer(path: Path) -> str:
    table = read_columns(path, ("key", "value"))
    return dict(zip(table.text("key"), table.text("value"), strict=True)).get("name", "")


FORMAT = Format("pupil-core", find)
