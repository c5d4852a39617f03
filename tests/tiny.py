"""Settings that train in a moment, and ways into a run's insides."""

import json
import shutil

import gazecast
from gazecast.core.devices import CPU
from gazecast.core.distributed import ProcessGroup
from gazecast.core.runs import WEIGHTS, Run
from gazecast.data.prepare import open_store
from gazecast.models.calibration import Calibration
from gazecast.training import lifecycle
from gazecast.training.leaks import own_split
from gazecast.training.monitor import Monitor
from gazecast.training.recipe import Job, recipe_class, recipe_of
from gazecast.training.requests import new_job
from tasks.gaze.scoring import Lineup

ALONE = ProcessGroup(CPU)
TRAIN = {"train.steps": 6, "train.batch_size": 4, "train.validation_windows": 8, "train.device": "cpu"}
EVALUATION = {"evaluation.windows": 16, "evaluation.calibration_windows": 24}
GAZE = {"model.width": 4, "model.horizon": 8, "model.output_length": 8, **TRAIN, **EVALUATION}
ACTIVITY = {"activity.width": 4, "activity.gaze": "none", **TRAIN}


def flags(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def train_gaze(data, out, settings=(), **arguments):
    return gazecast.train(data, out=out, settings=GAZE | dict(settings), **arguments)


def train_activity(data, out, settings=(), **arguments):
    return gazecast.train(data, "activity", out=out, settings=ACTIVITY | dict(settings), **arguments)


def resume(run, settings=None, **arguments):
    return gazecast.train(out=run, resume=True, settings=settings, **arguments)


def started(data, out, model=None, settings=(), task="gaze"):
    """The recipe and the job of a run that has not trained yet."""
    changes = {"data.path": data, **(GAZE if task == "gaze" else ACTIVITY), **dict(settings)}
    recipe, job = new_job(recipe_class(task)(), model, changes, Run(out))
    lifecycle.start(recipe, job)
    return recipe, job


def new_trainer(*arguments, group=ALONE, **options):
    recipe, job = started(*arguments, **options)
    return recipe.trainer(job, group, Monitor())


def settings_of(run):
    return recipe_of(Run(run)).settings_of(Run(run))


def job_of(run):
    settings = settings_of(run)
    return Job(settings, own_split(Run(run), open_store(settings.data)).split, Run(run))


def lineup_of(run, group=ALONE):
    return Lineup.of_run(job_of(run), group)


def history(run):
    return [json.loads(line) for line in Run(run).folder.read("history.jsonl").splitlines()]


def names_in(split, role):
    return {shard.name for shard in split.shards_in(role)}


def subjects_in(split, role):
    return {shard.subject for shard in split.shards_in(role)}


def without_fallback(run, folder):
    """A copy of a run in which every row shows its network, however little that has learnt."""
    copy = Run(shutil.copytree(str(run), folder))
    weights = copy.load_tensors(WEIGHTS)
    fresh = Calibration(settings_of(copy).model.horizon).state_dict()
    copy.save_tensors(
        WEIGHTS, weights | {key: fresh[key.rpartition(".")[2]] for key in weights if key.startswith("calibration.")}
    )
    return copy
