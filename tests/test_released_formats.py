"""format-1.tar.xz holds a simulated store and tiny runs as release 0.1.0 saved them, and the maps that it gave."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from gazecast.config import updated
from gazecast.data.store import Store
from gazecast.evaluation.evaluate import Bench
from gazecast.runs import Run
from gazecast.team import Team
from gazecast.training.monitor import Monitor
from tasks.activity.arm import arm_job
from tasks.activity.config import ActivityConfig

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parent / "released/0.1.0.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["dfg", "dfg-fast"])
def test_a_run_gives_the_maps_that_it_gave(name):
    run = Run(name)
    bench = Bench.of_run(run, run.config, Store("store"), CPU)
    inputs = bench.batcher.inputs(bench.windows("test")[:1])
    found = {key: row(inputs)[0, 1, ::21, ::21].flatten().tolist() for key, row in bench.forecaster.raw_rows().items()}
    torch.testing.assert_close(found, json.loads(Path("expected.json").read_text())[name], atol=2e-3, rtol=0)


def test_a_checkpoint_trains_on():
    run = Run("activity/none")
    config = updated(run.read_config(ActivityConfig(), "activity"), {"train.steps": 14})
    before = run.folder.read("history.jsonl").splitlines()
    assert arm_job(config, Store("store").folder, run.folder, "test", Team(CPU), Monitor())["steps"] == 14
    assert run.folder.read("history.jsonl").splitlines()[:11] == before[:11]
