"""Recognising steps by their content: those that a run has been trained on, and those that a store holds twice."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from gazecast.data.align import gaze_at_steps
from gazecast.data.pictures import VALUES, ClipIndex, each_second
from gazecast.data.shard import THUMBNAIL
from gazecast.data.store import Store
from gazecast.data.tracks import map_track

Copies = list[slice]  # equally long ranges of positions that hold the same
_MOVES = 5  # this many gaze movements in a row do not recur by chance
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_LONG_S = 10  # shorter copies of gaze must cover half of one recording


@dataclass
class Fingerprints:
    """Of some steps: marks of their gaze and of their video's bytes, and a thumbnail for each second."""

    step_marks: dict[float, np.ndarray] = field(default_factory=dict)  # by the rate that they were taken at
    second_marks: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    clips: list[np.ndarray] = field(default_factory=list)

    @classmethod
    def of(cls, store: Store, mask: np.ndarray) -> "Fingerprints":
        clips = {}
        for index, thumbnails in _thumbnails(store, mask):
            edges = np.flatnonzero(np.diff(mask[store.positions_of(index)], prepend=False, append=False))
            for first, end in edges.reshape(-1, 2):
                clip = each_second(thumbnails[first:end], store.fps)
                clips[clip.tobytes()] = clip
        step_marks = {store.fps: np.unique(_step_marks(store, mask, store.fps)[1])}
        return cls(step_marks, np.unique(_second_marks(store, mask)[1]), list(clips.values()))

    def __or__(self, other: "Fingerprints") -> "Fingerprints":
        step_marks = dict(self.step_marks)
        for fps, marks in other.step_marks.items():
            step_marks[fps] = np.union1d(step_marks.get(fps, marks), marks)
        clips = {clip.tobytes(): clip for clip in self.clips + other.clips}
        return Fingerprints(step_marks, np.union1d(self.second_marks, other.second_marks), list(clips.values()))

    def find_in(self, store: Store, mask: np.ndarray) -> np.ndarray:
        """Which of the masked positions have these fingerprints."""
        found = np.zeros(store.steps, bool)
        for fps, known in self.step_marks.items():
            positions, marks = _step_marks(store, mask, fps)
            found[positions[np.isin(marks, known)]] = True
        positions, marks = _second_marks(store, mask)
        for position in positions[np.isin(marks, self.second_marks)]:
            end = store.positions_of(store.recording_at[position]).stop
            found[position : min(end, position + max(1, round(store.fps)))] = True
        if self.clips:
            index = ClipIndex(self.clips)
            for recording, thumbnails in _thumbnails(store, mask):
                for match in index.matches(thumbnails, store.fps):
                    found[store.positions_of(recording)][_inside(match.steps, store.fps)] = True
        return found & mask

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {f"marks@{fps!r}": marks for fps, marks in self.step_marks.items()}
        arrays["seconds"] = self.second_marks
        arrays["thumbnails"] = np.concatenate([np.empty((0, VALUES), np.uint8), *self.clips])
        arrays["clip_lengths"] = np.array([len(clip) for clip in self.clips], np.int64)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], fps: float) -> "Fingerprints":
        if "marks" in arrays:  # format 1, at the run's rate
            return cls({fps: arrays["marks"]})
        step_marks = {float(key.partition("@")[2]): marks for key, marks in arrays.items() if "@" in key}
        clips = np.split(arrays["thumbnails"], arrays["clip_lengths"].cumsum())[:-1]
        return cls(step_marks, arrays["seconds"], clips)


@lru_cache(1)  # each fold asks again
def find_copies(store: Store) -> list[Copies]:
    """What several recordings have in common: a whole video, or a stretch of the same pictures or gaze."""
    sharing = defaultdict(list)
    for index, shard in enumerate(store.shards):
        if shard.has_video:
            sharing[shard.video_key].append(index)
    whole = [[store.positions_of(index) for index in same] for same in sharing.values() if len(same) > 1]
    return [*whole, *_same_pictures(store, [same[0] for same in sharing.values()]), *_same_gaze(store)]


def _same_pictures(store: Store, recordings: list[int]) -> Iterator[Copies]:
    index = ClipIndex([each_second(_thumbnails_of(store, recording), store.fps) for recording in recordings])
    for number, recording in enumerate(recordings):
        for match in index.matches(_thumbnails_of(store, recording), store.fps, other_than=number):
            other = recordings[match.clip]
            first = max(match.steps.start, match.offset)
            end = min(match.steps.stop, match.offset + store.lengths[other])
            starts = store.starts[recording], store.starts[other] - match.offset
            yield [slice(int(start + first), int(start + end)) for start in starts]


