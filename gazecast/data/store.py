"""Reading a prepared store. Its recordings lie end to end; a position is a step's index along all of them."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from pydantic import BaseModel, ValidationError

from gazecast.core.errors import GazecastError
from gazecast.core.settings import describe_invalid
from gazecast.core.storage import Address, Folder
from gazecast.data.align import covered_steps
from gazecast.data.shard import SMALL, Shard, Size, size_name
from gazecast.data.tracks import Track, map_track, write_track

MANIFEST = "store.json"
STORE_FORMAT = 2
_LARGE_BYTES = 200e6
_PART = 512  # arrays of a cache, which is the most work that an interruption loses

log = logging.getLogger(__name__)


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

    def __post_init__(self) -> None:
        self.lengths = np.array([shard.steps for shard in self.shards])
        self.starts = self.lengths.cumsum() - self.lengths
        self.steps = int(self.lengths.sum())
        self.observer_counts = np.array([len(shard.observers) for shard in self.shards])
        self.observers = np.arange(max(1, self.observer_counts.max()))  # of the recording that has most
        gaze_steps = self.lengths * self.observer_counts
        self._gaze_starts = gaze_steps.cumsum() - gaze_steps
        self._announced: set[tuple[int, ...]] = set()

    @classmethod
    def open(cls, address: Address) -> "Store":
        manifest = Manifest.read(Folder(address))
        return cls(Folder(address), manifest.fps, manifest.recordings, manifest.remarks)

    def __fspath__(self) -> str:
        return self.folder.address

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers get the description, and read the rest themselves."""
        return Store, (self.folder, self.fps, self.shards, self.remarks)

    def subset(self, shards: Sequence[Shard]) -> "Store":
        return self if list(shards) == self.shards else replace(self, shards=list(shards))

    @property
    def has_video(self) -> bool:
        return any(shard.has_video for shard in self.shards)

    @property
    def has_gaze(self) -> bool:
        return any(shard.has_gaze for shard in self.shards)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for shard in self.shards for note in shard.notes))

    @property
    def source_files(self) -> list[str]:
        return [file for shard in self.shards for file in shard.files]

    @cached_property
    def recording_at(self) -> np.ndarray:
        return self.by_position(range(len(self.shards)))

    @cached_property
    def labelled(self) -> np.ndarray:
        """Whether each position lies inside a labelled or listed segment."""
        return np.concatenate([covered_steps(shard.segments, shard.steps, self.fps) for shard in self.shards])

    @cached_property
    def has_events(self) -> np.ndarray:
        """Whether each recording's tracker told fixations from saccades."""
        return (np.maximum.reduceat(self._gaze[1], self._gaze_starts) > 0) & (self.observer_counts > 0)

    def by_position(self, by_recording: Iterable) -> np.ndarray:
        return np.repeat(np.array(list(by_recording)), self.lengths)

    def positions_of(self, recording: int) -> slice:
        return slice(int(self.starts[recording]), int(self.starts[recording] + self.lengths[recording]))

    def gaze_at(self, positions: np.ndarray, observers: np.ndarray) -> np.ndarray:
        """Gaze `[..., 2]`; NaN where it is lost or the recording has no such observer."""
        return np.asarray(self._gaze[0].take(self._gaze_index(positions, observers), axis=0))

    def crowd_at(self, positions: np.ndarray) -> np.ndarray:
        """Every observer's gaze, `[..., observers, 2]`."""
        return self.gaze_at(positions[..., None], self.observers)

    def events_at(self, positions: np.ndarray, observers: np.ndarray) -> np.ndarray:
        return np.asarray(self._gaze[1][self._gaze_index(positions, observers)])

    def frames(self, size: Size = SMALL) -> Track:
        """RGB frames `[height, width, 3]`. Sizes that the store lacks are cached when first read."""
        shape = (size[1], size[0], 3)

        def locate(index: int) -> Path:
            shard = self.shards[index]
            if size == SMALL or self.folder.exists(shard.frames_file(size)):
                return self.folder.local(shard.frames_file(size))
            frames = partial(shard.read_frames, self.folder, size)
            return self._cached(f"{shard.video_key}-frames-{size_name(size)}", frames, shape, np.uint8)

        return Track(self.starts, locate, shape, np.uint8)

    def cache(
        self,
        key: Callable[[int], str],
        shape: tuple[int, ...],
        dtype: DTypeLike,
        make: Callable[[int, int], Iterable],
        stride: int = 1,
    ) -> Track:
        """An array every `stride` steps. `key` names all else than the video in it.

        `make` yields those of a recording, leaving out so many at its start as an interrupted process has kept.
        """

        def locate(index: int) -> Path:
            shard = self.shards[index]
            stem = f"{shard.video_key or shard.key}-{key(index)}"
            if self.folder.exists(_cache_file(stem)):
                return self.folder.local(_cache_file(stem))
            parts = [_cache_file(f"{stem}-from-{first}") for first in range(0, shard.steps // stride + 1, _PART)]
            arrays = partial(self._kept_in_parts, parts, partial(make, index), shape, dtype)
            path = self._cached(stem, arrays, shape, dtype, stride)
            for part in filter(self.folder.exists, parts):
                self.folder.delete(part)
            return path

        return Track(self.starts, locate, shape, dtype, stride)

    def _kept_in_parts(
        self, parts: list[str], make: Callable[[int], Iterable], shape: tuple[int, ...], dtype: DTypeLike
    ) -> Iterator[np.ndarray]:
        kept = list(takewhile(self.folder.exists, parts))
        for chunks in [map_track(self.folder.local(part)) for part in kept]:
            yield from chain(*chunks)
        remaining = iter(make(len(kept) * _PART))
        for part in parts[len(kept) :]:
            arrays = list(islice(remaining, _PART))
            if len(arrays) == _PART:
                with self.folder.writing(part) as path:
                    write_track(path, arrays, shape, dtype)
            yield from arrays
        yield from remaining

    def _cached(
        self, stem: str, make: Callable[[], Iterable], shape: tuple[int, ...], dtype: DTypeLike, stride: int = 1
    ) -> Path:
        name = _cache_file(stem)
        if not self.folder.exists(name):
            size = self.steps / stride * math.prod(shape) * np.dtype(dtype).itemsize
            if size > _LARGE_BYTES and shape not in self._announced:
                self._announced.add(shape)
                log.info("This cache takes up to %.1f GB in %s", size / 1e9, self.folder)
            with self.folder.writing(name) as path:
                write_track(path, make(), shape, dtype)
        return self.folder.local(name)

    def _gaze_index(self, positions: np.ndarray, observers: np.ndarray) -> np.ndarray:
        recording = self.recording_at[positions]
        index = self._gaze_starts[recording] + observers * self.lengths[recording] + positions - self.starts[recording]
        return np.where(observers < self.observer_counts[recording], index, -1)

    @cached_property
    def _gaze(self) -> tuple[np.ndarray, np.ndarray]:
        """Every observer's gaze and events, end to end, and a last entry that stands for no gaze."""
        total = int((self.lengths * self.observer_counts).sum()) + 1
        xy, events = np.full((total, 2), np.nan, np.float32), np.zeros(total, np.uint8)
        for shard, start in zip(self.shards, self._gaze_starts, strict=True):
            gaze = shard.read_gaze(self.folder)
            index = start + gaze.observer.astype(np.int64) * shard.steps + gaze.step
            xy[index], events[index] = gaze.xy, gaze.event
        return xy, events


def _cache_file(stem: str) -> str:
    return f"caches/{stem}.arrow"
