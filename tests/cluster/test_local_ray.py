import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from gazecast.runs import Run
from gazecast.training.gaze import train_gaze_weights

pytestmark = pytest.mark.ray


def test_two_ranks_stay_equal_score_as_one_and_listen_on_loopback_alone(tiny, store, tmp_path):
    """A run begun by one worker goes on with two."""
    run = Run(tmp_path / "run")
    train_gaze_weights(tiny("dfg", {"train.steps": 3}), store, run)
    script = [sys.executable, Path(__file__).with_name("two_ranks.py"), str(run), store.folder.address]
    done = subprocess.run(script, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stdout + done.stderr
    facts = json.loads(done.stdout.splitlines()[-1])
    assert facts["steps"] == list(range(1, 9))
    assert facts["digests"][0] == facts["digests"][1]
    assert facts["two_ranks"] == pytest.approx(facts["one_process"], abs=1e-4)
    assert set(facts["listening"]) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"} and facts["listening"]


def test_a_killed_sweep_resumes_without_repeating_trials(command, scene, tiny_flags, tmp_path, monkeypatch):
    (tmp_path / "space.yaml").write_text(
        "space:\n  train.l1_weight: {log: [0.01, 1000]}\n  model.output_length: [8, 12]\n"
    )
    line = ["tuning.sweep", "--data", scene, "--space", "space.yaml", "--trials", "5", "--out", "sweep", *tiny_flags]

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
    assert Run(tmp_path / "again").config.train.l1_weight == rows[0]["config"]["train.l1_weight"]
