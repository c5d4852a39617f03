import errno
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gazecast
from gazecast import GazecastError
from gazecast.core.runs import WEIGHTS, Run
from gazecast.training.checkpoints import load_checkpoint, save_checkpoint
from tests import tiny
from tests.data.generated import wander


def iterations_of(run):
    return [record["step"] for record in tiny.history(run)]


@pytest.mark.parametrize("model", ["dfg", "dfg-fast"])
def test_a_resumed_run_equals_an_uninterrupted_one(model, scene, tmp_path):
    whole, broken = (
        tiny.train_gaze(scene, tmp_path / str(steps), {"train.steps": steps, "train.validate_every": 4}, model=model)
        for steps in (12, 8)
    )
    tiny.resume(broken, {"train.steps": 12})
    torch.testing.assert_close(whole.load_tensors(WEIGHTS), broken.load_tensors(WEIGHTS), rtol=0, atol=0)
    assert [record["loss"] for record in tiny.history(whole)] == [record["loss"] for record in tiny.history(broken)]
    assert len(broken.folder.names("checkpoints")) == 2


def test_loader_processes_change_no_loss(scene, tmp_path):
    here, ahead = (tiny.train_gaze(scene, tmp_path / str(count), {"train.loader_workers": count}) for count in (0, 2))
    assert [record["loss"] for record in tiny.history(here)] == [record["loss"] for record in tiny.history(ahead)]


def test_the_run_saves_the_best_weights_and_logs_its_losses(trained):
    progress, parts = load_checkpoint(trained)
    history, weights = tiny.history(trained), trained.load_tensors(WEIGHTS)
    scores = {record["step"]: record["validation"]["score"] for record in history if "validation" in record}
    assert trained.folder.read_json("report.json")["best_step"] == max(scores, key=scores.get)
    assert all(torch.equal(weights[f"network.{key}"], best) for key, best in parts["best"].items())
    charts = EventAccumulator(f"{trained}/tensorboard").Reload()
    assert [event.step for event in charts.Scalars("loss/scene")] == list(range(10, progress.iteration + 1, 10))


def test_a_diverging_loss_is_named(scene, tmp_path):
    with pytest.raises(GazecastError, match=r"diverged at step \d+: the \S+ loss is (nan|inf)"):
        tiny.train_gaze(scene, tmp_path / "run", {"train.learning_rate": 1e9, "train.steps": 30})


def test_a_full_disk_leaves_the_last_checkpoint_and_the_run_can_finish(scene, tmp_path, monkeypatch):
    run, write = Run(tmp_path / "run"), Path.write_bytes

    def write_until_full(path, content):
        if path.parent.name == "checkpoints" and any(path.parent.glob("step-*")):
            write(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch, pytest.raises(GazecastError, match="No space left"):
        patch.setattr(Path, "write_bytes", write_until_full)
        tiny.train_gaze(scene, run, {"train.steps": 8, "train.validate_every": 4})
    assert run.folder.names("checkpoints") == ["step-000000004.safetensors"]
    assert iterations_of(tiny.resume(run)) == list(range(1, 9))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_running_command_holds_its_folder_and_a_stopped_one_resumes(stop, scene, tmp_path):
    endless = tiny.flags(tiny.GAZE | {"train.steps": 100_000, "train.patience": 0, "train.validate_every": 10})
    run = Run(tmp_path / "run")
    line = [sys.executable, "-m", "platform.train", "--data", scene, "--out", run, *endless]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and not list(tmp_path.glob("run/checkpoints/step-*")):
                time.sleep(0.1)
            with pytest.raises(GazecastError, match="in use by another command"):
                tiny.resume(run)
        finally:
            process.send_signal(stop)
    assert (process.returncode, run.folder.exists(WEIGHTS)) == ((130, True) if stop == signal.SIGINT else (-9, False))
    steps = load_checkpoint(run)[0].iteration + 5
    assert iterations_of(tiny.resume(run, {"train.steps": steps})) == list(range(1, steps + 1))


@pytest.fixture
def copy(trained, tmp_path):
    return Run(shutil.copytree(trained, tmp_path / "copy"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"train.l1_weight": 3}, r"began with train\.l1_weight"), ({"train.steps": 50}, "has trained 120 steps")],
)
def test_a_resume_that_cannot_do_as_asked_says_why(settings, message, copy):
    with pytest.raises(GazecastError, match=message):
        tiny.resume(copy, settings)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"half")], ids=["deleted", "damaged"])
