"""What is computed from a store once, and kept with it: features, maps, frames of other sizes, indices."""

import logging
import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from gazecast.core.console import with_progress
from gazecast.core.errors import GazecastError
from gazecast.core.local_cache import cache_home
from gazecast.core.storage import Folder, key_of
from gazecast.data.tracks import File, Track, map_track, write_track

if TYPE_CHECKING:
    from gazecast.data.store import Store

_FOLDER = "caches"
_LARGE_BYTES = 200e6
_WORTH_LISTING = 20  # names; fewer are looked up one by one
_PART_FRAMES = 512  # the most work that an interruption loses

Encode = Callable[[Iterable[np.ndarray]], Iterable[np.ndarray]]  # from inputs to an array for each

log = logging.getLogger(__name__)


@dataclass
class Caches:
    """They go in the store. If that is read-only, they go in `spare`, else in this machine's cache."""

    store: Folder
    spare: Folder | None = None  # which all the nodes of a job see
    _writable: Folder | None = None

    def find(self, name: str) -> File | None:
        folders = (folder for folder in self._folders() if folder.exists(f"{_FOLDER}/{name}"))
        return next(((folder, f"{_FOLDER}/{name}") for folder in folders), None)

    def lacking(self, names: Set[str]) -> Set[str]:
        if len(names) < _WORTH_LISTING:
            return {name for name in names if not self.find(name)}
        return names - {name for folder in self._folders() for name in folder.names(_FOLDER)}

    def local(self, name: str, write: Callable[[Path], None]) -> Path:
        """A cache's file on this machine. If there is no such cache, it is written first."""
        folder, file = self.find(name) or self.write(name, write)
        return folder.local(file)

    def write(self, name: str, write: Callable[[Path], None]) -> File:
        with self.writable().writing(f"{_FOLDER}/{name}") as path:
            write(path)
        return self.writable(), f"{_FOLDER}/{name}"

    def delete(self, name: str) -> None:
        self.writable().delete(f"{_FOLDER}/{name}")

    def writable(self) -> Folder:
        if self._writable is None:
            *preferred, last = self._folders()
            self._writable = next(filter(_is_writable, preferred), last)
            if self._writable is not self.store:
                log.info("%s is read-only, so what is computed from it is kept in %s", self.store, self._writable)
        return self._writable

    def keep_spare_in(self, folder: Folder) -> None:
        if self.spare is None:
            self.spare = folder
            if self._writable is not self.store:
                self._writable = None

    def _folders(self) -> list[Folder]:
        on_this_machine = Folder(cache_home() / "read-only" / key_of(self.store.address))
        return [folder for folder in (self.store, self.spare, on_this_machine) if folder]


def _is_writable(folder: Folder) -> bool:
    name = f"{_FOLDER}/.probe-{uuid.uuid4().hex[:8]}"
    try:
        folder.write(name, "")
        folder.delete(name)
    except OSError:
        return False
    return True


@dataclass(frozen=True)
class Derivation:
    """How a track is made: inputs are read on a CPU, and encoded on the device that the encoder has."""

    name: str  # for messages
    key: Callable[[int], str]  # of a recording: all that its arrays depend on, besides its video
    shape: tuple[int, ...]
    dtype: DTypeLike
    read: Callable[[int, int], Iterable[np.ndarray]]  # a recording's inputs, leaving out so many at its start
    encode: Encode | None = None  # without it, they are the arrays
    stride: int = 1  # steps to an array
    frames_an_input: int = 1


class CachedTrack(Track):
    """A recording's file is made when it is first read, in parts that outlast an interruption."""

    def __init__(self, store: "Store", derivation: Derivation) -> None:
        super().__init__(store.starts, self.make, derivation.shape, derivation.dtype, derivation.stride)
        self.derivation, self._store, self._caches = derivation, store, store.caches
        self._stem, self._is_announced = cache(self._stem_of), False

    def missing(self, recordings: Iterable[int]) -> list[int]:
        """Of those that share a file, the first."""
        by_name = {f"{self._stem(index)}.arrow": index for index in [*recordings][::-1]}
        return sorted(by_name[name] for name in self._caches.lacking(by_name.keys()))

    def make(self, recording: int) -> File:
        if found := self._caches.find(f"{self._stem(recording)}.arrow"):
            return found
        self.announce()
        if self.derivation.encode is None:
            return self._write(f"{self._stem(recording)}.arrow", self._inputs(recording, 0))
        for first, inputs in self.inputs_to_encode(recording):
            self.encode_part(recording, first, inputs)
        return self._join_parts(recording)

    def inputs_to_encode(self, recording: int) -> Iterator[tuple[int, Iterator[np.ndarray]]]:
        """Those of each part from the first that is missing, with the number of its first array."""
        parts = self.parts(recording)
        done = next((first for first, name in parts.items() if not self._caches.find(name)), None)
        if done is not None:
            inputs = self._inputs(recording, done)
            yield from ((first, islice(inputs, self._part_length)) for first in parts if first >= done)

    def encode_part(self, recording: int, first: int, inputs: Iterable[np.ndarray]) -> None:
        assert self.derivation.encode is not None
        self._write(self.parts(recording)[first], self.derivation.encode(inputs))

    def parts(self, recording: int) -> dict[int, str]:
        """Their names, by the number of their first array."""
        stem = self._stem(recording)
        count, length = self._count(recording), self._part_length
        return {first: f"{stem}-{first}-to-{first + length}.arrow" for first in range(0, count, length)}

    def announce(self) -> None:
        size = self._store.steps / self._stride * math.prod(self.shape) * self.dtype.itemsize
        if size > _LARGE_BYTES and not self._is_announced:
            self._is_announced = True
            log.info("The %s take up to %.1f GB in %s", self.derivation.name, size / 1e9, self._caches.writable())

    @property
    def _part_length(self) -> int:
        return max(1, _PART_FRAMES // self.derivation.frames_an_input)

    def _count(self, recording: int) -> int:
        return -(-self._store.shards[recording].steps // self._stride)

    def _inputs(self, recording: int, done: int) -> Iterator[np.ndarray]:
        shards = self._store.shards
        doing = f"Computing the {self.derivation.name} of {shards[recording].name} ({recording + 1}/{len(shards)})"
        return with_progress(self.derivation.read(recording, done), self._count(recording) - done, doing)

    def _stem_of(self, recording: int) -> str:
        shard = self._store.shards[recording]
        return f"{shard.video_key or shard.key}-{self.derivation.key(recording)}"

    def _join_parts(self, recording: int) -> File:
        name, parts = f"{self._stem(recording)}.arrow", self.parts(recording).values()

        def arrays() -> Iterator[np.ndarray]:
            for part in parts:
                folder, file = self._caches.find(part) or (self._caches.writable(), f"{_FOLDER}/{part}")
                yield from chain(*map_track(folder.local(file)))

        try:
            file = self._write(name, arrays())
        except (GazecastError, OSError):
            if joined := self._caches.find(name):  # by another process, which then deleted the parts
                return joined
            raise
        for part in parts:
            self._caches.delete(part)
        return file

    def _write(self, name: str, arrays: Iterable[np.ndarray]) -> File:
        return self._caches.write(name, lambda path: write_track(path, arrays, self.shape, self.dtype))
