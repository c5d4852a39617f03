"""One recording's files in a store: its gaze, its frames and what is known about it."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from gazecast.core.console import with_progress
from gazecast.core.errors import GazecastError
from gazecast.core.storage import Folder, key_of
from gazecast.data.align import AlignedGaze, first_step_from, frames_at_steps, gaze_at_steps
from gazecast.data.files import cached_until_changed
from gazecast.data.recording import OUTSIDE_VIDEO, Gaze, Recording, Span
from gazecast.data.timing import Timing, timing_of
from gazecast.data.tracks import map_track, refusing_damage, write_track
from gazecast.data.video.images import frame_files
from gazecast.data.video.reader import decode, probe

Size = tuple[int, int]  # width and height
SMALL: Size = (64, 64)  # every video is stored at this size
THUMBNAIL: Size = (8, 8)  # and at this, by which its copies are recognised
MAX_OBSERVER_STEPS = 200_000_000


@dataclass(frozen=True)
class Shard:
    key: str
    name: str
    steps: int
    observers: list[str]
    video: str | None
    video_key: str | None  # of the video's bytes and the frame that each step shows
    aspect: float
    fov_deg: tuple[float, float] | None
    subject: str
    task: str
    split: str
    split_spans: list[Span]
    segments: list[Span]
    holes: list[Span]
    fixation_centres: bool
    side_files: dict[str, str]
    notes: list[str]
    facts: dict[str, Any] = field(default_factory=dict)  # for `inspect`
    # Format 1 has none of the following.
    files: list[str] = field(default_factory=list)  # that it was read from
    video_digest: str | None = None
    gaze_digest: str | None = None  # of the raw samples
    aligned_digest: str | None = None
    coded: Span | None = None
    codes_gaps: bool | None = None
    kept_size: Size | None = None  # of the largest frames in the store, which stand in for the video
    folder_class: str = ""

    @classmethod
    def from_json(cls, fields: Any) -> "Shard":
        return _SHARD.validate_python(fields)

    @property
    def has_video(self) -> bool:
        return self.video_key is not None

    @property
    def has_gaze(self) -> bool:
        return bool(self.facts.get("steps_with_gaze"))

    @property
    def has_labels(self) -> bool:
        return any(span.label for span in self.segments)

    @property
    def gaze_file(self) -> str:
        return f"gaze/{self.key}.arrow"

    @property
    def samples_file(self) -> str:
        return f"samples/{self.key}.arrow"

    @property
    def steps_file(self) -> str:
        return f"steps/{self.video_key}.arrow"

    def duration_s(self, fps: float) -> float:
        """A store of an earlier release knows it only to a step."""
        return float(self.facts.get("duration_s", self.steps / fps))

    def frames_file(self, size: Size = SMALL) -> str:
        return f"frames/{self.video_key}-{size_name(size)}.arrow"

    def size_with_aspect(self, shorter_side: int) -> Size:
        if self.aspect >= 1:
            return round(shorter_side * self.aspect), shorter_side
        return shorter_side, round(shorter_side / self.aspect)

    def read_gaze(self, store: Folder) -> AlignedGaze:
        table = _read_arrow(store, self.gaze_file)
        step, observer, x, y, event = (table[name].to_numpy() for name in ("step", "observer", "x", "y", "event"))
        return AlignedGaze(step, observer, np.stack([x, y], axis=-1), event)

    def read_samples(self, store: Folder, fps: float) -> Gaze:
        """The raw gaze, on its own clock. A store of format 1 has only that of each step."""
        if self.gaze_digest is None:
            aligned = self.read_gaze(store)
            order = aligned.step.argsort(kind="stable")
            time_s, duration_s = aligned.step[order] / fps, np.zeros(len(order))
            xy, observer, event = aligned.xy[order], aligned.observer[order], aligned.event[order]
        else:
            table = _read_arrow(store, self.samples_file)
            time_s, duration_s, observer, x, y, event = (column.to_numpy() for column in table.columns)
            xy = np.stack([x, y], axis=-1)
        return Gaze(time_s, xy, observer, tuple(self.observers), duration_s, event, {}, self.fixation_centres)

    def read_frame_indices(self, store: Folder) -> np.ndarray:
        """The video frame that each step shows."""
        return np.asarray(_read_arrow(store, self.steps_file)["frame"].to_numpy())

    def read_frames(self, store: Folder, size: Size, steps: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """RGB frames at ascending `steps`: scaled from the store's where those are large enough, else decoded."""
        steps = np.arange(self.steps) if steps is None else steps
        large_enough = [kept for kept in (SMALL, self.kept_size) if kept and kept[0] >= size[0] and kept[1] >= size[1]]
        for stored in (size, *large_enough):
            if store.exists(self.frames_file(stored)):
                chunks = map_track(store.local(self.frames_file(stored)))
                return _scaled((chunks[step // len(chunks[0])][step % len(chunks[0])] for step in steps), size)
        return decode(self.checked_video(store), self.read_frame_indices(store)[steps], size)

    def checked_video(self, store: Folder) -> Path:
        """The original video, which must be the one that was prepared."""
        video = Path(self.video or "")
        if not (self.video and video.exists()):
            raise GazecastError(
                f"{self.video}, the video of {self.name}, is needed at a larger size than {store} holds, and is gone; "
                "prepare the data again where it lies now, with --size N if the store is to work without it"
            )
        if _video_key(video, self.read_frame_indices(store)) != self.video_key:
            raise GazecastError(f"{video} has changed since {store} was prepared; prepare the data again")
        return video

    def write_frames(self, store: Folder, size: Size) -> None:
        if not store.exists(self.frames_file(size)):
            if size == THUMBNAIL:
                frames = self.read_frames(store, size)
            else:
                frames = decode(Path(self.video or ""), self.read_frame_indices(store), size)
                frames = with_progress(frames, self.steps, f"Decoding {self.name}")
            with store.writing(self.frames_file(size)) as path:
                write_track(path, frames, (size[1], size[0], 3), np.uint8)


_SHARD = TypeAdapter(Shard)


def size_name(size: Size) -> str:
    return str(size[0]) if size[0] == size[1] else f"{size[0]}x{size[1]}"


def digest_of(aligned: AlignedGaze) -> str:
    return key_of(*(np.ascontiguousarray(column).tobytes() for column in aligned))


def write_shard(recording: Recording, store: Folder, key: str, fps: float, files: Sequence[Path] = ()) -> Shard:
    """Align and write a recording. The description goes last, so its presence marks the shard as whole."""
    video = probe(recording.video) if recording.video else None
    gaze = recording.gaze
    timing = timing_of(recording)
    steps = max(1, int(first_step_from(timing.duration_s, fps)))
    if steps * len(gaze.observers) > MAX_OBSERVER_STEPS:
        raise GazecastError(
            f"{recording.origin}: {len(gaze.observers):,} observers over {steps:,} steps are past the limit of "
            f"{MAX_OBSERVER_STEPS:,} for their product; check the observer column, or lower --fps"
        )
    if gaze.duration_s.clip(max=timing.duration_s).sum() * fps > MAX_OBSERVER_STEPS:
        raise GazecastError(
            f"{recording.origin}: its fixations overlap far too much; check the unit of their durations"
        )
    aligned = gaze_at_steps(gaze, steps, fps)

    video_key, video_digest = None, None
    if recording.video and timing.frame_times_s is not None:
        shown = frames_at_steps(timing.frame_times_s, steps, fps)
        video_key = _video_key(recording.video, shown)
        video_digest = key_of(_video_digest(recording.video))
    samples = {"time_s": gaze.time_s, "duration_s": gaze.duration_s, "observer": gaze.observer}
    samples |= {"x": gaze.xy[:, 0], "y": gaze.xy[:, 1], "event": gaze.event}
    shard = Shard(
        key=key,
        name=recording.name,
        steps=steps,
        observers=list(gaze.observers),
        video=str(recording.video) if recording.video else None,
        video_key=video_key,
        aspect=recording.aspect or (video.width / video.height if video else 1.0),
        fov_deg=recording.fov_deg,
        subject=str(recording.subject),
        task=str(recording.task),
        split=recording.split,
        split_spans=list(recording.split_spans),
        segments=list(recording.segments),
        holes=timing.holes,
        fixation_centres=gaze.fixation_centres,
        side_files={kind: str(path) for kind, path in recording.side_files.items()},
        notes=list(recording.notes),
        facts=_facts(recording, timing, aligned),
        files=[str(file) for file in files],
        video_digest=video_digest,
        gaze_digest=key_of(gaze.xy.tobytes()),
        aligned_digest=digest_of(aligned),
        coded=recording.coded,
        codes_gaps=recording.codes_gaps,
        folder_class=recording.folder_class,
    )
    if video_key:
        _write_arrow(store, shard.steps_file, {"frame": shown})
        shard.write_frames(store, SMALL)
        shard.write_frames(store, THUMBNAIL)
    _write_arrow(store, shard.samples_file, samples)
    columns = {"step": aligned.step, "observer": aligned.observer, "x": aligned.xy[:, 0], "y": aligned.xy[:, 1]}
    _write_arrow(store, shard.gaze_file, {**columns, "event": aligned.event})
    store.write_json(f"shards/{key}.json", asdict(shard))
    return Shard.from_json(asdict(shard))


def _scaled(frames: Iterable[np.ndarray], size: Size) -> Iterator[np.ndarray]:
    import cv2

    return (cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in frames)


def _video_key(video: Path, shown: np.ndarray) -> str:
    """Frames and features that were cached before a video's shape was applied have another key."""
    return key_of(_video_digest(video), shown.tobytes(), *(["reshaped"] if probe(video).is_reshaped else []))


@cached_until_changed(64)
def _video_digest(video: Path) -> bytes:
    digest = hashlib.sha256()
    for path in frame_files(video) if video.is_dir() else [video]:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.digest()


def _facts(recording: Recording, timing: Timing, aligned: AlignedGaze) -> dict[str, Any]:
    gaze, frames = recording.gaze, timing.frame_times_s
    dropped = Counter(gaze.dropped) + Counter({OUTSIDE_VIDEO: timing.samples_outside})
    return {
        "samples": len(gaze.time_s) - timing.samples_outside,
        "dropped": dict(dropped),
        "steps_with_gaze": len(aligned.step),
        "gaze_hz": None if gaze.fixation_centres else _usual_rate(gaze.times_of_busiest_observer()),
        "duration_s": timing.duration_s,
        "video_fps": None if frames is None else len(frames) / timing.duration_s,
        "remarks": [*timing.mismatches, *recording.remarks],
    }


def _usual_rate(times_s: np.ndarray) -> float | None:
    """Samples a second, not counting the time for which gaze was lost."""
    intervals = np.diff(times_s)
    usual = intervals[intervals <= 2.5 * np.quantile(intervals, 0.75)] if len(intervals) else intervals
    return float(1 / usual.mean()) if usual.any() else None


def _write_arrow(store: Folder, name: str, columns: dict[str, np.ndarray]) -> None:
    table = pa.table(columns)
    with store.writing(name) as path, pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)


def _read_arrow(store: Folder, name: str) -> pa.Table:
    with refusing_damage(f"{store}/{name}"), pa.memory_map(str(store.local(name))) as mapped:
        return pa.ipc.open_file(mapped).read_all()
