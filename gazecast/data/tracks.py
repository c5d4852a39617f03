"""Tracks with one fixed-shape array a step, as Arrow files: frames, encoder features, anticipated maps."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from gazecast.core.errors import GazecastError

_CHUNK_BYTES = 16 << 20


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
    try:
        with pa.memory_map(str(path)) as mapped:
            table = pa.ipc.open_file(mapped).read_all()
    except (OSError, pa.ArrowInvalid) as error:
        raise GazecastError(f"{path} is missing or damaged; delete it and prepare the data again") from error
    shape = json.loads(table.schema.metadata[b"shape"])
    return [chunk.values.to_numpy().reshape(-1, *shape) for chunk in table["values"].chunks]


class Track:
    """One file a recording, addressed by position in the store. A file is opened when it is first read.

    With a `stride`, it has an array for every that many steps, which also stands for the steps up to the next.
    """

    def __init__(
        self, starts: np.ndarray, locate: Callable[[int], Path], shape: Sequence[int], dtype: DTypeLike, stride: int = 1
    ) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self._starts, self._locate, self._stride = starts, locate, stride
        self._chunks: dict[int, list[np.ndarray]] = {}

    def take(self, positions: np.ndarray) -> np.ndarray:
        flat = positions.ravel()
        taken = np.empty((len(flat), *self.shape), self.dtype)
        recordings = np.searchsorted(self._starts, flat, side="right") - 1
        steps = (flat - self._starts[recordings]) // self._stride
        breaks = np.flatnonzero((np.diff(steps) != 1) | (np.diff(recordings) != 0)) + 1
        for first, end in zip([0, *breaks.tolist()], [*breaks.tolist(), len(flat)], strict=True):
            self._copy_run(int(recordings[first]), int(steps[first]), taken[first:end])
        return taken.reshape(*positions.shape, *self.shape)

    def _copy_run(self, recording: int, step: int, out: np.ndarray) -> None:
        if recording not in self._chunks:
            self._chunks[recording] = map_track(self._locate(recording))
        chunks = self._chunks[recording]
        chunk, offset = divmod(step, len(chunks[0]))
        while len(out):
            part = chunks[chunk][offset : offset + len(out)]
            out[: len(part)] = part
            out, chunk, offset = out[len(part) :], chunk + 1, 0
