"""The files under a folder, listed once for all readers. Names match in any letter case."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from gazecast.core import runs
from gazecast.core.errors import GazecastError
from gazecast.data.tables import TABLE_SUFFIXES
from gazecast.data.video.images import NUMBERED_IMAGE
from gazecast.data.video.reader import USUAL_SUFFIXES, VIDEO_SUFFIXES

STORE_MARKER = ".gazecast-store"
MAX_FOLDERS = 100_000
_NAMED_SUFFIXES = (".eaf", ".txt", ".jpg", ".jpeg", ".png", ".bmp")


def name_key(name: str | Path) -> str:
    """Equal for names that differ only in case, or in how macOS and others encode accents."""
    return unicodedata.normalize("NFC", str(name)).lower()


def stem_of(file: str) -> str:
    """Of a file as a cell or another program names it, with any system's folders and with or without a suffix."""
    name = PureWindowsPath(file.replace("\0", "")).name
    stem, dot, suffix = name.rpartition(".")
    return stem if dot and f".{suffix.lower()}" in (*VIDEO_SUFFIXES, *_NAMED_SUFFIXES) else name


class Tree:
    """Everything under `path`; for a single file, that file and its neighbours.

    `given_video` is a video that the user named, which then answers every search for one.
    """

    def __init__(self, path: Path, given_video: Path | None = None) -> None:
        self.root = path if path.is_dir() else path.parent
        self.given_video = given_video
        self.files: list[Path] = []  # without numbered images
        self.image_folders: list[Path] = []
        self.claimed: set[Path] = set()  # by the recordings found so far, or read as their lists and metadata
        self.names: set[str] = set()  # the `name_key` of each of those recordings
        self.unused: dict[Path, list[str]] = {}  # why a file, or some of it, was passed over
        self.unused_gaze: set[Path] = set()
        for folder, names in _walk(self.root, deep=path.is_dir()):
            others = [name for name in names if not NUMBERED_IMAGE.fullmatch(name)]
            for file in (folder / name for name in others):
                if file.is_file():
                    self.files.append(file)
                else:
                    self.pass_over(file, "a link to nothing, or no ordinary file")
            if len(others) < len(names):
                self.image_folders.append(folder)
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_folder: dict[Path, list[Path]] = defaultdict(list)
        for file in self.files:
            self._by_folder[file.parent].append(file)
            self._by_name[name_key(file.name)].append(file)
        self._by_path = {name_key(entry): entry for entry in self.files + self.image_folders}

    def named(self, name: str) -> list[Path]:
        return self._by_name.get(name_key(name), [])

    def beside(self, path: Path) -> list[Path]:
        return self._by_folder.get(path.parent, [])

    def image_folders_named(self, name: str) -> list[Path]:
        return [folder for folder in self.image_folders if name_key(folder.name) == name_key(name)]

    def matching(self, pattern: str) -> Iterator[tuple[Path, re.Match[str]]]:
        """The files whose whole name matches a regular expression."""
        fullmatch = re.compile(pattern, re.IGNORECASE).fullmatch
        return ((file, match) for file in self.files if (match := fullmatch(file.name)))

    def at(self, path: Path) -> Path | None:
        """The file or folder of images at `path`, which may lie above the root."""
        return path if os.path.isfile(path) else self._by_path.get(name_key(path))  # noqa: PTH113  # never raises

    def one(self, name: str) -> Path | None:
        """The only file of that name, wherever it lies. It then counts as used."""
        self.claimed.update(self.named(name))
        return only(self.named(name))

    def spare_tables(self) -> list[Path]:
        """The tables that no reader has taken or passed over so far."""
        tables = (file for file in self.files if file.suffix.lower() in TABLE_SUFFIXES)
        return [file for file in tables if file not in self.claimed and file not in self.unused]

    def has_gaze_for(self, name: str, video: Path | None) -> bool:
        """Whether a reader has found this recording or video already, as when an export was converted."""
        return not self.given_video and (video in self.claimed or name_key(name) in self.names)

    def pass_over(self, path: Path, reason: str, is_gaze: bool = False) -> None:
        """Say why a file is not used. Such a video is no recording of its own either."""
        self.unused.setdefault(path, []).append(reason)
        if is_gaze:
            self.unused_gaze.add(path)

    def video_at(self, stem: Path) -> Path | None:
        """The video, else the folder of frames, that is `stem` with any video suffix."""
        videos = [video for suffix in VIDEO_SUFFIXES if (video := self.at(Path(f"{stem}{suffix}")))]
        frames = self.at(stem)
        return self.given_video or only(_converted(videos)) or (frames if frames and frames.is_dir() else None)

    def videos_named(self, stem: str) -> list[Path]:
        """The videos with that stem, wherever they lie."""
        videos = [video for suffix in VIDEO_SUFFIXES for video in self.named(stem + suffix)]
        return [self.given_video] if self.given_video else _converted(videos)

    def name_of(self, path: Path) -> str:
        """A name that no other file or folder here has: the path from the root."""
        inside = path != self.root and path.is_relative_to(self.root)
        return unicodedata.normalize("NFC", path.relative_to(self.root).as_posix() if inside else path.name)


def only(candidates: list[Path]) -> Path | None:
    if len(candidates) > 1:
        raise GazecastError(f"{candidates[0]} and {candidates[1]} could both be meant; move one of them away")
    return candidates[0] if candidates else None


def _converted(videos: list[Path]) -> list[Path]:
    """`NAME.mp4` beside `NAME.MTS` is its converted copy, and is the one that is meant."""
    return [video for video in videos if video.suffix.lower() in USUAL_SUFFIXES] or videos


def _walk(root: Path, deep: bool) -> Iterator[tuple[Path, list[str]]]:
    """Each folder's files, through links, leaving out hidden entries, stores and runs."""
    visited: set[str] = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        is_own = STORE_MARKER in names or {runs.CONFIG, runs.DESCRIPTION} <= set(names)
        if real in visited or (is_own and visited):
            subfolders.clear()
            continue
        visited.add(real)
        if len(visited) > MAX_FOLDERS:
            raise GazecastError(f"{root}: holds over {MAX_FOLDERS:,} folders; name the one with the recordings")
        subfolders[:] = sorted(name for name in subfolders if deep and not name.startswith((".", "__MACOSX")))
        yield Path(folder), sorted(name for name in names if not name.startswith((".", "~$")))
