"""Each tier of labels as the segments and steps that a classifier is trained and scored on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gazecast.core.errors import GazecastError, counted, listed
from gazecast.data.align import CLOCK_TOLERANCE_S, steps_in
from gazecast.data.recording import SPLITS, Span
from gazecast.data.shard import Shard
from gazecast.data.splits import CODES, CONTEXT, TEST, TRAIN, VAL, Split
from gazecast.data.tables import spelt_twice

NOT_CODED = -1
BACKGROUND = "background"
_CLIPS_A_SEGMENT = 10


@dataclass(frozen=True)
class Segments:
    """One role's segments of one tier."""

    positions: list[np.ndarray]
    classes: np.ndarray
    onsets: np.ndarray  # where each starts, as a position with a fraction

    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """Each of their steps once, ascending, with its class. In an overlap, the segment that began last holds."""
        positions = np.concatenate([np.empty(0, np.int64), *self.positions])[::-1]
        classes = np.repeat(self.classes, [len(steps) for steps in self.positions])[::-1]
        distinct, latest = np.unique(positions, return_index=True)
        return distinct, classes[latest]

    def spread_steps(self) -> np.ndarray:
        """`[segments, 10]`: the steps whose predictions are averaged for each segment."""
        shares = (np.arange(_CLIPS_A_SEGMENT) + 0.5) / _CLIPS_A_SEGMENT
        return np.stack([steps[(shares * len(steps)).astype(int)] for steps in self.positions])


@dataclass(frozen=True)
class Tier:
    name: str
    classes: list[str]  # those that a model learns, then any others
    trained: int  # how many it learns
    segments: dict[str, Segments]  # by role, without the background
    background_at: np.ndarray  # by position
    notes: list[str]

    @property
    def learnt(self) -> list[str]:
        return self.classes[: self.trained]

    @property
    def background(self) -> int | None:
        return self.classes.index(BACKGROUND) if self.background_at.any() and BACKGROUND in self.classes else None

    @cached_property
    def class_at(self) -> np.ndarray:
        """By position: the coding as a timeline."""
        class_at = np.full(len(self.background_at), NOT_CODED, np.int32)
        if self.background is not None:
            class_at[self.background_at] = self.background
        for segments in self.segments.values():
            positions, classes = segments.steps()
            class_at[positions] = classes
        return class_at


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
    found: dict[int, list[tuple[np.ndarray, str, float]]] = {TRAIN: [], VAL: [], TEST: []}
    background_at, skipped = np.zeros(store.steps, bool), 0
    for index, shard in enumerate(store.shards):
        spans = sorted(span for span in shard.segments if span.label and span.tier == name)
        start = store.starts[index]
        if background and spans:
            for gap in _background_spans(shard, spans, store.fps):
                background_at[store.positions_of(index)][steps_in(gap, store.fps)] = True
            spans = [span for span in spans if span.label.casefold() != BACKGROUND]
        for span in spans:
            positions = start + np.arange(*steps_in(span, store.fps).indices(shard.steps))
            background_at[positions] = False
            code, positions = _role_of(split, span, positions, store.positions_of(index))
            if code is not None:
                found[code].append((positions, span.label, start + max(0, span.start_s) * store.fps))
            elif split.intervals[index]:
                skipped += 1
    background_at &= split.role_at >= TRAIN

    if learnt is None:
        learnt = sorted({label for _, label, _ in found[TRAIN]})
        if background_at[split.role_at == TRAIN].any():
            learnt.append(BACKGROUND)
    labels = {label for segments in found.values() for _, label, _ in segments}
    unseen = sorted(labels - set(learnt))
    if background_at.any() and BACKGROUND not in learnt:
        unseen.append(BACKGROUND)
    number_of = {label: number for number, label in enumerate(learnt + unseen)}
    segments = {}
    for role in SPLITS:
        own = found[split.code_of(role)]
        classes = np.array([number_of[label] for _, label, _ in own], int)
        segments[role] = Segments([steps for steps, _, _ in own], classes, np.array([onset for _, _, onset in own]))

    notes, prefix = [], f"{name}: " if name else ""
    if skipped:
        notes.append(f"{prefix}{counted(skipped, 'segment')} left out, for covering no step of its split.")
    if unseen:
        notes.append(f"{prefix}Classes that training lacks count as errors: {listed(unseen, 8)}.")
    return Tier(name, list(number_of), len(learnt), segments, background_at, notes)


def _role_of(split: Split, span: Span, positions: np.ndarray, recording: slice) -> tuple[int | None, np.ndarray]:
    """A segment belongs to the split that lists it, else to that which holds most of it. Also its steps in that."""
    allowed = [TRAIN, VAL, TEST]
    if span.split and split.follows_lists:
        allowed = [TEST] if CODES[span.split] == TEST else [TRAIN, VAL]
        if allowed == [TEST]:  # every listed test clip is scored, be it shorter than a step or past the last gaze
            if not len(positions):
                first = recording.start + steps_in(span, split.store.fps).start
                positions = np.array([min(first, recording.stop - 1)])
            if not (split.role_at[positions] == TEST).any():
                return (TEST, positions) if (split.role_at[positions] >= CONTEXT).all() else (None, positions)
    roles = split.role_at[positions]
    shares = [int((roles == role).sum()) for role in allowed]
    if not any(shares):
        return None, positions
    role = allowed[int(np.argmax(shares))]
    return role, positions[roles == role]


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
