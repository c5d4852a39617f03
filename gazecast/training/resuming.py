"""Going on with a run. It trains as asked or says why not, and never starts over."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from gazecast.core.errors import GazecastError
from gazecast.core.locks import locked
from gazecast.core.results import Result
from gazecast.core.runs import WEIGHTS, Run
from gazecast.core.sections import UNLIMITED, RunSettings
from gazecast.core.settings import flatten, updated
from gazecast.core.storage import Folder
from gazecast.data.prepare import open_store
from gazecast.data.saved_split import Reunion
from gazecast.data.store import Store
from gazecast.training import lifecycle
from gazecast.training.checkpoints import Progress, load_checkpoint
from gazecast.training.history import HISTORY
from gazecast.training.leaks import own_split
from gazecast.training.recipe import Job, Recipe, Variant, recipe_of
from gazecast.training.variants import cross_validated

_LIMITS = ("train.steps", "train.minutes", "train.patience")
_MAY_CHANGE = (*_LIMITS, "data.path", "train.workers", "train.loader_workers", "train.device", "train.callbacks")

log = logging.getLogger(__name__)


def resume(run: Run, model: str | None, changes: Mapping[str, Any]) -> Result | None:
    recipe = recipe_of(run)
    with locked(run.folder):
        saved = recipe.settings_of(run)
        asked = _asked_changes(recipe, run, saved, model, changes)
        limits = {key: asked.pop(key) for key in _LIMITS if key in asked}
        settings = updated(saved, asked)
        recipe = cross_validated(recipe, settings)
        job = _job_on_own_data(recipe, settings, run)

        reopened = list(_reopened(Variant(recipe, job), limits, must_train=False))
        has_further_work = any(key not in _MAY_CHANGE for key in asked if asked[key] != flatten(saved)[key])
        if run.is_finished() and not reopened and not has_further_work:
            log.warning("%s has finished, so nothing is trained; --minutes or a higher train.steps trains it on.", run)
            return lifecycle.score(recipe, job, recipe.reported_role)
        for own in (job, *(variant.job for variant, _ in reopened)):
            own.run.require_unedited()
        for variant, iteration in reopened:
            lifecycle.start(variant.recipe, variant.job)
            variant.job.run.describe(patience_from=iteration)
            if variant.job.run is run:
                job = variant.job
        return lifecycle.run(recipe, job, recipe.reported_role)


def _asked_changes(
    recipe: Recipe, run: Run, saved: RunSettings, model: str | None, changes: Mapping[str, Any]
) -> dict[str, Any]:
    """Only limits, hardware and the data's place may change. All else that is given must be as it was."""
    before, after = flatten(saved), flatten(updated(saved, changes))
    given = {key: after[key] for key in changes if after.get(key) is not None}
    if model:
        given |= {
            key: value for key, value in flatten(recipe.defaults(model)).items() if key.endswith((".network", ".model"))
        }
    for key, value in given.items():  # a run saves its paths in full
        if isinstance(value, str) and (key == "data.path" or Folder(value).address == before.get(key)):
            given[key] = Folder(value).address
    may_change = (*_MAY_CHANGE, *recipe.may_change)
    for key, value in given.items():
        if value != before.get(key) and key not in may_change:
            raise GazecastError(f"{run} began with {key}={before.get(key)}, so it cannot go on with {value}")
    if given.get("train.patience") == before["train.patience"]:
        del given["train.patience"]
    return {key: value for key, value in given.items() if key in may_change}


def _job_on_own_data(recipe: Recipe, settings: RunSettings, run: Run) -> Job:
    try:
        store = open_store(settings.data)
    except GazecastError as error:
        raise GazecastError(f"{error}. If the data of {run} has moved, say where with --data") from error
    reunion = _require_same_data(recipe, settings, run, store)
    for note in reunion.notes:
        log.warning("%s To learn from them, start a new run with --init %s", note, run)
    return Job(settings, reunion.split, run)


def _require_same_data(recipe: Recipe, settings: RunSettings, run: Run, store: Store) -> Reunion:
    reunion = own_split(run, store)
    changes = reunion.changes({*recipe.aspects(settings), "subject or split"}) if reunion else ["it is other data"]
    if reunion is None or changes:
        raise GazecastError(
            f"the data has changed since {run} began: {'; '.join(changes)}. Start a new run with --init {run}"
        )
    return reunion


def _reopened(variant: Variant, limits: Mapping[str, Any], must_train: bool) -> Iterator[tuple[Variant, int]]:
    """The runs whose limits change, each with its new settings and the iteration that it goes on from."""
    recipe, job = variant.recipe, variant.job
    if not job.run.exists():
        return
    if not recipe.trains_a_model:
        recipe.check_limits(job, limits)
        inside: list[tuple[Variant, int]] = []
        for child in recipe.variants(job):
            leader_trains = any(str(child.matches) == str(each.job.run) for each, _ in inside)
            inside += _reopened(child, {} if child.is_helper or child.matches else limits, leader_trains)
        yield from inside
        if limits and (inside or not job.run.is_finished()):
            # Variants that have not begun take the parent's limits, and so get as long as the others in all.
            longest = max((each.job.settings.train.minutes or 0 for each, _ in inside), default=0)
            yield _with_limits(variant, limits, 60 * max(0, longest - limits.get("train.minutes", 0))), 0
        return

    description = job.run.description
    if description.format == 1:  # only its models recorded their data
        _require_same_data(recipe, job.settings, job.run, job.store)
    steps = limits.get("train.steps")
    if steps is not None and steps < description.iterations:
        raise GazecastError(f"{job.run} has trained {description.iterations:,} steps; train.steps cannot be {steps:,}")
    if (
        job.run.is_finished()
        and not must_train
        and (not limits or (steps == description.iterations and len(limits) == 1))
    ):
        return
    progress = _progress(job.run, steps)
    if steps is not None and steps < progress.iteration:
        raise GazecastError(f"{job.run} has trained {progress.iteration:,} steps; train.steps cannot be {steps:,}")
    if limits:
        reopened = _with_limits(variant, limits, progress.seconds)
        train = reopened.job.settings.train
        has_steps, has_time = progress.iteration < train.steps, progress.seconds < 60 * (train.minutes or UNLIMITED)
        if (has_steps and has_time) or not job.run.is_finished():
            yield reopened, progress.iteration if job.run.is_finished() else description.patience_from


def _progress(run: Run, steps: int | None) -> Progress:
    """Where the run's checkpoint stands, which must not be behind its weights."""
    checkpoint = load_checkpoint(run)
    if checkpoint is None and not (run.folder.exists(WEIGHTS) or run.folder.exists(HISTORY)):
        log.warning("%s stopped before its first checkpoint, and begins at step 0.", run)
        return Progress()
    # A limit in steps leads to the same weights again, and one in minutes may not.
    if checkpoint is None or (checkpoint[0].iteration < run.description.iterations and steps is None):
        raise GazecastError(f"{run} has lost its latest checkpoint, so it cannot go on; fine-tune it with --init {run}")
    return checkpoint[0]


def _with_limits(variant: Variant, limits: Mapping[str, Any], seconds: float) -> Variant:
    """Minutes count from now. Either limit, given alone, lifts the other."""
    changes = dict(limits)
    if "train.minutes" in limits:
        changes["train.minutes"] += seconds / 60
        changes.setdefault("train.steps", UNLIMITED)
    elif "train.steps" in limits:
        changes["train.minutes"] = None
    return replace(variant, job=replace(variant.job, settings=updated(variant.job.settings, changes)))
