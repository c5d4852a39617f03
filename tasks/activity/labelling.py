"""`gazecast label`: a draft of each recording, then the study's time budget and its page for review."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gazecast.core.csv_files import write_csv
from gazecast.core.devices import pick_device
from gazecast.core.errors import GazecastError
from gazecast.core.outputs import Outputs
from gazecast.core.results import Result
from gazecast.core.runs import WEIGHTS, Run
from gazecast.core.storage import Address, key_of
from gazecast.data.shard import Shard
from gazecast.models.activity.loading import encoder_of
from gazecast.report.review import review_page
from tasks.activity.draft_files import FORMATS, DraftFiles
from tasks.activity.lessons import Lessons
from tasks.activity.settings import ArmSettings
from tasks.activity.study import Study, is_video, open_study
from tasks.activity.study_summary import BUDGET_COLUMNS, Labelled, budget_rows, labelled, review_of, summary_of
from tasks.activity.timeline import draft_of

_BUDGET, _PAGE = "time-budget.csv", "review.html"

log = logging.getLogger(__name__)


def label(
    run: Run,
    settings: ArmSettings,
    data: Address,
    out: Address,
    *,
    with_tracker: Run | None = None,
    format: str = "csv",
    gaze_file: Path | None = None,
    overlay: bool = True,
    changes: Mapping[str, Any] | None = None,
) -> Result:
    """`run` is one classifier, and `with_tracker` any other for the recordings that have gaze."""
    if format not in FORMATS:
        raise GazecastError(f"the format cannot be {format!r}; choose from {', '.join(FORMATS)}")
    _require_classifier(run, settings)
    study = open_study(data, settings.data, gaze_file, changes or {})
    outputs = Outputs(out, "label", study.store.source_files)
    outputs.check(_BUDGET, _PAGE)
    job = _Labelling(run, with_tracker, study, outputs, _kinds(format, overlay))

    done, failed = [], dict.fromkeys(study.unreadable, "it cannot be read")
    for recording, shard in enumerate(study.store.shards):
        try:
            done.append(job.finish(recording))
        except GazecastError as error:
            if len(study.store.shards) == 1:
                raise
            log.warning("Could not finish %s: %s", shard.name, error)
            failed[shard.name] = str(error)
    if not done:
        raise GazecastError(f"none of the recordings of {data} could be labelled")

    result = summary_of(done, failed)
    result.notes += job.kept + study.store.remarks
    with outputs.writing(_BUDGET) as path:
        write_csv(path, BUDGET_COLUMNS, (row for each in done for row in budget_rows(each.draft)))
    outputs.write(_PAGE, review_page(review_of(done, result, study.store, Path(outputs.folder))))
    result.facts["files"] = [str(Path(outputs.folder, name)) for name in (*job.written, _BUDGET, _PAGE)]
    return result


def label_video(
    run: Run, settings: ArmSettings, video: Path, out: Address, gaze_file: Path | None = None, overlay: bool = True
) -> list[Path]:
    """For `predict`: only the timeline, and if asked the overlay."""
    if not is_video(video):
        raise GazecastError(f"{video} is not one video; gazecast label takes a folder of recordings")
    _require_classifier(run, settings)
    study = open_study(video, settings.data, gaze_file, {})
    outputs = Outputs(out, "label", study.store.source_files)
    job = _Labelling(run, None, study, outputs, _kinds("csv", overlay))
    job.finish(0)
    for name in (_BUDGET, _PAGE):  # those of an earlier `label` would pass for this video's
        with suppress(GazecastError):
            outputs.delete(name)
    return [Path(outputs.folder, name) for name in job.written]


def _require_classifier(run: Run, settings: ArmSettings) -> None:
    """Refuse at once what would fail on every recording."""
    if settings.activity.heads == "gaze":
        raise GazecastError(f"{run} has only a gaze head, and is not a classifier")
    run.require_weights()
    if settings.activity.is_pretrained:
        encoder_of(run, settings.activity.backbone)


def _kinds(format: str, overlay: bool) -> list[str]:
    kinds = ["csv"] if format == "csv" else ["csv", format]
    return [*kinds, "overlay"] if overlay else kinds


@dataclass
class _Labelling:
    run: Run
    with_tracker: Run | None
    study: Study
    outputs: Outputs
    kinds: list[str]  # of the files that are wanted
    written: list[str] = field(default_factory=list)  # now or earlier
    kept: list[str] = field(default_factory=list)  # notes on the files that were in the way

    def __post_init__(self) -> None:
        self._weights = {arm: arm.folder.digest(WEIGHTS) for arm in (self.run, self.with_tracker) if arm}
        self._lessons = Lessons.of_run(self.run)

    def finish(self, recording: int) -> Labelled:
        """Do what an earlier command has not done."""
        store, shard = self.study.store, self.study.store.shards[recording]
        arm = self.with_tracker if self.with_tracker and shard.has_gaze else self.run
        files = DraftFiles(self.outputs, store, recording, self._key(arm, shard), self.study.is_one_video)
        kinds = [kind for kind in self.kinds if kind != "overlay" or shard.has_video]
        missing = [kind for kind in kinds if not files.has(kind) and self._may_write(files.names[kind])]
        doing = "Labelling" if missing or not files.draft else "Already labelled:"
        log.info("%s %s (%d/%d)", doing, shard.name, recording + 1, len(store.shards))
        if (draft := files.draft) is None:
            files.begin(draft := draft_of(arm, store, recording, pick_device()))
        for kind in missing:
            files.write(kind)
        self.written += [files.names[kind] for kind in kinds if files.has(kind)]
        overlay = files.names["overlay"] if files.has("overlay") else None
        return labelled(draft, arm, store, recording, overlay, self._lessons.has(shard))

    def _key(self, arm: Run, shard: Shard) -> str:
        return key_of(self._weights[arm], shard.name, shard.video, shard.video_key, shard.aligned_digest, shard.holes)

    def _may_write(self, name: str) -> bool:
        """In a study, a person's file stays, and the rest is written."""
        try:
            self.outputs.check(name)
        except GazecastError:
            if self.study.is_one_video:
                raise
            self.kept.append(f"{name} was left as it is: it has been edited, or gazecast label did not write it.")
            return False
        return True
