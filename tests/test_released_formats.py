"""Each archive in released/ holds simulated data and tiny runs as that release saved them, and what it gave."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import gazecast
from gazecast import GazecastError
from gazecast.core.runs import Run
from tests import tiny


def unpacked(release):
    @pytest.fixture
    def expected(tmp_path, monkeypatch):
        shutil.unpack_archive(Path(__file__).parent / f"released/{release}.tar.xz", tmp_path)
        monkeypatch.chdir(tmp_path)
        return json.loads(Path("expected.json").read_text())

    return expected


first, second = unpacked("0.1.0"), unpacked("0.2.0")


def assert_scores(report, expected):
    for name, scores in expected.items():
        assert {key: report.row(name)[key] for key in scores} == pytest.approx(scores, abs=2e-3), name


def cells_of(path):
    return list(csv.reader(Path(path).read_text().splitlines()))[1:]


@pytest.mark.parametrize("name", ["dfg", "dfg-fast"])
def test_a_run_gives_the_maps_that_it_gave(name, first):
    lineup = tiny.lineup_of(name)
    batch = lineup.evaluator.reader.batch(lineup.evaluator.windows("test")[:1])
    found = {key: maps[0, 1, ::21, ::21].flatten().tolist() for key, maps in lineup.forecaster.uncalibrated()(batch)}
    torch.testing.assert_close(found, first[name], atol=2e-3, rtol=0)


def test_a_store_and_a_classifiers_checkpoint_train_on(first):
    before = tiny.history("activity/none")
    tiny.resume("activity/none", {"train.steps": 14})
    after = tiny.history("activity/none")
    assert len(after) == 14 and after[:11] == before[:11]


def test_a_gaze_run_scores_and_predicts_as_it_did(second):
    assert_scores(gazecast.evaluate("video"), second["evaluate"])
    gazecast.predict("video", "data/sim01-dim.mp4", "out", overlay=False)
    rows = np.array(cells_of("out/gaze.csv"), float)[: len(second["predict"])]
    np.testing.assert_allclose(rows, second["predict"], atol=0.05)


def test_a_gaze_run_resumes_as_it_would_have(second):
    tiny.resume("video", {"train.steps": 16})
    assert [record["loss"] for record in tiny.history("video")[12:]] == [
        pytest.approx(losses, rel=0.01, abs=0.01) for losses in second["resumed"]
    ]
    assert Run("video").description.format == 2
    assert_scores(gazecast.evaluate("video"), {"prior": second["evaluate"]["prior"]})


def test_an_activity_run_scores_and_labels_as_it_did(second):
    assert_scores(gazecast.evaluate("activity"), second["activity"])
    gazecast.predict("activity", "data/sim01-dim.mp4", "out", overlay=False)
    assert [row[:3] for row in cells_of("out/timeline.csv")] == second["timeline"]


def test_an_activity_run_trains_on(second):
    tiny.resume("activity", {"train.steps": 16})
    assert len(tiny.history("activity/anticipated")) == 16
    assert_scores(gazecast.evaluate("activity"), {"majority": second["activity"]["majority"]})


def test_a_run_still_knows_what_it_was_trained_on(second):
    trained_on = min(tiny.subjects_in(tiny.job_of("video").split, "train"))
    for run in ("video", "activity"):
        with pytest.raises(GazecastError, match="trained or validated on"):
            gazecast.evaluate(run, settings={"data.test_subject": trained_on})


@pytest.mark.parametrize(("run", "task"), [("video", "gaze"), ("activity", "activity")])
def test_a_saved_config_starts_a_new_run(run, task, second):
    again = gazecast.train(task=task, config=f"{run}/config.yaml", out="again", settings={"train.steps": 2})
    assert tiny.settings_of(again).train.batch_size == 4 and again.is_finished()
