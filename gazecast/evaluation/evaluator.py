"""Scoring predictors of gaze on a split, beside the baselines."""

from collections.abc import Container
from dataclasses import dataclass

from gazecast.core.distributed import ProcessGroup
from gazecast.core.results import Result
from gazecast.core.sections import EvaluationSettings
from gazecast.data.batches import SplitReader
from gazecast.data.splits import Split
from gazecast.data.windows import Windows, windows_of
from gazecast.evaluation.fitting import calibrated
from gazecast.evaluation.protocols import PROTOCOLS, Protocol
from gazecast.evaluation.scoring import Scores, score
from gazecast.evaluation.summary import tabulate
from gazecast.models.baselines import Baselines
from gazecast.models.predictor import Predictor

ROLE_TITLES = {"train": "Training split", "val": "Validation split", "test": "Test split"}


@dataclass(frozen=True)
class Evaluator:
    reader: SplitReader
    baselines: Baselines
    settings: EvaluationSettings
    group: ProcessGroup

    @property
    def horizon(self) -> int:
        return self.baselines.horizon

    def windows(self, role: str, count: int | None = None) -> Windows:
        """Evenly spaced, but never so far apart that a gaze sample goes unscored."""
        count = self.settings.windows if count is None else count
        return windows_of(self.reader.split, role, self.horizon).spaced(count, max_stride=self.horizon - 1)

    def score(self, predictor: Predictor, windows: Windows, protocol: Protocol = PROTOCOLS["default"]) -> Scores:
        return score(predictor, self.reader, windows, self.baselines.log_prior, self.horizon, self.group, protocol)

    def calibrated(self, predictor: Predictor) -> Predictor:
        """Any maps as densities, calibrated on the validation split."""
        windows = windows_of(self.reader.split, "val", self.horizon).scattered(self.settings.calibration_windows)
        return calibrated(predictor, self.reader, windows, self.baselines.log_prior, self.horizon, self.group)

    def table(self, scores: Scores, role: str, with_past_gaze: Container[str]) -> Result:
        split = self.reader.split
        result = tabulate(scores, ROLE_TITLES[role], split.store.fps, with_past_gaze)
        result.facts["split"] = role
        result.notes += [split.description, *caveats(split)]
        if role == "val":
            result.notes.append(
                "Weights and calibration were chosen on this split; gazecast evaluate scores the test split."
            )
        return result


def caveats(split: Split) -> list[str]:
    notes = []
    if split.labelled_only:
        notes.append("Only gaze inside labelled segments counts.")
    if any(shard.fixation_centres for shard in split.store.shards):
        notes.append("Past gaze is fixation centres, which are computed partly from later samples.")
    return notes + split.notes
