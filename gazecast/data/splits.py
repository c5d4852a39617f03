"""A split: which steps are for training, validation and test, and which may only be read as context."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from gazecast.core.errors import GazecastError, counted
from gazecast.data.recording import SPLITS
from gazecast.data.shard import Shard
from gazecast.data.store import Store

# Roles, in the order in which they keep a frame that several want.
EXCLUDED, CONTEXT, TRAIN, VAL, TEST = -2, -1, 0, 1, 2
CODES = {"context": CONTEXT, "train": TRAIN, "val": VAL, "test": TEST}
_ADVICE_TO_SPLIT_BY_SUBJECT = "data.split=subject"
_HALF_STRETCHES = 12


class Interval(NamedTuple):
    """Steps of one recording, from `first` up to `end`. Steps in no interval are not read at all."""

    first: int
    end: int
    role: Literal["context", "train", "val", "test"]


@dataclass(frozen=True, eq=False)
class Split:
    """A stretch is an unbroken run of one role in one recording."""

    store: Store
    intervals: list[list[Interval]]  # by recording
    remarks: tuple[str, ...] = ()  # on how it was made
    follows_lists: bool = True  # whether the data's own split counts
    has_validation: bool = True  # else the training steps stand in for it
    reads_context: bool = True
    labelled_only: bool = False  # gaze counts only inside segments

    @classmethod
    def from_roles(cls, store: Store, role_at: np.ndarray, *arguments: Any, **keywords: Any) -> "Split":
        return cls(store, _intervals(store, role_at), *arguments, **keywords)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def role_at(self) -> np.ndarray:
        role_at = np.full(self.store.steps, EXCLUDED, np.int8)
        for start, intervals in zip(self.store.starts, self.intervals, strict=True):
            for first, end, role in intervals:
                role_at[start + first : start + end] = CODES[role]
        return role_at

    def code_of(self, role: str) -> int:
        return TRAIN if role == "val" and not self.has_validation else CODES[role]

    def mask(self, role: str) -> np.ndarray:
        return np.asarray(self.role_at == self.code_of(role))

    def shards_in(self, role: str) -> list[Shard]:
        return [self.store.shards[index] for index in np.unique(self.store.recording_at[self.mask(role)])]

    @cached_property
    def counted(self) -> np.ndarray:
        """Where gaze counts in losses and scores."""
        if not self.labelled_only:
            return np.ones(self.store.steps, bool)
        if not self.store.labelled.any():
            raise GazecastError(
                "--labelled-only needs labelled segments, such as NAME.labels.csv, and the data has none"
            )
        return self.store.labelled

    def steps_before(self, positions: np.ndarray) -> np.ndarray:
        """Within each position's stretch."""
        return _steps_since(self._stretch_edges, positions)

    def steps_after(self, positions: np.ndarray) -> np.ndarray:
        edges = self._stretch_edges
        return np.asarray(edges[edges.searchsorted(positions, "right")] - 1 - positions)

    def context_before(self, positions: np.ndarray) -> np.ndarray:
        """How many earlier steps may be read. Held-out steps read their whole recording, and training none of them."""
        if not self.reads_context:
            return self.steps_before(positions)
        for_training, for_held_out = (_steps_since(edges, positions) for edges in self._context_edges)
        return np.where(self.role_at[positions] == TRAIN, for_training, for_held_out)

    def stretches(self, role: str) -> list[range]:
        return _ranges_with(self._stretch_edges, self.mask(role))

    def readable_ranges(self, role: str) -> list[range]:
        """The unbroken ranges of positions that the steps of a role may read."""
        if not self.reads_context:
            return self.stretches(role)
        for_training, for_held_out = self._context_edges
        return _ranges_with(for_training if self.code_of(role) == TRAIN else for_held_out, self.mask(role))

    def only(self, is_usable: Callable[[Shard], bool], lack: str) -> "Split":
        """For a model that cannot use every recording. The others are left out, and no role changes."""
        usable = [is_usable(shard) for shard in self.store.shards]
        if all(usable):
            return self
        intervals = [own if keep else [] for own, keep in zip(self.intervals, usable, strict=True)]
        remark = f"{counted(usable.count(False), 'recording')} without {lack} left out"
        return replace(self, intervals=intervals, remarks=(*self.remarks, remark))

    def with_validation_as_training(self) -> "Split":
        role_at = np.where(self.role_at == VAL, TRAIN, self.role_at)
        return replace(self, intervals=_intervals(self.store, role_at), has_validation=False)

    def half(self, number: int) -> "Split":
        """With one of two interleaved halves of the training steps, for cross-fitting."""
        role_at = np.where(self.training_halves() == 1 - number, EXCLUDED, self.role_at)
        return replace(self, intervals=_intervals(self.store, role_at))

    def training_halves(self) -> np.ndarray:
        """0 and 1 over alternate stretches of the training steps, and -1 elsewhere."""
        training = self.mask("train")
        return np.where(training, (training.cumsum() - 1) * _HALF_STRETCHES // max(1, training.sum()) % 2, -1)

    @property
    def description(self) -> str:
        sizes = ", ".join(f"{role} {(self.role_at == CODES[role]).sum() / self.store.fps / 60:.1f}" for role in SPLITS)
        return f"Split, in minutes: {sizes}; {'; '.join(self.remarks) or 'as given'}."

    @property
    def notes(self) -> list[str]:
        """The data's caveats that hold for this split."""
        notes = [note for note in self.store.notes if self.follows_lists or _ADVICE_TO_SPLIT_BY_SUBJECT not in note]
        if not self.has_validation:
            notes.append("Nothing was held out for validation: its scores, and any calibration, are of training data.")
        return notes

    @cached_property
    def _stretch_edges(self) -> np.ndarray:
        return _edges(self.store, self.role_at)

    @cached_property
    def _context_edges(self) -> tuple[np.ndarray, np.ndarray]:
        """For training, and for held-out steps."""
        return _edges(self.store, np.isin(self.role_at, (CONTEXT, TRAIN))), _edges(self.store, self.role_at > EXCLUDED)


def _edges(store: Store, values: np.ndarray) -> np.ndarray:
    """The positions at which a value or a recording begins, and the store's end."""
    return np.union1d(np.flatnonzero(values[1:] != values[:-1]) + 1, [*store.starts, store.steps])


def _ranges_with(edges: np.ndarray, mask: np.ndarray) -> list[range]:
    used = np.unique(edges.searchsorted(np.flatnonzero(mask), "right"))
    return [range(edges[index - 1], edges[index]) for index in used]


def _steps_since(edges: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return np.asarray(positions - edges[edges.searchsorted(positions, "right") - 1])


def _intervals(store: Store, role_at: np.ndarray) -> list[list[Interval]]:
    roles: dict[int, Any] = {code: role for role, code in CODES.items()}
    intervals: list[list[Interval]] = [[] for _ in store.shards]
    edges = _edges(store, role_at).tolist()
    for first, end in pairwise(edges):
        if role_at[first] != EXCLUDED:
            recording = store.recording_at[first]
            start = int(store.starts[recording])
            intervals[recording].append(Interval(first - start, end - start, roles[int(role_at[first])]))
    return intervals
