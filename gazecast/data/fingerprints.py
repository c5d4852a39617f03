"""Recognising steps by their content: those that a run has been trained on, and those that a store holds twice."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from gazecast.data.align import gaze_at_steps
from gazecast.data.files import read_json
from gazecast.data.pictures import VALUES, ClipIndex, each_second, whole_seconds
from gazecast.data.ranges import Ranges
from gazecast.data.shard import THUMBNAIL
from gazecast.data.store import Store
from gazecast.data.tracks import map_track

Copies = list[slice]  # equally long ranges of positions that hold the same
_MOVES = 5  # this many gaze movements in a row do not recur by chance
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_LONG_S = 10  # shorter copies of gaze must cover half of one recording
_STEPS_AT_ONCE = 4_000_000  # of more steps than these, only a share of the marks is kept


@dataclass
class Fingerprints:
    """Of some steps: marks of their gaze and of their video's bytes, and a thumbnail for each second."""

    step_marks: dict[float, np.ndarray] = field(default_factory=dict)  # by the rate that they were taken at
    second_marks: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    clips: list[np.ndarray] = field(default_factory=list)
    thinning: int = 1  # of so many step marks one is kept, chosen by its value

    @classmethod
    def of(cls, store: Store, steps: Ranges) -> "Fingerprints":
        clips, seconds = {}, _seconds_of(store)
        for own in steps & Ranges(store.starts, store.starts + store.lengths):
            index = int(store.recording_at[own.start])
            if store.shards[index].has_video:
                times = store.starts[index] + whole_seconds(store.shards[index].steps, store.fps)
                clip = seconds[index][slice(*times.searchsorted([own.start, own.stop]))]
                clips[_digest(clip)] = clip
        thinning, step_marks, second_marks = _thinning_for(len(steps)), [], []
        for positions in _in_parts(steps):
            marks = marks_of_steps(store, positions, store.fps)[1]
            step_marks.append(marks[marks % thinning == 0])
            second_marks.append(_second_marks(store, positions)[1])
        clips_with_seconds = [clip for clip in clips.values() if len(clip)]
        return cls({store.fps: _distinct(*step_marks)}, _distinct(*second_marks), clips_with_seconds, thinning)

    def __or__(self, other: "Fingerprints") -> "Fingerprints":
        step_marks = dict(self.step_marks)
        for fps, marks in other.step_marks.items():
            step_marks[fps] = _distinct(step_marks.get(fps, marks), marks)
        clips = list({_digest(clip): clip for clip in self.clips + other.clips}.values())
        second_marks = _distinct(self.second_marks, other.second_marks)
        return Fingerprints(step_marks, second_marks, clips, max(self.thinning, other.thinning))

    def find_in(self, store: Store, steps: Ranges) -> np.ndarray:
        """A mask of those of the steps that have these fingerprints."""
        found, wanted = np.zeros(store.steps, bool), np.zeros(store.steps, bool)

        def mark(positions: np.ndarray, length: int) -> None:
            ends = (store.starts + store.lengths)[store.recording_at[positions]]
            for ahead in range(length):
                found[np.minimum(positions + ahead, ends - 1)] = True

        for own in _in_parts(steps):
            wanted[own] = True
            for fps, known in self.step_marks.items():
                positions, marks = marks_of_steps(store, own, fps)
                mark(positions[np.isin(marks, known)], self.thinning)
            positions, marks = _second_marks(store, own)
            mark(positions[np.isin(marks, self.second_marks)], max(1, round(store.fps)))
        if self.clips:
            index = ClipIndex(self.clips)
            videos = [recording for recording in store.recordings_with(wanted) if store.shards[recording].has_video]
            for recording, thumbnails in zip(videos, _thumbnails(store, videos), strict=True):
                for match in index.matches(thumbnails, store.fps):
                    found[store.positions_of(recording)][_inside(match.steps, store.fps)] = True
        return found & wanted

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {f"marks@{fps!r}": marks for fps, marks in self.step_marks.items()}
        arrays["seconds"], arrays["thinning"] = self.second_marks, np.array([self.thinning])
        arrays["thumbnails"] = np.concatenate([np.empty((0, VALUES), np.uint8), *self.clips])
        arrays["clip_lengths"] = np.array([len(clip) for clip in self.clips], np.int64)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], fps: float) -> "Fingerprints":
        if "marks" in arrays:  # format 1, at the run's rate
            return cls({fps: arrays["marks"]})
        step_marks = {float(key.partition("@")[2]): marks for key, marks in arrays.items() if "@" in key}
        clips = np.split(arrays["thumbnails"], arrays["clip_lengths"].cumsum())[:-1]
        return cls(step_marks, arrays["seconds"], clips, int(arrays.get("thinning", [1])[0]))


