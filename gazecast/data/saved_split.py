"""A split as a run keeps it, and its way back onto data that has since moved, grown or changed."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from gazecast.core.errors import GazecastError, counted, listed
from gazecast.core.runs import Run
from gazecast.core.settings import describe_invalid
from gazecast.core.storage import key_of
from gazecast.data.shard import Shard, digest_of
from gazecast.data.splits import CODES, Interval, Split
from gazecast.data.store import Store

SPLIT = "split.json"


class Reunion(NamedTuple):
    """A saved split on a store, which is narrowed to the split's own recordings."""

    split: Split
    changed: dict[str, list[str]]  # names, by what has changed in them
    missing: list[str]
    added: list[str]

    def changes(self, aspects: Collection[str]) -> list[str]:
        """In words, those that matter to a model that uses these aspects of a recording."""
        found = [f"the {what} of {listed(names)} changed" for what, names in self.changed.items() if what in aspects]
        if self.missing:
            found.append(f"{listed(self.missing)} can no longer be found")
        return found

    @property
    def notes(self) -> list[str]:
        if not self.added:
            return []
        return [
            f"{counted(len(self.added), 'recording')} added since the run began, and not used: {listed(self.added)}."
        ]


class SavedRecording(BaseModel):
    name: str
    subject: str
    steps: int
    digests: dict[str, str]
    intervals: list[Interval]


class SavedSplit(BaseModel):
    fps: float
    remarks: tuple[str, ...]
    follows_lists: bool
    has_validation: bool
    reads_context: bool
    recordings: list[SavedRecording]

    @classmethod
    def of(cls, split: Split) -> "SavedSplit":
        store = split.store
        recordings = [
            SavedRecording(
                name=shard.name, subject=shard.subject, steps=shard.steps, digests=_digests(store, shard), intervals=own
            )
            for shard, own in zip(store.shards, split.intervals, strict=True)
        ]
        return cls(
            fps=store.fps,
            remarks=split.remarks,
            follows_lists=split.follows_lists,
            has_validation=split.has_validation,
            reads_context=split.reads_context,
            recordings=recordings,
        )

    @classmethod
    def read(cls, run: Run) -> "SavedSplit | None":
        """None for a run of format 1."""
        if run.description.format == 1 and not run.folder.exists(SPLIT):
            return None
        try:
            return cls.model_validate(run.folder.read_json(SPLIT))
        except ValidationError as error:
            raise GazecastError(f"{run}/{SPLIT} is damaged: {describe_invalid(error, {})}") from error

    def write(self, run: Run) -> None:
        run.outputs.write(SPLIT, self.model_dump_json(indent=1))

    def on(self, store: Store) -> Reunion | None:
        """Recordings are found by their content, else by their name. None if the store has none of them."""
        digests = {shard.name: _digests(store, shard) for shard in store.shards}
        unclaimed = {shard.name: shard for shard in store.shards}
        by_content = defaultdict(list)
        for name, own in digests.items():
            by_content[own["video"], own["gaze"]].append(name)
        found: dict[str, Shard] = {}
        for saved in self.recordings:
            same = [name for name in by_content[saved.digests["video"], saved.digests["gaze"]] if name in unclaimed]
            if same:
                found[saved.name] = unclaimed.pop(saved.name if saved.name in same else same[0])
        for saved in self.recordings:
            if saved.name not in found and saved.name in unclaimed:
                found[saved.name] = unclaimed.pop(saved.name)
        if not found:
            return None

        changed, intervals = defaultdict(list), []
        for saved in (saved for saved in self.recordings if saved.name in found):
            shard = found[saved.name]
            for what, digest in digests[shard.name].items():
                if digest != saved.digests.get(what):
                    changed[what].append(shard.name)
            inside = (interval for interval in saved.intervals if interval.first < shard.steps)
            intervals.append([interval._replace(end=min(interval.end, shard.steps)) for interval in inside])
        own_store = store.subset([found[saved.name] for saved in self.recordings if saved.name in found])
        split = Split(own_store, intervals, self.remarks, self.follows_lists, self.has_validation, self.reads_context)
        missing = [saved.name for saved in self.recordings if saved.name not in found]
        return Reunion(split, dict(changed), missing, list(unclaimed))

    def held_out_in(self, store: Store) -> dict[int, int]:
        """The role of each recording of the store, at any rate, that this split held out whole."""
        saved_by_name, roles = {saved.name: saved for saved in self.recordings}, {}
        for index, shard in enumerate(store.shards):
            saved = saved_by_name.get(shard.name)
            if saved and abs(saved.steps / self.fps - shard.steps / store.fps) <= 1 / min(self.fps, store.fps):
                own = {interval.role for interval in saved.intervals} - {"context"}
                if own in ({"val"}, {"test"}):
                    roles[index] = CODES[own.pop()]
        return roles


def _digests(store: Store, shard: Shard) -> dict[str, str]:
    segments = [(span.start_s, span.end_s, span.label, span.tier) for span in shard.segments]
    return {
        "video": shard.video_key or "",
        "gaze": shard.aligned_digest or digest_of(shard.read_gaze(store.folder)),
        "labels": key_of(segments, shard.coded and shard.coded[:2]),
        "subject or split": key_of(shard.subject, shard.split, [span[:3] for span in shard.split_spans + shard.holes]),
    }
