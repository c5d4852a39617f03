"""Jobs on a head without CPUs and nodes of two and of one. The tests run in this order, and the last loses a node."""

import json
import shutil
import time

import numpy as np
import pytest

import gazecast
from gazecast.core.runs import WEIGHTS, Run
from gazecast.core.storage import Folder
from gazecast.data.store import Store
from gazecast.training.checkpoints import latest_checkpoint
from tests import tiny
from tests.cluster.nodes import HERE, empty_cluster, output_of, wait_until

pytestmark = pytest.mark.ray
PLUGINS = HERE / "plugins"


@pytest.fixture(scope="module")
def cluster(bare_python, s3):
    with empty_cluster(bare_python, GAZECAST_DEVICE="cpu") as cluster:
        cluster.add_head()
        cluster.add_node(cpus=2)
        cluster.add_node(cpus=1)
        yield cluster


@pytest.fixture(scope="module")
def remote(s3, scene):
    return gazecast.prepare(scene, "s3://lab/store").folder


@pytest.mark.slow
def test_prepare_as_a_job_gives_the_store_of_a_local_prepare(cluster, scene, store, tmp_path):
    data = shutil.copytree(scene, tmp_path / "data")
    with (data / "sim01-dim.mp4").open("ab") as video:  # padding, as a small folder is not worth workers
        video.write((5_000_008).to_bytes(4) + b"free" + bytes(5_000_000))
    (data / "broken.mp4").write_bytes(b"no video")
    shutil.copy(data / "sim01-dim.gaze.csv", data / "broken.gaze.csv")
    assert "Skipped" in cluster.run("gazecast", "prepare", data, "--out", "s3://lab/prepared", "--skip-bad")
    positions = np.arange(store.steps)
    np.testing.assert_array_equal(*(each.frames().take(positions) for each in (Store.open("s3://lab/prepared"), store)))
    written_by = [len(list(cluster.folder.glob(f"node{node}/cache/remote/*/frames/*-64.arrow"))) for node in range(3)]
    assert written_by[0] == 0 and sum(written_by) == len(store.shards)


@pytest.mark.slow
def test_a_job_says_that_it_takes_cpus_and_that_its_nodes_do_not_see_its_run(cluster, remote):
    arguments = "platform.train", "--data", remote, "--out", "kept", *tiny.flags(tiny.GAZE), "--set=train.device=auto"
    output = cluster.run(*arguments, fails=True, GAZECAST_DEVICE="auto")
    assert "this job runs on CPUs" in output and "1 worker, with 2 CPUs each" in output
    assert f"does not see {cluster.local}/gazecast/kept" in output


@pytest.mark.slow
def test_an_error_on_one_rank_ends_the_job_at_once_with_its_cause(cluster, remote, tmp_path):
    arguments = ["platform.train", "--data", remote, "--out", "s3://lab/failing", "--workers", 2]
    arguments += ["--model", "lab:TooLargeForOneRank", *tiny.flags(tiny.TRAIN | tiny.EVALUATION)]
    output = cluster.run(*arguments, fails=True, PYTHONPATH=PLUGINS, FAILED_AT=tmp_path / "failed")
    assert time.time() - float((tmp_path / "failed").read_text()) < 30
    assert "Error: out of memory" in output and "was lost" not in output
    assert not cluster.train_workers_of(1) + cluster.train_workers_of(2)


@pytest.mark.slow
def test_a_sweep_with_two_workers_a_trial_records_a_diverging_one_and_goes_on(cluster, remote, tmp_path):
    (tmp_path / "space.yaml").write_text(
        "search: grid\nspace:\n  train.learning_rate: [1e9]\n  model.fusion: [sum, max]"
    )
    arguments = "--data", remote, "--space", tmp_path / "space.yaml", "--out", "s3://lab/sweep", "--workers", 2
    cluster.run("tuning.sweep", *arguments, *tiny.flags(tiny.GAZE))
    rows = Folder("s3://lab/sweep").read_json("report.json")["rows"]
    assert {row["config"]["train.learning_rate"]: row["status"] for row in rows} == {0.008: "finished", 1e9: "diverged"}
    winner = Run("s3://lab/sweep/best")
    assert tiny.settings_of(winner).model.fusion == rows[0]["config"]["model.fusion"] and winner.folder.exists(WEIGHTS)


def test_training_outlives_a_worker_and_gives_up_on_a_node_that_is_lost_for_good(cluster, remote, tmp_path):
    run, tracked = Run("s3://lab/run"), tmp_path / "tracked.jsonl"
    variables = {"PYTHONPATH": PLUGINS, "TRACKED": tracked, "GAZECAST_WAIT_MINUTES": 0.1}
    settings = {"train.steps": 10_000, "train.validate_every": 10, "train.patience": 0, "train.batch_size": 6}
    flags = tiny.flags(tiny.GAZE | settings | {"train.callbacks": "lab:Tracker"})

    def step():
        return int((latest_checkpoint(run) or "step-0").removeprefix("step-").partition(".")[0])

    with cluster.submit("platform.train", "--data", remote, "--out", run, "--workers", 3, *flags, **variables) as job:
        wait_until(lambda: step() >= 20 or job.poll() is not None)
        (worker,) = cluster.train_workers_of(2)
        worker.kill()
        killed_at = step()
        wait_until(lambda: step() > killed_at + 10 or job.poll() is not None)
        cluster.kill_node(2)
        output = output_of(job, fails=True)
    assert output.count("A worker was lost") == 2 and "Training: step" in output
    assert "Waiting for 3 CPUs, for at most 0.1 min" in output and "waited 0.1 min for 3 CPUs" in output
    reports = [json.loads(line) for line in tracked.read_text().splitlines()]
    assert any("loss/scene" in each for each in reports) and any("validation/score" in each for each in reports)
    assert "step-000000010.safetensors" in next(each["checkpoint"] for each in reports if each["checkpoint"])

    steps = step() + 5
    cluster.run("platform.train", "--out", run, "--resume", "--workers", 2, f"--set=train.steps={steps}", **variables)
    assert [record["step"] for record in tiny.history(run)] == list(range(1, steps + 1))
    assert run.folder.exists(WEIGHTS) and not run.folder.exists("checkpoint_manager_snapshot.json")
    assert ("run", "FINISHED") in [(each["name"], each["status"]) for each in cluster.train_runs()]
