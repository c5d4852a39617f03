"""Running trials on Ray Tune. Import this only inside a Ray session."""

import json
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import optuna
import ray
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from gazecast.core.allocator import keep_freed_memory
from gazecast.core.ray_cluster import environment, in_cluster, require_resources
from gazecast.core.sections import TrainSettings
from gazecast.core.storage import Folder
from tuning.space import Point, Range, Space
from tuning.trials import RUNGS, Plan, Record, run_trial

_WORST = -1e9
_QUIET = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_DISABLE_SIGINT_HANDLER": "1", "RAY_AIR_NEW_OUTPUT": "0"}


def slots_for(train: TrainSettings) -> tuple[dict[str, float], int]:
    """What a trial holds, and how many can run at once. One that starts Ray Train leaves all to its workers."""
    available, workers = ray.cluster_resources(), train.workers or 1
    on_gpus = train.device == "cuda" or (train.device == "auto" and available.get("GPU"))
    resource = "GPU" if on_gpus else "CPU"
    require_resources(ray, resource, workers)
    held: dict[str, float] = {"CPU": 1, resource: 1} if workers == 1 else {"memory": 1 << 20}
    return held, max(1, int(available.get(resource, 0)) // workers)


def search(
    plan: Plan,
    space: Space,
    planned: list[Point],
    earlier: list[Record],
    names: list[str],
    on_record: Callable[[Record], None],
) -> None:
    """Run a trial for each name: the planned points, then Optuna's, which learns from the `earlier` records too."""
    held, at_once = slots_for(plan.job.settings.train)
    early_stopping = ASHAScheduler("rung", "score", "max", max_t=RUNGS[-1], grace_period=RUNGS[0], reduction_factor=2)
    trials = len(names)
    is_planned = len(planned) >= trials
    with tempfile.TemporaryDirectory() as scratch, environment(_QUIET):
        file_system, path = Folder(plan.job.run if in_cluster() else scratch).locate("ray")
        settings = tune.TuneConfig(
            search_alg=None if is_planned else _optuna(space, planned, earlier, plan.job.settings.train.seed),
            scheduler=early_stopping if len(plan.rungs) > 1 else None,
            num_samples=1 if is_planned else trials,
            max_concurrent_trials=at_once,
            time_budget_s=min(max(plan.deadline - time.time(), 30), 1e9),
            reuse_actors=True,
            trial_name_creator=lambda _: names.pop(0),
            trial_dirname_creator=lambda trial: trial.trial_id,
        )
        grid = {"planned": tune.grid_search([json.dumps(point) for point in planned[:trials]])} if is_planned else None
        running = tune.RunConfig(uuid.uuid4().hex[:12], path, file_system, verbose=0, callbacks=[_Recorder(on_record)])
        trainable = tune.with_resources(tune.with_parameters(_trainable, plan=plan), held)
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


def _trainable(config: dict[str, Any], plan: Plan) -> None:
    keep_freed_memory()
    for record in run_trial(plan, tune.get_context().get_trial_name(), _point_of(config)):
        scores = record["rung_scores"] if record["score"] is not None else [_WORST]
        # As text, since Tune flattens what is nested.
        tune.report(
            {"score": scores[-1], "first_score": scores[0], "rung": record["rung"], "record": json.dumps(record)}
        )


class _Recorder(tune.Callback):
    def __init__(self, on_record: Callable[[Record], None]) -> None:
        self._on_record = on_record

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks for restoring, which sweeps do not use, and a live table cannot be pickled."""
        return {}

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
