import json
import tarfile

import numpy as np
import pytest

import gazecast
from gazecast.core.csv_files import write_csv
from gazecast.evaluation.protocols import PROTOCOLS
from gazecast.evaluation.scoring import Scores
from gazecast.evaluation.summary import tabulate
from tests import tiny
from tests.data.generated import wander


def test_evaluate_scores_every_input_setting_beside_the_baselines(command, trained, tmp_path):
    output = command("gazecast", "evaluate", trained, "--json", "scores.json")
    rows = {row["name"]: row for row in json.loads((tmp_path / "scores.json").read_text())["rows"]}
    kinds = ["model/frame", "model/video", "model/gaze", "model/video+gaze"]
    assert list(rows) == ["center", "prior", "last-gaze", *kinds, "dfg-g/video", "dfg-p/video", "hold", "velocity"]
    assert np.isfinite([rows.pop(name)["aae_deg"] for name in ("hold", "velocity")]).all()
    assert all(np.isfinite(row[key]) for row in rows.values() for key in ("auc", "sauc", "nss", "aae_deg"))
    assert rows["prior"]["info_gain_bits"] == 0 < rows["model/video"]["info_gain_bits"]
    assert "Test split" in output and "simulated" in output


def test_holding_the_last_sample_is_scored_off_the_grid(gaze_only):
    """Gaze moves a thousandth of the frame a step, and a cell is 16 of those."""
    sliding = {
        name: np.c_[np.arange(300) / 1000 + 0.1, np.full(300, y)] for name, y in (("a", 0.3), ("b", 0.4), ("c", 0.5))
    }
    report = gazecast.evaluate(data=gaze_only(sliding), settings={"model.horizon": 3})
    errors = report.row("hold")["by_step"]["error_pct_diagonal"]
    assert errors == pytest.approx(np.array([0, 0.1, 0.2]) / 2**0.5, abs=1e-3)
    assert report.row("hold")["by_step"]["error_p95_pct_diagonal"] == pytest.approx(errors, rel=0.03)
    assert report.row("velocity")["error_p50_pct_diagonal"] == 0


@pytest.mark.parametrize("fps", [250, 1000, 2000])
def test_a_fast_tracker_has_a_step_for_each_sample_and_its_saccades_are_scored_apart(fps, tmp_path):
    """Twice a second, gaze crosses 0.1 of the frame in 40 ms."""
    times = np.arange(3 * fps) / fps
    across = 0.45 + 0.1 * np.interp(times % 1, [0, 0.2, 0.24, 0.7, 0.74, 1], [0, 0, 1, 1, 0, 0])
    for name, down in (("a", 0.49), ("b", 0.5), ("c", 0.51)):
        rows = np.c_[1000 * times, across, np.full(len(times), down)].tolist()
        write_csv(tmp_path / f"{name}.gaze.csv", ("time_ms", "x_norm", "y_norm"), rows)
    (tmp_path / "recordings.csv").write_text("name,fov_x_deg,fov_y_deg\na,40,30\nb,40,30\nc,40,30\n")
    store = gazecast.prepare(tmp_path, fps=fps)
    np.testing.assert_allclose(store.gaze[: len(times), 0], across, atol=1e-6)

    short = {"model.horizon": 3, "evaluation.windows": 0, "evaluation.calibration_windows": 16}
    hold = gazecast.evaluate(data=store, settings=short).row("hold")
    a_step_deg = np.degrees(0.2 * np.tan(np.radians(20))) / (0.04 * fps)
    assert hold["saccade_share"] == pytest.approx(0.08, abs=0.012) and hold["error_p50_deg"] == 0
    assert hold["by_step"]["error_p95_deg"][1] == pytest.approx(a_step_deg, rel=0.03)
    assert 0.75 * a_step_deg < hold["by_step"]["saccade_error_deg"][1] < a_step_deg


def test_the_table_says_where_a_models_point_is_worse_than_holding(gaze_only, tmp_path):
    """Gaze stands still, which a map on the grid cannot match."""
    still = {name: np.full((200, 2), place) for name, place in zip("abc", (0.302, 0.451, 0.607), strict=True)}
    notes = tiny.train_gaze(gaze_only(still), tmp_path / "run", {"model.bells": 0}).result.notes
    assert "The point of model/gaze is worse than holding the last sample at 7 leads from 83.3 ms to 583 ms." in notes


