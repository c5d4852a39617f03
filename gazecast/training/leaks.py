"""The guard against testing on what was trained on, and the split that a run keeps for that."""

import logging
from dataclasses import replace

import numpy as np
import torch

from gazecast.core.errors import GazecastError, listed
from gazecast.core.runs import Run
from gazecast.core.sections import RunSettings
from gazecast.data.fingerprints import Fingerprints, marks_of_steps
from gazecast.data.format_1 import split_of_format_1
from gazecast.data.holding_out import TOLERATED_OVERLAP_S, Precedent, decide_split
from gazecast.data.prepare import open_store
from gazecast.data.ranges import Ranges
from gazecast.data.saved_split import SPLIT, Reunion, SavedSplit
from gazecast.data.splits import Split
from gazecast.data.store import Store
from gazecast.training.recipe import Job, Recipe, recipe_of

TRAINED_ON = "trained-on.safetensors"

log = logging.getLogger(__name__)


def new_split(recipe: Recipe, settings: RunSettings, store: Store) -> Split:
    """It keeps what the runs that it builds on have held out, and tests on nothing that they have seen."""
    earlier = [run for run in recipe.builds_on(settings) if run.exists()]
    if not earlier or settings.data.cross_validates:
        return decide_split(store, settings.data)
    seen = fingerprints_of(*earlier).find_in(store, Ranges.covering([0], [store.steps]))
    saved = SavedSplit.read(earlier[0])
    split = decide_split(store, settings.data, Precedent(seen, saved.held_out_in(store) if saved else {}))
    return with_known_subjects(split, *earlier)


def with_known_subjects(split: Split, *runs: Run) -> Split:
    """With a remark on test subjects who have the name of one that these runs learnt from."""
    splits = [SavedSplit.read(run) for run in runs if run.folder.exists(SPLIT)]  # an arm's copy of a gaze run has none
    recordings = [recording for saved in splits if saved for recording in saved.recordings]
    known = {each.subject for each in recordings if any(role in ("train", "val") for *_, role in each.intervals)}
    if names := sorted(known & {shard.subject for shard in split.shards_in("test")} - {""}):
        remark = f"an earlier training also had a subject named {listed(names, 3)}"
        return replace(split, remarks=(*split.remarks, remark))
    return split


def own_split(run: Run, store: Store) -> Reunion | None:
    """The split that a run was trained with. None if the store has nothing of that data."""
    if saved := SavedSplit.read(run):
        return saved.on(store)
    settings = recipe_of(run).settings_of(run)
    flat = run.saved_settings()
    split = split_of_format_1(store, settings.data, store.has_video and flat.get("model.inputs") != "gaze")
    changed = {}
    if run.folder.exists(TRAINED_ON):  # it has marks, and no list of recordings
        marks = np.unique(marks_of_steps(split.store, _learnt_from(split).positions(), store.fps)[1])
        saved_marks = fingerprints_of(run).step_marks.get(store.fps, marks[:0])
        if not np.isin(marks, saved_marks).all() or (len(marks) < len(saved_marks) and not settings.train.init):
            changed["subject or split"] = ["its recordings, or their video or gaze,"]
    return Reunion(split, changed, [], [])


def save_fingerprints(recipe: Recipe, job: Job) -> None:
    split = recipe.usable(job.settings, job.split)
    own = Fingerprints.of(split.store, _learnt_from(split))
    if not job.run.exists() and (earlier := recipe.builds_on(job.settings)):
        own |= fingerprints_of(*earlier)
    job.run.save_tensors(TRAINED_ON, {key: torch.from_numpy(array) for key, array in own.to_arrays().items()})


def fingerprints_of(*runs: Run) -> Fingerprints:
    """Of all that these runs, and the runs inside them, were trained or validated on."""
    found = Fingerprints()
    for run in runs:
        if run.folder.exists(TRAINED_ON) or run.description.task == "classifier":
            found |= _own_fingerprints(run)
        else:
            inside = [run.child(name) for name in run.folder.subfolders()]
            if not any(map(Run.exists, inside)) and run.description.iterations:
                raise GazecastError(f"{run}/{TRAINED_ON} is missing, so what it was trained on cannot be told")
            found |= fingerprints_of(*filter(Run.exists, inside))
    return found


def require_unseen(run: Run, split: Split) -> None:
    """Refuse a test split that the run was trained on, judged by content."""
    store = split.store
    seen = fingerprints_of(run).find_in(store, split.stretches("test"))
    if (seconds := seen.sum() / store.fps) > TOLERATED_OVERLAP_S:
        names = [store.shards[index].name for index in store.recordings_with(seen)]
        raise GazecastError(
            f"{run} was trained or validated on {seconds:.0f} s of this data's test split, in {listed(names)}, "
            "so its scores would mislead; name other recordings as test in recordings.csv"
        )


def _learnt_from(split: Split) -> Ranges:
    return Ranges.union([split.stretches("train"), split.stretches("val")])


def _own_fingerprints(run: Run) -> Fingerprints:
    settings = recipe_of(run).settings_of(run)
    if run.folder.exists(TRAINED_ON) or run.description.format > 1:
        arrays = {key: tensor.numpy() for key, tensor in run.load_tensors(TRAINED_ON).items()}
        return Fingerprints.from_arrays(arrays, settings.data.fps)
    try:  # a classifier of format 1 kept none, but its data may still be there
        store = open_store(settings.data)
    except GazecastError:
        log.warning("%s does not record what it was trained on, and its data is gone: leaks cannot be checked.", run)
        return Fingerprints()
    split = split_of_format_1(store, settings.data, store.has_video)
    return Fingerprints.of(split.store, _learnt_from(split))
