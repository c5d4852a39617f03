"""From what a user asks for to a new run."""

import logging
from collections.abc import Mapping
from typing import Any

from gazecast.core.errors import GazecastError
from gazecast.core.locks import locked
from gazecast.core.results import Result
from gazecast.core.runs import Run
from gazecast.core.sections import UNLIMITED, RunSettings
from gazecast.core.settings import flatten, updated
from gazecast.core.storage import Folder
from gazecast.core.tasks import TASKS
from gazecast.data.prepare import open_store, refuse_reading_a_store
from gazecast.data.store import Store
from gazecast.training import lifecycle
from gazecast.training.leaks import new_split
from gazecast.training.recipe import Job, Recipe, main_model_of
from gazecast.training.variants import cross_validated

# Sizes that some data or models have no use for. One list of settings may serve several, so these only get a remark.
_HARMLESS = ("model.width", "activity.width", "evaluation.")

log = logging.getLogger(__name__)


def train_new(recipe: Recipe, model: str | None, changes: Mapping[str, Any], run: Run) -> Result | None:
    _require_empty(run)
    recipe, job = new_job(recipe, model, changes, run)
    for remark in job.store.remarks:
        log.warning("%s", remark)
    if not job.settings.data.cross_validates:
        log.info("%s", " ".join([recipe.usable(job.settings, job.split).description, *job.split.notes]))
    lifecycle.check(recipe, job)
    with locked(run.folder):
        _require_empty(run)
        return lifecycle.run(recipe, job, recipe.reported_role)


def new_job(recipe: Recipe, model: str | None, changes: Mapping[str, Any], run: Run) -> tuple[Recipe, Job]:
    defaults, inherited = recipe.defaults(model), {}
    if model and recipe.task not in TASKS and defaults == recipe.defaults(None):
        raise GazecastError(f"--model would have no effect: {recipe.task} does not take one")
    if init := updated(defaults, {"train.init": changes.get("train.init")}).train.init:
        if model:
            raise GazecastError("--init goes on with that run's own model, so leave out --model")
        earlier = Run(init)
        source = earlier.child("fold-1") if earlier.description["folds"] else earlier
        source = source if source.description.task == recipe.task else main_model_of(source)
        inherited = flatten(recipe.inherited(source))
        changes = {**changes, "train.init": earlier}
    asked = updated(defaults, {**inherited, **changes})
    refuse_reading_a_store(asked.data)
    store = open_store(asked.data)
    defaults = updated(defaults, recipe.defaults_for(store, asked, {*inherited, *changes}) | inherited)
    settings = _with_limits(recipe, updated(defaults, changes), changes)
    resolved = recipe.resolve(with_data_resolved(settings, store), store)
    refuse_unused(settings, defaults, recipe.unused(resolved, store))
    return cross_validated(recipe, resolved), Job(resolved, new_split(recipe, resolved, store), run)


def with_data_resolved(settings: RunSettings, store: Store) -> RunSettings:
    """With the data's full address and rate, which hold from any folder."""
    path = settings.data.path
    return updated(settings, {"data.path": path and Folder(path).address, "data.fps": store.fps})


def refuse_unused(settings: Any, defaults: Any, unused: Mapping[str, str]) -> None:
    """A setting that was changed, and would be ignored, is an error."""
    before = flatten(defaults)
    for key, value in flatten(settings).items():
        reason = next((reason for start, reason in unused.items() if key.startswith(start)), None)
        if reason and value != before.get(key):
            if not key.startswith(_HARMLESS):
                raise GazecastError(f"{key} would have no effect: {reason}")
            log.warning("%s has no effect: %s.", key, reason)


def _with_limits(recipe: Recipe, settings: RunSettings, changes: Mapping[str, Any]) -> RunSettings:
    """Given minutes alone, they decide how long training takes. Given no limit, the demo scene gets a short one."""
    if "train.steps" in changes:
        return settings
    if settings.train.minutes is not None:
        return updated(settings, {"train.steps": UNLIMITED})
    if settings.data.path is None and recipe.demo_minutes:
        folds = settings.data.folds if isinstance(settings.data.folds, int) else 10
        return updated(settings, {"train.minutes": recipe.demo_minutes / (folds if settings.data.folds else 1)})
    return settings


def _require_empty(run: Run) -> None:
    if not run.is_empty():
        advice = "choose another --out, or go on with --resume" if run.exists() else "choose another --out"
        raise GazecastError(f"{run} already exists; {advice}")
