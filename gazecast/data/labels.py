"""Each tier of labels as the segments and steps that a classifier is trained and scored on."""

from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from operator import attrgetter

import numpy as np

from gazecast.core.errors import GazecastError, counted, listed
from gazecast.data.align import CLOCK_TOLERANCE_S, first_step_from
from gazecast.data.ranges import Piecewise, Ranges
from gazecast.data.recording import SPLITS, Span
from gazecast.data.shard import Shard
from gazecast.data.splits import CODES, TEST, TRAIN, VAL, Split
from gazecast.data.tables import spelt_twice

NOT_CODED = -1
BACKGROUND = "background"
_CLIPS_A_SEGMENT = 10


@dataclass(frozen=True)
class Segments:
    """One role's segments of one tier. A hole or another role may cut one into several pieces."""

    piece_bounds: np.ndarray  # [pieces, 2]: the first position, and the end
    piece_counts: np.ndarray  # of each segment
    classes: np.ndarray
    onsets: np.ndarray  # where each starts, as a position with a fraction

    @property
    def firsts(self) -> np.ndarray:
        return self.piece_bounds[self.piece_counts.cumsum() - self.piece_counts, 0]

    @property
    def lasts(self) -> np.ndarray:
        return np.asarray(self.piece_bounds[self.piece_counts.cumsum() - 1, 1] - 1)

    def pieces(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first position, the end and the class of each, in their order."""
        return self.piece_bounds[:, 0], self.piece_bounds[:, 1], self.classes.repeat(self.piece_counts)

    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """Each of their steps once, ascending, with its class."""
        firsts, ends, classes = self.pieces()
        positions = Ranges.covering(firsts, ends).positions()
        return positions, _painted(firsts, ends, classes)[positions]

    def spread_steps(self) -> np.ndarray:
        """`[segments, 10]`: the steps whose predictions are averaged for each segment."""
        firsts, ends = self.piece_bounds.T
        steps_before = np.append(0, (ends - firsts).cumsum())[np.append(0, self.piece_counts.cumsum())]
        shares = (np.arange(_CLIPS_A_SEGMENT) + 0.5) / _CLIPS_A_SEGMENT
        return Ranges(firsts, ends)[steps_before[:-1, None] + (shares * np.diff(steps_before)[:, None]).astype(int)]


@dataclass
class _Found:
    """Segments as they are gathered, without an object for each."""

    bounds: array = field(default_factory=lambda: array("q"))
    counts: array = field(default_factory=lambda: array("q"))
    onsets: array = field(default_factory=lambda: array("d"))
    labels: list[str] = field(default_factory=list)

    def add(self, pieces: list[tuple[int, int]], start: int, label: str, onset: float) -> None:
        self.bounds.extend(start + step for piece in pieces for step in piece)
        self.counts.append(len(pieces))
        self.onsets.append(onset)
        self.labels.append(label)

    def segments(self, number_of: Mapping[str, int]) -> Segments:
        classes = np.array([number_of[label] for label in self.labels], np.int64)
        return Segments(np.array(self.bounds).reshape(-1, 2), np.array(self.counts), classes, np.array(self.onsets))


@dataclass(frozen=True)
class Tier:
    name: str
    classes: list[str]  # those that a model learns, then any others
    trained: int  # how many it learns
    segments: dict[str, Segments]  # by role, without the background
    background_steps: Ranges
    notes: list[str]

    @property
    def learnt(self) -> list[str]:
        return self.classes[: self.trained]

    @property
    def background(self) -> int | None:
        return self.classes.index(BACKGROUND) if len(self.background_steps) and BACKGROUND in self.classes else None

    @cached_property
    def class_at(self) -> Piecewise:
        """By position: the coding as a timeline."""
        pieces = [segments.pieces() for segments in self.segments.values()]
        if self.background is not None:
            firsts, ends = self.background_steps.firsts, self.background_steps.ends
            pieces.insert(0, (firsts, ends, np.full(len(firsts), self.background)))
        return _painted(*map(np.concatenate, zip(*pieces, strict=True)))

    @property
    def coded_steps(self) -> Ranges:
        return self.class_at.pieces(self.class_at.values != NOT_CODED)


def _painted(firsts: np.ndarray, ends: np.ndarray, classes: np.ndarray) -> Piecewise:
    """In an overlap, the later piece holds."""
    edges = np.unique(np.concatenate([[0, np.iinfo(np.int64).max], firsts, ends]))
    values = np.full(len(edges) - 1, NOT_CODED, np.int64)
    for first, end, number in zip(edges.searchsorted(firsts), edges.searchsorted(ends), classes, strict=True):
        values[first:end] = number
    return Piecewise(edges, values)


def tier_names(shards: Sequence[Shard]) -> list[str]:
    return sorted({span.tier for shard in shards for span in shard.segments if span.label})


def require_one_spelling(shards: Sequence[Shard]) -> None:
    spans = [span for shard in shards for span in shard.segments]
    names = [[span.tier for span in spans]]
    names += [[span.label for span in spans if span.tier == tier] for tier in tier_names(shards)]
    for twice in filter(None, map(spelt_twice, names)):
        where = [shard.name for shard in shards if any(twice[0] in (span.label, span.tier) for span in shard.segments)]
        raise GazecastError(
            f"the labels have {twice[0]!r} (in {listed(where, 3)}) and {twice[1]!r}; spell each one way"
        )


def tiers_of(split: Split, background: bool, learnt: Mapping[str, list[str]] | None = None) -> list[Tier]:
    """`learnt` is a trained model's classes by tier. By default they are those of the training segments."""
    shards = split.store.shards
    names = tier_names(shards)
    if not names:
        example = f"{shards[0].name}.labels.csv"
        raise GazecastError(f"the data has no activity labels; expected {example}, with columns start_s, end_s, label")
    if learnt is None:
        return [_tier(split, name, background, None) for name in names]
    if len(names) == len(learnt) == 1:
        return [_tier(split, names[0], background, *learnt.values())]
    if missing := [name or "(unnamed)" for name in learnt if name not in names]:
        raise GazecastError(f"the model has the tier {missing[0]}, and the data has only {listed(names)}")
    return [_tier(split, name, background, classes) for name, classes in learnt.items()]


def _tier(split: Split, name: str, background: bool, learnt: list[str] | None) -> Tier:
    store = split.store
    found = {code: _Found() for code in (TRAIN, VAL, TEST)}
    coded, labelled, skipped = [np.empty((0, 2), np.int64)], [np.empty((0, 2), np.int64)], 0
    for index, shard in enumerate(store.shards):
        spans = sorted(span for span in shard.segments if span.label and span.tier == name)
        start = int(store.starts[index])
        if background and spans:
            coded.append(start + _steps_of(list(_background_spans(shard, spans, store.fps)), shard, store.fps))
            spans = [span for span in spans if span.label.casefold() != BACKGROUND]
        bounds = _steps_of(spans, shard, store.fps)
        labelled.append(start + bounds)
        for span, (first, end) in zip(spans, bounds.tolist(), strict=True):
            code, pieces = _role_of(split, index, span, first, end)
            if code is not None:
                found[code].add(pieces, start, span.label, start + max(0, span.start_s) * store.fps)
            elif split.intervals[index]:
                skipped += 1
    gaps = Ranges.covering(*np.concatenate(coded).T) - Ranges.covering(*np.concatenate(labelled).T)
    background_steps = gaps & split.role_at.pieces(split.role_at.values >= TRAIN)

    if learnt is None:
        learnt = sorted(set(found[TRAIN].labels))
        if len(background_steps & split.stretches("train")):
            learnt.append(BACKGROUND)
    labels = {label for own in found.values() for label in own.labels}
    unseen = sorted(labels - set(learnt))
    if len(background_steps) and BACKGROUND not in learnt:
        unseen.append(BACKGROUND)
    number_of = {label: number for number, label in enumerate(learnt + unseen)}
    segments = {role: found[split.code_of(role)].segments(number_of) for role in SPLITS}

    notes, prefix = [], f"{name}: " if name else ""
    if skipped:
        notes.append(f"{prefix}{counted(skipped, 'segment')} left out, for covering no step of its split.")
    if unseen:
        notes.append(f"{prefix}Classes that training lacks count as errors: {listed(unseen, 8)}.")
    return Tier(name, list(number_of), len(learnt), segments, background_steps, notes)


def _steps_of(spans: list[Span], shard: Shard, fps: float) -> np.ndarray:
    """`[spans, 2]`: the first step of each, and its end."""
    return first_step_from([span[:2] for span in spans], fps).clip(0, shard.steps).reshape(-1, 2)


def _role_of(
    split: Split, recording: int, span: Span, first: int, end: int
) -> tuple[int | None, list[tuple[int, int]]]:
    """A segment belongs to the split that lists it, else to that which holds most of it. Also its pieces in that."""
    allowed = [TRAIN, VAL, TEST]
    if span.split and split.follows_lists:
        allowed = [TEST] if CODES[span.split] == TEST else [TRAIN, VAL]
    is_listed_test = allowed == [TEST]  # it is scored, be it shorter than a step or past the last gaze
    if is_listed_test and end <= first:
        first = min(first, split.store.shards[recording].steps - 1)
        end = first + 1

    intervals, pieces, shares = split.intervals[recording], defaultdict(list), Counter[int]()
    for interval in islice(intervals, bisect_right(intervals, first, key=attrgetter("end")), None):
        if interval.first >= end or end <= first:
            break
        piece = max(first, interval.first), min(end, interval.end)
        pieces[CODES[interval.role]].append(piece)
        shares[CODES[interval.role]] += piece[1] - piece[0]
    role = max(allowed, key=shares.__getitem__)
    if shares[role]:
        return role, pieces[role]
    if is_listed_test and shares.total() == end - first:
        return TEST, [(first, end)]
    return None, []


def _background_spans(shard: Shard, spans: list[Span], fps: float) -> Iterator[Span]:
    """The coded time, of which the segments are then taken out."""
    yield from (span for span in spans if span.label.casefold() == BACKGROUND)
    if shard.coded:
        yield shard.coded
        return
    if not (shard.codes_gaps if shard.codes_gaps is not None else not shard.split_spans):
        return
    ends_s = np.maximum.accumulate([span.end_s for span in spans])
    gaps_s = [span.start_s - end_s for span, end_s in zip(spans[1:], ends_s, strict=False)]
    longest_s = max([0, *gaps_s]) + CLOCK_TOLERANCE_S
    first_s, last_s, duration_s = spans[0].start_s, float(ends_s[-1]), shard.steps / fps
    yield Span(0 if first_s <= longest_s else first_s, duration_s if duration_s - last_s <= longest_s else last_s)
