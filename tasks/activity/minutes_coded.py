"""Accuracy against minutes coded: each earlier stage of a classifier, scored on its present test split."""

import operator
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from pathlib import PurePosixPath
from typing import Any

from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.runs import BEFORE_REFIT, WEIGHTS, Run
from gazecast.data.labels import Tier, tiers_of
from gazecast.data.next_actions import is_next
from gazecast.data.ranges import Ranges
from gazecast.data.splits import Split
from gazecast.evaluation.activity import tallies
from gazecast.models.activity.loading import classifier_settings_of
from gazecast.training.leaks import require_unseen
from gazecast.training.recipe import main_model_of
from tasks.activity.lessons import Lessons
from tasks.activity.recognition import Recogniser

SCORES = ("timeline_accuracy", "kappa")
_MOST_RUNS = 8


def coded_minutes(tiers: list[Tier], split: Split, role: str) -> float:
    coded = Ranges.union(tier.coded_steps for tier in tiers)
    return len(coded & split.stretches(role)) / split.store.fps / 60


def earlier_stages(run: Run, split: Split, group: ProcessGroup) -> list[dict[str, Any]]:
    """A row for each tier and stage, the earliest first: the runs before this one, and each one before its refit."""
    rows: list[dict[str, Any]] = []
    for number, own in enumerate(_lineage(run)):
        name, minutes = _name_of(own) if number else "this run", own.description["coded_minutes"]
        stages = {WEIGHTS: name} if number else {}
        if own.folder.exists(BEFORE_REFIT):
            stages[BEFORE_REFIT] = f"{name}, before its refit"
        with suppress(GazecastError):  # as when an earlier run had other tiers
            if number:
                require_unseen(own, split)
            for file, stage in stages.items() if minutes else ():
                about = {"name": stage, "minutes": minutes["train" if file == BEFORE_REFIT else "all"]}
                rows[:0] = [about | scores for scores in _scores(own, file, split, group)]
        lessons = Lessons.of_run(own)
        if not any(map(lessons.has, split.store.shards)):  # it learnt from other data, so no minute of this study
            rows[:] = [row | {"minutes": 0.0} if row["name"] in stages.values() else row for row in rows]
            break
    return rows


def _lineage(run: Run) -> Iterator[Run]:
    """The run, and those before it that are still there and of the same arm."""
    arm = classifier_settings_of(run)[0].gaze
    for _ in range(_MOST_RUNS):
        yield run
        init = run.saved_settings().get("train.init")
        if init in (None, "null") or not Run(init).exists():
            return
        run = main_model_of(Run(init))
        if run.description.task != "classifier" or classifier_settings_of(run)[0].gaze != arm:
            return


def _name_of(run: Run) -> str:
    """An arm goes by the run that it lies in."""
    path = PurePosixPath(str(run))
    return path.parent.name if path.name == classifier_settings_of(run)[0].gaze else path.name


def _scores(run: Run, weights: str, split: Split, group: ProcessGroup) -> Iterator[dict[str, Any]]:
    learnt = {tier: classes for tier, classes in run.description["classes"].items() if not is_next(tier)}
    tiers, recogniser = (
        tiers_of(split, classifier_settings_of(run)[0].background, learnt),
        Recogniser(run, split, group),
    )
    recogniser.network.load_state_dict(run.load_tensors(weights))
    for tier, recognition in zip(tiers, recogniser.recognise("test"), strict=False):
        if len(tier.segments["test"].classes):
            scores = reduce(operator.add, (tally for _, tally in tallies(recognition, tier, split, "test"))).scores()
            yield {"tier": tier.name, **{key: scores[key] for key in SCORES}}
