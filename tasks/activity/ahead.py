"""The next action's part of an activity table."""

import numpy as np

from gazecast.core.results import Result
from gazecast.data.next_actions import questions_of
from gazecast.evaluation.next_actions import Answers, answers_of, commonest, following, scores_of
from tasks.activity.outcome import Outcome, Outcomes


def add_next_actions(result: Result, outcomes: Outcomes, number: int, role: str, suffix: str) -> None:
    """To the rows of one tier, with a further row for the label before."""
    for arm, seeds in outcomes.items():
        by_seed = [scores_of([_answers(fold, number, role)["model"] for fold in folds]) for folds in seeds]
        result.row(arm + suffix).update({key: float(np.mean([each[key] for each in by_seed])) for key in by_seed[0]})

    folds = next(iter(outcomes.values()))[0]
    answers = [_answers(fold, number, role) for fold in folds]
    result.row(f"majority{suffix}").update(scores_of([each["majority"] for each in answers]))
    result.table.rows.append({"name": f"label-before{suffix}", **scores_of([each["before"] for each in answers])})
    asked = sum(len(each["model"].labels) for each in answers)
    result.notes.append(
        f"The next action{suffix.replace('/', ' of ', 1)} is named {folds[0].settings.activity.ahead_s:g} s before it "
        f"starts, for the {asked:,} segments that have video by then. label-before is told the latest coded label."
    )


def _answers(outcome: Outcome, number: int, role: str) -> dict[str, Answers]:
    tier, recognition = outcome.tiers[number], outcome.recognitions[len(outcome.tiers) + number]
    ahead_s = outcome.settings.activity.ahead_s or 0
    asked, taught = (questions_of(tier, outcome.split, each, ahead_s) for each in (role, "train"))
    merits = {
        "model": recognition.probabilities[recognition.positions.searchsorted(asked.positions)],
        "majority": commonest(asked, tier),
        "before": following(asked, taught, tier),
    }
    return {name: answers_of(each, asked, tier) for name, each in merits.items()}
