"""Running trials on Ray Tune. Import this only inside a Ray session."""

import os
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from unittest.mock import patch

import optuna
import ray
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from gazecast.ray_cluster import in_cluster, require_resources
from gazecast.storage import Folder
from tuning.space import Point, Range, Space
from tuning.trials import RUNGS, Plan, Record, run_trial

_WORST = -1e9
_QUIET = {"TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1", "TUNE_DISABLE_SIGINT_HANDLER": "1", "RAY_AIR_NEW_OUTPUT": "0"}


def slots_for(config: Any) -> tuple[dict[str, float], int]:
    """What a trial holds, and how many can run at once. One that starts Ray Train leaves all to its workers."""
    available, workers = ray.cluster_resources(), config.train.workers or 1
    resource = (
        "GPU" if config.train.device == "cuda" or (available.get("GPU") and config.train.device == "auto") else "CPU"
    )
    require_resources(ray, resource, workers)
    held: dict[str, float] = {"CPU": 1, resource: 1} if workers == 1 else {"memory": 1 << 20}
    return held, max(1, int(available.get(resource, 0)) // workers)


class PlannedThenOptuna(Searcher):
    """Suggests the planned points, then Optuna's. It learns from earlier records, so a sweep can resume."""

    def __init__(self, space: Space, planned: list[Point], earlier: list[Record], seed: int) -> None:
        super().__init__("objective", "max")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._planned, self._count = list(planned), max((record["number"] for record in earlier), default=0)
        self._distributions = {key: _distribution(values) for key, values in space.dimensions.items()}
        sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=(seed + self._count) % 2**32)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        for record in earlier:
            self._learn(record)

    def suggest(self, trial_id: str) -> dict[str, Any]:
        self._count += 1
        point = self._planned.pop(0) if self._planned else self._study.ask(self._distributions).params
        return {"number": self._count, "point": list(point.items())}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        if result and "record" in result:
            self._learn(result["record"].content)

    def _learn(self, record: Record) -> None:
        """From the first rung, which all trials reach."""
        point = {key: record["config"][key] for key in self._distributions}
        if record["score"] is not None:
            with suppress(ValueError):  # the default config may lie outside the space
                value = record["rung_scores"][0]
                self._study.add_trial(optuna.create_trial(params=point, distributions=self._distributions, value=value))

    def save(self, checkpoint_path: str) -> None:
        """The sweep's own records are its state."""


def _distribution(values: list | Range) -> BaseDistribution:
    if isinstance(values, list):
        return CategoricalDistribution(values)
    if values.whole:
        return IntDistribution(int(values.low), int(values.high), log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)


class Sealed:
    """Keeps Tune from flattening a record."""

    def __init__(self, content: Record) -> None:
        self.content = content


class Recorder(tune.Callback):
    def __init__(self, on_record: Callable[[Record], None]) -> None:
        self._on_record = on_record

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks for restoring, which sweeps do not use, and a live table cannot be pickled."""
        return {}

    def on_trial_result(self, iteration: int, trials: list, trial: Any, result: dict, **info: Any) -> None:
        self._on_record(result["record"].content)

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        record = trial.last_result["record"].content
        self._on_record(record | {"status": "stopped early"} if record["status"] == "running" else record)

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        number, cause = trial.config["number"], str(trial.get_error()).strip().splitlines()[-1]
        failure = {"score": None, "status": "failed", "error": cause}
        self._on_record({"name": _name(number), "number": number, "config": dict(trial.config["point"]), **failure})


def _name(number: int) -> str:
    return f"trial-{number:03}"


def _trainable(suggestion: dict[str, Any], plan: Plan) -> None:
    for record in run_trial(plan, _name(suggestion["number"]), dict(suggestion["point"])):
        objective = _WORST if record["score"] is None else record["score"]
        sealed = Sealed(record | {"number": suggestion["number"]})
        tune.report({"objective": objective, "rung": record["rung"], "record": sealed})


def search(plan: Plan, searcher: Searcher, trials: int, on_record: Callable[[Record], None]) -> None:
    held, at_once = slots_for(plan.config)
    early_stopping = ASHAScheduler("rung", max_t=RUNGS[-1], grace_period=RUNGS[0], reduction_factor=2)
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, _QUIET):
        file_system, path = Folder(plan.folder if in_cluster() else scratch).locate("ray")
        settings = tune.TuneConfig(
            metric="objective",
            mode="max",
            search_alg=searcher,
            scheduler=early_stopping if len(plan.rungs) > 1 else None,
            num_samples=trials,
            max_concurrent_trials=at_once,
            time_budget_s=min(max(plan.deadline - time.time(), 30), 1e9),
            reuse_actors=True,
        )
        running = tune.RunConfig(uuid.uuid4().hex[:12], path, file_system, verbose=0, callbacks=[Recorder(on_record)])
        trainable = tune.with_resources(lambda suggestion: _trainable(suggestion, plan), held)
        tune.Tuner(trainable, tune_config=settings, run_config=running).fit()
