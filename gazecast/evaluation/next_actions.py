"""Scores for naming the next action, and what a user could do with no model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gazecast.core.results import Column
from gazecast.data.labels import Tier
from gazecast.data.next_actions import Questions

COLUMNS = [
    Column(
        "ahead_top1",
        "next: top-1",
        ".3f",
        meaning="The share of actions that were named before they began.",
        better="higher",
    ),
    Column(
        "ahead_top5",
        "next: top-5",
        ".3f",
        meaning="The share that were among the five likeliest.",
        better="higher",
        in_terminal=False,
    ),
    Column(
        "ahead_mean_recall5",
        "next: top-5 by class",
        ".3f",
        meaning="The same, with all classes counting equally.",
        better="higher",
        in_terminal=False,
    ),
]


class Answers(NamedTuple):
    labels: np.ndarray  # the right ones, by name
    ranks: np.ndarray  # that they were given, from 0


def answers_of(merits: np.ndarray, asked: Questions, tier: Tier) -> Answers:
    """From `[questions, learnt classes]`. Background is no answer, and a class that was not learnt is never given."""
    actions = np.array([number for number in range(tier.trained) if number != tier.background])
    is_right = actions[np.argsort(-merits[:, actions], axis=1, kind="stable")] == asked.classes[:, None]
    return Answers(np.array(tier.classes)[asked.classes], np.where(is_right.any(1), is_right.argmax(1), np.inf))


def commonest(asked: Questions, tier: Tier) -> np.ndarray:
    counts = np.bincount(tier.segments["train"].classes, minlength=len(tier.classes))
    return np.tile(counts / max(1, counts.sum()), (len(asked.classes), 1))


def following(asked: Questions, taught: Questions, tier: Tier) -> np.ndarray:
    """How often each class followed the coded label before, in training. The commonest class breaks ties."""
    counts = np.zeros((len(tier.classes) + 1, len(tier.classes)))
    np.add.at(counts, (taught.classes_before, taught.classes), 1)
    return np.asarray(counts[asked.classes_before] + commonest(asked, tier) / 2)


def scores_of(folds: Sequence[Answers]) -> dict[str, float]:
    labels, ranks = map(np.concatenate, zip(*folds, strict=True))
    if not len(labels):
        return {}
    recalls = [(ranks[labels == label] < 5).mean() for label in np.unique(labels)]
    scores = (ranks == 0).mean(), (ranks < 5).mean(), np.mean(recalls)
    return {column.key: float(score) for column, score in zip(COLUMNS, scores, strict=True)}
