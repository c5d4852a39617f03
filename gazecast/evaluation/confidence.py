"""A bout's confidence: the chance that it is right, which is that a coder would agree with most of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from gazecast.data.labels import NOT_CODED, Tier
from gazecast.data.splits import Split
from gazecast.data.store import Store
from gazecast.evaluation.activity import Recognition, bouts_of

Calibration = Sequence[float]  # the weights of a logistic regression on a bout's evidence

# One held-out recording has too few bouts to fit on alone, so the weights are drawn towards these.
_PRIOR_WEIGHTS, _PRIOR_SPREADS = np.array([1.5, 0.4, 0.0]), np.array([0.5, 0.25, 1.0])
_LIMITS = (0.01, 0.99)
_DOUBTFUL_SHARE = 0.2  # of the time


class RatedBout(NamedTuple):
    """`first` and `end` index a recognition's positions."""

    first: int
    end: int
    label: int
    evidence: tuple[float, float, float]  # the log odds of its mean probability, the log of its seconds, and 1
    confidence: float
    is_unfamiliar: bool


class CheckedBout(NamedTuple):
    rated: RatedBout
    is_background: bool
    coded_steps: int
    wrong_steps: int

    @property
    def is_right(self) -> bool:
        return 2 * self.wrong_steps < self.coded_steps


def rated_bouts(
    recognition: Recognition, store: Store, calibration: Calibration | None, is_unfamiliar: np.ndarray | None = None
) -> list[RatedBout]:
    """With the background's. Without a calibration, the confidence is the mean probability.

    No calibration holds on footage that is mostly unfamiliar, so there it is 0.
    """
    positions, probabilities, timeline = recognition
    breaks = (np.diff(positions) != 1) | (np.diff(store.recording_at[positions]) != 0)
    changes = np.r_[0, (breaks | (np.diff(timeline) != 0)).cumsum()]
    bouts = []
    for first, end, _ in bouts_of(changes):
        label = int(timeline[first])
        confidence = float(probabilities[first:end, label].mean())
        evidence = float(logit(np.clip(confidence, *_LIMITS))), float(np.log((end - first) / store.fps)), 1.0
        if calibration is not None:
            confidence = float(expit(np.dot(calibration, evidence)).clip(*_LIMITS))
        is_flagged = is_unfamiliar is not None and bool(is_unfamiliar[first:end].mean() >= 0.5)
        bouts.append(RatedBout(first, end, label, evidence, 0.0 if is_flagged else confidence, is_flagged))
    return bouts


def checked_bouts(
    recognition: Recognition, tier: Tier, split: Split, role: str, calibration: Calibration | None
) -> list[CheckedBout]:
    """Those that have coded steps in the role."""
    true = tier.class_at[recognition.positions]
    is_coded = (true != NOT_CODED) & (split.role_at[recognition.positions] == split.code_of(role))
    is_wrong, checked = is_coded & (true != recognition.timeline), []
    for bout in rated_bouts(recognition, split.store, calibration):
        steps = slice(bout.first, bout.end)
        if coded := int(is_coded[steps].sum()):
            checked.append(CheckedBout(bout, bout.label == tier.background, coded, int(is_wrong[steps].sum())))
    return checked


def fitted_calibration(bouts: Sequence[CheckedBout]) -> Calibration | None:
    from scipy.optimize import minimize

    if not bouts:
        return None
    evidence, is_right = np.array([bout.rated.evidence for bout in bouts]), np.array([bout.is_right for bout in bouts])

    def loss(weights: np.ndarray) -> float:
        log_odds, departures = evidence @ weights, (weights - _PRIOR_WEIGHTS) / _PRIOR_SPREADS
        return float((np.logaddexp(0, log_odds) - is_right * log_odds).sum() + departures @ departures / 2)

    bounds = [(0, None), (None, None), (None, None)]  # a higher probability is never a worse sign
    return [round(weight, 4) for weight in minimize(loss, _PRIOR_WEIGHTS, bounds=bounds).x.tolist()]


def errors_in_doubtful_fifth(bouts: Sequence[CheckedBout]) -> float:
    """The share of all wrong steps that lies in the least confident fifth of the time. By chance it is a fifth."""
    _, level = np.unique([bout.rated.confidence for bout in bouts], return_inverse=True)
    steps = np.r_[0, np.bincount(level, [bout.coded_steps for bout in bouts]).cumsum()]
    wrong = np.r_[0, np.bincount(level, [bout.wrong_steps for bout in bouts]).cumsum()]
    return float(np.interp(_DOUBTFUL_SHARE * steps[-1], steps, wrong) / wrong[-1]) if wrong[-1] else np.nan
