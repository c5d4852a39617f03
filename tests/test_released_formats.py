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
from gazecast.data.store import Store
from tasks.activity.recognition import Recogniser
from tests import tiny


def unpacked(*releases):
    @pytest.fixture(params=releases)
    def expected(request, tmp_path, monkeypatch):
        shutil.unpack_archive(Path(__file__).parent / f"released/{request.param}.tar.xz", tmp_path)
        monkeypatch.chdir(tmp_path)
        return json.loads(Path("expected.json").read_text())

    return expected


first, later, of_format_2 = unpacked("0.1.0"), unpacked("0.2.0", "0.3.0"), unpacked("0.3.0")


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


def test_a_gaze_run_scores_and_predicts_as_it_did(later):
    assert_scores(gazecast.evaluate("video"), later["evaluate"])
    gazecast.predict("video", "data/sim01-dim.mp4", "out", overlay=False)
    rows = np.array(cells_of("out/gaze.csv"), float)[: len(later["predict"])]
    np.testing.assert_allclose(rows, later["predict"], atol=0.05)


def test_a_gaze_run_resumes_as_it_would_have(later):
    tiny.resume("video", {"train.steps": 16})
    assert [record["loss"] for record in tiny.history("video")[12:]] == [
        pytest.approx(losses, rel=0.01, abs=0.01) for losses in later["resumed"]
    ]
    assert Run("video").description.format == 2
    assert_scores(gazecast.evaluate("video"), {"prior": later["evaluate"]["prior"]})


def test_an_activity_run_scores_and_labels_as_it_did(later):
    assert_scores(gazecast.evaluate("activity"), later["activity"])
    gazecast.predict("activity", "data/sim01-dim.mp4", "out", overlay=False)
    assert [row[:3] for row in cells_of("out/timeline.csv")] == later["timeline"]


def test_an_activity_run_trains_on(later):
    tiny.resume("activity", {"train.steps": 16})
    assert len(tiny.history("activity/anticipated")) == 16
    assert_scores(gazecast.evaluate("activity"), {"majority": later["activity"]["majority"]})


def test_a_run_still_knows_what_it_was_trained_on(later):
    trained_on = min(tiny.subjects_in(tiny.job_of("video").split, "train"))
    for run in ("video", "activity"):
        with pytest.raises(GazecastError, match="trained or validated on"):
            gazecast.evaluate(run, settings={"data.test_subject": trained_on})


@pytest.mark.parametrize(("run", "task"), [("video", "gaze"), ("activity", "activity")])
def test_a_saved_config_starts_a_new_run(run, task, later):
    again = gazecast.train(task=task, config=f"{run}/config.yaml", out="again", settings={"train.steps": 2})
    assert tiny.settings_of(again).train.batch_size == 4 and again.is_finished()


def test_a_store_has_its_frames_gaze_and_labels(of_format_2):
    store, expected = Store.open("store"), of_format_2["store"]
    positions = np.arange(store.steps)
    assert store.frames().take(positions).sum() == expected["frames"]
    assert np.nansum(store.gaze_at(positions, 0 * positions)) == pytest.approx(expected["gaze"])
    assert [span.label for shard in store.shards for span in shard.segments] == expected["labels"]


def test_networks_with_bells_and_on_a_backbone_give_what_they_gave(of_format_2):
    assert_scores(gazecast.evaluate(tiny.without_fallback("bells", "copy")), of_format_2["networks"])
    recogniser = Recogniser(Run("activity/anticipated"), tiny.job_of("activity").split, tiny.ALONE)
    found = recogniser.recognise("test")[0].probabilities[::8]
    np.testing.assert_allclose(found, of_format_2["probabilities"], atol=2e-3)
