"""The best trial as an ordinary run, which trains on in the time that is left."""

import time

from gazecast.core.locks import locked
from gazecast.core.runs import Run
from gazecast.core.settings import updated
from gazecast.training import lifecycle
from gazecast.training.checkpoints import copy_checkpoint, load_checkpoint
from gazecast.training.recipe import Job
from tuning.trials import Plan, Record

WINNER = "winner.json"


def winner_of(sweep: Run) -> tuple[str, Run] | None:
    """The trial that it came from, and its run."""
    if not sweep.folder.exists(WINNER):
        return None
    saved = sweep.folder.read_json(WINNER)
    run = sweep.child(saved.get("folder", "best"))
    return (saved["trial"], run) if run.exists() else None


def start_winner(plan: Plan, best: Record, until: float | None) -> None:
    """`until`, as time.time(), ends its training; None trains no further.

    An earlier winner stays, unless a later trial beats it. That one then gets a folder of its own.
    """
    sweep, earlier = plan.job.run, winner_of(plan.job.run)
    if earlier and (earlier[0] == best["name"] or best["score"] <= (earlier[1].description["score"] or -float("inf"))):
        return
    trial, folder = sweep.child(f"trials/{best['name']}"), f"best-{best['name']}" if earlier else "best"
    limits = {"train.steps": best["steps"], "train.minutes": None}
    checkpoint = load_checkpoint(trial)
    if until is not None and until > time.time() and checkpoint and checkpoint[0].stage == 0:
        minutes = (checkpoint[0].seconds + until - time.time()) / 60
        limits = {"train.steps": plan.job.settings.train.steps, "train.minutes": round(minutes, 3)}
    job = Job(updated(plan.job.settings, best["config"] | limits), plan.job.split, sweep.child(folder))
    with locked(job.run.folder):
        copy_checkpoint(trial, job.run)
        lifecycle.start(plan.recipe, job)
    sweep.write_json(WINNER, {"trial": best["name"], "folder": folder})
