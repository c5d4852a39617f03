"""What a classifier gave, as tables take it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gazecast.core.runs import Run
from gazecast.data.labels import Tier
from gazecast.data.splits import Split
from gazecast.evaluation.activity import Recognition
from gazecast.evaluation.scoring import Scores
from tasks.activity.settings import ArmSettings


@dataclass(frozen=True)
class Outcome:
    """Of one classifier, on one role of its split."""

    run: Run
    settings: ArmSettings
    split: Split
    tiers: list[Tier]
    recognitions: list[Recognition]  # by tier, then any of each tier's next action; none of a gaze head alone
    gaze_scores: Scores | None
    is_own_data: bool
    earlier_stages: list[dict[str, Any]]  # their scores on the same split
    first_head: int = 0  # the run's number for the first of `tiers`

    def of_tier(self, name: str) -> "Outcome":
        """With only that tier, and its next action."""
        number = [tier.name for tier in self.tiers].index(name)
        recognitions = self.recognitions[number :: len(self.tiers)]
        return replace(self, tiers=[self.tiers[number]], recognitions=recognitions, first_head=number)


Outcomes = Mapping[str, Sequence[Sequence[Outcome]]]  # by arm, then seed, then fold


def by_tier(outcomes: Outcomes) -> dict[str, Outcomes]:
    """Each tier's outcomes, on the folds that had enough labels to learn it."""

    def own(folds: Sequence[Outcome], name: str) -> list[Outcome]:
        return [fold.of_tier(name) for fold in folds if any(tier.name == name for tier in fold.tiers)]

    names = sorted({tier.name for fold in next(iter(outcomes.values()))[0] for tier in fold.tiers})
    return {name: {arm: [own(folds, name) for folds in seeds] for arm, seeds in outcomes.items()} for name in names}
