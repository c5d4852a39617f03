"""What `label` is given, as a store. That of a folder is the one that training uses, so the two share features."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from gazecast.core.errors import GazecastError
from gazecast.core.local_cache import cache_home
from gazecast.core.sections import DataSettings, PrepareSettings, ReadSettings
from gazecast.core.settings import updated
from gazecast.core.storage import Address, Folder, key_of
from gazecast.data.formats import Source, Survey, find_sources, read_gaze_for
from gazecast.data.prepare import is_store, open_store, prepare_sources, refuse_reading_a_store, unused_in
from gazecast.data.recording import Recording
from gazecast.data.store import Store
from gazecast.data.video.images import NUMBERED_IMAGE
from gazecast.data.video.reader import VIDEO_SUFFIXES

_SKIPPED = "it was skipped as bad"

log = logging.getLogger(__name__)


class Study(NamedTuple):
    store: Store
    is_one_video: bool
    unreadable: list[str]  # the main files of recordings


def open_study(address: Address, trained_on: DataSettings, gaze_file: Path | None, changes: Mapping[str, Any]) -> Study:
    """The run's own data is read as it was for training."""
    if others := sorted(key for key in changes if not key.startswith("data.options.")):
        raise GazecastError(f"{others[0]} would have no effect: label takes only data.options")
    folder = Folder(address)
    data = updated(PrepareSettings(), {"data.path": folder.address, "data.fps": trained_on.fps, **changes}).data
    is_one_video = not folder.is_remote and is_video(Path(address))
    if gaze_file and not is_one_video:
        raise GazecastError("--gaze is for one video; the recordings of a folder bring their own")
    if is_store(data.path):
        refuse_reading_a_store(data)
        return Study(open_store(data), False, [])
    if is_one_video:
        video = Path(address).absolute()
        cached = Folder(cache_home() / "stores" / key_of("one video", str(video), data.fps))
        found = Survey([_source_of(video, gaze_file, data)], [], {})
        return Study(prepare_sources(video, found, cached, data, is_cache=True), True, [])
    options = (trained_on.options if folder.address == trained_on.path else {}) | data.options
    store = open_store(data.model_copy(update={"options": options, "skip_bad": True}))
    return Study(store, False, [file for file, reason in unused_in(store.folder).items() if reason == _SKIPPED])


def is_video(path: Path) -> bool:
    """Any file is taken for one, and so is a folder of numbered frames without videos or further folders."""
    if not path.is_dir():
        return path.exists()
    entries = [entry for entry in path.iterdir() if not entry.name.startswith(".")]
    if any(entry.is_dir() or entry.suffix.lower() in VIDEO_SUFFIXES for entry in entries):
        return False
    return any(NUMBERED_IMAGE.fullmatch(entry.name) for entry in entries)


def _source_of(video: Path, gaze_file: Path | None, data: ReadSettings) -> Source:
    """With the gaze that is named, else with any gaze and labels that lie beside it."""
    if gaze_file is None and video.is_file():
        try:
            if len(sources := find_sources(video, data.options)) == 1:
                return sources[0]
            log.warning("%d recordings show %s, so it is labelled without gaze.", len(sources), video.name)
        except GazecastError as error:
            if data.options:
                raise
            log.warning("%s is read without the files beside it: %s", video.name, error)
    elif data.options:
        raise GazecastError("data.options would have no effect: they are for a folder, or the files beside a video")
    recording = read_gaze_for(video, gaze_file) if gaze_file else Recording("", video=video)
    recording, gaze = replace(recording, name=video.stem), recording.gaze
    facts = key_of(gaze.time_s.tobytes(), gaze.xy.tobytes())
    return Source(recording.name, (video, gaze_file) if gaze_file else (video,), lambda: recording, facts)
