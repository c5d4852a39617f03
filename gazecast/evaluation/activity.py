"""Scores of activity recognition: over labelled segments, over steps, and of whole timelines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gazecast.core.results import Column
from gazecast.data.labels import Segments, Tier
from gazecast.data.splits import Split

COLUMNS = [
    Column(
        "timeline_accuracy",
        "timeline accuracy",
        ".3f",
        meaning="The share of the coded time in which the timeline has the coded class.",
        better="higher",
    ),
    Column(
        "kappa",
        "kappa",
        ".3f",
        meaning="Cohen's kappa: that agreement, where chance is 0 and full agreement 1.",
        better="higher",
    ),
    Column(
        "f1_50",
        "F1@50",
        ".3f",
        meaning="Finding whole bouts: one counts if it overlaps a coded one by 50%.",
        better="higher",
    ),
    Column("f1_25", "F1@25", ".3f", meaning="The same, at an overlap of 25%.", better="higher", in_terminal=False),
    Column("f1_10", "F1@10", ".3f", meaning="The same, at an overlap of 10%.", better="higher", in_terminal=False),
    Column(
        "edit",
        "edit score",
        ".3f",
        meaning="How alike the order of bouts is, whatever their times.",
        better="higher",
        in_terminal=False,
    ),
    Column(
        "top1",
        "top-1",
        ".3f",
        meaning="The share of coded segments that get their class, given their start and end.",
        better="higher",
    ),
    Column(
        "top5",
        "top-5",
        ".3f",
        meaning="The share whose class is among the five likeliest.",
        better="higher",
        in_terminal=False,
    ),
    Column(
        "mean_class_accuracy",
        "mean by class",
        ".3f",
        meaning="Top-1, with all classes counting equally.",
        better="higher",
        in_terminal=False,
    ),
    Column(
        "frame_top1",
        "top-1 over steps",
        ".3f",
        meaning="The share of moments inside segments whose likeliest class is right.",
        better="higher",
        in_terminal=False,
    ),
]
_OVERLAPS = (10, 25, 50)


class Recognition(NamedTuple):
    """What a model says of one tier at ascending `positions`."""

    positions: np.ndarray
    probabilities: np.ndarray  # [positions, the classes that it learnt]
    timeline: np.ndarray  # the class that a user gets at each

    def over(self, segments: Segments) -> np.ndarray:
        """Each segment's mean probabilities."""
        return np.asarray(self.probabilities[self.positions.searchsorted(segments.spread_steps())].mean(1))


class Bout(NamedTuple):
    """A run of one class."""

    first: int
    end: int
    label: Any


def bouts_of(timeline: np.ndarray, background: Any = None) -> list[Bout]:
    """Background is dropped afterwards, so a class on both sides of it makes two bouts."""
    edges = [0, *(np.flatnonzero(timeline[1:] != timeline[:-1]) + 1).tolist(), len(timeline)]
    bouts = [Bout(first, end, timeline[first]) for first, end in pairwise(edges) if end > first]
    return [bout for bout in bouts if bout.label != background]


def edit_score(predicted: Sequence[Bout], true: Sequence[Bout]) -> float:
    """1 less the Levenshtein distance between the two sequences of labels, over the longer one's length."""
    labels, columns = np.array([bout.label for bout in true]), np.arange(len(true) + 1)
    distances = columns
    for row, bout in enumerate(predicted, 1):
        without_insertion = np.r_[row, np.minimum(distances[1:] + 1, distances[:-1] + (labels != bout.label))]
        distances = np.minimum.accumulate(without_insertion - columns) + columns
    return 1 - float(distances[-1]) / max(len(predicted), len(true), 1)


def hits(predicted: Sequence[Bout], true: Sequence[Bout], overlap: float) -> int:
    """Each predicted bout takes the true one of its class that it overlaps most. There is no second choice."""
    if not true:
        return 0
    firsts, ends, labels = (np.array(column) for column in zip(*true, strict=True))
    claimed = set()
    for first, end, label in predicted:
        shared = np.minimum(ends, end) - np.maximum(firsts, first)
        ratios = np.where(labels == label, shared / (np.maximum(ends, end) - np.minimum(firsts, first)), 0)
        if ratios.max() >= overlap:
            claimed.add(int(ratios.argmax()))
    return len(claimed)


