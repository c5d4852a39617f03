import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from gazecast.core.runs import WEIGHTS, Run
from gazecast.core.sections import DataSettings
from gazecast.core.storage import Folder, key_of
from gazecast.data.prepare import prepare
from gazecast.data.store import Store
from tests import tiny

pytestmark = pytest.mark.ray
PROJECT = Path(__file__).parents[2]


def settings(**fields):
    return [word for key, value in fields.items() for word in ("--set", f"train.{key}={value}")]


def test_more_workers_than_the_cluster_has_is_refused(cluster, scene):
    output = cluster.run(
        "platform.train", "--data", scene, "--workers", 3, *tiny.flags(tiny.GAZE), *settings(batch_size=8), fails=True
    )
    assert "3 workers need 3 CPUs, and the cluster can give 2" in output


def test_prepare_as_a_job_gives_the_store_of_a_local_prepare(cluster, scene, store, tmp_path):
    data = shutil.copytree(scene, tmp_path / "data")
    with (data / "sim01-dim.mp4").open("ab") as video:  # padding, as a small folder is not worth workers
        video.write((5_000_008).to_bytes(4) + b"free" + bytes(5_000_000))
    cluster.run("gazecast", "prepare", data, "--out", "s3://lab/prepared")
    positions = np.arange(store.steps)
    np.testing.assert_array_equal(
        Store.open("s3://lab/prepared").frames().take(positions), store.frames().take(positions)
    )
    assert any("_prepare_recording" in log.read_text() for log in cluster.folder.glob("ray/*/logs/worker-*.out"))


def test_two_nodes_train_from_s3_through_a_lost_worker_and_a_lost_node(cluster, scene):
    store, run = prepare(scene, Folder("s3://lab/store"), DataSettings()), Run("s3://lab/run")
    limits = settings(steps=240, validate_every=40, patience=0)

    def latest_step():
        return max((int(name[5:14]) for name in run.folder.names("checkpoints")), default=0)

    with cluster.submit(
        "platform.train", "--data", store.folder, "--out", run, "--workers", 2, *tiny.flags(tiny.GAZE), *limits
    ) as job:
        cluster.wait_until(lambda: latest_step() >= 40 or job.poll() is not None)
        workers = [process for process in cluster.processes_of(1) if "RayTrainWorker" in " ".join(process.cmdline())]
        assert len(workers) == 1, job.communicate()[0]
        workers[0].kill()
        fetched = len(list(cluster.folder.glob(f"node1/cache/remote/{key_of(store.folder.address)}/frames/*-64.arrow")))
        cluster.wait_until(lambda: latest_step() >= 120 or job.poll() is not None)
        cluster.kill_node(1)
        cluster.add_node()
        output = job.communicate(timeout=400)[0]
    assert job.returncode == 0, output
    assert output.count("A worker was lost") == 2 and "\x1b" not in output.partition("Split,")[2].partition("are in")[0]
    assert [json.loads(line)["step"] for line in run.folder.read("history.jsonl").splitlines()] == list(range(1, 241))
    assert run.folder.exists(WEIGHTS) and len(run.folder.names("checkpoints")) == 2
    assert 0 < fetched < 6  # of the six recordings in training and validation


def test_activity_as_a_job_outlives_its_working_folder(cluster, scene):
    quick = settings(steps=4, batch_size=4, validation_windows=8)
    upload = ["--working-dir", PROJECT, "--runtime-env-json", json.dumps({"excludes": [".git", ".venv"]})]
    store = prepare(scene, Folder(cluster.folder / "shared-store"), DataSettings())
    output = cluster.run(
        "tasks.activity",
        "--data",
        store.folder,
        "--gaze",
        "true",
        "--workers",
        2,
        "--out",
        "kept",
        *quick,
        options=upload,
    )
    kept = cluster.folder / "node0/gazecast/kept"
    assert str(kept) in output
    assert [row["name"] for row in json.loads((kept / "report.json").read_text())["rows"]] == ["majority", "true"]


def test_a_sweep_as_a_job_records_a_diverging_trial_and_goes_on(cluster, scene):
    space = cluster.folder / "space.yaml"
    space.write_text("search: grid\nspace:\n  train.learning_rate: [1e9, 0.001]\n  model.fusion: [sum, learned]\n")
    store = prepare(scene, Folder("s3://lab/store"), DataSettings())
    cluster.run(
        "tuning.sweep",
        "--data",
        store.folder,
        "--space",
        space,
        "--out",
        "s3://lab/sweep",
        *tiny.flags(tiny.GAZE),
        *settings(steps=20),
    )
    rows = Folder("s3://lab/sweep").read_json("report.json")["rows"]
    assert {row["config"]["train.learning_rate"]: row["status"] for row in rows} == {
        0.008: "finished",
        0.001: "finished",
        1e9: "diverged",
    }
    assert set(rows[0]["by_fusion"]) == {"sum", "learned"}
    winner = Run("s3://lab/sweep/best")
    assert tiny.settings_of(winner).model.fusion == rows[0]["config"]["model.fusion"] and winner.folder.exists(WEIGHTS)
