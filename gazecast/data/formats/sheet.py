"""`recordings.csv`: what the user knows about each recording, beside the files of any format."""

import os
from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gazecast.core.errors import GazecastError, listed
from gazecast.data.formats.tree import Tree, name_key
from gazecast.data.recording import SPLITS, Recording, Span
from gazecast.data.tables import TextTable, read_table

SHEET = "recordings.csv"
_SPLIT_SPELLINGS = {"training": "train", "validation": "val", "testing": "test"}
_YES, _NO = ("yes", "y", "true", "x", "1"), ("", "no", "n", "false", "0")
_FOREVER_S = 1e9
_TEXT = ("subject", "task", "split", "note", "video_file", "checked")
_NUMBERS = (
    "fov_x_deg",
    "fov_y_deg",
    "time_offset_s",
    "left_px",
    "top_px",
    "width_px",
    "height_px",
    "fps",
    "coded_from_s",
    "coded_to_s",
)
_COLUMNS = ("name", *_TEXT, *_NUMBERS)


@dataclass(frozen=True)
class SheetRow:
    subject: str = ""
    task: str = ""
    split: str = ""
    note: str = ""
    video_file: str = ""  # a path from the sheet's folder, which `sheet_rows` completes
    fov_x_deg: float = 0
    fov_y_deg: float = 0
    time_offset_s: float = 0  # added to the gaze times
    left_px: float = 0  # where the video lies among the gaze's pixels; by default they are its own
    top_px: float = 0
    width_px: float = 0
    height_px: float = 0
    fps: float = 0  # of frame numbers without a video, and of a folder of frames
    coded_from_s: float | None = None
    coded_to_s: float | None = None
    checked: str = ""  # whether a person has checked all of a model's labels

    @property
    def is_checked(self) -> bool:
        return self.checked.lower() in _YES

    def apply(self, recording: Recording) -> Recording:
        return replace(
            recording,
            gaze=replace(recording.gaze, time_s=recording.gaze.time_s + self.time_offset_s),
            subject=self.subject or recording.subject,
            task=self.task or recording.task,
            split=self.split or recording.split,
            split_spans=() if self.split else recording.split_spans,
            segments=tuple(span._replace(split="") if self.split else span for span in recording.segments),
            fov_deg=(self.fov_x_deg, self.fov_y_deg) if self.fov_x_deg else recording.fov_deg,
            coded=self._coded() or recording.coded,
            notes=(*recording.notes, self.note) if self.note else recording.notes,
        )

    def _coded(self) -> Span | None:
        if self.coded_from_s is None and self.coded_to_s is None:
            return None
        return Span(self.coded_from_s or 0, _FOREVER_S if self.coded_to_s is None else self.coded_to_s)


def split_named(name: str) -> str:
    return _SPLIT_SPELLINGS.get(name.lower(), name.lower())


def sheet_rows(tree: Tree, known: Container[str] = ()) -> dict[str, SheetRow]:
    """The rows of all sheets by the `name_key` of their recording.

    A name is a path from the sheet's own folder, unless only the bare name is `known`, as in a data set.
    """
    rows = {}
    for path in tree.named(SHEET):
        for name, row in _read_rows(path).items():
            if row.video_file:
                row = replace(row, video_file=os.path.normpath(path.parent / row.video_file.replace("\\", "/")))
            from_root = name_key(tree.name_of(path.parent / name))
            rows[name if name in known and from_root not in known else from_root] = row
    return rows


def tied_video(tree: Tree, row: SheetRow) -> Path | None:
    if not row.video_file or tree.given_video:
        return None
    video = tree.at(Path(row.video_file)) or tree.video_at(Path(row.video_file))
    if video is None:
        raise GazecastError(f"{SHEET} has the video_file {row.video_file}, and there is no such file")
    return video


def unknown_columns(tree: Tree) -> list[str]:
    """A remark for each sheet with columns that mean nothing here."""
    known = ", ".join(_COLUMNS)
    return [
        f"{path}: the columns {listed(ignored, 20)} are not used; it takes {known}."
        for path in tree.named(SHEET)
        if (ignored := _read_sheet(path).ignored)
    ]


def _read_sheet(path: Path) -> TextTable:
    return read_table(path, lambda keys: "name" in keys, "name, ...", _COLUMNS)


def _read_rows(path: Path) -> dict[str, SheetRow]:
    table = _read_sheet(path)
    columns: dict[str, list] = {
        key: table.names(key) if key == "subject" else table.text(key) for key in _TEXT if key in table
    }
    columns |= {key: np.nan_to_num(table.numbers(key)).tolist() for key in _NUMBERS if key in table}
    for key in {"coded_from_s", "coded_to_s"} & columns.keys():
        columns[key] = [
            time_s if filled else None for time_s, filled in zip(columns[key], table.filled(key), strict=True)
        ]
    rows: dict[str, SheetRow] = {}
    for index, name in enumerate(table.text("name")):
        row = SheetRow(**{key: cells[index] for key, cells in columns.items()})
        if not name:
            raise GazecastError(f"{path}: data row {index + 1} has no name")
        if name_key(name) in rows:
            raise GazecastError(f"{path}: {name} is listed twice")
        split = split_named(row.split)
        if split not in ("", *SPLITS):
            raise GazecastError(f"{path}: the split of {name} is {row.split!r}; use train, val or test")
        if row.checked.lower() not in (*_YES, *_NO):
            raise GazecastError(f"{path}: checked is {row.checked!r} for {name}; use yes or no")
        if (row.fov_x_deg or row.fov_y_deg) and not (0 < row.fov_x_deg < 180 and 0 < row.fov_y_deg < 180):
            raise GazecastError(f"{path}: {name} needs both fov_x_deg and fov_y_deg, between 0 and 180")
        if not 0 <= min(row.width_px, row.height_px, row.fps) <= max(row.width_px, row.height_px, row.fps) < 1e6:
            raise GazecastError(f"{path}: width_px, height_px and fps of {name} must be positive and below a million")
        if row.coded_to_s is not None and row.coded_to_s < (row.coded_from_s or 0):
            raise GazecastError(f"{path}: coded_to_s of {name} lies before its coded_from_s")
        rows[name_key(name)] = replace(row, split=split)
    return rows
