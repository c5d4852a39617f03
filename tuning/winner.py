"""The best trial as an ordinary run: trained on in the time that is left, then tested once."""

import json
import time

from gazecast.config import updated
from gazecast.results import Result
from gazecast.runs import Run
from gazecast.storage import Folder
from gazecast.training.checkpoints import copy_checkpoint, delete_checkpoints, load_checkpoint
from gazecast.training.logs import HISTORY
from tuning.trials import Plan, Record

_LIMITS = "winner.json"


def finish_winner(plan: Plan, best: Record, until: float | None) -> Result:
    """`until`, as time.time(), ends its training; None trains no further. A resumed sweep keeps the first limit."""
    sweep, trial, winner = Folder(plan.folder), plan.run_of(best["name"]), Run(f"{plan.folder}/best")
    if not sweep.exists(_LIMITS) or sweep.read_json(_LIMITS)["trial"] != best["name"]:
        limits = {"train.steps": best["steps"], "train.minutes": None}
        if until is not None and until > time.time() and (checkpoint := load_checkpoint(trial)):
            minutes = (checkpoint[0].seconds + until - time.time()) / 60
            limits = {"train.steps": plan.config.train.steps, "train.minutes": round(minutes, 3)}
        delete_checkpoints(winner)
        copy_checkpoint(trial, winner)
        sweep.write_json(_LIMITS, {"trial": best["name"], "limits": limits})
    config = updated(plan.config, best["config"] | sweep.read_json(_LIMITS)["limits"])
    plan.target.start(config, winner)
    result = plan.target.test(config, winner)

    history = [json.loads(line) for line in winner.folder.read(HISTORY).splitlines()]
    score = max(record["validation"]["score"] for record in history if "validation" in record)
    result.table.title = f"The winner, {best['name']}. {result.table.title}"
    result.notes.insert(
        0, f"The winner trained {len(history):,} steps and validated at {score:.3f}. It is the run {winner}."
    )
    result.facts = {"best": best["name"], "best_score": score, "run": str(winner)}
    return result