@dataclass
class Tally:
    """The counts behind all scores, for one recording. Tallies add up, also over folds."""

    segments: np.ndarray  # confusions, true by predicted
    in_top5: int
    labelled_steps: np.ndarray  # right, and all
    coded_steps: np.ndarray  # confusions of the timeline
    edits: list[float]
    bouts: np.ndarray  # predicted, true, and the hits at each overlap

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    def scores(self) -> dict[str, float]:
        with np.errstate(invalid="ignore", divide="ignore"):
            by_class = self.segments.diagonal() / self.segments.sum(1)
            steps = self.coded_steps / self.coded_steps.sum()
            by_chance = steps.sum(0) @ steps.sum(1)
            scores = {
                "top1": self.segments.trace() / self.segments.sum(),
                "top5": self.in_top5 / self.segments.sum(),
                "mean_class_accuracy": np.nansum(by_class) / np.isfinite(by_class).sum(),  # of the classes that occur
                "frame_top1": self.labelled_steps[0] / self.labelled_steps[1],
                "timeline_accuracy": steps.trace(),
                "edit": np.sum(self.edits) / np.float64(len(self.edits)),
                **{f"f1_{k}": 2 * hit / self.bouts[:2].sum() for k, hit in zip(_OVERLAPS, self.bouts[2:], strict=True)},
                "kappa": (steps.trace() - by_chance) / (1 - by_chance),
            }
        return {key: float(value) for key, value in scores.items()}


def tallies(
    recognition: Recognition, tier: Tier, split: Split, role: str, classes: Sequence[str] | None = None
) -> Iterator[tuple[int, Tally]]:
    """For each recording that has coded steps in the role. `classes` numbers them alike for several folds."""
    classes = classes or tier.classes
    number = np.array([classes.index(name) for name in tier.classes])
    background = None if tier.background is None else number[tier.background]
    # A segment is known to be one, so the background is no answer to it.
    probabilities = recognition.probabilities.copy()
    if tier.background is not None and tier.background < tier.trained:
        probabilities[:, tier.background] = -1

    def confusions(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        pairs = number[true] * len(classes) + number[predicted]
        return np.bincount(pairs, minlength=len(classes) ** 2).reshape(len(classes), -1).astype(np.int32)

    segments, recording_at = tier.segments[role], split.store.recording_at
    firsts = segments.firsts
    ranked = np.argsort(-recognition._replace(probabilities=probabilities).over(segments), axis=1, kind="stable")
    labelled, labels = segments.steps()
    is_right = probabilities[recognition.positions.searchsorted(labelled)].argmax(1) == labels
    coded = np.union1d((split.stretches(role) & tier.coded_steps).positions(), labelled)
    timeline = recognition.timeline[recognition.positions.searchsorted(coded)]

    for recording in np.unique(recording_at[coded]).tolist():
        edges = recording_at.edges[recording : recording + 2]
        own_segments = (firsts >= edges[0]) & (firsts < edges[1])
        own_steps, own = slice(*labelled.searchsorted(edges)), slice(*coded.searchsorted(edges))
        true_classes, guesses = segments.classes[own_segments], ranked[own_segments]
        true, predicted = tier.class_at[coded[own]], timeline[own]
        true_bouts, predicted_bouts = (
            _bouts_between_gaps(number[each], coded[own], background) for each in (true, predicted)
        )
        matched = [hits(predicted_bouts, true_bouts, overlap / 100) for overlap in _OVERLAPS]
        yield (
            recording,
            Tally(
                confusions(true_classes, guesses[:, 0]),
                int((guesses[:, :5] == true_classes[:, None]).sum()),
                np.array([is_right[own_steps].sum(), len(is_right[own_steps])]),
                confusions(true, predicted),
                [edit_score(predicted_bouts, true_bouts)],
                np.array([len(predicted_bouts), len(true_bouts), *matched]),
            ),
        )


def _bouts_between_gaps(timeline: np.ndarray, positions: np.ndarray, background: Any) -> list[Bout]:
    """Time that was not coded is not scored, and ends a bout."""
    edges = [0, *(np.flatnonzero(np.diff(positions) > 1) + 1).tolist(), len(positions)]
    return [
        Bout(start + bout.first, start + bout.end, bout.label)
        for start, end in pairwise(edges)
        for bout in bouts_of(timeline[start:end], background)
    ]


def majority_tallies(
    tier: Tier, split: Split, role: str, classes: Sequence[str] | None = None
) -> Iterator[tuple[int, Tally]]:
    """Always naming the class that training has most of: most segments, labelled steps, or coded steps."""
    positions = np.union1d(split.stretches(role).positions(), tier.segments[role].steps()[0])
    coded = split.stretches("train") & tier.coded_steps
    commonest = np.bincount(tier.class_at[coded.firsts], coded.ends - coded.firsts, minlength=1).argmax()

    def always(seen: np.ndarray) -> Iterator[tuple[int, Tally]]:
        shares = np.bincount(seen, minlength=tier.trained)[: tier.trained] / max(1, len(seen))
        timeline = np.full(len(positions), commonest)
        return tallies(
            Recognition(positions, np.tile(shares, (len(positions), 1)), timeline), tier, split, role, classes
        )

    training = tier.segments["train"]
    for (recording, tally), (_, by_steps) in zip(always(training.classes), always(training.steps()[1]), strict=True):
        tally.labelled_steps = by_steps.labelled_steps
        yield recording, tally
