"""A whole sweep: its budget, its trials and its report."""

import logging
import math
import time
from typing import Any

from gazecast.config import updated
from gazecast.data.store import Store
from gazecast.errors import GazecastError
from gazecast.ray_cluster import ray_session
from gazecast.report import publish
from gazecast.results import Result
from gazecast.runs import Run
from gazecast.training.checkpoints import delete_checkpoints
from tuning.leaderboard import Leaderboard
from tuning.space import Point, Space
from tuning.targets import ActivityTarget, GazeTarget
from tuning.trials import RUNGS, Plan
from tuning.winner import finish_winner

_TEST_S = 50  # set aside for calibrating and testing the winner
_SEARCH_SHARE = 0.6  # of the other time; the winner trains on in the rest
_START_S = 15  # for the trials' processes to start
_VALIDATION_SHARE = 0.25  # of a trial's time
_MEAN_SHARE_TRAINED = 0.55  # of a full trial, under ASHA

log = logging.getLogger(__name__)


def run_sweep(config: Any, space: Space, trials: int | None, store: Store, run: Run, started: float) -> Result:
    """`train.minutes` bounds the whole sweep, counted from `started`; `train.steps` bounds each trial."""
    target = (GazeTarget if space.task == "gaze" else ActivityTarget)(store.folder, space.fusion_rules)
    target.check(config)
    run.start(config, "sweep", space=space.document, trials=trials)
    config, board = target.prepare(config, run, list(space.dimensions)), Leaderboard(run.folder, space)
    budget_s = 60 * (config.train.minutes or math.inf)
    training_s, trains_on = max(budget_s - _TEST_S, 0.75 * budget_s), space.search == "optuna" and budget_s < math.inf
    deadline = started + training_s * (_SEARCH_SHARE if trains_on else 1)

    planned = _distinct([space.default_point(config), *(space.grid() if space.search == "grid" else ())])
    total = len(planned) if space.search == "grid" or not space.dimensions else trials or 12
    total = min(total, trials or total)
    unfinished = [record for record in board.records.values() if record["status"] == "running"]
    tried = [{key: record["config"][key] for key in space.dimensions} for record in board.ended()]
    planned = [point for point in planned if point not in tried]
    for record in unfinished:
        del board.records[record["name"]]
    rungs = RUNGS if space.search == "optuna" else RUNGS[-1:]

    if len(tried) < total:
        with ray_session():
            from tuning import search

            minutes = _trial_minutes(run, deadline, total, search.slots_for(config)[1], len(rungs) > 1)
            plan = Plan(target, updated(config, {"train.minutes": minutes}), str(run), rungs, deadline)
            for name in set(run.folder.names("trials")) - board.records.keys():
                delete_checkpoints(plan.run_of(name))
            length = f"{60 * minutes:.0f} s" if minutes else f"{config.train.steps:,} steps"
            log.info("Running %d trials of up to %s each, in %s", total - len(tried), length, run)
            searcher = search.PlannedThenOptuna(space, planned, board.ended(), config.train.seed)
            with board.shown():
                search.search(plan, searcher, total - len(tried), board.add)
        board.end_running()

    result, best = board.result(), board.best()
    if best is None:
        raise GazecastError(
            "\n".join(["no trial gave a score", *(result.notes[:3] or ["give the sweep more --minutes"])])
        )
    until = started + training_s if trains_on else None
    tested = finish_winner(Plan(target, config, str(run), rungs, deadline), best, until)
    result.more_tables.append(tested.table)
    result.notes += tested.notes
    result.facts.update(tested.facts)
    publish(result, run.folder)
    return result


def _distinct(points: list[Point]) -> list[Point]:
    return list({str(point): point for point in points}.values())


def _trial_minutes(run: Run, deadline: float, trials: int, at_once: int, stops_early: bool) -> float | None:
    """How long a full trial may train for all to fit. A resumed sweep keeps it, so that scores stay comparable."""
    if not run.folder.exists("budget.json"):
        each_s = (deadline - time.time() - _START_S) / math.ceil(trials / at_once)
        training_s = max(4, each_s * (1 - _VALIDATION_SHARE) / (_MEAN_SHARE_TRAINED if stops_early else 1))
        run.folder.write_json("budget.json", {"trial_minutes": training_s / 60 if math.isfinite(deadline) else None})
    return run.folder.read_json("budget.json")["trial_minutes"]  # type: ignore[no-any-return]