def test_a_resume_without_checkpoints_does_not_start_over(damage, copy, trained):
    for checkpoint in Path(copy, "checkpoints").iterdir():
        damage(checkpoint)
    with pytest.raises(GazecastError, match=r"lost its latest checkpoint|damaged"):
        tiny.resume(copy, minutes=0.01)
    assert copy.folder.read(WEIGHTS) == trained.folder.read(WEIGHTS)


def test_a_resume_keeps_an_edited_report(copy):
    Path(copy, "report.tex").write_text("My own table")
    with pytest.raises(GazecastError, match=r"report\.tex would be overwritten"):
        tiny.resume(copy, {"train.steps": 121})
    assert copy.folder.read("report.tex") == b"My own table" and len(tiny.history(copy)) == 120


def test_more_minutes_train_a_run_that_had_run_out_of_patience(scene, tmp_path):
    settings = {"train.steps": 1000, "train.validate_every": 2, "train.patience": 1, "train.learning_rate": 1e-9}
    run = tiny.train_gaze(scene, tmp_path / "run", settings | {"model.inputs": "gaze"})
    before = len(tiny.history(run))
    assert before < 1000 and "stopped early" in run.result.notes[-1]
    assert len(tiny.history(tiny.resume(run, minutes=0.05))) > before


def test_fine_tuning_at_another_rate_starts_from_the_earlier_weights(trained, scene, tmp_path):
    settings = {"train.init": trained, "model.width": 8, "data.fps": 6}
    network = tiny.new_trainer(scene, tmp_path, None, settings).objective.network
    earlier = trained.load_tensors(WEIGHTS)
    assert network.spec.fps == 6
    assert all(torch.equal(weight, earlier[f"network.{key}"]) for key, weight in network.state_dict().items())


def test_fine_tuning_another_network_is_refused(trained, scene, tmp_path):
    with pytest.raises(GazecastError, match="has another network"):
        gazecast.train(scene, init=trained, out=tmp_path / "run", settings={"model.width": 4})


def test_checkpoints_do_not_grow_and_the_history_has_each_step_once(gaze_only, tmp_path, monkeypatch):
    data, sizes = gaze_only({name: wander(200, seed) for seed, name in enumerate("abc")}), []
    settings = {"train.steps": 150, "train.validate_every": 5, "train.patience": 0}

    class Killed(Exception):
        pass

    def save_or_die(run, progress, parts):
        if len(sizes) == 27:  # its part of the history is written, and its checkpoint is not
            sizes.append(sizes[-1])
            raise Killed
        save_checkpoint(run, progress, parts)
        sizes.append(max(file.stat().st_size for file in (tmp_path / "run/checkpoints").glob("step-*")))

    monkeypatch.setattr("gazecast.training.loop.save_checkpoint", save_or_die)
    with pytest.raises(Killed):
        tiny.train_gaze(data, tmp_path / "run", settings)
    assert 120 <= len(tiny.history(tmp_path / "run")) < 135 and any((tmp_path / "run").glob(".history-*"))
    history = tiny.history(tiny.resume(tmp_path / "run"))
    assert [record["step"] for record in history] == list(range(1, 151))
    assert [record["step"] for record in history if "validation" in record] == list(range(5, 151, 5))
    assert max(sizes) - min(sizes) < 100