def test_a_horizon_of_1_is_the_current_frame_without_the_rows_that_hold_its_gaze(scene, tmp_path):
    now = {"model.horizon": 1, "model.output_length": 1}
    result = tiny.train_gaze(scene, tmp_path / "run", now | {"model.inputs": "frame"}).result
    assert "the current frame" in result.table.title
    assert [row["name"] for row in result.rows] == ["center", "prior", "model/frame", "dfg-g/frame", "dfg-p/frame"]
    with pytest.raises(gazecast.GazecastError, match="past gaze would hold the answer"):
        tiny.train_gaze(scene, tmp_path / "other", now)


def test_a_fast_trackers_model_has_bells_alone_and_beats_holding_on_smooth_pursuit(tmp_path):
    times = np.arange(1600) / 400
    for phase, name in enumerate("abcd"):
        rows = np.c_[times, 0.5 + 0.3 * np.sin(3 * times + phase), 0.5 + 0.3 * np.cos(2 * times + phase)].tolist()
        write_csv(tmp_path / f"data/{name}.gaze.csv", ("time_s", "x_norm", "y_norm"), rows)
    settings = {"data.fps": 400, "train.steps": 150, "train.batch_size": 64, "train.validation_windows": 16}
    run = gazecast.train(
        tmp_path / "data", out=tmp_path / "run", settings=settings | {"evaluation.calibration_windows": 96}
    )
    model, hold = (run.result.row(name)["by_step"]["error_pct_diagonal"] for name in ("model/gaze", "hold"))
    assert len(model) == 50 and model[16] < 0.5 * hold[16]
    assert list(tiny.history(run)[0]["loss"]) == ["gaze bells"]


def test_on_too_little_data_the_model_falls_back_and_says_so(gaze_only, tmp_path):
    result = tiny.train_gaze(gaze_only({name: wander(50, ord(name)) for name in "abc"}), tmp_path / "run").result
    assert result.row("model/gaze")["info_gain_bits"] == pytest.approx(
        result.row("last-gaze")["info_gain_bits"], abs=1e-4
    )
    assert any("falls back" in note for note in result.notes)


def test_each_fold_tests_on_one_subject_and_learns_from_the_others(scene, tmp_path):
    run = tiny.train_gaze(scene, tmp_path / "run", {"model.inputs": "gaze", "data.folds": "subject"})
    subjects = ["sim01", "sim02", "sim03", "sim04"]
    for number, subject in enumerate(subjects, 1):
        job = tiny.job_of(run.child(f"fold-{number}"))
        assert tiny.subjects_in(job.split, "test") == {subject}
        assert tiny.subjects_in(job.split, "train") | tiny.subjects_in(job.split, "val") == set(subjects) - {subject}
    assert [row["name"] for row in run.result.rows] == [
        "center",
        "prior",
        "last-gaze",
        "model/gaze",
        "hold",
        "velocity",
    ]
    assert gazecast.evaluate(run).rows == run.result.rows


def test_a_bootstrap_interval_is_that_of_the_mean_over_blocks():
    bits = np.random.default_rng(0).normal(1, 0.5, 400)
    sums = np.stack([bits, np.ones(400)], -1)[:, None]
    scores = Scores(PROTOCOLS["default"], ["info_gain_bits"], {"model": sums}, "recordings", 400)
    expected = bits.mean() + np.array([-1.96, 1.96]) * bits.std() / 400**0.5
    assert tabulate(scores, "", fps=12).row("model")["intervals"]["info_gain_bits"] == pytest.approx(
        expected, abs=0.006
    )


def test_the_prior_matches_the_paper_on_gtea_gaze_plus(real_data, tmp_path):
    with tarfile.open(real_data / "egtea.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    quick = {"evaluation.windows": 1, "evaluation.calibration_windows": 16}
    settings = {"data.labelled_only": True, "data.folds": "subject", **quick}
    prior = gazecast.evaluate(data=tmp_path / "egtea", settings=settings).row("prior")
    assert (prior["auc"], prior["aae_deg"]) == (pytest.approx(0.93, abs=0.01), pytest.approx(7.4, abs=0.3))


def test_the_prior_matches_the_paper_on_ost(real_data):
    settings = {"data.labelled_only": True, "evaluation.windows": 512}
    prior = gazecast.evaluate(data=real_data / "ost", settings=settings).row("prior")
    assert (prior["auc"], prior["aae_deg"]) == (pytest.approx(0.87, abs=0.015), pytest.approx(9.6, abs=0.4))
