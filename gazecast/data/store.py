"""Reading a prepared store. Its recordings lie end to end; a position is a step's index along all of them."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import joblib
import numpy as np
from pydantic import BaseModel, ValidationError

from gazecast.core.errors import GazecastError
from gazecast.core.settings import describe_invalid
from gazecast.core.storage import Address, Folder, key_of
from gazecast.data.align import covered_steps
from gazecast.data.caches import CachedTrack, Caches, Derivation
from gazecast.data.ranges import Piecewise, Ranges
from gazecast.data.shard import SMALL, Shard, Size, size_name
from gazecast.data.tracks import Shrunk, Track

MANIFEST = "store.json"
STORE_FORMAT = 2
_LARGE_STEPS = 1_000_000  # 12 GB of small frames
_READS_AT_ONCE = 16

Value = TypeVar("Value")


class Manifest(BaseModel):
    format: int
    fps: float
    source: str | None = None  # what was prepared
    remarks: list[str] = []  # on what of that was not used
    recordings: list[Shard]

    @classmethod
    def read(cls, folder: Folder) -> "Manifest":
        saved = folder.read_versioned(MANIFEST, "store", STORE_FORMAT)
        try:
            manifest = cls.model_validate(saved)
        except ValidationError as error:
            raise GazecastError(f"{folder}/{MANIFEST} is damaged: {describe_invalid(error, {})}") from error
        if not manifest.recordings or not manifest.fps > 0:
            raise GazecastError(f"{folder}/{MANIFEST} is damaged: it has no recordings or no rate")
        return manifest


@dataclass(eq=False)
class Store:
    folder: Folder
    fps: float
    shards: list[Shard] = field(repr=False)
    remarks: list[str] = field(default_factory=list, repr=False)
    caches: Caches = field(default=None, repr=False)  # type: ignore[assignment]

    def __post_init__(self) -> None:
        self.lengths = np.array([shard.steps for shard in self.shards])
        self.starts = self.lengths.cumsum() - self.lengths
        self.steps = int(self.lengths.sum())
        self.observer_counts = np.array([len(shard.observers) for shard in self.shards])
        self.observers = np.arange(max(1, self.observer_counts.max()))  # of the recording that has most
        self.recording_at = Piecewise(np.append(self.starts, self.steps), np.arange(len(self.shards)))
        self.caches = self.caches or Caches(self.folder)
        self._sample_starts = np.append(0, (self.lengths * self.observer_counts).cumsum())

    @classmethod
    def open(cls, address: Address) -> "Store":
        manifest = Manifest.read(Folder(address))
        return cls(Folder(address), manifest.fps, manifest.recordings, manifest.remarks)

    def __fspath__(self) -> str:
        return self.folder.address

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers get the description, and read the rest themselves. Unpickled in parts, it takes less memory."""
        parts = [pickle.dumps(self.shards[first : first + 100]) for first in range(0, len(self.shards), 100)]
        return _unpickled, (self.folder, self.fps, parts, self.remarks, self.caches)

    def subset(self, shards: Sequence[Shard]) -> "Store":
        return self if list(shards) == self.shards else replace(self, shards=list(shards))

    @property
    def has_video(self) -> bool:
        return any(shard.has_video for shard in self.shards)

    @property
    def has_gaze(self) -> bool:
        return any(shard.has_gaze for shard in self.shards)

    @property
    def has_video_with_gaze(self) -> bool:
        return any(shard.has_video and shard.has_gaze for shard in self.shards)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for shard in self.shards for note in shard.notes))

    @property
    def source_files(self) -> list[str]:
        return [file for shard in self.shards for file in shard.files]

    @cached_property
    def key(self) -> str:
        """Of its recordings, in their order. It names the caches that span them all."""
        return key_of([shard.key for shard in self.shards], [shard.aligned_digest for shard in self.shards])

    @property
    def is_slow_to_read(self) -> bool:
        """Whether batches have to come over a network or off a disk, and not out of memory."""
        return self.folder.is_remote or self.steps > _LARGE_STEPS

    @cached_property
    def labelled(self) -> Ranges:
        """The positions inside a labelled or listed segment."""
        covered = (covered_steps(shard.segments, shard.steps, self.fps) for shard in self.shards)
        return Ranges.union(map(Ranges.of, covered, self.starts))

    @cached_property
    def has_events(self) -> np.ndarray:
        """Whether each recording's tracker told fixations from saccades."""
        return (np.maximum.reduceat(self._events, self._sample_starts[:-1]) > 0) & (self.observer_counts > 0)

    def by_position(self, by_recording: Iterable, dtype: type) -> np.ndarray:
        return np.repeat(np.array(list(by_recording), dtype), self.lengths)

    def positions_of(self, recording: int) -> slice:
        return slice(int(self.starts[recording]), int(self.starts[recording] + self.lengths[recording]))

    def count_in_each(self, mask: np.ndarray) -> np.ndarray:
        """How many of the masked positions each recording has."""
        return np.array([np.count_nonzero(own) for own in np.split(mask, self.starts[1:])])

    def recordings_with(self, mask: np.ndarray) -> list[int]:
        return np.flatnonzero(self.count_in_each(mask)).tolist()  # type: ignore[no-any-return]

    def samples_at(self, positions: np.ndarray, observers: np.ndarray) -> np.ndarray:
        """Gaze samples are numbered by position, then observer. -1 where the recording has no such observer."""
        recording = self.recording_at[positions]
        count = self.observer_counts[recording]
        samples = self._sample_starts[recording] + (positions - self.starts[recording]) * count + observers
        return np.where(observers < count, samples, -1)

    def place_of_samples(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their positions and observers."""
        recording = self._sample_starts.searchsorted(samples, "right") - 1
        steps, observers = np.divmod(samples - self._sample_starts[recording], self.observer_counts[recording])
        return self.starts[recording] + steps, observers

    def gaze_at(self, positions: np.ndarray, observers: np.ndarray) -> np.ndarray:
        """Gaze `[..., 2]`; NaN where it is lost or the recording has no such observer."""
        return np.array(self.gaze[self.samples_at(positions, observers)])

    def crowd_at(self, positions: np.ndarray) -> np.ndarray:
        """Every observer's gaze, `[..., observers, 2]`."""
        return self.gaze_at(positions[..., None], self.observers)

    def crowd_in(self, steps: range) -> np.ndarray:
        """Over positions of one recording, for its own observers. It is read-only."""
        count = self.observer_counts[self.recording_at[steps.start]]
        first = int(self.samples_at(np.array(steps.start), np.array(0)))
        return self.gaze[first : first + len(steps) * count].reshape(len(steps), count, 2)

    def events_at(self, positions: np.ndarray, observers: np.ndarray) -> np.ndarray:
        return np.asarray(self._events[self.samples_at(positions, observers)])

    def read_frames(self, recording: int, size: Size, steps: np.ndarray) -> Iterator[np.ndarray]:
        """At ascending steps, and without caching them."""
        return self.shards[recording].read_frames(self.folder, size, steps)

    def frames(self, size: Size = SMALL) -> Track:
        """RGB frames `[height, width, 3]`. Sizes that the store lacks are cached when first read."""

        def kept(index: int) -> tuple[Folder, str]:
            return self.folder, self.shards[index].frames_file(size)

        def read(index: int, done: int) -> Iterable[np.ndarray]:
            return self.read_frames(index, size, np.arange(done, self.lengths[index]))

        shape = (size[1], size[0], 3)
        if size == SMALL:
            return Track(self.starts, kept, shape, np.uint8)
        if SMALL[0] % size[0] == SMALL[1] % size[1] == 0:
            return Shrunk(self.frames(), *size)
        cached = CachedTrack(self, Derivation("frames", lambda _: f"frames-{size_name(size)}", shape, np.uint8, read))
        is_kept = [shard.kept_size == size for shard in self.shards]
        if not any(is_kept):
            return cached
        return Track(self.starts, lambda index: kept(index) if is_kept[index] else cached.make(index), shape, np.uint8)

    def read_each(self, read: Callable[[int], Value], recordings: Iterable[int]) -> Iterator[Value]:
        """In order. From a remote store, several are fetched at once."""
        pool = joblib.Parallel(_READS_AT_ONCE if self.folder.is_remote else 1, "threading", return_as="generator")
        return pool(map(joblib.delayed(read), recordings))  # type: ignore[no-any-return]

    def joined(self, name: str, read: Callable[[int], np.ndarray], length: int, empty: np.ndarray) -> np.ndarray:
        """An array for each recording, end to end and then `empty`. It is cached as one file, and memory-mapped."""
        if len(self.shards) == 1:
            return np.concatenate([read(0), empty])

        def write(path: Path) -> None:
            shape = (length + len(empty), *empty.shape[1:])
            header = {"descr": np.lib.format.dtype_to_descr(empty.dtype), "fortran_order": False, "shape": shape}
            with path.open("wb") as file:
                np.lib.format.write_array_header_1_0(file, header)
                for array in chain(self.read_each(read, range(len(self.shards))), [empty]):
                    file.write(array.tobytes())

        path = self.caches.local(f"{self.key}-{name}.npy", write)
        try:
            return np.asarray(np.load(path, mmap_mode="r"))
        except (ValueError, EOFError) as error:
            raise GazecastError(f"{path} is damaged; delete it, and it is made again") from error

    @cached_property
    def gaze(self) -> np.ndarray:
        """All samples `[samples, 2]`, and a last one that stands for none. The workers of a node share its pages."""
        return self._by_sample("xy", np.full((1, 2), np.nan, np.float32))

    @cached_property
    def _events(self) -> np.ndarray:
        return self._by_sample("event", np.zeros(1, np.uint8))

    def _by_sample(self, column: str, lost: np.ndarray) -> np.ndarray:
        def read(recording: int) -> np.ndarray:
            shard = self.shards[recording]
            gaze, values = shard.read_gaze(self.folder), lost.repeat(shard.steps * len(shard.observers), 0)
            values[gaze.step.astype(np.int64) * len(shard.observers) + gaze.observer] = getattr(gaze, column)
            return values

        return self.joined(f"gaze-{column}", read, int(self._sample_starts[-1]), lost)


def _unpickled(folder: Folder, fps: float, parts: list[bytes], remarks: list[str], caches: Caches) -> Store:
    return Store(folder, fps, [shard for part in parts for shard in pickle.loads(part)], remarks, caches)
