"""Tracks with one fixed-shape array a step, as Arrow files: frames, encoder features, anticipated maps."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, lru_cache
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from gazecast.core.errors import GazecastError
from gazecast.core.storage import Folder

_CHUNK_BYTES = 16 << 20
_HEAD_BYTES = 1024  # holds the schema and the first chunk's metadata
_MAGIC_BYTES = 8
_MAPPED_FILES = 256
_FETCHES_AT_ONCE = 16

File = tuple[Folder, str]


def write_track(path: Path, arrays: Iterable[np.ndarray], shape: tuple[int, ...], dtype: DTypeLike) -> None:
    """Write `arrays` a chunk at a time, so that memory does not grow with their number."""
    width = math.prod(shape)
    column = pa.list_(pa.from_numpy_dtype(dtype), width)
    schema = pa.schema([("values", column)], metadata={"shape": json.dumps(shape)})
    chunk = np.empty((max(1, _CHUNK_BYTES // (width * np.dtype(dtype).itemsize)), *shape), dtype)
    remaining = iter(arrays)
    with pa.ipc.new_file(str(path), schema) as writer:
        while True:
            filled = 0
            for filled, array in enumerate(islice(remaining, len(chunk)), 1):
                chunk[filled - 1] = array
            if not filled:
                return
            values = pa.FixedSizeListArray.from_arrays(pa.array(chunk[:filled].ravel()), width)
            writer.write_batch(pa.record_batch([values], schema=schema))


def map_track(path: Path) -> list[np.ndarray]:
    """A file's chunks as read-only arrays over its memory map."""
    with refusing_damage(path), pa.memory_map(str(path)) as mapped:
        table = pa.ipc.open_file(mapped).read_all()
    shape = json.loads(table.schema.metadata[b"shape"])
    return [chunk.values.to_numpy().reshape(-1, *shape) for chunk in table["values"].chunks]


@contextmanager
def refusing_damage(path: object) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowInvalid) as error:
        if isinstance(error, PermissionError) or "AWS Error" in str(error):  # no fault of the file
            raise
        raise GazecastError(f"{path} is missing or damaged; delete it and prepare the data again") from error


class _MappedFile:
    def __init__(self, folder: Folder, name: str) -> None:
        self._chunks = map_track(folder.local(name))
        self.chunk_length = len(self._chunks[0])

    def copy(self, chunk: int, first: int, out: np.ndarray) -> None:
        out[:] = self._chunks[chunk][first : first + len(out)]


class _RemoteFile:
    """Only the bytes that are read are fetched. Chunks lie at equal distances, which the first one tells."""

    def __init__(self, folder: Folder, name: str, array_bytes: int) -> None:
        self._folder, self._name, self._array_bytes = folder, name, array_bytes
        head = folder.read_part(name, _HEAD_BYTES)
        stand_in = np.zeros(2 * _HEAD_BYTES + max(_CHUNK_BYTES, array_bytes), np.uint8)
        stand_in[: len(head)] = np.frombuffer(head, np.uint8)
        stream = pa.BufferReader(pa.py_buffer(stand_in[_MAGIC_BYTES:]))
        with refusing_damage(f"{folder}/{name}"):
            reader, before = pa.ipc.open_stream(stream), stream.tell()
            chunk = reader.read_next_batch()
        self.chunk_length, self._chunk_bytes = len(chunk), stream.tell() - before
        self._offset = chunk["values"].values.buffers()[1].address - stand_in.ctypes.data

    def copy(self, chunk: int, first: int, out: np.ndarray) -> None:
        offset = self._offset + chunk * self._chunk_bytes + first * self._array_bytes
        self._folder.read_into(self._name, offset, out.reshape(-1).view(np.uint8).data)


class Track:
    """One file a recording, addressed by position in the store. A file is opened when it is first read.

    With a `stride`, it has an array for every that many steps, which also stands for the steps up to the next.
    """

    def __init__(
        self, starts: np.ndarray, locate: Callable[[int], File], shape: Sequence[int], dtype: DTypeLike, stride: int = 1
    ) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self._starts, self._locate, self._stride = starts, cache(locate), stride
        self._mapped, self._remote = lru_cache(_MAPPED_FILES)(_MappedFile), cache(_RemoteFile)

    def take(self, positions: np.ndarray) -> np.ndarray:
        flat = positions.ravel()
        taken = np.empty((len(flat), *self.shape), self.dtype)
        recordings = np.searchsorted(self._starts, flat, side="right") - 1
        steps = (flat - self._starts[recordings]) // self._stride
        breaks = np.flatnonzero((np.diff(steps) != 1) | (np.diff(recordings) != 0)) + 1
        remote: dict[File, list[tuple[int, np.ndarray]]] = {}
        for first, end in pairwise([0, *breaks.tolist(), len(flat)]):
            file, run = self._locate(int(recordings[first])), (int(steps[first]), taken[first:end])
            if file[0].is_remote:
                remote.setdefault(file, []).append(run)
            else:
                _copy_run(self._mapped(*file), *run)
        if remote:
            with ThreadPoolExecutor(_FETCHES_AT_ONCE) as pool:
                list(pool.map(self._fetch, remote, remote.values()))
        return taken.reshape(*positions.shape, *self.shape)

    def _fetch(self, file: File, runs: list[tuple[int, np.ndarray]]) -> None:
        opened = self._remote(*file, math.prod(self.shape) * self.dtype.itemsize)
        for step, out in runs:
            _copy_run(opened, step, out)


class Shrunk(Track):
    """Another track's frames, made smaller by whole factors as they are read."""

    def __init__(self, frames: Track, width: int, height: int) -> None:
        self.shape, self.dtype, self._frames = (height, width, 3), frames.dtype, frames

    def take(self, positions: np.ndarray) -> np.ndarray:
        import cv2

        height, width, _ = self.shape
        stacked = self._frames.take(positions).reshape(-1, *self._frames.shape[1:])
        shrunk = cv2.resize(stacked, (width, height * positions.size), interpolation=cv2.INTER_AREA)
        return shrunk.reshape(*positions.shape, *self.shape)


def _copy_run(file: _MappedFile | _RemoteFile, step: int, out: np.ndarray) -> None:
    chunk, first = divmod(step, file.chunk_length)
    while len(out):
        length = file.chunk_length - first
        file.copy(chunk, first, out[:length])
        out, chunk, first = out[length:], chunk + 1, 0
