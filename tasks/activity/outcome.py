"""What a classifier gave, as tables take it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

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


Outcomes = Mapping[str, Sequence[Sequence[Outcome]]]  # by arm, then seed, then fold
