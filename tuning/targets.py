"""What a sweep trains: the gaze model or the activity classifier, behind one interface."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gazecast.config import updated
from gazecast.data.splits import split_store
from gazecast.data.store import Store
from gazecast.evaluation.evaluate import Bench
from gazecast.results import Result, Table
from gazecast.runs import Run
from gazecast.storage import Folder
from gazecast.team import Team, pick_device
from gazecast.training import gaze
from gazecast.training.launch import launch
from gazecast.training.loop import Trainer
from gazecast.training.monitor import Monitor
from gazecast.training.ray_train import run_on_ray
from gazecast.training.task import Task
from tasks.activity import arm, comparison
from tasks.activity.labels import labels_of
from tasks.activity.scores import COLUMNS, majority_scores

_QUICK = {"evaluation.calibration_windows": 64}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target(ABC):
    store: Folder
    fusion_rules: Sequence[Any] = ()

    @abstractmethod
    def check(self, config: Any) -> None:
        """Refuse data that cannot be trained on."""

    @abstractmethod
    def prepare(self, config: Any, sweep: Run, searched: Sequence[str]) -> Any:
        """Make what all trials share. Returns the config that they start from."""

    @abstractmethod
    def start(self, config: Any, run: Run) -> None: ...

    @abstractmethod
    def task(self, config: Any, run: Run, team: Team) -> Task: ...

    @abstractmethod
    def test(self, config: Any, run: Run) -> Result:
        """Finish a started run from its checkpoint, and score the test split."""

    def train(self, config: Any, run: Run) -> dict[str, Any]:
        """Train up to the config's limit, going on from the run's checkpoint, and return the validation at its end."""
        if (config.train.workers or 1) > 1:
            return run_on_ray(partial(self._job, config, run.folder), config.train, run.folder, Monitor())
        return self._job(config, run.folder, Team(pick_device(config.train.device)), Monitor())

    def _job(self, config: Any, folder: Folder, team: Team, monitor: Monitor) -> dict[str, Any]:
        run = Run(folder)
        progress = Trainer(self.task(config, run, team), config.train, run, team, monitor).train()
        return {"steps": progress.step, **progress.history[-1]["validation"]}


class GazeTarget(Target):
    def check(self, config: Any) -> None:
        store = Store(self.store)
        log.info("%s", gaze.checked_splits(gaze.resolved(config, store), store).summary)

    def prepare(self, config: Any, sweep: Run, searched: Sequence[str]) -> Any:
        return gaze.resolved(config, Store(self.store))

    def start(self, config: Any, run: Run) -> None:
        gaze.start_run(config, Store(self.store), run)

    def task(self, config: Any, run: Run, team: Team) -> Task:
        task, _ = gaze.build_task(updated(config, _QUICK), Store(self.store), run, team)
        task.fusion_rules = self.fusion_rules or task.fusion_rules
        return task

    def test(self, config: Any, run: Run) -> Result:
        store, quicker = Store(self.store), min(256, config.evaluation.calibration_windows)
        evaluation = replace(config.evaluation, calibration_windows=quicker)
        gaze.train_gaze_weights(replace(config, evaluation=evaluation), store, run)
        bench = Bench.of_run(run, config, store, pick_device(config.train.device))
        return bench.table(bench.score(bench.windows("test", min(512, config.evaluation.windows))), "test")


class ActivityTarget(Target):
    def check(self, config: Any) -> None:
        store = Store(self.store)
        labels_of(split_store(store, config.data, store.has_video))
        comparison.arms_for(config.activity.gaze, False, store)

    def prepare(self, config: Any, sweep: Run, searched: Sequence[str]) -> Any:
        if config.activity.gaze != "anticipated" and "activity.gaze" not in searched:
            return config
        shorter = updated(config, {"train.minutes": config.train.minutes and config.train.minutes / 5})
        return replace(config, activity=comparison.with_gaze_run(shorter, Store(self.store), sweep).activity)

    def start(self, config: Any, run: Run) -> None:
        arm.start_arm(config, Store(self.store), run)

    def task(self, config: Any, run: Run, team: Team) -> Task:
        return arm.build_task(config, Store(self.store), run, team)[0]

    def test(self, config: Any, run: Run) -> Result:
        store = Store(self.store)
        scores = launch(partial(arm.arm_job, config, self.store, run.folder, "test"), config.train, run.folder)
        if scores["interrupted"]:
            raise KeyboardInterrupt
        labels = labels_of(splits := split_store(store, config.data, store.has_video))
        rows = [{"name": "majority", **majority_scores(labels, "test")}, {"name": config.activity.gaze, **scores}]
        return Result(Table("Test split", COLUMNS, rows), [*labels.notes, splits.description, *splits.notes])
