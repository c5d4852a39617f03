"""The next action's part of an activity table."""

import numpy as np

from gazecast.core.results import Result
from gazecast.data.next_actions import Questions, questions_of
from gazecast.evaluation.next_actions import Answers, answers_of, commonest, following, scores_of
from tasks.activity.outcome import Outcome, Outcomes


def add_next_actions(result: Result, outcomes: Outcomes, role: str, suffix: str) -> None:
    """To the rows of one tier, with a further row for the label before."""
    for arm, seeds in outcomes.items():
        if seeds[0][0].recognitions:
            by_seed = [scores_of([_answers(fold, role) for fold in folds]) for folds in seeds]
            result.row(arm + suffix).update(
                {key: float(np.mean([each[key] for each in by_seed])) for key in by_seed[0]}
            )

    folds = next(iter(outcomes.values()))[0]
    majority, before = zip(*(_baselines(fold, role) for fold in folds), strict=True)
    result.row(f"majority{suffix}").update(scores_of(majority))
    result.table.rows.append({"name": f"label-before{suffix}", **scores_of(before)})
    asked = sum(len(each.labels) for each in majority)
    result.notes.append(
        f"The next action{suffix.replace('/', ' of ', 1)} is named {folds[0].settings.activity.ahead_s:g} s before it "
        f"starts, for the {asked:,} segments that have video by then. label-before is told the latest coded label."
    )


def _questions(outcome: Outcome, role: str) -> Questions:
    return questions_of(outcome.tiers[0], outcome.split, role, outcome.settings.activity.ahead_s or 0)


def _answers(outcome: Outcome, role: str) -> Answers:
    asked, recognition = _questions(outcome, role), outcome.recognitions[1]
    probabilities = recognition.probabilities[recognition.positions.searchsorted(asked.positions)]
    return answers_of(probabilities, asked, outcome.tiers[0])


def _baselines(outcome: Outcome, role: str) -> tuple[Answers, Answers]:
    tier, asked, taught = outcome.tiers[0], _questions(outcome, role), _questions(outcome, "train")
    return answers_of(commonest(asked, tier), asked, tier), answers_of(following(asked, taught, tier), asked, tier)
