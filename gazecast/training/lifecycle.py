"""The life of every run: checked, started, trained, reported. Variants live it inside their parent's."""

import logging
from dataclasses import replace
from functools import partial

from gazecast.core.errors import GazecastError
from gazecast.core.locks import locked
from gazecast.core.ray_cluster import in_cluster
from gazecast.core.results import Result
from gazecast.core.runs import Run
from gazecast.core.sections import RunSettings
from gazecast.core.settings import flatten, updated
from gazecast.data.saved_split import SPLIT, SavedSplit
from gazecast.report.files import publish
from gazecast.training.launch import compute
from gazecast.training.leaks import TRAINED_ON, require_unseen, save_fingerprints
from gazecast.training.recipe import Interrupted, Job, Recipe, Variant

# What a variant that has begun still takes from its parent.
_FROM_PARENT = (
    "data.path",
    "data.labelled_only",
    "evaluation.",
    "train.workers",
    "train.loader_workers",
    "train.device",
    "train.callbacks",
)

log = logging.getLogger(__name__)


def check(recipe: Recipe, job: Job) -> None:
    """Refuse a job before anything is written, also if only one of its variants would fail."""
    train = job.settings.train
    if recipe.trains_a_model and train.batch_size < 2 * (workers := train.workers or 1):
        raise GazecastError(f"train.batch_size is {train.batch_size} over all workers; {workers} need {2 * workers}")
    recipe.check(job)
    if not job.settings.data.cross_validates:
        for earlier in filter(Run.exists, recipe.builds_on(job.settings)):
            require_unseen(earlier, recipe.usable(job.settings, job.split))
    for variant in recipe.variants(job):
        check(variant.recipe, variant.job)


def start(recipe: Recipe, job: Job) -> None:
    """Write what a run needs before it trains, or bring one that has begun up to date. `run.json` goes last."""
    run, facts = job.run, {}
    share_caches(job)
    is_new = not run.exists()
    if is_new:
        facts = recipe.start(job) | {"task": recipe.task}
    else:
        run.require_unedited()
    if recipe.trains_a_model and (is_new or not run.folder.exists(TRAINED_ON)):
        save_fingerprints(recipe, job)
    if is_new or not run.folder.exists(SPLIT):
        SavedSplit.of(job.split).write(run)
    run.save_settings(job.settings)
    run.describe(state="started", **facts)


def run(recipe: Recipe, job: Job, role: str | None) -> Result | None:
    """Train a job whose folder is locked, from wherever it stands. With a `role`, score that and write the report."""
    start(recipe, job)
    try:
        result = recipe.train(job, role)
    except KeyboardInterrupt as interruption:
        if isinstance(interruption, Interrupted) and interruption.result:
            _report(interruption.result, job, interrupted=True)
        job.run.describe(state="interrupted")
        raise
    if result:
        _report(result, job, interrupted=False)
    job.run.describe(state="finished")
    return result


def score(recipe: Recipe, job: Job, role: str, workers: int | None = None) -> Result:
    """A trained job, where the accelerators are."""
    share_caches(job)
    recipe.prepare_scoring(job, role)
    result = compute(partial(recipe.score, job, role), job, workers)
    result.data_name = job.settings.data.name
    return result


def share_caches(job: Job) -> None:
    """What a read-only store cannot take goes where all the nodes see it."""
    if in_cluster():
        job.store.caches.keep_spare_in(job.run.folder)


def run_variants(variants: list[Variant]) -> None:
    """Train, in order, those that have not finished."""
    for variant in variants:
        job = variant.job
        if variant.matches:
            limits = {"train.steps": variant.matches.description.iterations, "train.minutes": None, "train.patience": 0}
            job = replace(job, settings=updated(job.settings, limits))
        is_behind = variant.matches and job.run.exists() and job.run.description.iterations < job.settings.train.steps
        if is_behind or not job.run.is_finished():
            log.info("Training %s", job.run)
            with locked(job.run.folder):
                run(variant.recipe, job, None)


def variant_of(
    parent: Job, name: str, recipe: Recipe, settings: RunSettings, is_helper: bool = False, matches: Run | None = None
) -> Variant:
    """A run inside the parent's, on the same split. Under `--init` it starts from its namesake, if there is one."""
    run, own = parent.run.child(name), settings
    if run.exists():
        shared = {key: value for key, value in flatten(own).items() if key.startswith(_FROM_PARENT)}
        own = updated(recipe.settings_of(run), shared)
    elif own.train.init and Run(own.train.init).child(name).exists():
        own = updated(own, {"train.init": Run(own.train.init).child(name)})
    return Variant(recipe, Job(own, parent.split, run, parent.is_own_data), is_helper, matches)


def _report(result: Result, job: Job, interrupted: bool) -> None:
    result.facts = {"run": str(job.run), **result.facts, "interrupted": interrupted}
    result.data_name = job.settings.data.name
    publish(result, job.run.outputs)
