"""Sets of positions, and values by position, in memory that grows with their changes and not with their length."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

_NONE = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Ranges:
    """Ascending positions, as ranges that do not overlap. `ranges[k]` is the k-th position."""

    firsts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray, offset: int = 0) -> "Ranges":
        edges = offset + np.flatnonzero(np.diff(mask, prepend=False, append=False))
        return cls(edges[::2], edges[1::2])

    @classmethod
    def covering(cls, firsts: ArrayLike, ends: ArrayLike) -> "Ranges":
        """Ranges in any order, which may overlap."""
        firsts, ends = np.asarray(firsts, np.int64), np.asarray(ends, np.int64)
        firsts, ends = np.sort(firsts[firsts < ends]), np.sort(ends[firsts < ends])
        gaps = np.flatnonzero(ends[:-1] < firsts[1:])
        return cls(np.r_[firsts[:1], firsts[gaps + 1]], np.r_[ends[gaps], ends[-1:]])

    @classmethod
    def union(cls, parts: Iterable["Ranges"]) -> "Ranges":
        firsts, ends = zip((_NONE, _NONE), *((part.firsts, part.ends) for part in parts), strict=True)
        return cls.covering(np.concatenate(firsts), np.concatenate(ends))

    @cached_property
    def _counts(self) -> np.ndarray:
        """Of the positions before each range, and of all."""
        return np.concatenate([[0], (self.ends - self.firsts).cumsum()])

    def __len__(self) -> int:
        return int(self._counts[-1])

    def __getitem__(self, numbers: np.ndarray) -> np.ndarray:
        own = self._counts.searchsorted(numbers, "right") - 1
        return np.asarray(self.firsts[own] + numbers - self._counts[own])

    def __iter__(self) -> Iterator[range]:
        return map(range, self.firsts.tolist(), self.ends.tolist())

    def __and__(self, other: "Ranges") -> "Ranges":
        edges = np.unique(np.concatenate([self.firsts, self.ends, other.firsts, other.ends]))
        kept = self.holds(edges[:-1]) & other.holds(edges[:-1])
        return Ranges(edges[:-1][kept], edges[1:][kept])

    def __sub__(self, other: "Ranges") -> "Ranges":
        return self & Ranges.covering(np.r_[0, other.ends], np.r_[other.firsts, np.iinfo(np.int64).max])

    def holds(self, positions: np.ndarray) -> np.ndarray:
        return np.asarray(self.firsts.searchsorted(positions, "right") > self.ends.searchsorted(positions, "right"))

    def numbers_of(self, positions: np.ndarray) -> np.ndarray:
        """How many come before each of its positions."""
        own = self.firsts.searchsorted(positions, "right") - 1
        return np.asarray(self._counts[own] + positions - self.firsts[own])

    def positions(self) -> np.ndarray:
        return self[np.arange(len(self))]

    def spread(self, count: int) -> np.ndarray:
        """At most `count` positions, evenly from the first to the last."""
        return self[np.linspace(0, len(self) - 1, min(count, len(self))).astype(np.int64)]


@dataclass(frozen=True, eq=False)
class Piecewise:
    """A value for each position: `values[k]` from `edges[k]` up to `edges[k + 1]`."""

    edges: np.ndarray
    values: np.ndarray

    def __getitem__(self, positions: ArrayLike) -> np.ndarray:
        whole_numbers = np.asarray(positions)
        assert whole_numbers.dtype.kind in "iu", "it takes positions, and no mask"
        return self.values[self.edges.searchsorted(whole_numbers, "right") - 1]  # type: ignore[no-any-return]

    def pieces(self, chosen: np.ndarray) -> Ranges:
        """Those that are true in `chosen`, which has an entry for each."""
        return Ranges(self.edges[:-1][chosen], self.edges[1:][chosen])

    def dense(self) -> np.ndarray:
        return np.repeat(self.values, np.diff(self.edges))