def _same_gaze(store: Store) -> Iterator[Copies]:
    everywhere = np.arange(store.steps)
    positions, marks = _gaze_marks(everywhere, store.gaze_at(everywhere, np.array(0)))
    _, first_with_mark, mark = np.unique(marks, return_index=True, return_inverse=True)
    originals = positions[first_with_mark[mark]]
    marks_in = np.bincount(store.recording_at[positions], minlength=len(store.shards))
    copied = store.recording_at[originals] != store.recording_at[positions]
    positions, originals = positions[copied], originals[copied]

    pairings = np.c_[store.recording_at[originals], store.recording_at[positions], positions - originals]
    kinds, kind_of, counts = np.unique(pairings, axis=0, return_inverse=True, return_counts=True)
    for kind in np.flatnonzero(counts >= 2 * _MOVES):
        original, copy, shift = kinds[kind].tolist()
        if counts[kind] >= min(_LONG_S * store.fps, marks_in[[original, copy]].min() / 2):
            first, last = positions[kind_of == kind][[0, -1]].tolist()
            # A mark stands at the first of its movements, and those in a recording's last second are mixed up.
            ends = store.positions_of(copy).stop, store.positions_of(original).stop + shift
            end = min(last + 1 + max(2 * _MOVES, round(2 * store.fps)), *ends)
            yield [slice(first, end), slice(first - shift, end - shift)]


def _inside(steps: slice, fps: float) -> slice:
    """A match without the second at each end, in which it may already have ended."""
    margin = min(round(fps) + 1, (steps.stop - steps.start) // 3)
    return slice(steps.start + margin, steps.stop - margin)


def _thumbnails(store: Store, mask: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    for index in np.unique(store.recording_at[mask]).tolist():
        if store.shards[index].has_video:
            yield index, _thumbnails_of(store, index)


def _thumbnails_of(store: Store, recording: int) -> np.ndarray:
    shard = store.shards[recording]
    if shard.video_digest is None:  # format 1
        return np.stack(list(shard.read_frames(store.folder, THUMBNAIL))).reshape(-1, VALUES)
    return np.concatenate(map_track(store.folder.local(shard.frames_file(THUMBNAIL)))).reshape(-1, VALUES)


def _as_numbers(keys: list[str | None]) -> np.ndarray:
    return np.array([int((key or "0")[:16], 16) for key in keys], np.uint64)


def _second_marks(store: Store, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The steps at whole seconds, marked by the video's bytes and the time. These hold at any rate."""
    positions = np.flatnonzero(mask)
    recordings = store.recording_at[positions]
    videos = _as_numbers([shard.video_digest for shard in store.shards])[recordings]
    steps = positions - store.starts[recordings]
    seconds = np.round(steps / store.fps)
    kept = (videos > 0) & (np.round(seconds * store.fps) == steps)
    return positions[kept], (videos + seconds.astype(np.uint64))[kept].view(np.int64)


def _step_marks(store: Store, mask: np.ndarray, fps: float) -> tuple[np.ndarray, np.ndarray]:
    """Marks as they come out at a rate: of the gaze, which outlasts cutting, and at the store's rate of the video."""
    if fps != store.fps:
        return _gaze_marks(*_gaze_at_rate(store, mask, fps))
    positions = np.flatnonzero(mask)
    recordings = store.recording_at[positions]
    videos = _as_numbers([shard.video_key for shard in store.shards])[recordings]
    by_video = (videos + (positions - store.starts[recordings]).astype(np.uint64)).view(np.int64)
    with_gaze, by_gaze = _gaze_marks(positions, store.gaze_at(positions, np.array(0)))
    return np.concatenate([positions[videos > 0], with_gaze]), np.concatenate([by_video[videos > 0], by_gaze])


def _gaze_at_rate(store: Store, mask: np.ndarray, fps: float) -> tuple[np.ndarray, np.ndarray]:
    """The first observer's gaze as a store at `fps` would hold it, and the nearest masked positions of this one."""
    positions, places = [np.empty(0, np.int64)], [np.empty((0, 2), np.float32)]
    for index in np.unique(store.recording_at[mask]):
        shard = store.shards[index]
        aligned = gaze_at_steps(
            shard.read_samples(store.folder, store.fps), int(shard.steps * fps / store.fps) + 1, fps
        )
        nearest = store.starts[index] + np.round(aligned.step * store.fps / fps).astype(int).clip(max=shard.steps - 1)
        kept = (aligned.observer == 0) & mask[nearest]
        positions.append(nearest[kept])
        places.append(aligned.xy[kept])
    return np.concatenate(positions), np.concatenate(places)


def _gaze_marks(positions: np.ndarray, gaze: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A hash of each run of movements, and the position at which it begins."""
    valid = ~np.isnan(gaze[:, 0])
    places = np.ascontiguousarray(gaze[valid]).view(np.uint64).ravel()
    moved = np.diff(places, prepend=np.uint64(0)) != 0
    places = places[moved]
    marks = np.zeros(max(0, len(places) - _MOVES), np.uint64)
    for offset in range(_MOVES):
        marks ^= marks >> np.uint64(29)
        marks ^= places[offset : offset + len(marks)]
        marks *= _MIXER
    return positions[valid][moved][: len(marks)], marks.view(np.int64)
