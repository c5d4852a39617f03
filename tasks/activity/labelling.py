"""`gazecast label`: a draft of each recording, then the study's time budget and its page for review."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import joblib
import torch

from gazecast.core.csv_files import write_csv
from gazecast.core.devices import pick_device
from gazecast.core.errors import GazecastError
from gazecast.core.outputs import RECEIPTS, Outputs
from gazecast.core.ray_cluster import in_cluster, ray_session
from gazecast.core.results import Result
from gazecast.core.runs import WEIGHTS, Run
from gazecast.core.sections import ReadSettings
from gazecast.core.storage import Address, key_of
from gazecast.data.drafts import Draft
from gazecast.data.shard import Shard
from gazecast.data.store import MANIFEST
from gazecast.models.activity.loading import encoder_of
from gazecast.report.review import review_page
from tasks.activity.draft_files import FORMATS, DraftFiles
from tasks.activity.lessons import Lessons
from tasks.activity.settings import ArmSettings
from tasks.activity.study import Study, is_video, open_study
from tasks.activity.study_summary import BUDGET_COLUMNS, Labelled, budget_rows, labelled, review_of, summary_of
from tasks.activity.timeline import draft_of

_BUDGET, _PAGE = "time-budget.csv", "review.html"
_BEGUN = f"{RECEIPTS}/begun"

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
    workers: int | None = None,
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

    shards = study.store.shards
    failures = _failures_on_workers(job, workers) if in_cluster() or (workers or 1) > 1 else {}
    done, failed = [], dict.fromkeys(study.unreadable, "it cannot be read")
    for recording, shard in enumerate(shards):
        try:
            if recording in failures:
                raise GazecastError(failures[recording])
            done.append(job.finish(recording))
        except GazecastError as error:
            if len(shards) == 1:
                raise
            log.warning("Could not finish %s: %s", shard.name, error)
            failed[shard.name] = str(error)
    if not done:
        raise GazecastError(f"none of the recordings of {data} could be labelled")

    result = summary_of(done, failed)
    result.data_name = ReadSettings(path=str(data)).name
    result.notes += job.kept + study.store.remarks
    with outputs.writing(_BUDGET) as path:
        write_csv(path, BUDGET_COLUMNS, (row for each in done for row in budget_rows(each.draft)))
    outputs.write(_PAGE, review_page(review_of(done, result, study.store, Path(outputs.folder))))
    result.facts["files"] = [str(outputs.folder.child(name)) for name in (*job.written, _BUDGET, _PAGE)]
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


def _failures_on_workers(job: "_Labelling", workers: int | None) -> dict[int, str]:
    """They write the recordings' files, so that only the summary is left."""
    store, out = job.study.store, job.outputs.folder
    if not (recordings := [recording for recording in range(len(store.shards)) if not job.is_done(recording)]):
        return {}
    out.write(_BEGUN, "")
    shared = [(store.folder, MANIFEST), (job.run.folder, WEIGHTS), (out, _BEGUN)]
    with ray_session(cpus=max(joblib.cpu_count(), workers or 1)):
        from tasks.activity.label_workers import label_on_workers

        failures = label_on_workers(job.write, recordings, shared, workers)
    job.by_workers.update(recordings)
    return failures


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
    by_workers: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._weights = {arm: arm.folder.digest(WEIGHTS) for arm in (self.run, self.with_tracker) if arm}
        self._lessons = Lessons.of_run(self.run)

    def finish(self, recording: int) -> Labelled:
        """Do what an earlier command has not done."""
        store, shard = self.study.store, self.study.store.shards[recording]
        if recording not in self.by_workers:
            doing = "Already labelled:" if self.is_done(recording) else "Labelling"
            log.info("%s %s (%d/%d)", doing, shard.name, recording + 1, len(store.shards))
        draft, files = self.write(recording, pick_device())
        for kind in self._kinds_of(shard):
            if files.has(kind):
                self.written.append(files.names[kind])
            else:
                self.kept.append(f"{files.names[kind]} was left as it is: it was edited, or label did not write it.")
        overlay = files.names["overlay"] if files.has("overlay") else None
        return labelled(draft, self._arm_for(shard), store, recording, overlay, self._lessons.has(shard))

    def is_done(self, recording: int) -> bool:
        files = self._files_of(recording)
        return files.draft is not None and not self._missing(files, recording)

    def write(self, recording: int, device: torch.device) -> tuple[Draft, DraftFiles]:
        store, files = self.study.store, self._files_of(recording)
        missing = self._missing(files, recording)
        if (draft := files.draft) is None:
            files.begin(draft := draft_of(self._arm_for(store.shards[recording]), store, recording, device))
        for kind in missing:
            files.write(kind)
        return draft, files

    def _arm_for(self, shard: Shard) -> Run:
        return self.with_tracker if self.with_tracker and shard.has_gaze else self.run

    def _kinds_of(self, shard: Shard) -> list[str]:
        return [kind for kind in self.kinds if kind != "overlay" or shard.has_video]

    def _files_of(self, recording: int) -> DraftFiles:
        shard = self.study.store.shards[recording]
        key = self._key(self._arm_for(shard), shard)
        return DraftFiles(self.outputs, self.study.store, recording, key, self.study.is_one_video)

    def _missing(self, files: DraftFiles, recording: int) -> list[str]:
        kinds = self._kinds_of(self.study.store.shards[recording])
        return [kind for kind in kinds if not files.has(kind) and self._may_write(files.names[kind])]

    def _key(self, arm: Run, shard: Shard) -> str:
        return key_of(self._weights[arm], shard.name, shard.video, shard.video_key, shard.aligned_digest, shard.holes)

    def _may_write(self, name: str) -> bool:
        """In a study, a person's file stays, and the rest is written."""
        try:
            self.outputs.check(name)
        except GazecastError:
            if self.study.is_one_video:
                raise
            return False
        return True
