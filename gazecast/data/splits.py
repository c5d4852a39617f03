"""A split: which steps are for training, validation and test, and which may only be read as context."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from gazecast.core.errors import GazecastError, counted
from gazecast.data.ranges import Piecewise, Ranges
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
        """`role_at` has an entry for each position."""
        firsts = np.union1d(np.flatnonzero(role_at[1:] != role_at[:-1]) + 1, store.starts)
        return cls(store, _intervals(store, _merged(store, firsts, role_at[firsts])), *arguments, **keywords)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def role_at(self) -> Piecewise:
        """Its pieces are the stretches."""
        roles = dict.fromkeys(self.store.starts.tolist(), EXCLUDED)
        for start, intervals in zip(self.store.starts.tolist(), self.intervals, strict=True):
            for first, end, role in intervals:
                if first < end:
                    roles[start + first] = CODES[role]
                    roles.setdefault(start + end, EXCLUDED)
        firsts = sorted(roles.keys() - {self.store.steps})
        return _merged(self.store, np.array(firsts), np.array([roles[first] for first in firsts], np.int8))

    def code_of(self, role: str) -> int:
        return TRAIN if role == "val" and not self.has_validation else CODES[role]

    def stretches(self, role: str) -> Ranges:
        return self.role_at.pieces(self.role_at.values == self.code_of(role))

    def mask(self, role: str) -> np.ndarray:
        """It takes a byte for each step of the store."""
        return np.asarray(self.role_at.dense() == self.code_of(role))

    def recordings_in(self, *roles: str) -> list[int]:
        firsts = np.concatenate([self.stretches(role).firsts for role in roles])
        return np.unique(self.store.recording_at[firsts]).tolist()  # type: ignore[no-any-return]

    def shards_in(self, role: str) -> list[Shard]:
        return [self.store.shards[index] for index in self.recordings_in(role)]

    def counts_gaze_at(self, positions: np.ndarray) -> np.ndarray:
        """In losses and scores."""
        return self._labelled.holds(positions) if self.labelled_only else np.ones(positions.shape, bool)

    def gaze_steps(self, role: str) -> Ranges:
        """Those of a role at which gaze counts. No range leaves its stretch."""
        return self.stretches(role) & self._labelled if self.labelled_only else self.stretches(role)

    def steps_before(self, positions: np.ndarray) -> np.ndarray:
        """Within each position's stretch."""
        return _steps_since(self.role_at.edges, positions)

    def steps_after(self, positions: np.ndarray) -> np.ndarray:
        edges = self.role_at.edges
        return np.asarray(edges[edges.searchsorted(positions, "right")] - 1 - positions)

    def context_before(self, positions: np.ndarray) -> np.ndarray:
        """How many earlier steps may be read. Held-out steps read their whole recording, and training none of them."""
        if not self.reads_context:
            return self.steps_before(positions)
        for_training, for_held_out = (_steps_since(edges, positions) for edges in self._context_edges)
        return np.where(self.role_at[positions] == TRAIN, for_training, for_held_out)

    def readable_ranges(self, role: str) -> list[range]:
        """The unbroken ranges of positions that the steps of a role may read."""
        if not self.reads_context:
            return list(self.stretches(role))
        for_training, for_held_out = self._context_edges
        edges = for_training if self.code_of(role) == TRAIN else for_held_out
        used = np.unique(edges.searchsorted(self.stretches(role).firsts, "right"))
        return list(Ranges(edges[used - 1], edges[used]))

    def only(self, is_usable: Callable[[Shard], bool], lack: str) -> "Split":
        """For a model that cannot use every recording. The others are left out, and no role changes."""
        usable = [is_usable(shard) for shard in self.store.shards]
        if all(usable):
            return self
        intervals = [own if keep else [] for own, keep in zip(self.intervals, usable, strict=True)]
        remark = f"{counted(usable.count(False), 'recording')} without {lack} left out"
        return replace(self, intervals=intervals, remarks=(*self.remarks, remark))

    def with_validation_as_training(self) -> "Split":
        roles = np.where(self.role_at.values == VAL, TRAIN, self.role_at.values)
        role_at = _merged(self.store, self.role_at.edges[:-1], roles)
        return replace(self, intervals=_intervals(self.store, role_at), has_validation=False)

    def half(self, number: int) -> "Split":
        """With one of two interleaved halves of the training steps, for cross-fitting."""
        halves = self.training_halves()
        roles = np.where(halves.values == 1 - number, EXCLUDED, self.role_at[halves.edges[:-1]])
        return replace(self, intervals=_intervals(self.store, _merged(self.store, halves.edges[:-1], roles)))

    def training_halves(self) -> Piecewise:
        """0 and 1 over alternate stretches of the training steps, and -1 elsewhere."""
        training = self.stretches("train")
        cuts = -(-np.arange(_HALF_STRETCHES) * len(training) // _HALF_STRETCHES)
        cuts = training[cuts[cuts < len(training)]]
        edges = np.union1d(self.role_at.edges, cuts)
        in_training, halves = training.holds(edges[:-1]), np.full(len(edges) - 1, -1)
        halves[in_training] = training.numbers_of(edges[:-1][in_training]) * _HALF_STRETCHES // len(training) % 2
        return Piecewise(edges, halves)

    @property
    def description(self) -> str:
        steps = {role: len(self.role_at.pieces(self.role_at.values == CODES[role])) for role in SPLITS}
        sizes = ", ".join(f"{role} {count / self.store.fps / 60:.1f}" for role, count in steps.items())
        return f"Split, in minutes: {sizes}; {'; '.join(self.remarks) or 'as given'}."

    @property
    def notes(self) -> list[str]:
        """The data's caveats that hold for this split."""
        notes = [note for note in self.store.notes if self.follows_lists or _ADVICE_TO_SPLIT_BY_SUBJECT not in note]
        if not self.has_validation:
            notes.append("Nothing was held out for validation: its scores, and any calibration, are of training data.")
        return notes

    @property
    def _labelled(self) -> Ranges:
        if not len(self.store.labelled):
            raise GazecastError(
                "--labelled-only needs labelled segments, such as NAME.labels.csv, and the data has none"
            )
        return self.store.labelled

    @cached_property
    def _context_edges(self) -> tuple[np.ndarray, np.ndarray]:
        """For training, and for held-out steps."""
        firsts, roles = self.role_at.edges[:-1], self.role_at.values
        for_training = _merged(self.store, firsts, np.isin(roles, (CONTEXT, TRAIN)))
        return for_training.edges, _merged(self.store, firsts, roles > EXCLUDED).edges


def _merged(store: Store, firsts: np.ndarray, values: np.ndarray) -> Piecewise:
    """From pieces that keep to one recording each, with equal neighbours joined within it."""
    kept = np.isin(firsts, store.starts)
    kept[1:] |= values[1:] != values[:-1]
    return Piecewise(np.append(firsts[kept], store.steps), values[kept])


def _steps_since(edges: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return np.asarray(positions - edges[edges.searchsorted(positions, "right") - 1])


def _intervals(store: Store, role_at: Piecewise) -> list[list[Interval]]:
    names: dict[int, Any] = {code: role for role, code in CODES.items()}
    intervals: list[list[Interval]] = [[] for _ in store.shards]
    is_read = role_at.values != EXCLUDED
    for stretch, code in zip(role_at.pieces(is_read), role_at.values[is_read].tolist(), strict=True):
        recording = int(store.recording_at[stretch.start])
        start = int(store.starts[recording])
        intervals[recording].append(Interval(stretch.start - start, stretch.stop - start, names[code]))
    return intervals
