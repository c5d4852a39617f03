import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import gazecast
from tests import tiny
from tests.tasks.pretrained import QUICK, save_backbone

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def two_ranks(scene, tmp_path_factory):
    """A run begun by one worker goes on with two, which also take the first step of some new runs."""
    folder = tmp_path_factory.mktemp("ranks")
    backbone = save_backbone(folder / "backbone")
    begun = tiny.train_gaze(scene, folder / "begun", {"train.steps": 3})
    new_runs = [
        tiny.started(scene, folder / "dfg", "dfg")[1].run,
        tiny.started(scene, folder / "dfg-fast")[1].run,
        tiny.started(scene, folder / "joint", None, {"activity.heads": "both"}, "classifier")[1].run,
        tiny.started(scene, folder / "pretrained", None, QUICK | {"activity.backbone": backbone}, "classifier")[1].run,
    ]
    script = [sys.executable, "-m", "tests.cluster.two_ranks", begun, *new_runs]
    done = subprocess.run(script, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1]) | {"history": tiny.history(begun)}


def test_two_ranks_stay_equal_and_score_as_one(two_ranks):
    assert [record["step"] for record in two_ranks["history"]] == list(range(1, 9))
    assert two_ranks["digests"][0] == two_ranks["digests"][1]
    assert two_ranks["two_ranks"] == pytest.approx(two_ranks["one_process"], abs=1e-4)


@pytest.mark.parametrize("name", ["dfg", "dfg-fast", "joint", "pretrained"])
def test_two_ranks_give_one_ranks_gradient_and_update(name, two_ranks):
    """`pretrained` has dropout. Adam and Muon both magnify the rounding in gradients near zero."""
    gradient, update = two_ranks["differences"][name]
    assert gradient < 1e-4 and update < 0.02


def test_a_private_ray_listens_on_loopback_alone(two_ranks):
    assert set(two_ranks["listening"]) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"} and two_ranks["listening"]


def test_a_private_rays_workers_have_the_users_home_and_so_their_credentials(two_ranks):
    assert two_ranks["home"] == str(Path.home())


@pytest.mark.slow
def test_evaluate_on_two_workers_gives_the_table_of_one(trained, command, tmp_path):
    assert "on 2 workers" in command("gazecast", "evaluate", trained, "--workers", 2, "--json", "two.json")
    tables = json.loads((tmp_path / "two.json").read_text())["rows"], gazecast.evaluate(trained).rows
    two, one = ([row[key] for row in rows for key in ("samples", "error_pct_diagonal")] for rows in tables)
    assert two == pytest.approx(one, rel=1e-4)


def test_an_activity_sweep_shares_one_gaze_model_and_its_winner_labels_a_video(scene, tmp_path):
    space = "task: activity\nsearch: grid\nspace:\n  activity.gaze: [none, anticipated]\n  activity.clip_frames: [4, 8]"
    (tmp_path / "space.yaml").write_text(space)
    settings = {"sweep.space": tmp_path / "space.yaml", "activity.width": 4, **tiny.TRAIN, **tiny.EVALUATION}
    run = gazecast.train(scene, "sweep", out=tmp_path / "sweep", settings=settings)
    rows = run.result.rows
    assert len({str(row["config"]) for row in rows if row["status"] == "finished"}) == 4
    assert rows[0]["score"] == max(row["score"] for row in rows) == run.child("best").description["score"]
    assert tiny.settings_of(run.child("best")).activity.gaze == rows[0]["config"]["activity.gaze"]
    assert gazecast.predict(run, scene / "sim01-dim.mp4", tmp_path / "out", overlay=False)[0].name == "timeline.csv"


@pytest.mark.slow
def test_a_killed_sweep_resumes_without_repeating_trials(command, scene, tmp_path, monkeypatch):
    (tmp_path / "space.yaml").write_text(
        "space:\n  train.l1_weight: {log: [0.01, 1000]}\n  model.output_length: [8, 12]\n"
    )
    line = ["tuning.sweep", "--data", scene, "--space", "space.yaml", "--trials", "5", "--out", "sweep"]
    line += tiny.flags(tiny.GAZE)

    def ended():
        path = tmp_path / "sweep/trials.json"
        return (
            [trial for trial in json.loads(path.read_text()) if trial["status"] != "running"] if path.exists() else []
        )

    with subprocess.Popen([sys.executable, "-m", *line], cwd=tmp_path, stdout=subprocess.DEVNULL) as sweep:
        while not ended():
            assert sweep.poll() is None
            time.sleep(0.1)
        children = psutil.Process(sweep.pid).children(recursive=True)
        sweep.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
    before = ended()
    monkeypatch.setenv("FORCE_COLOR", "1")  # as in a terminal, where the table is live
    assert " running " in command("tuning.sweep", "--out", "sweep", "--resume", "--json", "sweep.json")
    rows = json.loads((tmp_path / "sweep.json").read_text())["rows"]
    assert len(before) < len(rows) == 5 and all(trial in ended() for trial in before)
    assert [row["config"] for row in rows].count({"train.l1_weight": 10, "model.output_length": 8}) == 1
    command("platform.train", "--config", "sweep/best/config.yaml", "--out", "again")
    assert tiny.settings_of(tmp_path / "again").train.l1_weight == rows[0]["config"]["train.l1_weight"]
