"""A stream's recent gaze and frames, each on its own clock, read back at a model's steps. Times are in steps."""

from collections import deque

import numpy as np

_ROUNDING = 1e-3  # steps
_LONG_AGO = -1e18
_RECENT_SAMPLES = 31  # whose intervals tell the tracker's rate
_BRIDGED_INTERVALS = 1.5


class GazeMemory:
    def __init__(self, history: int) -> None:
        self._back = np.arange(history)
        self._samples, self._count = np.zeros((3, history)), 1  # time, x and y
        self._samples[0, 0] = _LONG_AGO

    @property
    def is_empty(self) -> bool:
        return self._count == 1

    @property
    def latest_time(self) -> float:
        return float(self._samples[0, self._count - 1])

    def usual_interval(self) -> float:
        """0 until there are a few samples."""
        times = self._samples[0, max(1, self._count - 1 - _RECENT_SAMPLES) : self._count]
        return float(np.sort(times[1:] - times[:-1])[len(times) // 2 - 1]) if len(times) > 2 else 0

    def add(self, time: float, place: np.ndarray) -> None:
        """A sample replaces one of the same time."""
        if self._count == self._samples.shape[1]:
            self._make_room(time)
        self._count += time > self.latest_time
        self._samples[0, self._count - 1], self._samples[1:, self._count - 1] = time, place

    def past(self, now: float, interval: float) -> np.ndarray:
        """`[history, 2]`, `now` first. Neighbours about an `interval` apart are joined by a line.

        Elsewhere a step takes the latest sample since the step before, as in a store, or else NaN.
        """
        times, places, wanted = self._samples[0, : self._count], self._samples[1:], now - self._back
        before = times.searchsorted(wanted + _ROUNDING, "right") - 1
        after = np.minimum(before + 1, self._count - 1)
        age, gap = wanted - times[before], times[after] - times[before]
        is_bridged = (gap > 0) & (gap <= _BRIDGED_INTERVALS * interval)
        share = np.divide(age, gap, out=np.where(age < 1 - _ROUNDING, 0, np.nan), where=is_bridged)
        earlier = places.take(before, 1)
        return np.ascontiguousarray((earlier + share * (places.take(after, 1) - earlier)).T, np.float32)

    def _make_room(self, now: float) -> None:
        oldest = self._samples[0].searchsorted(now - len(self._back)) - 1
        kept = self._samples[:, max(1, min(oldest, self._count - 1 - _RECENT_SAMPLES)) :]
        self._samples = np.concatenate([self._samples[:, :1], kept, np.zeros_like(kept)], 1)
        self._count = 1 + kept.shape[1]


class FrameMemory:
    def __init__(self, lags: np.ndarray) -> None:
        self._lags = lags
        self._times: deque[float] = deque()
        self._frames: deque[np.ndarray] = deque()

    @property
    def is_empty(self) -> bool:
        return not self._times

    @property
    def latest_time(self) -> float:
        return self._times[-1] if self._times else _LONG_AGO

    def add(self, time: float, frame: np.ndarray) -> None:
        """A frame replaces one of the same time."""
        if time == self.latest_time:
            del self._times[-1], self._frames[-1]
        self._times.append(time)
        self._frames.append(frame)
        while len(self._times) > 1 and self._times[1] <= time - self._lags.max():
            del self._times[0], self._frames[0]

    def past(self, now: float) -> np.ndarray:
        """`[lags, height, width, 3]`: the nearest frame to each lag."""
        nearest = abs(np.array(self._times) - (now - self._lags)[:, None]).argmin(1)
        return np.stack([self._frames[index] for index in nearest])
