"""Which coded steps a classifier's weights have learnt from, also by way of `--init`.

A refit learns the validation split. A later run that validates on the same steps therefore starts from the weights
before that refit, and gets back what the refit had changed once it has chosen and calibrated.
"""

from collections.abc import Sequence

from pydantic import BaseModel, ValidationError

from gazecast.core.errors import GazecastError
from gazecast.core.runs import BEFORE_REFIT, LESSONS, Run
from gazecast.data.saved_split import SavedSplit
from gazecast.data.shard import Shard
from gazecast.data.splits import Split
from gazecast.models.activity.loading import classifier_settings_of

Steps = dict[str, list[tuple[int, int]]]  # first and end, by the content of their recording


class Lessons(BaseModel):
    before_refit: Steps = {}
    in_refit: Steps = {}
    is_refit_set_aside: bool = False  # that of the run that this one started from

    @classmethod
    def of_run(cls, run: Run) -> "Lessons":
        if run.folder.exists(LESSONS):
            try:
                return cls.model_validate(run.folder.read_json(LESSONS))
            except ValidationError as error:
                raise GazecastError(f"{run}/{LESSONS} is damaged") from error
        saved = SavedSplit.read(run)  # of an earlier release
        return cls._of_split(saved, classifier_settings_of(run)[0].refits) if saved else cls()

    @classmethod
    def of_new_run(cls, split: Split, refits: bool, earlier: Run | None) -> "Lessons":
        own, theirs = cls._of_split(SavedSplit.of(split), refits), cls.of_run(earlier) if earlier else cls()
        if earlier and earlier.folder.exists(BEFORE_REFIT) and _overlap(own.in_refit, theirs.in_refit):
            before = _joined(own.before_refit, theirs.before_refit)
            return cls(before_refit=before, in_refit=_joined(own.in_refit, theirs.in_refit), is_refit_set_aside=True)
        return cls(before_refit=_joined(own.before_refit, theirs.before_refit, theirs.in_refit), in_refit=own.in_refit)

    @classmethod
    def _of_split(cls, saved: SavedSplit, refits: bool) -> "Lessons":
        return cls(before_refit=_steps_of(saved, "train"), in_refit=_steps_of(saved, "val") if refits else {})

    def is_validation_new(self, split: Split) -> bool:
        """To the weights before the refit."""
        return split.has_validation and not _overlap(self.before_refit, _steps_of(SavedSplit.of(split), "val"))

    def has(self, shard: Shard) -> bool:
        content = shard.video_key or shard.aligned_digest
        return content in self.before_refit or content in self.in_refit


def _steps_of(saved: SavedSplit, role: str) -> Steps:
    by_recording: list[Steps] = [
        {recording.digests["video"] or recording.digests["gaze"]: [(first, end)]}
        for recording in saved.recordings
        for first, end, own in recording.intervals
        if own == role
    ]
    return _joined(*by_recording)


def _joined(*parts: Steps) -> Steps:
    joined: Steps = {}
    for part in parts:
        for content, ranges in part.items():
            joined[content] = sorted({*joined.get(content, ()), *ranges})
    return joined


def _overlap(ours: Steps, theirs: Steps) -> bool:
    def meet(ranges: Sequence[tuple[int, int]], others: Sequence[tuple[int, int]]) -> bool:
        return any(
            first < other_end and other_first < end for first, end in ranges for other_first, other_end in others
        )

    return any(meet(ranges, theirs.get(content, ())) for content, ranges in ours.items())
