"""One trial: an ordinary run that pauses at each rung, so that ASHA can stop it early."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gazecast.core.devices import naming_lack_of_memory
from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.hardware import Hardware
from gazecast.core.locks import locked
from gazecast.core.ray_cluster import on_own_hardware
from gazecast.core.settings import updated
from gazecast.training import lifecycle
from gazecast.training.loop import Diverged
from gazecast.training.model_recipe import ModelRecipe
from gazecast.training.monitor import Monitor
from gazecast.training.recipe import Job
from tuning.space import FUSION, Point

RUNGS = (1, 2, 4)  # quarters of a full trial
Record = dict[str, Any]


@dataclass(frozen=True)
class Plan:
    recipe: ModelRecipe
    job: Job  # the sweep's, with the settings of a full trial
    rungs: tuple[int, ...]
    deadline: float  # as time.time()

    def job_of(self, name: str, point: Point) -> Job:
        settings = updated(self.job.settings, {**point, "train.validate_every": 0})
        job = lifecycle.variant_of(self.job, f"trials/{name}", self.recipe, settings).job
        # Under `--init`, it starts from an earlier sweep's winner, and not from the trial of its name.
        return replace(job, settings=updated(job.settings, {"train.init": settings.train.init}))


def run_trial(plan: Plan, name: str, point: Point, hardware: Hardware) -> Iterator[Record]:
    """Yield the trial's record after each rung. A failure ends it with a record that says why."""
    record: Record = {"name": name, "config": point, "score": None, "status": "running", "rung": 0, "rung_scores": []}
    try:
        job = plan.job_of(name, point)
        with locked(job.run.folder), on_own_hardware():
            lifecycle.check(plan.recipe, job)
            lifecycle.start(plan.recipe, job)
        for rung in plan.rungs:
            with locked(job.run.folder):
                iterations, scores, is_over = _train_to(plan.recipe, job, rung / RUNGS[-1], hardware)
            by_rule = {key.removeprefix("fusion/"): score for key, score in scores.items() if key.startswith("fusion/")}
            record |= {
                "config": point | {FUSION: max(by_rule, key=lambda rule: by_rule[rule])} if by_rule else point,
                "score": scores["score"],
                "steps": iterations,
                "by_fusion": by_rule,
                "rung": RUNGS[-1] if is_over else rung,
                "rung_scores": [*record["rung_scores"], scores["score"]],
                "status": "finished" if is_over else "running",
            }
            yield record
            if is_over or time.time() > plan.deadline:
                return
    except GazecastError as error:
        status = "diverged" if isinstance(error, Diverged) else "failed"
        yield record | {"score": None, "status": status, "error": str(error)}


def _train_to(recipe: ModelRecipe, job: Job, share: float, hardware: Hardware) -> tuple[int, dict[str, float], bool]:
    work, train = partial(_train_on_rank, recipe, job, share), job.settings.train
    if (train.workers or 1) > 1:
        from gazecast.training.ray_train import RayLaunch

        return RayLaunch(job, train, hardware, is_training=True, shares_cpus=True).run(work, Monitor())
    with naming_lack_of_memory():
        return work(ProcessGroup(hardware.device()), Monitor())


def _train_on_rank(
    recipe: ModelRecipe, job: Job, share: float, group: ProcessGroup, monitor: Monitor
) -> tuple[int, dict[str, float], bool]:
    """A training in stages cannot be judged before its last, and so does not pause."""
    trainer = recipe.trainer(job, group, monitor)
    share = 1 if trainer.objective.stage_count > 1 else share
    progress = trainer.train(pause_at=share)
    return progress.iteration, progress.history[-1]["validation"], share == 1
