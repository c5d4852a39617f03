"""Windows: one observer at one step 0. They are numbered ahead, so that any worker can take any part."""

from dataclasses import dataclass

import numpy as np

from gazecast.core.errors import GazecastError, listed
from gazecast.data.ranges import Ranges
from gazecast.data.recording import SPLITS
from gazecast.data.splits import Split
from gazecast.data.store import Store

_MIN_RECORDINGS_TO_RESAMPLE = 8
_STRETCHES_TO_RESAMPLE = 30
_MIN_STRETCH_STEPS = 64
_MOST_FOR_COVERAGE = 50_000  # windows, where more than were asked for would score every gaze sample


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

    def scattered(self, count: int) -> "Windows":
        return self[_one_of_each_part(len(self), count)]


@dataclass(frozen=True)
class WindowIndex:
    """All the windows of a role. An array of their numbers gives `Windows`."""

    store: Store
    samples: Ranges  # the store's gaze samples at their step 0
    steps: Ranges  # the positions that have any

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, numbers: np.ndarray) -> Windows:
        return Windows(*self.store.place_of_samples(self.samples[numbers]))

    def at(self, positions: np.ndarray) -> Windows:
        """Those at ascending positions."""
        samples = self.store.samples_at(positions[:, None], self.store.observers).ravel()
        return Windows(*self.store.place_of_samples(samples[self.samples.holds(samples)]))

    def spaced(self, count: int, max_stride: int | None = None) -> Windows:
        """About `count` windows at evenly spaced steps, with all their observers. 0 keeps every window."""
        stride = round(len(self) / count) if count else 1
        if max_stride:
            stride = min(stride, max(max_stride, len(self) // _MOST_FOR_COVERAGE))
        return self.at(self.steps[np.arange(0, len(self.steps), max(1, stride))])

    def scattered(self, count: int) -> Windows:
        """At most `count` windows, one from each equal part. A fixed stride would keep to a few of many observers."""
        return self[_one_of_each_part(len(self), count)]


def _one_of_each_part(length: int, count: int) -> np.ndarray:
    edges = np.linspace(0, length, min(count, length) + 1).astype(np.int64)
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def windows_of(split: Split, role: str, horizon: int) -> WindowIndex:
    """Every window of a role that has future gaze to score or, with a horizon of 1, current gaze."""
    store, samples, steps = split.store, [], []
    for stretch in split.stretches(role):
        counted = split.counts_gaze_at(np.arange(stretch.start, stretch.stop))[:, None]
        is_window = counted & _any_ahead(counted & ~np.isnan(store.crowd_in(stretch)[..., 0]), horizon)
        samples.append(Ranges.of(is_window.ravel(), int(store.samples_at(np.array(stretch.start), np.array(0)))))
        steps.append(Ranges.of(is_window.any(1), stretch.start))
    windows = WindowIndex(store, Ranges.union(samples), Ranges.union(steps))
    if not len(windows):
        names = listed([shard.name for shard in store.shards])
        raise GazecastError(
            f"too little data in {names}: the {role} split has no window with gaze to score. {split.description}"
        )
    return windows


def _any_ahead(seen: np.ndarray, horizon: int) -> np.ndarray:
    if horizon == 1:
        return seen
    totals = seen.cumsum(0, np.int32)
    return np.asarray(totals[np.minimum(np.arange(len(seen)) + horizon - 1, len(seen) - 1)] > totals)


def blocks_at(split: Split, positions: np.ndarray) -> tuple[np.ndarray, str]:
    """Number the nearly independent blocks that ascending `positions` fall in, and name their kind."""
    recordings = split.store.recording_at[positions]
    if len(np.unique(recordings)) >= _MIN_RECORDINGS_TO_RESAMPLE:
        return np.unique(recordings, return_inverse=True)[1], "recordings"
    in_role = split.gaze_steps(SPLITS[split.role_at[positions[0]]])
    length = max(_MIN_STRETCH_STEPS, len(in_role) // _STRETCHES_TO_RESAMPLE)
    return np.unique((in_role.numbers_of(positions) + 1) // length, return_inverse=True)[1], "stretches of time"
