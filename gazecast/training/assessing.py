"""From a trained run, and any other data or settings, to the job that scores it."""

import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

from gazecast.core.errors import GazecastError, listed
from gazecast.core.results import Result
from gazecast.core.runs import Run
from gazecast.core.sections import RunSettings
from gazecast.core.settings import flatten, updated
from gazecast.core.storage import Folder
from gazecast.data.holding_out import decide_split
from gazecast.data.prepare import open_store, refuse_reading_a_store
from gazecast.data.saved_split import Reunion
from gazecast.training.leaks import own_split, require_unseen, with_known_subjects
from gazecast.training.lifecycle import score
from gazecast.training.recipe import Job, Recipe
from gazecast.training.requests import with_data_resolved
from gazecast.training.variants import cross_validated

_FOR_SCORING = ("data.", "evaluation.", "train.device", "train.workers")
_CHOOSE_THE_SPLIT = ("data.split", "data.test_subject", "data.fold", "data.validation", "data.training_half")


def assess(recipe: Recipe, run: Run, changes: Mapping[str, Any]) -> Result:
    """Score the test split: the run's own, wherever its data lies now, or that of other data."""
    saved = updated(recipe.settings_of(run), {"train.device": "auto", "train.workers": None})
    settings = updated(saved, changes)
    before, after = flatten(saved), flatten(settings)
    changed = [key for key in after if after[key] != before.get(key)]
    _refuse_fixed_settings(recipe, run, changed, before)
    if settings.data.cross_validates and not saved.data.cross_validates:
        raise GazecastError(f"{run} is one model; to cross-validate, train with --leave-one-subject-out or --folds")

    if any(key.startswith(("data.options.", "data.skip_bad")) for key in changed):
        refuse_reading_a_store(settings.data)
    is_in_place = settings.data.path is None or Folder(settings.data.path).address == saved.data.path
    reunion = _reunion(recipe, run, settings, is_in_place)
    notes: list[str] = []
    if reunion is None and not is_in_place:
        settings, notes = _for_other_data(recipe, settings, changes)
    if reunion and not any(key.startswith(_CHOOSE_THE_SPLIT) for key in changed):
        notes = reunion.notes
        if differences := reunion.changes({*recipe.aspects(settings), "subject or split"}):
            notes.append(f"Since the run began, {'; '.join(differences)}. It is scored on the split that it saved.")
        job = Job(with_data_resolved(settings, reunion.split.store), reunion.split, run)
    else:
        store = open_store(settings.data)
        split = with_known_subjects(decide_split(store, settings.data), run)
        job = Job(with_data_resolved(settings, store), split, run, is_own_data=False)

    recipe = cross_validated(recipe, settings)
    for own_recipe, own_job in _models(recipe, job):
        require_unseen(own_job.run, own_recipe.usable(own_job.settings, own_job.split))
    result = score(recipe, job, "test", settings.train.workers)
    result.notes += notes + job.store.remarks
    return result


def assess_baselines(recipe: Recipe, changes: Mapping[str, Any]) -> Result:
    """Score a recipe that needs no run."""
    defaults = recipe.defaults(None)
    settings = updated(defaults, changes)
    before = flatten(defaults)
    changed = [key for key, value in flatten(settings).items() if value != before.get(key)]
    _refuse_fixed_settings(recipe, None, changed, before)
    refuse_reading_a_store(settings.data)
    store = open_store(settings.data)
    settings = updated(settings, {**recipe.defaults_for(store, settings, {*changes}), **changes})
    with tempfile.TemporaryDirectory() as no_run:
        job = Job(
            with_data_resolved(settings, store), decide_split(store, settings.data), Run(no_run), is_own_data=False
        )
        result = score(cross_validated(recipe, settings), job, "test", settings.train.workers)
    result.notes += store.remarks
    return result


def _refuse_fixed_settings(recipe: Recipe, run: Run | None, changed: list[str], before: Mapping[str, Any]) -> None:
    for key in changed:
        if run and key == "data.fps":
            raise GazecastError(f"{run} keeps the {before[key]:g} fps that it was trained at")
        if not key.startswith((*_FOR_SCORING, *recipe.scoring_settings())):
            raise GazecastError(f"{key} would have no effect: evaluate trains nothing, and a run keeps its model")


def _reunion(recipe: Recipe, run: Run, settings: RunSettings, is_in_place: bool) -> Reunion | None:
    """Data at another address is the run's own if it holds most of that unchanged, and lists no new test split."""
    if is_in_place:
        return own_split(run, open_store(settings.data))
    try:
        store = open_store(settings.data)
        reunion = own_split(run, store)
    except GazecastError:  # the run's options or its test subject need not suit other data
        return None
    if reunion is None:
        return None
    shards, changed = reunion.split.store.shards, reunion.changed
    altered = {*changed.get("video", ()), *changed.get("gaze", ())}
    if 2 * (len(shards) - len(altered)) <= len(shards) + len(reunion.missing):
        return None
    lists_a_split = any(shard.split or shard.split_spans for shard in store.shards)
    return None if lists_a_split and "subject or split" in changed else reunion


def _for_other_data(recipe: Recipe, settings: RunSettings, changes: Mapping[str, Any]) -> tuple[RunSettings, list[str]]:
    """How the run's own data was read and split does not carry over."""
    carried = {
        "data.fps": settings.data.fps,
        "data.folds": settings.data.folds if settings.data.cross_validates else None,
    }
    given = {key: value for key, value in changes.items() if key.startswith("data.")}
    fresh = updated(recipe.defaults(None), carried | given)
    kept = flatten(fresh)
    dropped = [key for key, value in flatten(settings).items() if key.startswith("data.") and kept.get(key) != value]
    note = f"This is not the run's own data, so its {listed(['saved split', *dropped])} did not apply."
    return settings.model_copy(update={"data": fresh.data}), [note]


def _models(recipe: Recipe, job: Job) -> Iterator[tuple[Recipe, Job]]:
    if recipe.trains_a_model:
        yield recipe, job
    for variant in recipe.variants(job):
        if not variant.is_helper:  # what helpers have seen is among the fingerprints of those that they help
            if not variant.job.run.exists():
                raise GazecastError(f"{job.run} has not finished its training; go on with --resume")
            yield from _models(variant.recipe, variant.job)
