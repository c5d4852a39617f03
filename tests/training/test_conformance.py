"""--minutes, --resume, --init and Ctrl-C mean the same in every task."""

import os
import signal
from pathlib import Path

import pytest

import gazecast
from gazecast import GazecastError
from gazecast.core.runs import WEIGHTS, Run
from gazecast.training.monitor import Display
from tests import tiny

QUICK_GAZE = tiny.GAZE | {"model.width": 2, "model.horizon": 4, "model.output_length": 4, "model.inputs": "frame"}
# The task, its settings, and the folders of its models in the order in which they train.
CASES = {
    "gaze": ("gaze", QUICK_GAZE, ["."]),
    "activity": ("activity", tiny.ACTIVITY | {"activity.seeds": 2}, ["none", "none-seed2"]),
    "folds": ("gaze", QUICK_GAZE | {"data.folds": 2}, ["fold-1", "fold-2"]),
    "ablation": ("ablation", QUICK_GAZE, ["full", "one-stream", "saliency-on-real", "no-discriminator"]),
    "sweep": ("sweep", QUICK_GAZE | {"sweep.trials": 1}, ["best"]),
}
SECONDS = 0.6


def start(name, brief_scene, out, changes=(), **arguments):
    task, settings, _ = CASES[name]
    settings = {key: value for key, value in (settings | dict(changes)).items() if value is not None}
    return gazecast.train(brief_scene, task, out=out, settings=settings | {"train.patience": 0}, **arguments)


def interrupt(name, *arguments):
    """Start, and press Ctrl-C at the tenth step of the first model that this process trains."""
    hook = "begin" if name == "sweep" else "update"  # its trials train in other processes
    shown = getattr(Display, hook)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Display, hook, lambda *given: (os.kill(os.getpid(), signal.SIGINT), shown(*given)))
        start(name, *arguments)


def histories(name, run):
    return [tiny.history(Run(run).child(model)) for model in CASES[name][2]]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module", params=[*list(CASES)[:-1], pytest.param("sweep", marks=pytest.mark.ray)])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def timed(name, brief_scene, tmp_path_factory):
    return start(name, brief_scene, tmp_path_factory.mktemp(name) / "run", {"train.steps": None}, minutes=SECONDS / 60)


def test_minutes_are_for_each_model(name, timed):
    """Models that are compared train as many steps as the first."""
    first, *others = (timed.child(model).description for model in CASES[name][2])
    assert first.seconds >= SECONDS
    assert all(other.seconds >= SECONDS or other.iterations == first.iterations for other in others)
    assert timed.is_finished() and timed.folder.exists("report.html")


def test_a_finished_run_is_left_as_it_is(name, timed, brief_scene, caplog):
    before = contents(timed)
    with pytest.raises(GazecastError, match="already exists"):
        start(name, brief_scene, timed)
    assert tiny.resume(timed).result.rows == timed.result.rows and "nothing is trained" in caplog.text
    assert contents(timed) == before


def test_init_starts_each_model_from_what_was_learnt(name, timed, brief_scene, tmp_path):
    """At a rate of nothing, it validates as well as it did."""
    run = start(name, brief_scene, tmp_path / "run", {"train.steps": 1, "train.learning_rate": 1e-9}, init=timed)
    for model in CASES[name][2]:
        assert run.child(model).description["score"] == pytest.approx(timed.child(model).description["score"], abs=0.02)
        new, old = (each.child(model).load_tensors(WEIGHTS) for each in (run, timed))
        kernels = [key for key in old if old[key].ndim > 3]
        assert kernels and all((new[key] - old[key]).abs().max() < 1e-6 for key in kernels)


@pytest.mark.parametrize("limit", ["minutes", "steps"])
def test_resume_trains_each_model_on_and_makes_none_worse(name, timed, limit):
    before, models = histories(name, timed), [timed.child(model) for model in CASES[name][2]]
    scores, steps = [model.description["score"] for model in models], max(map(len, before)) + 3
    seconds = models[0].description.seconds
    tiny.resume(timed, {"train.steps": steps} if limit == "steps" else {"train.minutes": SECONDS / 60})
    after = histories(name, timed)
    for old, new in zip(before, after, strict=True):
        assert new[: len(old)] == old and len(new) > len(old)
    assert all(model.description["score"] >= score for model, score in zip(models, scores, strict=True))
    if limit == "steps":
        assert {len(history) for history in after} == {steps}
    else:
        assert models[0].description.seconds >= seconds + SECONDS


def test_ctrl_c_keeps_what_was_learnt_and_resume_finishes_as_if_nothing_had_happened(name, brief_scene, tmp_path):
    settings, run = {"train.steps": 14}, Run(tmp_path / "stopped")
    whole = start(name, brief_scene, tmp_path / "whole", settings)
    interrupt(name, brief_scene, run, settings)
    assert run.description.state == "interrupted"
    if name != "sweep":
        assert len(tiny.history(run.child(CASES[name][2][0]))) == 10
    resumed = tiny.resume(run)
    for ours, theirs in zip(histories(name, resumed), histories(name, whole), strict=True):
        assert [record["loss"] for record in ours] == [record["loss"] for record in theirs]
    assert resumed.is_finished() and resumed.result.rows == whole.result.rows


def test_a_fold_that_had_not_begun_gets_as_long_as_the_others_in_all(brief_scene, tmp_path):
    interrupt("folds", brief_scene, tmp_path, {"train.steps": 14})
    tiny.resume(tmp_path, minutes=0.001)
    first, second = (tiny.settings_of(tmp_path / fold).train.minutes for fold in CASES["folds"][2])
    assert first == pytest.approx(second) and first > 0.001
