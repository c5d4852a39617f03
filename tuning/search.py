"""Running trials on Ray Tune. Import this only inside a Ray session."""

import json
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from gazecast.core import plugins
from gazecast.core.allocator import keep_freed_memory
from gazecast.core.environment import environment
from gazecast.core.hardware import Hardware
from gazecast.core.placement import Patience, present
from gazecast.core.storage import Folder
from tuning.space import Point, Range, Space
from tuning.trials import RUNGS, Plan, Record, run_trial

_WORST = -1e9
_AT_ONCE_IN_A_CLUSTER = 4
_QUIET = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_DISABLE_SIGINT_HANDLER": "1", "RAY_AIR_NEW_OUTPUT": "0"}


@dataclass(frozen=True)
class Slots:
    """Where trials run."""

    hardware: Hardware
    workers: int  # of each
    asked: int | None  # at once

    @property
    def fitting(self) -> int:
        count = max(1, present(self.hardware) // self.workers)
        return min(count, self.asked or count)

    @property
    def at_once(self) -> int:
        """Trials that wait for a place make an autoscaler grow. Those of several workers would give up waiting."""
        may_wait = self.workers == 1 and not self.hardware.is_private
        return self.asked or max(self.fitting, _AT_ONCE_IN_A_CLUSTER if may_wait else 1)

    @property
    def held(self) -> dict[str, float]:
        """A trial that starts Ray Train leaves all to its workers."""
        return self.hardware.bundle() if self.workers == 1 else {"memory": 1 << 20}


def search(
    plan: Plan,
    slots: Slots,
    space: Space,
    planned: list[Point],
    earlier: list[Record],
    names: list[str],
    on_record: Callable[[Record], None],
    callback_paths: str | None,
) -> None:
    """Run a trial for each name: the planned points, then Optuna's, which learns from the `earlier` records too."""
    early_stopping = ASHAScheduler("rung", "score", "max", max_t=RUNGS[-1], grace_period=RUNGS[0], reduction_factor=2)
    trials = len(names)
    is_planned = len(planned) >= trials
    with tempfile.TemporaryDirectory() as scratch, environment(_QUIET):
        file_system, path = Folder(scratch if slots.hardware.is_private else plan.job.run).locate("ray")
        settings = tune.TuneConfig(
            search_alg=None if is_planned else _optuna(space, planned, earlier, plan.job.settings.train.seed),
            scheduler=early_stopping if len(plan.rungs) > 1 else None,
            num_samples=1 if is_planned else trials,
            max_concurrent_trials=slots.at_once,
            time_budget_s=min(max(plan.deadline - time.time(), 30), 1e9),
            reuse_actors=True,
            trial_name_creator=lambda _: names.pop(0),
            trial_dirname_creator=lambda trial: trial.trial_id,
        )
        grid = {"planned": tune.grid_search([json.dumps(point) for point in planned[:trials]])} if is_planned else None
        own = plugins.instances(callback_paths, tune.Callback)
        callbacks = [_Recorder(on_record, Patience(slots.hardware, slots.workers)), *own]
        running = tune.RunConfig(uuid.uuid4().hex[:12], path, file_system, verbose=0, callbacks=callbacks)
        trainable = tune.with_resources(
            tune.with_parameters(_trainable, plan=plan, hardware=slots.hardware), slots.held
        )
        tune.Tuner(trainable, param_space=grid, tune_config=settings, run_config=running).fit()


def trial_names(records: list[Record], trials: int) -> list[str]:
    """Those of the unfinished trials, which go on, and then new ones."""
    unfinished = [record["name"] for record in records if record["status"] == "running"]
    latest = max((int(record["name"].removeprefix("trial-")) for record in records), default=0)
    return [*unfinished, *(f"trial-{latest + number:03}" for number in range(1, trials + 1))][:trials]


def _optuna(space: Space, planned: list[Point], earlier: list[Record], seed: int) -> OptunaSearch:
    """It learns from the first rung, which all trials reach."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    distributions = {key: _distribution(values, planned, key) for key, values in space.dimensions.items()}
    sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=(seed + len(earlier)) % 2**32)
    searcher = OptunaSearch(distributions, "first_score", "max", points_to_evaluate=planned, sampler=sampler)
    for record in earlier:
        if record["score"] is not None:
            with suppress(ValueError):  # the default settings may lie outside the space
                searcher.add_evaluated_point(
                    {key: record["config"][key] for key in distributions}, record["rung_scores"][0]
                )
    return searcher


def _distribution(values: list | Range, planned: list[Point], key: str) -> BaseDistribution:
    """Optuna takes a planned number outside its range, but a planned choice must be on its list."""
    if isinstance(values, list):
        return CategoricalDistribution(list(dict.fromkeys([*values, *(point[key] for point in planned)])))
    if values.whole:
        return IntDistribution(int(values.low), int(values.high), log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)


def _point_of(config: dict[str, Any]) -> Point:
    return json.loads(config["planned"]) if "planned" in config else dict(config)


def _trainable(config: dict[str, Any], plan: Plan, hardware: Hardware) -> None:
    keep_freed_memory()
    for record in run_trial(plan, tune.get_context().get_trial_name(), _point_of(config), hardware):
        scores = record["rung_scores"] if record["score"] is not None else [_WORST]
        # As text, since Tune flattens what is nested.
        tune.report(
            {"score": scores[-1], "first_score": scores[0], "rung": record["rung"], "record": json.dumps(record)}
        )


class _Recorder(tune.Callback):
    def __init__(self, on_record: Callable[[Record], None], patience: Patience) -> None:
        self._on_record, self._patience = on_record, patience

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks for restoring, which sweeps do not use, and a live table cannot be pickled."""
        return {}

    def on_step_end(self, iteration: int, trials: list, **info: Any) -> None:
        """Tune would wait for ever for a node that is lost."""
        self._patience.wait_on_if_lost()

    def on_trial_start(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        self._on_record({"name": str(trial), "config": _point_of(trial.config), "score": None, "status": "running"})

    def on_trial_result(self, iteration: int, trials: list, trial: Any, result: dict, **info: Any) -> None:
        self._on_record(json.loads(result["record"]))

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        record = json.loads(trial.last_result["record"])
        self._on_record(record | {"status": "stopped early"} if record["status"] == "running" else record)

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        failure = {"score": None, "status": "failed", "error": str(trial.get_error()).strip().splitlines()[-1]}
        self._on_record({"name": str(trial), "config": _point_of(trial.config), **failure})
