"""Filling a job's caches ahead of its work, as Ray Data pipelines: readers on CPUs feed encoders on GPUs.

Import this only inside a Ray session.
"""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from gazecast.core.console import with_progress
from gazecast.core.devices import CPU, naming_lack_of_memory
from gazecast.core.errors import GazecastError, counted
from gazecast.core.hardware import Hardware, require_visible
from gazecast.core.placement import present, wait_for
from gazecast.core.ray_data import dataset_of, on_cpus, on_gpus, rows_of
from gazecast.data.caches import CachedTrack
from gazecast.data.store import MANIFEST, Store

Row = dict[str, Any]
Needs = Callable[[torch.device], list[tuple[CachedTrack, list[int]]]]  # tracks, with the recordings that are read


@dataclass(frozen=True)
class _Recipe:
    """From which each actor builds one of the tracks for itself."""

    needs: Needs
    number: int
    store: Store
    hardware: Hardware


def extract(needs: Needs, store: Store, hardware: Hardware, workers: int | None) -> None:
    """In their order, as a track may build on those before it."""
    for number, (track, recordings) in enumerate(needs(CPU)):
        if not (missing := track.missing(recordings)):
            continue
        track.announce()
        missing.sort(key=lambda index: -store.lengths[index])
        table = pa.table({"recording": missing, "name": [store.shards[index].name for index in missing]})
        arguments: dict[str, Any] = {"fn_constructor_args": [_Recipe(needs, number, store, hardware)]}
        what = f"the {track.derivation.name} of {counted(len(missing), 'recording')}"
        if hardware.use_gpu and track.derivation.encode:
            wait_for(hardware, workers or 1)
            inputs = dataset_of(table).flat_map(_Reader, **arguments, **on_cpus(len(missing)))
            parts = inputs.map(_Encoder, **arguments, **on_gpus(workers or present(hardware)))
            total = sum(len(track.parts(index)) for index in missing)
            _finish(rows_of(parts, hardware), total, f"Encoding {what}")
        wait_for(Hardware(), 1)
        files = dataset_of(table).map(_Writer, **arguments, **on_cpus(len(missing)))
        _finish(rows_of(files, Hardware()), len(missing), f"Writing {what}")


def _finish(rows: Iterator[Row], total: int, description: str) -> None:
    for row in with_progress(rows, total, description):
        if row["error"]:
            raise GazecastError(row["error"])


class _Stage:
    """An error travels as a row, which keeps its message whole."""

    def __init__(self, recipe: _Recipe) -> None:
        self._recipe, self._built = recipe, None

    def _track(self, device: Callable[[], torch.device] = lambda: CPU) -> CachedTrack:
        if self._built is None:
            require_visible(self._recipe.store.folder, MANIFEST)
            self._built = self._recipe.needs(device())[self._recipe.number][0]  # type: ignore[assignment]
        return self._built  # type: ignore[return-value]


class _Reader(_Stage):
    def __call__(self, row: Row) -> Iterator[Row]:
        try:
            for first, inputs in self._track().inputs_to_encode(row["recording"]):
                np.save(packed := io.BytesIO(), np.stack(list(inputs)))
                yield {"recording": row["recording"], "first": first, "inputs": packed.getvalue(), "error": ""}
        except (GazecastError, OSError) as error:
            yield {"recording": row["recording"], "first": 0, "inputs": b"", "error": str(error)}


class _Encoder(_Stage):
    def __call__(self, row: Row) -> Row:
        try:
            if not row["error"]:
                with naming_lack_of_memory():
                    track = self._track(self._recipe.hardware.device)
                    track.encode_part(row["recording"], row["first"], np.load(io.BytesIO(row["inputs"])))
        except (GazecastError, OSError) as error:
            return {"error": str(error)}
        return {"error": row["error"]}


class _Writer(_Stage):
    """It joins a recording's parts. Without GPUs it makes them too, as nothing is gained by passing frames on."""

    def __call__(self, row: Row) -> Row:
        try:
            self._track().make(row["recording"])
        except (GazecastError, OSError) as error:
            return {"error": str(error)}
        return {"error": ""}
