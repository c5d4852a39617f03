"""The files that `label` writes for a recording, and the record by which it goes on after an interruption."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from gazecast.core.csv_files import write_csv
from gazecast.core.errors import GazecastError
from gazecast.core.outputs import RECEIPTS, Outputs
from gazecast.core.storage import key_of
from gazecast.data.align import frames_at_steps, steps_in
from gazecast.data.drafts import Draft
from gazecast.data.formats.boris_project import boris_project
from gazecast.data.formats.elan_writer import elan_file
from gazecast.data.next_actions import is_next
from gazecast.data.recording import Span
from gazecast.data.store import Store
from gazecast.data.timing import Timing
from gazecast.data.video.reader import probe
from gazecast.report.overlay import Annotation, write_overlay_by_step

FORMATS = ("csv", "eaf", "boris")
_COLUMNS = ("start_s", "end_s", "label", "tier", "confidence", "unfamiliar", "mark")


class _Record(BaseModel):
    key: str
    draft: Draft
    written: list[str] = []


class DraftFiles:
    """Of one recording. `key` names all that its draft depends on."""

    def __init__(self, outputs: Outputs, store: Store, recording: int, key: str, is_alone: bool) -> None:
        self._outputs, self._store, self._recording, self._key = outputs, store, recording, key
        name = store.shards[recording].name
        prefix = "" if is_alone else f"{name}."
        self.names = {"csv": f"{prefix}timeline.csv", "eaf": f"{name}.eaf", "boris": f"{name}.boris"}
        self.names["overlay"] = f"{prefix}overlay.mp4"
        if ".." in Path(name).parts or Path(name).is_absolute():
            raise GazecastError(f"the name {name!r} leads out of {outputs.folder}")
        self._record_name, self._record = f"{RECEIPTS}/drafts/{key_of(prefix)}.json", None
        with suppress(OSError, ValidationError):
            record = _Record.model_validate_json(outputs.folder.read(self._record_name))
            self._record = record if record.key == key else None

    @property
    def draft(self) -> Draft | None:
        """The one that an earlier command has made."""
        return self._record.draft if self._record else None

    def has(self, kind: str) -> bool:
        name = self.names[kind]
        return bool(self._record and name in self._record.written and self._outputs.folder.exists(name))

    def begin(self, draft: Draft) -> None:
        """Files of an earlier draft would pass for this one's, so they go, unless a person has edited them."""
        for name in self.names.values():
            with suppress(GazecastError):
                self._outputs.delete(name)
        self._save(_Record(key=self._key, draft=draft))

    def write(self, kind: str) -> None:
        assert self._record is not None
        name, draft = self.names[kind], self._record.draft
        with self._outputs.writing(name) as path:
            if kind == "csv":
                rows = ((*bout[:5], int(bout.is_unfamiliar), mark) for bout, mark in draft.marked())
                write_csv(path, _COLUMNS, rows)
            elif kind == "eaf":
                path.write_bytes(elan_file(draft, Path(self._outputs.folder, name).parent))
            elif kind == "boris":
                path.write_bytes(boris_project(draft))
            else:
                _write_overlay(draft, self._store, self._recording, path)
        self._save(self._record.model_copy(update={"written": [*self._record.written, name]}))

    def _save(self, record: _Record) -> None:
        self._outputs.folder.write(self._record_name, record.model_dump_json())
        self._record = record


def _write_overlay(draft: Draft, store: Store, recording: int, path: Path) -> None:
    shard = store.shards[recording]
    captions: list[list[str]] = [[] for _ in range(shard.steps)]
    for bout in sorted(draft.bouts, key=lambda bout: bout.tier):
        doubt = "(unfamiliar footage)" if bout.is_unfamiliar else f"{bout.confidence:.0%}"
        for caption in captions[steps_in(Span(*bout[:2]), store.fps)]:
            caption.append(f"next: {bout.label}" if is_next(bout.tier) else f"{bout.label} {doubt}")
    gaze = store.crowd_at(store.starts[recording] + np.arange(shard.steps))
    annotations = map(Annotation, gaze, map(" · ".join, captions))

    video, shown = shard.checked_video(store.folder), shard.read_frame_indices(store.folder)
    times_s = probe(video).frame_times_s
    if not np.array_equal(frames_at_steps(times_s, shard.steps, store.fps), shown):  # a tracker timed the frames
        frames, first_steps = np.unique(shown, return_index=True)
        times_s = np.interp(np.arange(frames[-1] + 1), frames, first_steps / store.fps)
    timing = Timing(times_s, draft.duration_s, [], [], 0)
    write_overlay_by_step(video, timing, annotations, shard.steps, store.fps, path)