def find_copies(store: Store) -> list[Copies]:
    """What several recordings have in common: a whole video, or a stretch of the same pictures or gaze."""

    def write(path: Path) -> None:
        path.write_text(json.dumps([[(own.start, own.stop) for own in copies] for copies in _copies_in(store)]))

    saved = read_json(store.caches.local(f"{store.key}-copies.json", write))
    return [[slice(*own) for own in copies] for copies in saved]


def _copies_in(store: Store) -> list[Copies]:
    sharing = defaultdict(list)
    for index, shard in enumerate(store.shards):
        if shard.has_video:
            sharing[shard.video_key].append(index)
    whole = [[store.positions_of(index) for index in same] for same in sharing.values() if len(same) > 1]
    return [*whole, *_same_pictures(store, [same[0] for same in sharing.values()]), *_same_gaze(store)]


def _same_pictures(store: Store, recordings: list[int]) -> Iterator[Copies]:
    seconds = _seconds_of(store)
    index = ClipIndex([seconds[recording] for recording in recordings])
    for number, (recording, thumbnails) in enumerate(zip(recordings, _thumbnails(store, recordings), strict=True)):
        for match in index.matches(thumbnails, store.fps, other_than=number):
            other = recordings[match.clip]
            first = max(match.steps.start, match.offset)
            end = min(match.steps.stop, match.offset + store.lengths[other])
            starts = store.starts[recording], store.starts[other] - match.offset
            yield [slice(int(start + first), int(start + end)) for start in starts]


