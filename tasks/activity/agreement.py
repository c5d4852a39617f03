"""The part of an activity report that a lab asks for: how the model compares with its coders, and what to code."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from gazecast.core.errors import counted, listed
from gazecast.core.results import Column, Curve, Result, Table
from gazecast.data.labels import BACKGROUND
from gazecast.evaluation.activity import COLUMNS, Tally
from gazecast.evaluation.confidence import CheckedBout, checked_bouts, errors_in_doubtful_fifth
from tasks.activity.minutes_coded import SCORES
from tasks.activity.outcome import Outcome
from tasks.activity.trust import calibrations_of

_FEW_SEGMENTS = 10
_LEVELS = (0, 0.4, 0.6, 0.8, 1)
_CLASS_COLUMNS = [
    Column(
        "precision",
        "precision",
        ".2f",
        meaning="The share of the time given this class that was coded so.",
        better="higher",
    ),
    Column(
        "recall", "recall", ".2f", meaning="The share of the time coded so that was given this class.", better="higher"
    ),
    Column("scored_s", "seconds scored", ".0f"),
    Column("learnt_segments", "segments learnt from", ".0f"),
    Column("advice", ""),
]
_LEVEL_COLUMNS = [
    Column("bouts", "bouts", "d"),
    Column("confidence", "mean confidence", ".2f"),
    Column("right", "share right", ".2f", interval=True, meaning="It should be near the confidence."),
]
_MINUTES_COLUMNS = [
    Column("minutes", "minutes coded", ".1f"),
    *(column for column in COLUMNS if column.key in SCORES),
]


def add_agreement(
    result: Result, folds: Sequence[Outcome], total: Tally, classes: list[str], row: str, role: str
) -> None:
    """For one tier and arm, whose `row` the table has."""
    scores = total.scores()
    _add_confidence(result, folds, row, role)
    _add_classes(result, folds, total, classes, row)
    if len(folds) == 1 and role == "test":
        _add_minutes(result, folds[0], scores, row)


def _add_classes(result: Result, folds: Sequence[Outcome], total: Tally, classes: list[str], row: str) -> None:
    steps, rows = total.coded_steps, []
    with np.errstate(invalid="ignore"):
        precisions, recalls = steps.diagonal() / steps.sum(0), steps.diagonal() / steps.sum(1)
    for number, name in enumerate(classes):
        learnt = [counts.get(name, 0) for fold in folds if (counts := _learnt_segments(fold)) is not None]
        segments = float(np.mean(learnt)) if learnt and name != BACKGROUND else None
        rows.append(
            {
                "name": name,
                "precision": float(precisions[number]),
                "recall": float(recalls[number]),
                "scored_s": float(steps[number].sum() / folds[0].split.store.fps),
                "learnt_segments": segments,
                "advice": "too few examples" if segments is not None and segments < _FEW_SEGMENTS else "",
            }
        )
    result.more_tables.append(
        Table(f"Precision and recall by class, over time: {row}", _CLASS_COLUMNS, rows, in_terminal=False)
    )
    if few := sorted((own["learnt_segments"], own["name"]) for own in rows if own["advice"]):
        names = listed([f"{name} ({segments:.0f})" for segments, name in few], 10)
        note = f"Too few examples, with under {_FEW_SEGMENTS} segments to learn from: {names}."
        result.notes += [] if note in result.notes else [note]


def _learnt_segments(fold: Outcome) -> dict[str, int] | None:
    """By class. On other data than its own, a split does not tell."""
    if not fold.is_own_data:
        return None
    tier, refits = fold.tiers[0], fold.settings.activity.refits and fold.split.has_validation
    numbers = np.concatenate([tier.segments[role].classes for role in (("train", "val") if refits else ("train",))])
    return dict(zip(tier.classes[: tier.trained], np.bincount(numbers).tolist(), strict=False))


def _add_confidence(result: Result, folds: Sequence[Outcome], row: str, role: str) -> None:
    calibrations = [calibrations_of(fold.run)[fold.first_head] for fold in folds]
    checked = [
        bout
        for fold, calibration in zip(folds, calibrations, strict=True)
        for bout in checked_bouts(fold.recognitions[0], fold.tiers[0], fold.split, role, calibration)
    ]
    bouts = [bout for bout in checked if not bout.is_background]
    levels = np.digitize([bout.rated.confidence for bout in bouts], _LEVELS[1:-1])
    rows = [
        _level_row(f"{low:.0%} to {high:.0%}", own)
        for level, (low, high) in enumerate(pairwise(_LEVELS))
        if (own := [bout for bout, found in zip(bouts, levels, strict=True) if found == level])
    ]
    lines = {row: ([own["confidence"] for own in rows], [own["right"] for own in rows])}
    lines["perfectly calibrated"] = ([0, 1], [0, 1])
    result.curves.append(Curve(f"How often bouts were right: {row}", "confidence", "share that was right", lines))
    if gaps := [bout for bout in checked if bout.is_background]:
        rows.append(_level_row(BACKGROUND, gaps))
    title = f"How often bouts of each confidence were right, with 95% intervals: {row}"
    result.more_tables.append(Table(title, _LEVEL_COLUMNS, rows, in_terminal=False))

    if bouts:
        expected, right = np.mean([(bout.rated.confidence, bout.is_right) for bout in bouts], 0)
        result.notes.append(
            f"Of the {counted(len(bouts), 'bout')} of {row}, {right:.0%} were right, in that the coding agrees with "
            f"most of their time. Their confidence promised {expected:.0%}."
        )
    share = result.row(row)["doubtful_fifth_errors"] = errors_in_doubtful_fifth(checked)
    if np.isfinite(share):
        result.notes.append(
            f"Its least confident fifth of the time holds {share:.0%} of its errors, against 20% by chance."
        )
    if lacking := calibrations.count(None):
        where = f" in {counted(lacking, 'fold')}" if len(folds) > 1 else ""
        result.notes.append(
            f"Its confidence is not calibrated{where}: that takes a validation split that is new to the model."
        )


def _level_row(name: str, bouts: list[CheckedBout]) -> dict[str, Any]:
    from scipy.stats import binomtest

    right = binomtest(sum(bout.is_right for bout in bouts), len(bouts))
    return {
        "name": name,
        "bouts": len(bouts),
        "confidence": float(np.mean([bout.rated.confidence for bout in bouts])),
        "right": float(right.statistic),
        "intervals": {"right": [float(end) for end in right.proportion_ci(method="wilson")]},
    }


def _add_minutes(result: Result, outcome: Outcome, scores: dict[str, float], row: str) -> None:
    if not (minutes := outcome.run.description["coded_minutes"]):
        return
    majority = next(own for own in reversed(result.table.rows) if own["name"].partition("/")[0] == "majority")
    rows = [
        {"name": "majority", "minutes": 0.0, **{key: majority[key] for key in SCORES}},
        *(stage for stage in outcome.earlier_stages if stage["tier"] == outcome.tiers[0].name),
        {"name": "this run", "minutes": minutes["all"], **{key: scores[key] for key in SCORES}},
    ]
    title = f"Accuracy against minutes coded: {row}"
    result.more_tables.append(Table(title, _MINUTES_COLUMNS, rows, in_terminal=False))
    ordered = sorted(rows, key=lambda own: own["minutes"])
    lines = {
        column.heading: ([own["minutes"] for own in ordered], [own[column.key] for own in ordered])
        for column in _MINUTES_COLUMNS[1:]
    }
    result.curves.append(Curve(title, "minutes of coding learnt from", "on the test split", lines))
