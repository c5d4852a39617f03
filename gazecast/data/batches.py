"""Gathering windows into tensors: from the memory-mapped store for training, or from a stream's short memory."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gazecast.core.batch import Batch, Targets, WindowSpec
from gazecast.core.devices import gathers_ahead, to_device
from gazecast.data.splits import Split
from gazecast.data.store import Store
from gazecast.data.tracks import Track
from gazecast.data.windows import Windows

_RESIDENT_SHARE = 0.2  # of a GPU's free memory

Take = Callable[[np.ndarray], Tensor]  # from positions to their arrays, on the device


@dataclass(frozen=True)
class Gatherer:
    """Cuts what a model asks for out of tracks, wherever those are kept."""

    window: WindowSpec
    fps: float
    device: torch.device
    gaze_at: Callable[[np.ndarray, np.ndarray], np.ndarray]  # by positions and observers
    frames_at: Take | None = None
    features_at: Take | None = None

    def gather(self, windows: Windows, room: np.ndarray) -> Batch:
        """Further back than its `room`, a window has the first frame again and no gaze."""
        now, room, back = windows.position[:, None], room[:, None], np.arange(self.window.gaze_history(self.fps))
        past_gaze = self.gaze_at(now - np.minimum(back, room), windows.observer[:, None])
        past_gaze[back > room] = np.nan
        frames = None
        if self.frames_at and self.window.frames_s:
            frames = self.frames_at(now - np.minimum(self.window.frame_lags(self.fps), room))
        features = self.features_at(windows.position) if self.features_at else None
        return Batch(to_device(windows.position, self.device), to_device(past_gaze, self.device), frames, features)


class DeviceTrack:
    """A track as tensors. That of a small store stays on the GPU."""

    def __init__(self, track: Track, store: Store, device: torch.device) -> None:
        self._track, self._store, self._device, self._resident = track, store, device, None
        if device.type == "cuda" and not store.is_slow_to_read:
            size = store.steps * np.prod(track.shape) * track.dtype.itemsize
            if size < _RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]:
                self._loaded = np.zeros(len(store.shards), bool)
                dtype = torch.from_numpy(np.empty(0, track.dtype)).dtype
                self._resident = torch.empty((store.steps, *track.shape), dtype=dtype, device=device)

    def __call__(self, positions: np.ndarray) -> Tensor:
        if self._resident is None or gathers_ahead():
            return to_device(self._track.take(positions), self._device)
        recordings = self._store.recording_at[positions]
        for index in np.unique(recordings[~self._loaded[recordings]]):
            own = self._store.positions_of(index)
            self._resident[own] = torch.from_numpy(self._track.take(np.arange(own.start, own.stop)))
            self._loaded[index] = True
        return self._resident[to_device(positions, self._device)]


class SplitReader:
    """Batches and their targets for the windows of a split. A window keeps to its stretch."""

    def __init__(
        self, split: Split, device: torch.device, window: WindowSpec | None = None, features: Track | None = None
    ) -> None:
        store, window = split.store, window or WindowSpec()
        self.split, self.store, self.device = split, store, device
        self.frames = DeviceTrack(store.frames(window.frame_size), store, device) if window.frames_s else None
        features_at = DeviceTrack(features, store, device) if features else None
        self.gatherer = Gatherer(window, store.fps, device, store.gaze_at, self.frames, features_at)

    def batch(self, windows: Windows) -> Batch:
        return self.gatherer.gather(windows, self.split.steps_before(windows.position))

    def targets(self, windows: Windows, steps: int, frames_at: Take | None = None) -> Targets:
        positions, present = self.ahead(windows, steps)
        crowd = self.store.crowd_at(positions)
        crowd[~(present & self.split.counts_gaze_at(positions))] = np.nan
        gaze = crowd[np.arange(len(windows)), :, windows.observer]
        tensors = [to_device(array, self.device) for array in (gaze, crowd, present)]
        return Targets(tensors[0], tensors[1], tensors[2], frames_at(positions) if frames_at else None)

    def ahead(self, windows: Windows, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions of each window's steps, held at the end of its stretch, and which of them are real."""
        ahead, room = np.arange(steps), self.split.steps_after(windows.position)[:, None]
        return windows.position[:, None] + np.minimum(ahead, room), ahead <= room