def _same_gaze(store: Store) -> Iterator[Copies]:
    thinning, kept = _thinning_for(store.steps), []
    for own in _in_parts(Ranges.covering([0], [store.steps])):
        marked = np.stack(_gaze_marks(own, store.gaze_at(own, np.array(0))))
        kept.append(marked[:, marked[1] % thinning == 0])
    positions, marks = np.concatenate(kept, axis=1)
    _, first_with_mark, mark = np.unique(marks, return_index=True, return_inverse=True)
    originals = positions[first_with_mark[mark]]
    marks_in = np.bincount(store.recording_at[positions], minlength=len(store.shards))
    copied = store.recording_at[originals] != store.recording_at[positions]
    positions, originals = positions[copied], originals[copied]

    pairings = np.c_[store.recording_at[originals], store.recording_at[positions], positions - originals]
    kinds, kind_of, counts = np.unique(pairings, axis=0, return_inverse=True, return_counts=True)
    for kind in np.flatnonzero(counts >= max(2, 2 * _MOVES // thinning)):
        original, copy, shift = kinds[kind].tolist()
        if counts[kind] >= min(_LONG_S * store.fps / thinning, marks_in[[original, copy]].min() / 2):
            first, last = positions[kind_of == kind][[0, -1]].tolist()
            # A mark stands at the first of its movements, and those in a recording's last second are mixed up.
            ends = store.positions_of(copy).stop, store.positions_of(original).stop + shift
            unmarked = 8 * (thinning - 1)  # the steps at either end whose marks may all have been dropped
            end = min(last + 1 + unmarked + max(2 * _MOVES, round(2 * store.fps)), *ends)
            first = max(first - unmarked, store.positions_of(copy).start, store.positions_of(original).start + shift)
            yield [slice(first, end), slice(first - shift, end - shift)]


def _inside(steps: slice, fps: float) -> slice:
    """A match without the second at each end, in which it may already have ended."""
    margin = min(round(fps) + 1, (steps.stop - steps.start) // 3)
    return slice(steps.start + margin, steps.stop - margin)


def _thinning_for(steps: int) -> int:
    return 1 << ((steps - 1) // _STEPS_AT_ONCE).bit_length() if steps else 1


def _in_parts(steps: Ranges) -> Iterator[np.ndarray]:
    for first in range(0, len(steps), _STEPS_AT_ONCE):
        yield steps[np.arange(first, min(first + _STEPS_AT_ONCE, len(steps)))]


def _distinct(*marks: np.ndarray) -> np.ndarray:
    ordered = np.sort(np.concatenate([np.empty(0, np.int64), *marks]))
    return np.concatenate([ordered[:1], ordered[1:][np.diff(ordered) != 0]])


def _digest(clip: np.ndarray) -> int:
    return hash(clip.tobytes())


def _seconds_of(store: Store) -> list[np.ndarray]:
    """Each recording's thumbnails at whole seconds; none without video."""
    none = np.empty((0, VALUES), np.uint8)

    def read(recording: int) -> np.ndarray:
        return each_second(_thumbnails_of(store, recording), store.fps) if store.shards[recording].has_video else none

    counts = [len(whole_seconds(shard.steps, store.fps)) if shard.has_video else 0 for shard in store.shards]
    return np.split(store.joined("seconds", read, sum(counts), none), np.cumsum(counts)[:-1])


def _thumbnails(store: Store, recordings: list[int]) -> Iterator[np.ndarray]:
    return store.read_each(partial(_thumbnails_of, store), recordings)


def _thumbnails_of(store: Store, recording: int) -> np.ndarray:
    shard = store.shards[recording]
    if shard.video_digest is None:  # format 1
        return np.stack(list(shard.read_frames(store.folder, THUMBNAIL))).reshape(-1, VALUES)
    return np.concatenate(map_track(store.folder.local(shard.frames_file(THUMBNAIL)))).reshape(-1, VALUES)


def _as_numbers(keys: list[str | None]) -> np.ndarray:
    return np.array([int((key or "0")[:16], 16) for key in keys], np.uint64)


def _second_marks(store: Store, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The steps at whole seconds, marked by the video's bytes and the time. These hold at any rate."""
    recordings = store.recording_at[positions]
    videos = _as_numbers([shard.video_digest for shard in store.shards])[recordings]
    steps = positions - store.starts[recordings]
    seconds = np.round(steps / store.fps)
    kept = (videos > 0) & (np.round(seconds * store.fps) == steps)
    return positions[kept], (videos + seconds.astype(np.uint64))[kept].view(np.int64)


def marks_of_steps(store: Store, positions: np.ndarray, fps: float) -> tuple[np.ndarray, np.ndarray]:
    """Marks as they come out at a rate: of the gaze, which outlasts cutting, and at the store's rate of the video."""
    if fps != store.fps:
        return _gaze_marks(*_gaze_at_rate(store, positions, fps))
    recordings = store.recording_at[positions]
    videos = _as_numbers([shard.video_key for shard in store.shards])[recordings]
    by_video = (videos + (positions - store.starts[recordings]).astype(np.uint64)).view(np.int64)
    with_gaze, by_gaze = _gaze_marks(positions, store.gaze_at(positions, np.array(0)))
    return np.concatenate([positions[videos > 0], with_gaze]), np.concatenate([by_video[videos > 0], by_gaze])


def _gaze_at_rate(store: Store, wanted: np.ndarray, fps: float) -> tuple[np.ndarray, np.ndarray]:
    """The first observer's gaze as a store at `fps` would hold it, and the nearest wanted positions of this one."""
    positions, places = [np.empty(0, np.int64)], [np.empty((0, 2), np.float32)]
    for index in np.unique(store.recording_at[wanted]):
        shard = store.shards[index]
        aligned = gaze_at_steps(
            shard.read_samples(store.folder, store.fps), int(shard.steps * fps / store.fps) + 1, fps
        )
        nearest = store.starts[index] + np.round(aligned.step * store.fps / fps).astype(int).clip(max=shard.steps - 1)
        kept = (aligned.observer == 0) & (wanted[wanted.searchsorted(nearest).clip(max=len(wanted) - 1)] == nearest)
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
