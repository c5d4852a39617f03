"""A sweep as a recipe: its budget, its trials, its winner and its report."""

import logging
import math
import time
from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Any, Self

from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.ray_cluster import ray_session
from gazecast.core.results import Result
from gazecast.core.runs import Run
from gazecast.core.sections import UNLIMITED
from gazecast.core.settings import flatten, updated
from gazecast.data.splits import Split
from gazecast.data.store import Store
from gazecast.training.history import read_history
from gazecast.training.lifecycle import run_variants, variant_of
from gazecast.training.model_recipe import ModelRecipe
from gazecast.training.recipe import Job, Variant, main_model_of
from gazecast.training.variants import VariantsRecipe
from tasks.activity.comparison import gaze_models_for
from tasks.activity.recipe import Classifier
from tasks.gaze.recipe import Gaze
from tuning.leaderboard import Leaderboard
from tuning.settings import ActivitySweepSettings, GazeSweepSettings
from tuning.space import FUSION, Point, Space, built_in_spaces, parse_space, read_space_file
from tuning.trials import RUNGS, Plan
from tuning.winner import start_winner, winner_of

_BUDGET = "budget.json"
_DEFAULT_MINUTES = 10.0
_DEFAULT_TRIALS = 12
_TEST_S = 50  # set aside for calibrating and testing the winner
_SEARCH_SHARE = 0.6  # of the other time; the winner trains on in the rest
_START_S = 15  # for the trials' processes to start
_VALIDATION_SHARE = 0.25  # of a trial's time
_MEAN_SHARE_TRAINED = 0.55  # of a full trial, under ASHA
_HELPER_SHARE = 0.2  # of the whole time, for a gaze model that activity trials need

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sweep(VariantsRecipe):
    demo_minutes = 0
    may_change = ("sweep.trials", "sweep.at_once", "sweep.total_minutes")

    document: dict[str, Any]  # the space, as it was read
    is_built_in: bool = False
    has_step_limit: bool = False
    started: float = field(default_factory=time.time)

    @classmethod
    def requested(cls, changes: Mapping[str, Any]) -> Self:
        name = str(changes.get("sweep.space", "default"))
        document = read_space_file(name)
        given = {**flatten(document["set"]), **changes}
        return cls(document, name in built_in_spaces(), "train.steps" in given)

    @classmethod
    def restored(cls, run: Run) -> Self:
        return cls(run.description["space"])

    @property
    def searched(self) -> ModelRecipe:
        return Gaze() if self.document["task"] == "gaze" else Classifier()

    def defaults(self, model: str | None) -> Any:
        own = self.searched.defaults(model)
        settings = (GazeSweepSettings if self.document["task"] == "gaze" else ActivitySweepSettings)(**dict(own))
        quicker = {"train.validation_windows": own.train.validation_windows * 2 // 3}
        return updated(settings, quicker | flatten(self.document["set"]))

    def defaults_for(self, store: Store, settings: Any, named: Set[str]) -> dict[str, Any]:
        fixed = flatten(self.document["set"])
        return self.searched.defaults_for(store, settings, {*named, *fixed, *self.document["space"]}) | fixed

    def inherited(self, earlier: Run) -> dict[str, Any]:
        inherited = self.searched.inherited(main_model_of(earlier))
        return flatten(inherited) | flatten(self.document["set"])

    def resolve(self, settings: Any, store: Store) -> Any:
        settings = self.searched.resolve(settings, store)
        if settings.data.folds:
            raise GazecastError("a sweep does not cross-validate, so leave out data.folds")
        if flatten(settings).get("activity.gaze") == "all":
            raise GazecastError("a sweep trains one arm a trial; list the arms under activity.gaze in the space")
        if not self.has_step_limit and (settings.sweep.total_minutes or settings.train.minutes is None):
            total = settings.sweep.total_minutes or _DEFAULT_MINUTES
            settings = updated(settings, {"sweep.total_minutes": total, "train.steps": UNLIMITED})
        parse_space(self.document, settings)
        for key, reason in self._idle_dimensions(settings, store).items():
            if not self.is_built_in:
                raise GazecastError(f"searching {key} would have no effect: {reason}")
            log.warning("%s is not searched: %s.", key, reason)
        return settings

    def unused(self, settings: Any, store: Store) -> dict[str, str]:
        """Those that no trial would use."""
        each = [self.searched.unused(own, store) for own in self._samples(settings)]
        return {key: reason for key, reason in each[0].items() if all(key in other for other in each)}

    def usable(self, settings: Any, split: Split) -> Split:
        return self.searched.usable(settings, split)

    def aspects(self, settings: Any) -> set[str]:
        return {aspect for own in self._samples(settings) for aspect in self.searched.aspects(own)}

    def builds_on(self, settings: Any) -> list[Run]:
        return list({str(run): run for own in self._samples(settings) for run in self.searched.builds_on(own)}.values())

    def check(self, job: Job) -> None:
        plan = self._plan(job)
        self.searched.check(replace(plan.job, run=job.run.child("best")))

    def check_limits(self, job: Job, limits: Mapping[str, Any]) -> None:
        if limits and not winner_of(job.run):
            raise GazecastError(
                f"the trials of {job.run} must all train alike; finish it with --resume alone, then train its winner on"
            )

    def start(self, job: Job) -> dict[str, Any]:
        idle = self._idle_dimensions(job.settings, job.store)
        space = {key: values for key, values in self.document["space"].items() if key not in idle}
        return {"space": self.document | {"space": space}}

    def variants(self, job: Job) -> list[Variant]:
        helpers, settings = self._helpers(job)
        if winner := winner_of(job.run):
            name = str(winner[1].folder.locate("")[1]).rpartition("/")[2]
            quicker = {"evaluation.calibration_windows": min(256, settings.evaluation.calibration_windows)}
            return [*helpers, variant_of(job, name, self.searched, updated(settings, quicker))]
        return helpers

    def main_model(self, run: Run) -> Run:
        if not (winner := winner_of(run)):
            raise GazecastError(f"{run} has no winner yet; go on with --resume")
        return winner[1]

    def train(self, job: Job, role: str | None) -> Result | None:
        run_variants(self._helpers(job)[0])
        space = parse_space(job.run.description["space"], job.settings)
        budget_s = 60 * (job.settings.sweep.total_minutes or math.inf)
        training_s, trains_on = (
            max(budget_s - _TEST_S, 0.75 * budget_s),
            space.search == "optuna" and budget_s < math.inf,
        )
        plan = self._plan(job)
        plan = replace(plan, deadline=self.started + training_s * (_SEARCH_SHARE if trains_on else 1))
        board = Leaderboard(job.run, space)
        if not winner_of(job.run) or job.run.description["searched"] != self._extent(job):
            self._search(plan, space, board, job.settings)
        if (best := board.best()) is None:
            causes = board.result().notes[:3] or ["give the sweep more --total-minutes"]
            raise GazecastError("\n".join(["no trial gave a score", *causes]))
        start_winner(replace(plan, recipe=self.searched), best, self.started + training_s if trains_on else None)
        job.run.describe(searched=self._extent(job))
        return super().train(job, role)

    def score(self, job: Job, role: str, group: ProcessGroup) -> Result:
        board = Leaderboard(job.run, parse_space(job.run.description["space"], job.settings))
        result = board.result()
        winner, (trial, _) = self.variants(job)[-1].job, winner_of(job.run) or ("", self.main_model(job.run))
        fewer = {"evaluation.windows": min(512, winner.settings.evaluation.windows)}
        tested = self.searched.score(replace(winner, settings=updated(winner.settings, fewer)), role, group)
        history = list(read_history(winner.run))
        score = max(record["validation"]["score"] for record in history if "validation" in record)
        result.more_tables.append(replace(tested.table, title=f"The winner, {trial}. {tested.table.title}"))
        result.notes.append(
            f"The winner trained {history[-1]['step']:,} steps and validated at {score:.3f}. It is {winner.run}."
        )
        result.notes += tested.notes
        result.summary += [*board.verdict(), *tested.summary]
        result.advice, result.row_meanings = tested.advice, tested.row_meanings
        result.facts.update(best=trial, best_score=score, run=str(winner.run))
        return result

    def _extent(self, job: Job) -> list[Any]:
        return [job.settings.sweep.trials, job.settings.sweep.total_minutes]

    def _search(self, plan: Plan, space: Space, board: Leaderboard, settings: Any) -> None:
        trials, train = settings.sweep.trials, settings.train
        planned = _distinct([space.default_point(plan.job.settings), *(space.grid() if space.search == "grid" else ())])
        total = len(planned) if space.search == "grid" or not space.dimensions else trials or _DEFAULT_TRIALS
        total = min(total, trials or total)
        records = list(board.records.values())
        points = {record["name"]: {key: record["config"][key] for key in space.dimensions} for record in records}
        unfinished = [points[record["name"]] for record in records if record["status"] == "running"]
        planned = unfinished + [point for point in planned if point not in points.values()]
        if (left := total - len(board.ended())) <= 0:
            return
        with ray_session():
            from gazecast.core.placement import hardware_for, wait_for
            from tuning import search

            slots = search.Slots(hardware_for(train.device), train.workers or 1, settings.sweep.at_once)
            wait_for(slots.hardware, slots.workers)
            limits = _trial_limits(plan, total, slots.fitting)
            plan = replace(plan, job=replace(plan.job, settings=updated(plan.job.settings, limits)))
            minutes, steps = plan.job.settings.train.minutes, plan.job.settings.train.steps
            length = f"{60 * minutes:.0f} s" if minutes else f"{steps:,} steps"
            log.info("Running %d trials of up to %s each, in %s", left, length, plan.job.run)
            with board.shown():
                names = search.trial_names(records, left)
                search.search(plan, slots, space, planned, board.ended(), names, board.add, train.callbacks)
        board.end_running()

    def _plan(self, job: Job) -> Plan:
        space = parse_space(job.run.description["space"] if job.run.exists() else self.document, job.settings)
        recipe = Gaze(fusion_rules=tuple(space.fusion_rules)) if space.fusion_rules else self.searched
        rungs = RUNGS if space.search == "optuna" else RUNGS[-1:]
        return Plan(recipe, replace(job, settings=self._helpers(job)[1]), rungs, math.inf)

    def _helpers(self, job: Job) -> tuple[list[Variant], Any]:
        """What all trials share, and the settings that they start from."""
        defaults = self.searched.defaults(None)
        settings = type(defaults)(**{key: value for key, value in job.settings if key != "sweep"})
        settings = updated(settings, {"train.callbacks": None})  # a sweep's are Tune's
        if all(flatten(own).get("activity.gaze") != "anticipated" for own in self._samples(job.settings)):
            return [], settings
        total = job.settings.sweep.total_minutes
        minutes = settings.train.minutes or (total and _HELPER_SHARE * total)
        helpers, named = gaze_models_for(job, updated(settings, {"train.minutes": minutes}))
        return helpers, settings.model_copy(update={"activity": named.activity})

    def _samples(self, settings: Any) -> list[Any]:
        """The settings, and those with each listed value of the space in turn."""
        dimensions = parse_space(self.document, settings).dimensions
        listed = ((key, value) for key, values in dimensions.items() if isinstance(values, list) for value in values)
        return [settings, *(updated(settings, {key: value}) for key, value in listed)]

    def _idle_dimensions(self, settings: Any, store: Store) -> dict[str, str]:
        unused, space = self.unused(settings, store), parse_space(self.document, settings)
        keys = [*space.dimensions, FUSION] if space.fusion_rules else space.dimensions
        return {key: reason for key in keys for start, reason in unused.items() if key.startswith(start)}


def _distinct(points: list[Point]) -> list[Point]:
    return list({str(point): point for point in points}.values())


def _trial_limits(plan: Plan, trials: int, at_once: int) -> dict[str, Any]:
    """How long a full trial trains: as asked, or so that all fit. A resumed sweep keeps it, for comparable scores."""
    run, train = plan.job.run, plan.job.settings.train
    if not run.folder.exists(_BUDGET):
        minutes = train.minutes
        if minutes is None and math.isfinite(plan.deadline):
            each_s = (plan.deadline - time.time() - _START_S) / math.ceil(trials / at_once)
            share_trained = _MEAN_SHARE_TRAINED if len(plan.rungs) > 1 else 1
            minutes = max(4, each_s * (1 - _VALIDATION_SHARE) / share_trained) / 60
        run.write_json(_BUDGET, {"trial_minutes": minutes, "trial_steps": train.steps})
    budget = run.folder.read_json(_BUDGET)
    return {"train.minutes": budget["trial_minutes"], "train.steps": budget.get("trial_steps", train.steps)}
