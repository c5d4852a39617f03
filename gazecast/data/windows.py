"""Windows: one observer at one step 0. They are listed ahead, so that any worker can take any part."""

from dataclasses import dataclass

import numpy as np

from gazecast.core.errors import GazecastError, listed
from gazecast.data.splits import Split

_MIN_RECORDINGS_TO_RESAMPLE = 8
_STRETCHES_TO_RESAMPLE = 30
_MIN_STRETCH_STEPS = 64


@dataclass(frozen=True)
class Windows:
    """Ordered by position, then observer."""

    position: np.ndarray
    observer: np.ndarray

    @classmethod
    def at(cls, positions: np.ndarray) -> "Windows":
        """Of the first observer."""
        return cls(positions, np.zeros_like(positions))

    def __len__(self) -> int:
        return len(self.position)

    def __getitem__(self, index: slice | np.ndarray) -> "Windows":
        return Windows(self.position[index], self.observer[index])

    def spaced(self, count: int, max_stride: int | None = None) -> "Windows":
        """About `count` windows at evenly spaced steps, with all their observers. 0 keeps every window."""
        stride = round(len(self) / count) if count else 1
        return self[self._step_numbers() % max(1, min(stride, max_stride or stride)) == 0]

    def scattered(self, count: int) -> "Windows":
        """At most `count` windows, one from each equal part. A fixed stride would keep to a few of many observers."""
        edges = np.linspace(0, len(self), min(count, len(self)) + 1).astype(np.int64)
        return self[np.random.default_rng(0).integers(edges[:-1], edges[1:])]

    def _step_numbers(self) -> np.ndarray:
        return np.asarray(np.unique(self.position, return_inverse=True)[1])


def windows_of(split: Split, role: str, horizon: int) -> Windows:
    """Every window of a role that has future gaze to score or, with a horizon of 1, current gaze."""
    store = split.store
    in_role = np.flatnonzero(split.mask(role) & split.counted)
    observers_at = store.observer_counts[store.recording_at[in_role]]
    first_scored_step = min(1, horizon - 1)
    positions, observers = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for observer in range(observers_at.max(initial=0)):
        own = in_role[observers_at > observer]
        seen = own[~np.isnan(store.gaze_at(own, np.array(observer))[:, 0])]
        next_seen = np.append(seen, store.steps + horizon)[np.searchsorted(seen, own + first_scored_step)]
        positions.append(own[next_seen - own <= np.minimum(split.steps_after(own), horizon - 1)])
        observers.append(np.full(len(positions[-1]), observer))
    windows = Windows(np.concatenate(positions), np.concatenate(observers))
    if not len(windows):
        names = listed([shard.name for shard in store.shards])
        raise GazecastError(
            f"too little data in {names}: the {role} split has no window with gaze to score. {split.description}"
        )
    return windows[np.argsort(windows.position, kind="stable")]


def blocks_at(split: Split, positions: np.ndarray) -> tuple[np.ndarray, str]:
    """Number the nearly independent blocks that ascending `positions` fall in, and name their kind."""
    recordings = split.store.recording_at[positions]
    if len(np.unique(recordings)) >= _MIN_RECORDINGS_TO_RESAMPLE:
        return np.unique(recordings, return_inverse=True)[1], "recordings"
    in_role = np.cumsum((split.role_at == split.role_at[positions[0]]) & split.counted)
    length = max(_MIN_STRETCH_STEPS, in_role[-1] // _STRETCHES_TO_RESAMPLE)
    return np.unique(in_role[positions] // length, return_inverse=True)[1], "stretches of time"
